//! Operators that give parts of a tensor, as views.

use saber::{Result, ensure};

use super::sizes_from;
use crate::build::Builder;
use crate::graph::{Dim, Op, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::arguments::axes;
use crate::operators::operands::expect_size;

/// Exporters write the largest integers to mean "to the end".
const ENDLESS: i64 = 1 << 62;

pub(super) fn slice(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (starts, ends) = (sizes_from(op, "starts", 1)?, sizes_from(op, "ends", 2)?);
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
    let end = if step < 0 { end.equals(i64::MAX).select(&first, clamped(end, &first)) } else { clamped(end, &first) };
    let size = ((end - &start) * step.signum()).div_ceil(Dim::from(step).abs()).at_least(0);
    Span { start, size, step }
}

/// With no lengths given the parts are equal, except that `num_outputs` lets the last be shorter.
pub(super) fn split(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (x, count) = (op.input(0)?, op.output_count());
    let axis = op.axis_of(x, 0)?;
    let size = op.dims(x).swap_remove(axis);
    let lengths = if op.optional_datum(1).is_some() || op.optional_attr::<Vec<i64>>("split")?.is_some() {
        sizes_from(op, "split", 1)?
    } else if let Some(wanted) = op.optional_attr::<usize>("num_outputs")? {
        ensure!(wanted == count, Model, "num_outputs is {wanted}, but there are {count} outputs");
        let longest = size.div_ceil(count);
        (0..count).map(|part| (&size - &longest * part).at_least(0).at_most(&longest)).collect()
    } else {
        vec![size / count; count]
    };
    ensure!(lengths.len() == count, Model, "{} lengths do not fit {count} outputs", lengths.len());
    Ok(cut(op, x, axis, &lengths)?)
}

/// The parts of `x` that have the given lengths, which must add up to the size of the axis.
pub(in crate::operators) fn cut(graph: &mut Builder, x: Value, axis: usize, lengths: &[Dim]) -> Result<Vec<Value>> {
    let (mut spans, mut end) = (Vec::new(), Dim::from(0));
    for length in lengths {
        spans.push(Span::new(&end, length.as_size()?));
        end = end + length;
    }
    let size = graph.dims(x).swap_remove(axis);
    ensure!(!size.differs(&end), Shape, "parts of {lengths:?} do not add up to an axis of {size:?}");
    let x = expect_size(graph, x, axis, &end)?;
    spans.into_iter().map(|span| graph.slice(x, axis, span)).collect()
}
