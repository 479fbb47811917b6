//! Pools over sliding windows and over whole planes, and the inverse of the max pool.

use saber::{DataType, Pooling, Primitive, Reduction, Result, Window, ensure};

use super::casts::real_type;
use super::operands::{with_sizes, zero_like};
use super::table::Domain;
use super::windows::{Taps, window};
use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("AveragePool", |op| average_pool(op, op.input(0)?));
    table.add("GlobalAveragePool", |op| global_pool(op, op.input(0)?, Reduction::Mean));
    table.add("GlobalLpPool", |op| lp_norm(op, |op, powers| global_pool(op, powers, Reduction::Sum)));
    table.add("GlobalMaxPool", |op| global_pool(op, op.input(0)?, Reduction::Max));
    table.add("LpPool", |op| lp_norm(op, |op, powers| pool(op, powers, Pooling::Sum)));
    table.add("MaxPool", max_pool);
    table.add("MaxUnpool", max_unpool);
}

fn pool_window(op: &Operator<'_>, x: Value) -> Lowered<Window> {
    let (kernel, dims): (Vec<usize>, _) = (op.attr("kernel_shape")?, op.dims(x));
    let fits = !kernel.is_empty() && dims.len() == kernel.len() + 2;
    ensure!(fits, Shape, "the kernel {kernel:?} does not fit an input of {dims:?}");
    Ok(Window { ceil: op.attr_or("ceil_mode", false)?, ..window(op, kernel)? })
}

fn pool(op: &mut Operator<'_>, x: Value, pooling: Pooling) -> Lowered {
    let window = pool_window(op, x)?;
    Ok(op.pool(x, window, pooling)?)
}

pub(super) fn average_pool(op: &mut Operator<'_>, x: Value) -> Lowered {
    pool(op, x, if op.attr_or("count_include_pad", false)? { Pooling::PaddedMean } else { Pooling::Mean })
}

pub(super) fn global_pool(op: &mut Operator<'_>, x: Value, reduction: Reduction) -> Lowered {
    ensure!(op.rank(x) >= 2, Shape, "the input needs a batch and channels, but is {}", op.type_of(x));
    let spatial: Vec<_> = (2..op.rank(x)).collect();
    Ok(op.reduce(x, reduction, &spatial)?)
}

/// `sum(|x|^p)^(1/p)`
fn lp_norm(op: &mut Operator<'_>, sum: fn(&mut Operator<'_>, Value) -> Lowered) -> Lowered {
    let (x, p) = (op.input(0)?, op.attr_or::<i64>("p", 2)?);
    ensure!(p > 0, Model, "p must be positive, not {p}");
    let dtype = op.dtype(x);
    let x = op.cast(x, real_type(dtype))?;
    let powers = op.map([x], |[x]| if p == 2 { x * x } else { x.abs().pow(p) })?;
    let sums = sum(op, powers)?;
    Ok(op.map([sums], |[sum]| if p == 2 { sum.sqrt() } else { sum.pow(1.0 / p as f64) }.cast(dtype))?)
}

fn max_pool(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (x, column_major) = (op.input(0)?, op.attr_or("storage_order", false)?);
    let largest = pool(op, x, Pooling::Max)?;
    if !op.wants_output(1) {
        return Ok(vec![largest]);
    }
    let window = pool_window(op, x)?;
    Ok(vec![largest, find_in_windows(op, x, largest, &window, column_major)?])
}

/// The position, in all of `x`, of each window's first tap that equals `largest`.
fn find_in_windows(
    graph: &mut Builder,
    x: Value,
    largest: Value,
    window: &Window,
    column_major: bool,
) -> Result<Value> {
    let dims = graph.dims(x);
    let (taps, area) = (Taps::new(graph, window, &dims[2..])?, Dim::product(&dims[2..]));
    let (planes, positions) =
        (graph.reshape(x, [&dims[..2], std::slice::from_ref(&area)].concat())?, taps.positions(graph, false)?);
    let (values, inside) = (graph.take(planes, positions, 2)?, graph.map([positions], |[at]| at.ge(0))?);
    let largest = graph.unsqueeze(largest, 2)?;
    let hits = graph.map([values, largest, inside], |[x, largest, inside]| {
        (inside & (x.eq(largest) | x.is_nan())).cast(DataType::F32)
    })?;
    let (first, positions) = (graph.reduce(hits, Reduction::ArgMax, &[2])?, taps.positions(graph, column_major)?);
    let positions = graph.expand(positions, graph.dims(hits))?;
    let found = graph.compute(Primitive::Gather { axes: vec![2] }, &[positions, first])?;
    let found = graph.squeeze(found, &[2])?;
    let (image, channel) = (graph.iota(&dims[0], dims.len() - 1)?, graph.iota(&dims[1], dims.len() - 2)?);
    let (channels, area) = (graph.size(&dims[1])?, graph.size(area)?);
    let starts = graph.map([image, channel, channels, area], |[n, c, channels, area]| (n * channels + c) * area)?;
    graph.map([starts, found], |[start, found]| start + found)
}

/// Zeros, with each element written at its position in the flattened output.
fn max_unpool(op: &mut Operator<'_>) -> Lowered {
    let (x, positions) = (op.input(0)?, op.input(1)?);
    let (window, dims) = (pool_window(op, x)?, op.dims(x));
    let shape = if op.optional_datum(2).is_some() {
        op.sizes(2)?
    } else {
        let spatial = dims[2..].iter().enumerate().map(|(axis, count)| {
            let [before, after] = window.pads(axis, 0);
            (count - 1) * window.strides[axis] + window.kernel[axis] - before - after
        });
        dims[..2].iter().cloned().chain(spatial).collect()
    };
    ensure!(shape.len() == dims.len(), Shape, "the output shape {shape:?} must have {} sizes", dims.len());
    let shape = shape.iter().map(Dim::as_size).collect::<Result<Vec<_>>>()?;
    let (positions, zero) = (with_sizes(op, "indices", positions, &dims)?, zero_like(op, x)?);
    let (updates, positions) = (op.reshape(x, [Dim::product(&dims)])?, op.reshape(positions, [Dim::product(&dims)])?);
    let zeros = op.expand(zero, [Dim::product(&shape)])?;
    let flat = op.compute(Primitive::Scatter { axes: vec![0], combine: None }, &[zeros, updates, positions])?;
    Ok(op.reshape(flat, shape)?)
}
