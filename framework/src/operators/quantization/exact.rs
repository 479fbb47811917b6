//! Exact sums of products of 8-bit codes, for the operators that state them.

use saber::{DataType, Expr, Primitive, Result, ensure};

use super::grid::{Grid, along_axis, centred, quantize_to_fit};
use crate::build::{Builder, Codes};
use crate::graph::Value;
use crate::lower::{Lowered, Operator};
use crate::operators::products::{as_matrices, numpy_matmul};
use crate::operators::windows;

/// The matrix product, as `i32` or rounded once to `f32`. The codes may be floats of 8 bits.
pub fn matmul(graph: &mut Builder, [(a, a_zero), (b, b_zero)]: [Codes; 2], dtype: DataType) -> Result<Value> {
    if graph.dtype(a).is_float() || graph.dtype(b).is_float() {
        ensure!(dtype.is_float(), Type, "expected codes that are integers");
        let (a, b) = (centred(graph, a, a_zero)?, centred(graph, b, b_zero)?);
        return numpy_matmul(graph, a, b);
    }
    let product = Primitive::MatMul { epilogue: Expr::identity(dtype) };
    let sums = as_matrices(graph, [a, b], |graph, [a, b]| graph.multiply_codes(product, (a, a_zero), (b, b_zero)))?;
    graph.cast(sums, dtype)
}

/// `x` times weights on a grid, with `x` quantized to fit.
pub fn dynamic_matmul(graph: &mut Builder, x: Value, weights: Value, grid: Grid) -> Result<Value> {
    let [codes, scale, zero] = quantize_to_fit(graph, x)?;
    let sums = matmul(graph, [(codes, Some(zero)), (weights, grid.zero)], DataType::F32)?;
    rescaled(graph, sums, [scale, grid.scale])
}

/// `sums` in real numbers, where they count in units of the product of two scales.
pub fn rescaled(graph: &mut Builder, sums: Value, [a, b]: [Value; 2]) -> Result<Value> {
    let (unit, dtype) = (graph.map([a, b], |[a, b]| a.cast(DataType::F32) * b.cast(DataType::F32))?, graph.dtype(a));
    graph.map([sums, unit], |[sum, unit]| (sum * unit).cast(dtype))
}

/// The convolution that the node's attributes describe, as `i32`. The weights may have a zero point for each filter.
pub fn conv(op: &mut Operator<'_>, [x, (weights, zero)]: [Codes; 2]) -> Lowered {
    let (window, groups) = (windows::window_of_weights(op, x.0, weights)?, op.attr_or("group", 1)?);
    let zero = zero.map(|zero| along_axis(op, zero, window.kernel.len())).transpose()?;
    let conv = Primitive::Conv { window, groups, epilogue: Expr::identity(DataType::I32) };
    Ok(op.multiply_codes(conv, x, (weights, zero))?)
}
