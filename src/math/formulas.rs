//! The words of arithmetic that take more than one step of the builder.

use std::ops::Bound;

use framework::build::Builder;
use framework::graph::{Dim, Span, Value};
use framework::operators::{self, suppress_boxes};
use saber::{DataType, Primitive, Reduction, Result, Window, ensure, error};

/// An axis of `x`, counted from the end if it is negative.
pub(super) fn axis_of(graph: &Builder, x: Value, axis: i64) -> Result<usize> {
    operators::axis(axis, graph.rank(x))
        .map_err(|_| error!(Shape, "a tensor of {:?} has no axis {axis}", graph.dims(x)))
}

/// Several of them; none stands for all.
pub(super) fn axes_of(graph: &Builder, x: Value, axes: &[i64]) -> Result<Vec<usize>> {
    let rank = graph.rank(x);
    let listed =
        operators::axes(axes, rank).map_err(|_| error!(Shape, "{axes:?} are not axes of {:?}", graph.dims(x)))?;
    Ok(if axes.is_empty() { (0..rank).collect() } else { listed })
}

/// Reduces axes, and drops them.
pub(super) fn collapse(graph: &mut Builder, x: Value, (reduction, axes): (Reduction, &[i64])) -> Result<Value> {
    let axes = axes_of(graph, x, axes)?;
    let reduced = graph.reduce(x, reduction, &axes)?;
    graph.squeeze(reduced, &axes)
}

pub(super) fn unsqueeze(graph: &mut Builder, x: Value, axis: i64) -> Result<Value> {
    let found = operators::axis(axis, graph.rank(x) + 1);
    graph.unsqueeze(x, found.map_err(|_| error!(Shape, "{:?} has no place for an axis {axis}", graph.dims(x)))?)
}

pub(super) fn reshape(graph: &mut Builder, x: Value, sizes: &[Dim]) -> Result<Value> {
    let (dims, mut target) = (graph.dims(x), sizes.to_vec());
    if let Some(rest) = sizes.iter().position(|size| size.is(-1)) {
        target[rest] = 1.into();
        let (count, others) = (Dim::product(&dims), Dim::product(&target));
        let divides = others.known().is_none_or(|others| others > 0) && !(&count % &others).differs(&0.into());
        ensure!(divides, Shape, "cannot reshape {dims:?} to {sizes:?}");
        target[rest] = count / others;
    }
    graph.reshape(x, target)
}

pub(super) fn slice(graph: &mut Builder, x: Value, (axis, range): (i64, [Bound<i64>; 2])) -> Result<Value> {
    let (axis, dims) = (axis_of(graph, x, axis)?, graph.dims(x));
    let position = |index: i64| if index < 0 { &dims[axis] + index } else { index.into() };
    let start = match range[0] {
        Bound::Included(index) => position(index),
        Bound::Excluded(index) => position(index) + 1,
        Bound::Unbounded => 0.into(),
    };
    let end = match range[1] {
        Bound::Included(index) => position(index) + 1,
        Bound::Excluded(index) => position(index),
        Bound::Unbounded => dims[axis].clone(),
    };
    let inside = ![start.clone(), &end - &start, &dims[axis] - &end].iter().any(|gap| gap.below(0).is(1));
    ensure!(inside, Shape, "{start:?}..{end:?} is not a part of axis {axis} of {dims:?}");
    graph.slice(x, axis, Span::new(&start, end - &start))
}

/// The operands are the data and the indices.
pub(super) fn gather(graph: &mut Builder, x: &[Value], axis: i64) -> Result<Value> {
    let (axes, [data, indices]) = (vec![axis_of(graph, x[0], axis)?], [x[0], x[1]].map(|x| graph.dims(x)));
    ensure!(data.len() == indices.len(), Shape, "indices of {indices:?} do not fit data of {data:?}");
    graph.compute(Primitive::Gather { axes }, x)
}

/// It reads the classes from a table of them, which refuses one that is out of range.
pub(super) fn one_hot(graph: &mut Builder, x: Value, (classes, dtype): (usize, DataType)) -> Result<Value> {
    let all = graph.iota(classes, 0)?;
    let checked = graph.take(all, x, 0)?;
    let checked = graph.with_trailing_axes(checked, 1)?;
    graph.map([checked, all], |[class, other]| class.eq(other).cast(dtype))
}

pub(super) fn conv(graph: &mut Builder, x: &[Value], (window, groups): (&Window, usize)) -> Result<Value> {
    let [input, weights] = [x[0], x[1]].map(|x| graph.dims(x));
    let fits = input.len() == window.kernel.len() + 2 && weights.len() == input.len();
    ensure!(
        fits,
        Shape,
        "a window of {:?} does not fit an input of {input:?} and weights of {weights:?}",
        window.kernel
    );
    graph.conv(x[0], x[1], window.clone(), groups)
}

/// The operands are the boxes, the scores, the most to keep and the threshold of overlap.
pub(super) fn suppress(graph: &mut Builder, x: &[Value], (): ()) -> Result<Value> {
    let [boxes, scores] = [x[0], x[1]].map(|x| graph.dims(x));
    let fits =
        matches!((&boxes[..], &scores[..]), ([count, corners], [scored]) if corners.is(4) && !count.differs(scored));
    ensure!(fits, Shape, "boxes of {boxes:?} do not fit scores of {scores:?}");
    let inputs = [graph.unsqueeze(x[0], 0)?, graph.reshape(x[1], [1.into(), 1.into(), scores[0].clone()])?, x[2], x[3]];
    let selected = suppress_boxes(graph, &inputs);
    let numbers = graph.slice(selected, 1, Span::new(2, 1))?;
    graph.squeeze(numbers, &[1])
}
