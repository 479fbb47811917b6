//! Keeps quantized models in integers, where they spell each layer out in floats between their codes.

use saber::DataType::{F32, I8, U8};
use saber::{Array, Binary, Primitive, Term};

use super::Rewriter;
use crate::build::Quantized;
use crate::graph::{Dim, Value};

/// More products of two codes could overflow an `i32`, where the model's floats do not.
const DEEPEST: usize = i32::MAX as usize / (255 * 255);

/// The codes, the scale and the zero point, if `value` is `(codes - zero) * scale` for constants.
fn dequantized(graph: &Rewriter, value: Value) -> Option<(Value, f64, f64)> {
    let (expr, &[codes]) = graph.as_map(value).filter(|_| graph.dtype(value) == F32)? else { return None };
    let (centred, scale) = expr.with_constant(expr.result(), Binary::Mul)?;
    let Term::Binary(Binary::Sub, float, zero) = expr.term(centred) else { return None };
    let (Term::Cast(input), zero) = (expr.term(float), expr.constant(zero)?) else { return None };
    let is_code = matches!(expr.terms()[input], (Term::Input(0), U8 | I8))
        && graph.dtype(codes).cast(zero.into()).float() == zero;
    is_code.then_some((codes, scale, zero))
}

/// A product or a convolution of two dequantized operands is one of their codes, and then a scale. The weights' grid
/// must not vary along the sums.
pub(super) fn multiply_codes(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (primitive @ (Primitive::MatMul { .. } | Primitive::Conv { .. }), operands) = graph.primitive(value)? else {
        return None;
    };
    primitive.epilogue().filter(|epilogue| epilogue.is_identity())?;
    let ((x, scale, zero), Quantized { codes, scales, zeros, .. }) =
        (dequantized(graph, operands[0])?, graph.as_quantized(operands[1])?);
    let (rank, count) = (codes.shape().len(), scales.count());
    let (columns, trailing) = if let Primitive::Conv { .. } = primitive { (0, rank - 2) } else { (rank - 1, 0) };
    let depth =
        if let Primitive::Conv { .. } = primitive { &codes.shape()[1..] } else { &codes.shape()[rank - 2..rank - 1] };
    (depth.iter().product::<usize>() <= DEEPEST).then_some(())?;
    (count == 1 || [codes.shape()[columns], scales.shape()[columns]] == [count; 2]).then_some(())?;
    let (dtype, shape, zeros) = (codes.dtype(), [vec![count], vec![1; trailing]].concat(), zeros.load().ok()?);
    zeros.numbers().all(|zero| dtype.cast(zero).float() == zero.float()).then_some(())?;
    let units = Array::from_numbers(F32, &shape, scales.load().ok()?.numbers().map(|own| own.float() * scale)).ok()?;
    let (weights, zeros) = (codes.clone(), Array::from_numbers(dtype, &shape, zeros.numbers()).ok()?);

    let (weights, zeros, units, own) =
        (graph.weight(weights), graph.weight(zeros), graph.weight(units), graph.dtype(x));
    let zero = graph.scalar(own, zero).ok()?;
    let sums = graph.multiply_codes(primitive, (x, Some(zero)), (weights, Some(zeros))).ok()?;
    graph.map([sums, units], |[sum, unit]| sum.cast(F32) * unit).ok()
}

/// Only the rows of a quantized table that are read are turned into floats.
pub(super) fn gather_codes(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (gather, mut operands) = graph.primitive(value)?;
    let (Primitive::Gather { axes }, table) = (&gather, graph.as_quantized(operands[0])?) else { return None };
    let &[axis] = &axes[..] else { return None };
    let (length, blocks) = (table.codes.shape()[axis], table.scales.shape()[axis]);
    let is_row = |(other, dim): (usize, &Dim)| other == axis || dim.is(1);
    (graph.dims(operands[1]).iter().enumerate().all(is_row) && [1, length].contains(&blocks)).then_some(())?;
    let [codes, scales, zeros] = table.parts().map(|part| {
        let is_shared = part.shape()[axis] < length;
        operands[0] = graph.weight(part);
        if is_shared { Some(operands[0]) } else { graph.compute(gather.clone(), &operands).ok() }
    });
    graph.dequantize([codes?, scales?, zeros?]).ok()
}
