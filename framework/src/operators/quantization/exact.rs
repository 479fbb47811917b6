//! Exact sums of products of 8-bit codes, on the kernels for `f32`.
//!
//! A code less its zero point is at most 255 in size, so `f32` holds any sum of [`EXACT_DEPTH`] products exactly. A
//! longer sum is cut into such parts.

use saber::{DataType, Result, ensure, error};

use super::grid::{centred, quantize_to_fit};
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::{expect_size, plus};
use crate::operators::products::numpy_matmul;
use crate::operators::windows;

/// `255 * 255 * 256` is less than `2^24`.
const EXACT_DEPTH: usize = 256;
/// The sum of a part is split into two digits of this base, so that `f32` can add this many parts exactly.
const BASE: usize = 1 << 12;

/// Codes, and their zero point.
pub type Codes = (Value, Option<Value>);

/// The codes less their zero point, as `f32`.
pub fn centred_bytes(graph: &mut Builder, (codes, zero): Codes) -> Result<Value> {
    let dtype = graph.dtype(codes);
    ensure!(dtype.size() == 1, Type, "expected codes of 8 bits, found {dtype}");
    ensure!(zero.is_none_or(|zero| graph.dtype(zero) == dtype), Type, "the zero point must be {dtype}");
    let steps = centred(graph, codes, zero)?;
    graph.reshape(steps, graph.dims(codes))
}

/// The matrix product, as `i32` or rounded once to `f32`.
pub fn matmul(op: &mut Operator<'_>, [a, b]: [Codes; 2], dtype: DataType) -> Lowered {
    let whole = op.dtype(a.0).is_integer() && op.dtype(b.0).is_integer();
    ensure!(whole || dtype.is_float(), Type, "expected codes that are integers");
    let (a, b) = (centred_bytes(op, a)?, centred_bytes(op, b)?);
    if !whole {
        return Ok(numpy_matmul(op, a, b)?);
    }
    let depth = op.fixed(&depth(op, a, b)?)?;
    Ok(centred_matmul(op, a, b, depth, dtype)?)
}

/// `x × weights * scale`, with `x` quantized to fit. The weights are codes less their zero point, as `f32`.
pub fn dynamic_matmul(graph: &mut Builder, x: Value, weights: Value, scale: Value) -> Result<Value> {
    let depth = depth(graph, x, weights)?.fixed();
    let depth = depth.ok_or_else(|| error!(Unsupported, "quantized weights must have a fixed number of rows"))?;
    let [codes, x_scale, zero] = quantize_to_fit(graph, x)?;
    let steps = centred(graph, codes, Some(zero))?;
    let sums = centred_matmul(graph, steps, weights, depth, DataType::F32)?;
    graph.map([sums, x_scale, scale], |[sum, a, b]| sum * (a * b))
}

/// The length of the sums, from an operand that knows it if one does.
fn depth(graph: &Builder, a: Value, b: Value) -> Result<Dim> {
    let sizes = graph.dims(a).pop().zip(graph.dims(b).into_iter().nth(graph.rank(b).saturating_sub(2)));
    let (columns, rows) = sizes.ok_or_else(|| error!(Shape, "a scalar is not a matrix"))?;
    Ok(if rows.known().is_some() { rows } else { columns })
}

fn centred_matmul(graph: &mut Builder, a: Value, b: Value, depth: usize, dtype: DataType) -> Result<Value> {
    let (a_axis, b_axis) = (graph.rank(a) - 1, graph.rank(b).saturating_sub(2));
    let (a, b) = (expect_size(graph, a, a_axis, &depth.into())?, expect_size(graph, b, b_axis, &depth.into())?);
    let parts = parts(depth, EXACT_DEPTH)?.map(|span| {
        let (a, b) = (graph.slice(a, a_axis, span.clone())?, graph.slice(b, b_axis, span)?);
        numpy_matmul(graph, a, b)
    });
    let parts = parts.collect::<Result<Vec<_>>>()?;
    total(graph, &parts, dtype)
}

/// The convolution that the node's attributes describe, as `i32` or rounded once to `f32`.
pub fn conv(op: &mut Operator<'_>, [x, weights]: [Codes; 2], dtype: DataType) -> Lowered {
    ensure!(op.dtype(x.0).is_integer() && op.dtype(weights.0).is_integer(), Type, "expected codes that are integers");
    let (x, weights) = (centred_bytes(op, x)?, centred_bytes(op, weights)?);
    let (dims, filter) = (op.dims(x), op.dims(weights));
    ensure!(dims.len() > 2 && filter.len() == dims.len(), Shape, "weights {filter:?} do not fit an input of {dims:?}");
    let (channels, taps) = (op.fixed(&filter[1])?, op.fixed(&Dim::product(&filter[2..]))?);
    if !(1..=EXACT_DEPTH).contains(&taps) {
        let (x, weights) = (op.cast(x, DataType::I32)?, op.cast(weights, DataType::I32)?);
        let sums = windows::conv(op, x, weights, None)?;
        return Ok(op.cast(sums, dtype)?);
    }
    let groups = op.attr_or("group", 1_usize)?;
    let x = expect_size(op, x, 1, &(Dim::from(channels) * groups))?;
    let mut sums = Vec::new();
    for span in parts(channels, EXACT_DEPTH / taps)? {
        let (x, weights) = (of_each_group(op, x, [groups, channels], span.clone())?, op.slice(weights, 1, span)?);
        sums.push(windows::conv(op, x, weights, None)?);
    }
    Ok(total(op, &sums, dtype)?)
}

/// A span of the channels of each group.
fn of_each_group(graph: &mut Builder, x: Value, [groups, channels]: [usize; 2], span: Span) -> Result<Value> {
    if groups == 1 {
        return graph.slice(x, 1, span);
    }
    let mut dims = graph.dims(x);
    let apart = graph.reshape(x, [&dims[..1], &[groups.into(), channels.into()], &dims[2..]].concat())?;
    dims[1] = &span.size * groups;
    let part = graph.slice(apart, 2, span)?;
    graph.reshape(part, dims)
}

/// One or more spans of about equal size that cover `length`.
fn parts(length: usize, longest: usize) -> Result<impl Iterator<Item = Span>> {
    let count = length.div_ceil(longest).max(1);
    ensure!(count <= BASE, Limit, "a sum of quantized products is too long");
    let start = move |part: usize| (part as u64 * length as u64 / count as u64) as usize;
    Ok((0..count).map(move |part| Span::new(start(part), start(part + 1) - start(part))))
}

fn total(graph: &mut Builder, parts: &[Value], dtype: DataType) -> Result<Value> {
    // The sum of two exact floats is rounded only once.
    match *parts {
        [only] => return graph.cast(only, dtype),
        [a, b] if dtype.is_float() => return plus(graph, a, Some(b)),
        _ => {}
    }
    let zero = graph.scalar(DataType::F32, 0)?;
    let (mut high, mut low, unit) = (zero, zero, 1.0 / BASE as f64);
    for &part in parts {
        high = graph.map([high, part], |[high, part]| high + (part * unit).floor())?;
        low = graph.map([low, part], |[low, part]| low + (part - (part * unit).floor() * BASE))?;
    }
    graph.map([high, low], |[high, low]| high.cast(dtype) * BASE + low.cast(dtype))
}
