//! Each primitive written as its definition, one element at a time, for every numeric type.
//!
//! These kernels fold constants, run the types that have no tuned kernel, and judge the tuned ones in tests.
//! They compute in `f64` or `i128`, and allocate nothing up to eight axes.

mod indexing;
mod products;
mod reductions;
mod windows;

use smallvec::SmallVec;

pub(crate) use indexing::resolve_index;
#[cfg(feature = "opencl")]
pub(crate) use reductions::extreme_of_nothing;

use crate::{DataType, Expr, MAX_TERMS, Number, Primitive, Result, View, ViewMut, for_each_index};

/// Runs a primitive on operands that passed [`Primitive::check_types`].
pub fn run(primitive: &Primitive, operands: &[View<'_>], mut result: ViewMut<'_>) -> Result<()> {
    let shapes: SmallVec<[_; 16]> = operands.iter().map(View::shape).collect();
    primitive.check_shapes(&shapes, result.shape())?;
    let (main, extra) = operands.split_at(primitive.main_operands());
    let result = &mut result;
    let has_codes = primitive.multiplies_codes(operands.iter().map(|operand| operand.dtype));
    let zero = has_codes.then(|| extra[0].get(&[]).int());
    let epilogue_of = |expr| Epilogue {
        expr,
        sums: if has_codes { DataType::I32 } else { main[0].dtype },
        operands: extra,
        values: [Number::Int(0); MAX_TERMS],
    };
    match primitive {
        Primitive::Map(expr) => {
            let mut values = [Number::Int(0); MAX_TERMS];
            fill(result, |index| expr.evaluate(&mut values, |input| operands[input].get(index)))
        }
        Primitive::Reduce { reduction, axes } => reductions::reduce(*reduction, axes, main[0], result),
        Primitive::Cumulate { function, axis } => reductions::cumulate(*function, *axis, main[0], result),
        Primitive::Gather { axes } => indexing::gather(axes, main, result),
        Primitive::Scatter { axes, combine } => indexing::scatter(axes, *combine, main, result),
        Primitive::Resample { axis } => indexing::resample(*axis, main, result),
        Primitive::MatMul { epilogue } => products::matmul(main, zero, epilogue_of(epilogue), result),
        Primitive::Conv { window, groups, epilogue } => {
            windows::conv(window, *groups, main, zero, epilogue_of(epilogue), result)
        }
        Primitive::Pool { window, pooling } => windows::pool(window, *pooling, main[0], result),
        Primitive::Softmax { log } => reductions::softmax(*log, main[0], result),
        Primitive::Norm { centred, epsilon, epilogue } => {
            reductions::norm(*centred, epsilon.float(), main[0], epilogue_of(epilogue), result)
        }
        Primitive::Attention { scores, zero_nan } => products::attention(main, epilogue_of(scores), *zero_nan, result),
    }
}

/// Sets each element of `result` from its index.
fn fill(result: &mut ViewMut<'_>, mut element: impl FnMut(&[usize]) -> Result<Number>) -> Result<()> {
    for_each_index(result.shape(), |index| element(index).map(|value| result.set(index, value)))
}

/// An epilogue with its operands.
struct Epilogue<'a> {
    expr: &'a Expr,
    /// The type of the primitive's plain result.
    sums: DataType,
    operands: &'a [View<'a>],
    values: [Number; MAX_TERMS],
}

impl Epilogue<'_> {
    /// Maps `value`, the plain result at `index`.
    fn apply(&mut self, value: Number, index: &[usize]) -> Result<Number> {
        let value = self.sums.cast(value);
        self.expr
            .evaluate(&mut self.values, |input| if input == 0 { value } else { self.operands[input - 1].get(index) })
    }
}
