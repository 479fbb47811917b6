//! Operators that copy strided regions.

use saber::ensure;

use super::arguments::axes;
use super::table::Domain;
use crate::graph::{Dim, Op, Span};
use crate::lower::{Lowered, Operator};

/// Exporters write the largest integers to mean "to the end".
const ENDLESS: i64 = 1 << 62;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Concat", concat);
    table.add("Expand", expand);
    table.add("Slice", slice);
    table.add("Transpose", transpose);
}

fn concat(op: &mut Operator<'_>) -> Lowered {
    let parts = op.inputs()?;
    let axis = op.axis_of(parts[0], 1)?;
    Ok(op.concat(&parts, axis)?)
}

fn expand(op: &mut Operator<'_>) -> Lowered {
    let (x, dims) = (op.input(0)?, op.sizes(1)?);
    let dims = dims.iter().map(Dim::as_size).collect::<saber::Result<Vec<_>>>()?;
    Ok(op.expand(x, dims)?)
}

fn slice(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let mut bounds = |attribute, input| -> Lowered<Vec<Dim>> {
        if op.version() < 10 {
            Ok(op.attr::<Vec<i64>>(attribute)?.into_iter().map(Dim::from).collect())
        } else {
            op.sizes(input)
        }
    };
    let (starts, ends) = (bounds("starts", 1)?, bounds("ends", 2)?);
    let sliced = axes(&op.ints_from("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), op.rank(x))?;
    let steps = op.ints_from("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    let agree = [ends.len(), sliced.len(), steps.len()] == [starts.len(); 3];
    ensure!(agree && !steps.contains(&0), Model, "each start needs an end, an axis and a step other than 0");
    let mut spans: Vec<_> = op.dims(x).into_iter().map(|dim| Span::new(0, dim)).collect();
    for (i, &axis) in sliced.iter().enumerate() {
        spans[axis] = span(&spans[axis].size, &starts[i], &ends[i], steps[i]);
    }
    Ok(op.add(Op::Slice(spans), &[x])?)
}

/// Python's slice of an axis of `size`, except that an endless end also runs back to the start.
fn span(size: &Dim, start: &Dim, end: &Dim, step: i64) -> Span {
    let (first, last) = if step > 0 { (Dim::from(0), size.clone()) } else { (Dim::from(-1), size - 1) };
    let clamped = |bound: &Dim, low: &Dim| match bound.known() {
        Some(ENDLESS..) => last.clone(),
        Some(known) if known <= -ENDLESS => low.at_most(&last),
        _ => (bound + bound.below(0) * size).at_least(low).at_most(&last),
    };
    let start = clamped(start, &0.into());
    let end = if step < 0 && end.is(i64::MAX) { first } else { clamped(end, &first) };
    let size = ((end - &start) * step.signum()).div_ceil(Dim::from(step).abs()).at_least(0);
    Span { start, size, step }
}

fn transpose(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let order = axes(&op.attr_or("perm", (0..op.rank(x) as i64).rev().collect::<Vec<_>>())?, op.rank(x))?;
    Ok(op.transpose(x, order)?)
}
