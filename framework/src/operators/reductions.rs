//! Operators that sum up axes, whole or as they go.

use parser::Attributes;
use saber::{Array, Binary, DataType, Datum, Reduction, Result, bail};

use super::arguments::{axes, axis};
use super::casts::{real_type, widen};
use super::normalization::on_rows;
use super::table::{Domain, HostCall};
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("ArgMax", |op| find_extreme(op, Reduction::ArgMax));
    table.add("ArgMin", |op| find_extreme(op, Reduction::ArgMin));
    table.add("CumProd", |op| cumulate(op, Binary::Mul, 1));
    table.add("CumSum", |op| cumulate(op, Binary::Add, 0));
    table.add("Hardmax", |op| on_rows(op, hardmax));
    table.add("LogCumSumExp", log_cum_sum_exp);
    table.add("ReduceL1", |op| reduce_by(op, l1_norm));
    table.add("ReduceL2", |op| reduce_by(op, l2_norm));
    table.add("ReduceLogSum", |op| reduce_by(op, log_sum));
    table.add("ReduceLogSumExp", |op| reduce_by(op, log_sum_exp));
    table.add("ReduceMax", |op| reduce(op, Reduction::Max));
    table.add("ReduceMean", |op| reduce(op, Reduction::Mean));
    table.add("ReduceMin", |op| reduce(op, Reduction::Min));
    table.add("ReduceProd", |op| reduce(op, Reduction::Product));
    table.add("ReduceSum", |op| reduce(op, Reduction::Sum));
    table.add("ReduceSumSquare", |op| reduce_by(op, sum_of_squares));
    table.host("running_log_sum_exp", running_log_sum_exp);
}

fn reduce(op: &mut Operator<'_>, reduction: Reduction) -> Lowered {
    reduce_by(op, |builder, x, axes| builder.reduce(x, reduction, axes))
}

/// Applies `formula` over the node's axes. It leaves them with a size of 1, and may give a wider type.
fn reduce_by(op: &mut Operator<'_>, formula: impl FnOnce(&mut Builder, Value, &[usize]) -> Result<Value>) -> Lowered {
    let x = op.input(0)?;
    let (dtype, rank) = (op.dtype(x), op.rank(x));
    let mut reduced = axes(&op.ints_from("axes", 1)?.unwrap_or_default(), rank)?;
    if !op.attr_or("noop_with_empty_axes", false)? && reduced.is_empty() {
        reduced = (0..rank).collect();
    }
    let result = formula(op, x, &reduced)?;
    let result = op.cast(result, dtype)?;
    keep_or_drop(op, result, &reduced)
}

fn keep_or_drop(op: &mut Operator<'_>, result: Value, reduced: &[usize]) -> Lowered {
    Ok(if op.attr_or("keepdims", true)? { result } else { op.squeeze(result, reduced)? })
}

fn as_reals(builder: &mut Builder, x: Value) -> Result<Value> {
    builder.cast(x, real_type(builder.dtype(x)))
}

/// `sum(|x|)`, in `f32` for narrower floats.
pub(super) fn l1_norm(builder: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let x = widen(builder, x)?;
    let magnitudes = builder.map([x], |[x]| x.abs())?;
    builder.reduce(magnitudes, Reduction::Sum, axes)
}

/// `sqrt(sum(x²))`, in the [`real_type`].
pub(super) fn l2_norm(builder: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let x = as_reals(builder, x)?;
    let sum = sum_of_squares(builder, x, axes)?;
    builder.map([sum], |[sum]| sum.sqrt())
}

fn sum_of_squares(builder: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let x = widen(builder, x)?;
    let squares = builder.map([x], |[x]| x * x)?;
    builder.reduce(squares, Reduction::Sum, axes)
}

fn log_sum(builder: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let x = as_reals(builder, x)?;
    let sum = builder.reduce(x, Reduction::Sum, axes)?;
    builder.map([sum], |[sum]| sum.log())
}

/// The powers are taken relative to the largest element, unless that is infinite, so that they cannot overflow.
fn log_sum_exp(builder: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let x = as_reals(builder, x)?;
    let peak = builder.reduce(x, Reduction::Max, axes)?;
    let shift = builder.map([peak], |[peak]| peak.abs().lt(f64::INFINITY).select(peak, 0))?;
    let powers = builder.map([x, shift], |[x, shift]| (x - shift).exp())?;
    let logarithm = log_sum(builder, powers, axes)?;
    builder.map([logarithm, shift], |[logarithm, shift]| logarithm + shift)
}

fn find_extreme(op: &mut Operator<'_>, reduction: Reduction) -> Lowered {
    let x = op.input(0)?;
    let axis = op.axis_of(x, 0)?;
    let position = if op.attr_or("select_last_index", false)? {
        let last = &op.dims(x)[axis] - 1;
        let (backwards, last) = (op.reverse(x, axis)?, op.size(last)?);
        let from_end = op.reduce(backwards, reduction, &[axis])?;
        op.map([last, from_end], |[last, from_end]| last - from_end)?
    } else {
        op.reduce(x, reduction, &[axis])?
    };
    keep_or_drop(op, position, &[axis])
}

/// One at the first largest element of each row. Unlike an `ArgMax`, this also holds for empty rows.
fn hardmax(builder: &mut Builder, rows: Value) -> Result<Value> {
    let (dtype, last) = (builder.dtype(rows), builder.rank(rows) - 1);
    let peak = builder.reduce(rows, Reduction::Max, &[last])?;
    let is_peak = builder.map([rows, peak], |[x, peak]| (x.eq(peak) | x.is_nan()).cast(DataType::F32))?;
    let peaks_so_far = builder.cumulate(is_peak, Binary::Add, last)?;
    builder.map([is_peak, peaks_so_far], |[is_peak, count]| count.eq(1).select(is_peak, 0).cast(dtype))
}

/// An exclusive result starts with `neutral`, and is one element behind.
fn cumulate(op: &mut Operator<'_>, function: Binary, neutral: i64) -> Lowered {
    let mut x = op.input(0)?;
    let (dtype, dims) = (op.dtype(x), op.dims(x));
    let axis = match op.ints(1)?[..] {
        [only] => axis(only, dims.len())?,
        ref other => bail!(Shape, "the axis must be one number, not {}", other.len()),
    };
    let reverse = op.attr_or("reverse", false)?;
    if reverse {
        x = op.reverse(x, axis)?;
    }
    if op.attr_or("exclusive", false)? {
        let amounts = (0..dims.len()).map(|other| [usize::from(other == axis), 0].map(Dim::from)).collect();
        let neutral = op.scalar(dtype, neutral)?;
        let delayed = op.pad(x, amounts, neutral)?;
        x = op.slice(delayed, axis, Span::new(0, &dims[axis]))?;
    }
    let running = op.cumulate(x, function, axis)?;
    Ok(if reverse { op.reverse(running, axis)? } else { running })
}

fn log_cum_sum_exp(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (axis, last) = (op.axis_of(x, 0)?, op.rank(x) - 1);
    let rows = op.move_axis(x, axis, last)?;
    let result = op.type_of(rows).clone();
    let running = op.host("running_log_sum_exp", Attributes::new(), &[rows], vec![result])?[0];
    Ok(op.move_axis(running, last, axis)?)
}

/// Along the last axis. No one shift suits every prefix, so each step takes the larger of its two terms as its own.
fn running_log_sum_exp(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let x = call.tensor(0)?;
    let length = x.shape().last().copied().unwrap_or(1);
    let totals = x.numbers().enumerate().scan(0.0_f64, |total, (position, next)| {
        let (before, next) = (if position % length == 0 { f64::NEG_INFINITY } else { *total }, next.float());
        // Equal infinities have no difference.
        let gap = if before == next { 0.0 } else { (before - next).abs() };
        *total = before.max(next) + (-gap).exp().ln_1p();
        Some(*total)
    });
    Ok(vec![Array::from_numbers(x.dtype(), x.shape(), totals)?.into()])
}
