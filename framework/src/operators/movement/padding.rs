//! Operators that add a border, or take one away where its width is negative.

use saber::{Result, Scalar, bail, ensure};

use super::sizes_from;
use crate::build::Builder;
use crate::graph::{Dim, Op, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::arguments::axes;
use crate::operators::operands::zero_like;

/// The position inside an axis of some size that a position outside it reads.
type Source = for<'a> fn([Scalar<'a>; 2]) -> Scalar<'a>;

pub(super) fn pad(op: &mut Operator<'_>) -> Lowered {
    let (x, pads) = (op.input(0)?, sizes_from(op, "pads", 1)?);
    let (dtype, rank) = (op.dtype(x), op.rank(x));
    let padded = axes(&op.ints_from("axes", 3)?.unwrap_or_else(|| (0..rank as i64).collect()), rank)?;
    ensure!(pads.len() == 2 * padded.len(), Shape, "{} pads do not fit {} axes", pads.len(), padded.len());
    let mut amounts = vec![[0, 0].map(Dim::from); rank];
    for (i, &axis) in padded.iter().enumerate() {
        amounts[axis] = [pads[i].clone(), pads[padded.len() + i].clone()];
    }
    let fill = match (op.optional(2)?, op.optional_attr::<f64>("value")?) {
        (Some(fill), _) => op.reshape(fill, [])?,
        (None, Some(number)) => op.scalar(dtype, number)?,
        (None, None) => zero_like(op, x)?,
    };
    let source: Source = match op.attr_or("mode", "constant")? {
        "constant" => return Ok(pad_with_constant(op, x, &amounts, fill)?),
        "edge" => |[position, size]| position.min(size - 1).max(0),
        "wrap" => |[position, size]| position % size.max(1),
        "reflect" => |[position, size]| {
            let period = (size * 2 - 2).max(1);
            let phase = position.abs() % period;
            phase.min(period - phase)
        },
        other => bail!(Unsupported, "the mode {other:?} is not supported"),
    };
    Ok(pad_from_inside(op, x, &amounts, source)?)
}

pub(super) fn center_crop_pad(op: &mut Operator<'_>) -> Lowered {
    let (x, target) = (op.input(0)?, op.sizes(1)?);
    let dims = op.dims(x);
    let changed = axes(&op.attr_or("axes", (0..dims.len() as i64).collect::<Vec<_>>())?, dims.len())?;
    ensure!(target.len() == changed.len(), Shape, "{} sizes do not fit {} axes", target.len(), changed.len());
    let mut amounts = vec![[0, 0].map(Dim::from); dims.len()];
    for (&axis, size) in changed.iter().zip(&target) {
        let growth = size - &dims[axis];
        let before = growth.at_least(0) / 2 - (-&growth).at_least(0) / 2;
        amounts[axis] = [before.clone(), growth - before];
    }
    let zero = zero_like(op, x)?;
    Ok(pad_with_constant(op, x, &amounts, zero)?)
}

/// Pads first, so that a crop on one side may reach into the border on the other.
fn pad_with_constant(graph: &mut Builder, x: Value, amounts: &[[Dim; 2]], fill: Value) -> Result<Value> {
    let added = amounts.iter().map(|sides| sides.each_ref().map(|amount| amount.at_least(0))).collect();
    let padded = graph.pad(x, added, fill)?;
    crop(graph, padded, amounts)
}

/// Crops first, so that the borders repeat only what is kept.
fn pad_from_inside(graph: &mut Builder, x: Value, amounts: &[[Dim; 2]], source: Source) -> Result<Value> {
    let mut x = crop(graph, x, amounts)?;
    for (axis, sides) in amounts.iter().enumerate().rev() {
        let [before, after] = sides.each_ref().map(|amount| amount.at_least(0));
        let size = graph.dims(x).swap_remove(axis);
        let mut border = |start: Dim, width: &Dim| {
            if width.is(0) {
                return Ok(None);
            }
            let (offsets, start, size) = (graph.iota(width, 0)?, graph.size(start)?, graph.size(&size)?);
            let sources = graph.map([offsets, start, size], |[offset, start, size]| source([start + offset, size]))?;
            graph.take(x, sources, axis).map(Some)
        };
        let parts = [border(-&before, &before)?, Some(x), border(size.clone(), &after)?];
        x = graph.concat(&parts.into_iter().flatten().collect::<Vec<_>>(), axis)?;
    }
    Ok(x)
}

/// Applies those of `amounts` that are negative.
fn crop(graph: &mut Builder, x: Value, amounts: &[[Dim; 2]]) -> Result<Value> {
    let kept = |(size, [before, after]): (Dim, &[Dim; 2])| {
        Span::new(-&before.at_most(0), size + before.at_most(0) + after.at_most(0))
    };
    let spans = graph.dims(x).into_iter().zip(amounts).map(kept).collect();
    graph.add(Op::Slice(spans), &[x])
}
