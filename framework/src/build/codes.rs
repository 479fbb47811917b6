//! Products of any 8-bit codes with any zero points, from the one kind that a primitive multiplies.

use saber::DataType::{self, F32, I8, I32, U8};
use saber::{Expr, Primitive, Result, ensure};

use super::Builder;
use crate::graph::{Dim, Value};

/// Codes, and their zero point.
pub(crate) type Codes = (Value, Option<Value>);

impl Builder {
    /// The exact sums, as `i32`, of a product or a convolution of two operands less their zero points.
    ///
    /// That of `x` is a scalar, or for a product may have an element for each row. That of the weights broadcasts to
    /// the result.
    pub(crate) fn multiply_codes(&mut self, primitive: Primitive, x: Codes, weights: Codes) -> Result<Value> {
        let ([x, x_zero], [weights, weights_zero]) = (self.recoded(x, U8)?, self.recoded(weights, I8)?);
        let (primitive, dims) = (primitive.with_epilogue(Expr::identity(I32)), self.dims(weights));
        let mut one_column = dims.clone();
        match primitive {
            Primitive::Conv { groups: 1, .. } => one_column[0] = 1.into(),
            Primitive::Conv { .. } => {}
            _ => one_column.last_mut().into_iter().for_each(|columns| *columns = 1.into()),
        }
        let is_centred = self
            .as_weight(weights_zero)
            .is_some_and(|zeros| zeros.load().is_ok_and(|zeros| zeros.numbers().all(|zero| !zero.is_true())));
        // `Σ x (w - zero) = Σ x w - zero Σ x`
        let multiply = |graph: &mut Self, x: Value, zero: Value| {
            let sums = graph.compute(primitive.clone(), &[x, weights, zero])?;
            if is_centred {
                return Ok(sums);
            }
            let one = graph.scalar(I8, 1)?;
            let ones = graph.expand(one, &one_column[..])?;
            let totals = graph.compute(primitive.clone(), &[x, ones, zero])?;
            graph.less_multiple(sums, weights_zero, totals)
        };
        if Dim::product(&self.dims(x_zero)).is(1) {
            let zero = self.reshape(x_zero, [])?;
            return multiply(self, x, zero);
        }
        let (zero, one, depth) = (self.scalar(U8, 0)?, self.scalar(U8, 1)?, self.dims(x).split_off(self.rank(x) - 1));
        let ones = self.expand(one, [vec![1.into()], depth].concat())?;
        let (sums, totals) = (multiply(self, x, zero)?, multiply(self, ones, zero)?);
        self.less_multiple(sums, x_zero, totals)
    }

    fn less_multiple(&mut self, sums: Value, zero: Value, totals: Value) -> Result<Value> {
        self.map([sums, zero, totals], |[sum, zero, total]| sum - zero.cast(I32) * total)
    }

    /// The same numbers as codes of `dtype`, `u8` or `i8`, and their zero point.
    fn recoded(&mut self, (codes, zero): Codes, dtype: DataType) -> Result<[Value; 2]> {
        let own = self.dtype(codes);
        ensure!(own.is_code(), Type, "expected codes that are integers of 8 bits, found {own}");
        ensure!(zero.is_none_or(|zero| self.dtype(zero) == own), Type, "the zero point must be {own}");
        let zero = zero.map_or_else(|| self.scalar(own, 0), Ok)?;
        let ((lowest, highest), (own_lowest, own_highest)) = (dtype.limits(), own.limits());
        let shift = (lowest.int() - own_lowest.int()).max(0) + (highest.int() - own_highest.int()).min(0);
        let [codes, zero] = [codes, zero]
            .map(|x| self.map([x], |[x]| if own == dtype { x } else { (x.cast(F32) + shift).cast(dtype) }));
        Ok([codes?, zero?])
    }
}
