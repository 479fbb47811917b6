//! Identities that hold for any graph, applied as each op is added.

use saber::{DataType, Expr, ExprBuilder, Number, Primitive, Result};

use super::Builder;
use crate::graph::{Dim, Op, Type, Value};

impl Builder {
    /// A simpler way to the result of `op`, whose type is `result`.
    pub(super) fn simplify(&mut self, op: &Op, inputs: &[Value], result: &Type) -> Result<Option<Value>> {
        if let Op::Compute(Primitive::Map(expr)) = op {
            return self.simplify_map(expr, inputs, result);
        }
        let Some(&x) = inputs.first() else { return Ok(None) };
        let changes_nothing = match op {
            Op::Reshape(_) | Op::Pad(_) => self.type_of(x) == result,
            // A size that is not known to fit has yet to be checked.
            Op::Expand(target) => {
                self.type_of(x) == result
                    && target.iter().rev().zip(result.dims().iter().rev()).all(|(size, dim)| size.is(1) || size == dim)
            }
            Op::Transpose(order) => order.is_sorted(),
            Op::Slice(spans) => {
                self.type_of(x) == result && spans.iter().all(|span| span.start.is(0) && span.step == 1)
            }
            Op::Concat(_) => inputs.len() == 1,
            _ => false,
        };
        match (op, self.producer(x)) {
            _ if changes_nothing => Ok(Some(x)),
            (Op::Reshape(_), Some((Op::Reshape(sizes), &[source])))
                if Dim::product(sizes) == Dim::product(&self.dims(source)) =>
            {
                self.add(op.clone(), &[source]).map(Some)
            }
            (Op::Transpose(second), Some((Op::Transpose(first), &[source]))) => {
                self.add(Op::Transpose(second.iter().map(|&axis| first[axis]).collect()), &[source]).map(Some)
            }
            _ => self.transpose_quantized(op, x),
        }
    }

    /// Writes one-element constants into the expression, and drops inputs that are repeated or not read.
    fn simplify_map(&mut self, expr: &Expr, inputs: &[Value], result: &Type) -> Result<Option<Value>> {
        let (builder, mut kept) = (ExprBuilder::default(), Vec::new());
        let scalars = inputs.iter().enumerate().map(|(number, &input)| {
            let constant = if expr.reads(number) { self.as_number(input) } else { Some(0.into()) };
            constant.map(|constant| builder.constant(constant, self.dtype(input))).unwrap_or_else(|| {
                if !kept.contains(&input) {
                    kept.push(input);
                }
                builder.input(kept.iter().take_while(|&&other| other != input).count(), self.dtype(input))
            })
        });
        let expr = builder.inline(expr, &scalars.collect::<Vec<_>>()).finish();
        let value = match kept[..] {
            [x] if expr.is_identity() => x,
            _ if kept.len() == inputs.len() => return Ok(None),
            _ => self.add(Op::Compute(Primitive::Map(expr)), &kept)?,
        };
        self.add(Op::Expand(result.dims().to_vec()), &[value]).map(Some)
    }

    /// The only element of a numeric constant.
    pub fn as_number(&self, value: Value) -> Option<Number> {
        let weight =
            self.as_weight(value).filter(|weight| weight.count() == 1 && weight.dtype() != DataType::String)?;
        weight.load().ok()?.numbers().next()
    }
}
