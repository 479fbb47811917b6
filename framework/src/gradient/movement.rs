//! The gradients of what moves elements: each goes back to where its element came from.

use saber::{Binary, Primitive, Reduction, Result};

use super::{Backward, no_rule};
use crate::build::Builder;
use crate::graph::{Dim, Op, Span, Value};

/// Zeros of the sizes `dims`, with each of `updates` added where `indices` say.
pub(super) fn add_at(
    graph: &mut Builder,
    dims: Vec<Dim>,
    axes: &[usize],
    updates: Value,
    indices: &[Value],
) -> Result<Value> {
    let zeros = graph.full(graph.dtype(updates), dims, 0)?;
    let scatter = Primitive::Scatter { axes: axes.to_vec(), combine: Some(Binary::Add) };
    graph.compute(scatter, &[&[zeros, updates], indices].concat())
}

impl Backward<'_> {
    pub(super) fn moved(self, graph: &mut Builder, op: &Op) -> Result<Value> {
        let (gradient, dims) = (self.gradient, graph.dims(self.input()));
        match op {
            Op::Reshape(_) => graph.reshape(gradient, dims),
            Op::Expand(_) => self.unbroadcast(graph, gradient),
            Op::Transpose(order) => {
                let mut inverse = order.clone();
                order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
                graph.transpose(gradient, inverse)
            }
            Op::Slice(spans) => {
                (0..dims.len()).try_fold(gradient, |part, axis| unslice(graph, part, axis, &spans[axis], &dims[axis]))
            }
            Op::Concat(axis) => {
                let before = self.inputs[..self.wanted].iter().map(|&part| graph.dims(part).swap_remove(*axis));
                let start = before.fold(Dim::from(0), |start, size| start + size);
                let part = graph.slice(gradient, *axis, Span::new(start, &dims[*axis]))?;
                graph.reshape(part, dims)
            }
            Op::Pad(amounts) => {
                let spans = amounts.iter().zip(graph.dims(self.inputs[0]));
                let inside = Op::Slice(spans.map(|([before, _], size)| Span::new(before, size)).collect());
                let inside = graph.add(inside, &[gradient])?;
                if self.wanted == 0 {
                    return Ok(inside);
                }
                let sums = [self.unbroadcast(graph, gradient)?, self.unbroadcast(graph, inside)?];
                graph.map(sums, |[all, inside]| all - inside)
            }
            Op::Sizes { .. } | Op::Iota(_) | Op::Compute(_) => unreachable!("it moves no input"),
        }
    }

    pub(super) fn gathered(self, graph: &mut Builder, axes: &[usize]) -> Result<Value> {
        add_at(graph, graph.dims(self.input()), axes, self.gradient, &self.inputs[1..])
    }

    pub(super) fn scattered(self, graph: &mut Builder, axes: &[usize], combine: Option<Binary>) -> Result<Value> {
        if combine != Some(Binary::Add) {
            return Err(no_rule("a scatter that does not add"));
        } else if self.wanted == 0 {
            return Ok(self.gradient);
        }
        let dims = graph.dims(self.input());
        let mut reached = self.gradient;
        for axis in (0..dims.len()).filter(|axis| !axes.contains(axis)) {
            reached = graph.slice(reached, axis, Span::new(0, &dims[axis]))?;
        }
        let read =
            graph.compute(Primitive::Gather { axes: axes.to_vec() }, &[&[reached], &self.inputs[2..]].concat())?;
        graph.expand(read, dims)
    }

    pub(super) fn resampled(self, graph: &mut Builder, axis: usize) -> Result<Value> {
        let &[data, indices, weights] = self.inputs else { unreachable!("resampling has three operands") };
        let (dims, gradient) = (graph.dims(data), graph.unsqueeze(self.gradient, axis)?);
        let trailing = dims.len() - 1 - axis;
        if self.wanted > 0 {
            let taps = graph.take(data, indices, axis)?;
            let products = graph.map([gradient, taps], |[g, tap]| g * tap)?;
            let others: Vec<_> = (0..axis).chain(axis + 2..=dims.len()).collect();
            let sums = graph.reduce(products, Reduction::Sum, &others)?;
            return graph.reshape(sums, graph.dims(weights));
        }
        let (taps, weights) = (Dim::product(&graph.dims(indices)), graph.with_trailing_axes(weights, trailing)?);
        let shares = graph.map([gradient, weights], |[g, weight]| g * weight)?;
        let shares = graph.reshape(shares, [&dims[..axis], std::slice::from_ref(&taps), &dims[axis + 1..]].concat())?;
        let indices = graph.reshape(indices, [vec![1.into(); axis], vec![taps], vec![1.into(); trailing]].concat())?;
        add_at(graph, dims, &[axis], shares, &[indices])
    }
}

/// Puts `part` at `span` of an axis of `size`, among zeros.
fn unslice(graph: &mut Builder, part: Value, axis: usize, span: &Span, size: &Dim) -> Result<Value> {
    let mut dims = graph.dims(part);
    if span.step == 1 {
        let (mut amounts, zero) = (vec![[0, 0].map(Dim::from); dims.len()], graph.scalar(graph.dtype(part), 0)?);
        // An empty span may start anywhere.
        let before = span.start.at_least(0).at_most(size - &span.size);
        amounts[axis] = [before.clone(), size - before - &span.size];
        let whole = graph.pad(part, amounts, zero)?;
        dims[axis] = size.clone();
        return graph.reshape(whole, dims);
    }
    let (steps, start) = (graph.iota(&span.size, dims.len() - 1 - axis)?, graph.size(&span.start)?);
    let positions = graph.map([steps, start], |[steps, start]| steps * span.step + start)?;
    let positions = graph.expand(positions, vec![1.into(); dims.len()])?;
    dims[axis] = size.clone();
    add_at(graph, dims, &[axis], part, &[positions])
}
