//! One op on dense arrays: the constant folder, the path for strings, and the plain interpreter's only step.

use std::collections::HashMap;

use saber::{Array, DataType, Expr, ExprBuilder, Geometry, Primitive, Result, Term, View, ViewMut, cpu, plain};

use super::{Bindings, Op, Type};

/// Which kernels compute primitives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernels {
    /// The definitions, one element at a time.
    Plain,
    /// The tuned ones, for an instruction set.
    Tuned(cpu::Isa),
}

/// Computes `op`, whose result has the type `result`.
pub fn evaluate(op: &Op, inputs: &[Array], result: &Type, bindings: &Bindings, kernels: Kernels) -> Result<Array> {
    let (dtype, dims) = result.tensor()?;
    let shape = bindings.shape(dims)?;
    if inputs.iter().any(|input| input.dtype() == DataType::String) {
        return evaluate_on_strings(op, inputs, result, bindings);
    }
    let copy_of = |geometry: &Geometry| {
        let source = View { geometry, ..inputs[0].view() };
        if let Kernels::Tuned(isa) = kernels {
            return cpu::compute(&Primitive::Map(Expr::identity(dtype)), &[source], &shape, isa);
        }
        let mut result = Array::zeroed(dtype, &shape)?;
        saber::copy(source, result.view_mut()?).map(|()| result)
    };
    let paste = |part: View<'_>, region: &Geometry, result: &mut Array| {
        saber::copy(part, ViewMut { geometry: region, ..result.view_mut()? })
    };
    match op {
        Op::Sizes { elements, .. } => {
            let elements = elements.iter().map(|element| element.evaluate(bindings)).collect::<Result<Vec<_>>>()?;
            Array::from_numbers(dtype, &shape, elements)
        }
        Op::Iota(_) => Array::from_numbers(dtype, &shape, 0_i64..),
        Op::Reshape(_) => inputs[0].clone().reshaped(&shape),
        Op::Transpose(order) => copy_of(&inputs[0].view().geometry.permuted(order.iter().copied())),
        Op::Expand(_) => copy_of(&inputs[0].view().geometry.broadcast(&shape)?),
        Op::Slice(spans) => {
            let mut region = inputs[0].view().geometry.clone();
            spans.iter().zip(inputs[0].shape()).try_for_each(|(span, &size)| span.check(&size.into(), bindings))?;
            for (axis, span) in spans.iter().enumerate().filter(|_| !shape.contains(&0)) {
                region = region.narrowed(axis, bindings.size(&span.start)?, shape[axis]);
                region.strides[axis] = region.strides[axis].wrapping_mul(span.step as isize);
            }
            copy_of(&Geometry { shape: shape.clone(), ..region })
        }
        Op::Concat(axis) => {
            let (mut result, mut start) = (Array::zeroed(dtype, &shape)?, 0);
            for part in inputs {
                paste(part.view(), &Geometry::dense(&shape).narrowed(*axis, start, part.shape()[*axis]), &mut result)?;
                start += part.shape()[*axis];
            }
            Ok(result)
        }
        Op::Pad(amounts) => {
            let (mut result, mut inside) = (Array::zeroed(dtype, &shape)?, Geometry::dense(&shape));
            paste(
                View { geometry: &Geometry::default().broadcast(&shape)?, ..inputs[1].view() },
                &inside,
                &mut result,
            )?;
            for (axis, [before, _]) in amounts.iter().enumerate() {
                inside = inside.narrowed(axis, bindings.size(before)?, inputs[0].shape()[axis]);
            }
            paste(inputs[0].view(), &inside, &mut result).map(|()| result)
        }
        Op::Compute(primitive) => match kernels {
            Kernels::Tuned(isa) => {
                cpu::compute(primitive, &inputs.iter().map(Array::view).collect::<Vec<_>>(), &shape, isa)
            }
            Kernels::Plain => {
                let mut result = Array::zeroed(dtype, &shape)?;
                plain::run(primitive, &inputs.iter().map(Array::view).collect::<Vec<_>>(), result.view_mut()?)?;
                Ok(result)
            }
        },
    }
}

/// Strings are only moved and compared, so numbers can stand in for them.
fn evaluate_on_strings(op: &Op, inputs: &[Array], result: &Type, bindings: &Bindings) -> Result<Array> {
    let stand_in = |dtype| if dtype == DataType::String { DataType::U64 } else { dtype };
    let (mut strings, mut numbers) = (Vec::new(), HashMap::new());
    let mut numbered = Vec::new();
    for input in inputs {
        let Ok(texts) = input.as_slice::<String>() else {
            numbered.push(input.clone());
            continue;
        };
        let number = |text| {
            *numbers.entry(text).or_insert_with(|| {
                strings.push(text);
                strings.len() as u64 - 1
            })
        };
        numbered.push(Array::from_vec(input.shape(), texts.iter().map(number).collect())?);
    }
    let retyped = |expr: &Expr| {
        let builder = ExprBuilder::default();
        let result = builder.rewrite(expr, |id, written| match expr.terms()[id] {
            (Term::Input(number), dtype) => Some(builder.input(number, stand_in(dtype))),
            (Term::Select(condition, a, b), _) => Some(written[condition].select(written[a], written[b])),
            _ => None,
        });
        result.finish()
    };
    let op = if let Op::Compute(Primitive::Map(expr)) = op { &Op::Compute(Primitive::Map(retyped(expr))) } else { op };
    let (dtype, dims) = result.tensor()?;
    let answer = evaluate(op, &numbered, &Type::Tensor(stand_in(dtype), dims.to_vec()), bindings, Kernels::Plain)?;
    if dtype != DataType::String {
        return Ok(answer);
    }
    Array::from_vec(answer.shape(), answer.as_slice::<u64>()?.iter().map(|&n| strings[n as usize].clone()).collect())
}
