//! The transposed convolution, as an ordinary one.
//!
//! Along an axis, `y[q * stride + phase] = Σ x[q - tap] * w[tap * stride + phase]`. So each phase is a convolution
//! with every `stride`-th weight in reverse: one Conv computes all of them as filters, which are then interleaved.

use saber::{Padding, Result, Window, ensure};

use super::{add_bias, window_of_weights};
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::{with_sizes, zero_like};

pub(super) fn conv_transpose(op: &mut Operator<'_>) -> Lowered {
    let (x, weights) = (op.input(0)?, op.input(1)?);
    let (window, groups) = (window_of_weights(op, x, weights)?, op.attr_or::<usize>("group", 1)?);
    let (sizes, channels) = (op.dims(x).split_off(2), op.dims(weights).swap_remove(0));
    let divides = groups > 0 && !(&channels % groups).differs(&0.into());
    ensure!(divides, Model, "{channels:?} channels do not form {groups} groups");
    let phases = Phases::new(&window, &sizes, kept_spans(op, &window, &sizes)?, |dim| op.fixed(dim))?;
    let bias = op.optional(2)?;
    Ok(phases.apply(op, [x, weights], bias, groups)?)
}

/// The ordinary convolution that stands for a transposed one.
pub(crate) struct Phases<'a> {
    window: &'a Window,
    phased: Window,
    crops: Vec<Span>,
}

impl<'a> Phases<'a> {
    /// For an input of these spatial sizes, of whose unpadded result the spans `kept` are wanted. `fixed` gives the
    /// value of a size that must be known.
    pub fn new<E>(
        window: &'a Window,
        sizes: &[Dim],
        kept: Vec<Span>,
        fixed: impl Fn(&Dim) -> Result<usize, E>,
    ) -> Result<Self, E> {
        let (mut phased, mut pads, mut crops) = (Window::new(&window.kernel[..]), Vec::new(), Vec::new());
        for (axis, kept) in kept.into_iter().enumerate() {
            let stride = window.strides[axis];
            match stride {
                1 => phased.dilations[axis] = window.dilations[axis],
                _ => phased.kernel[axis] = window.span(axis).div_ceil(stride),
            }
            // The padding gives only those windows that the crop keeps a phase of.
            let skipped = (&kept.start / stride).at_most(phased.span(axis) - 1);
            let after = ((&kept.start + &kept.size).div_ceil(stride) - &sizes[axis]).at_least(0);
            pads.push([fixed(&(-&skipped + phased.span(axis) - 1))?, fixed(&after)?]);
            crops.push(Span::new(kept.start - skipped * stride, kept.size));
        }
        phased.padding = Padding::Explicit(pads);
        Ok(Self { window, phased, crops })
    }

    /// The weights are `[channels, filters / groups, kernel..]`.
    pub fn apply(
        self,
        graph: &mut Builder,
        [x, weights]: [Value; 2],
        bias: Option<Value>,
        groups: usize,
    ) -> Result<Value> {
        let (dims, weight_dims, rank) = (graph.dims(x), graph.dims(weights), self.crops.len());
        let (channels, filters) = (&weight_dims[0] / groups, &weight_dims[1]);
        let strides: Vec<Dim> = self.window.strides.iter().map(|&stride| stride.into()).collect();
        let mut weights = graph.reshape(weights, [&[groups.into(), channels.clone()], &weight_dims[1..]].concat())?;
        for (axis, &stride) in self.window.strides.iter().enumerate() {
            let dilation = self.window.dilations[axis] / self.phased.dilations[axis];
            weights = split_into_phases(graph, weights, 3 + 2 * axis, stride, dilation)?;
        }

        // From [group, channel, filter, (tap, phase)..] to [(group, phase.., filter), channel, tap..].
        let (taps, phases) = ((0..rank).map(|axis| 3 + 2 * axis), (0..rank).map(|axis| 4 + 2 * axis));
        let weights =
            graph.transpose(weights, [0].into_iter().chain(phases).chain([2, 1]).chain(taps).collect::<Vec<_>>())?;
        let split = [&[groups.into()], &strides[..], std::slice::from_ref(filters)].concat();
        let kernel = graph.dims(weights).split_off(3 + rank);
        let weights = graph.reshape(weights, [vec![Dim::product(&split), channels], kernel].concat())?;
        let bias = bias.map(|bias| {
            let bias = with_sizes(graph, "bias", bias, &[filters * groups])?;
            let bias =
                graph.reshape(bias, [vec![groups.into()], vec![1.into(); rank], vec![filters.clone()]].concat())?;
            let bias = graph.expand(bias, &split[..])?;
            graph.reshape(bias, [Dim::product(&split)])
        });
        let sums = graph.conv(x, weights, self.phased, groups)?;
        let sums = add_bias(graph, sums, bias.transpose()?)?;

        // From [batch, group, phase.., filter, window..] to [batch, (window, phase).., (group, filter)].
        let windows = graph.dims(sums).split_off(2);
        let sums = graph.reshape(sums, [&dims[..1], &split, &windows].concat())?;
        let interleaved = (0..rank).flat_map(|axis| [3 + rank + axis, 2 + axis]);
        let sums =
            graph.transpose(sums, [0].into_iter().chain(interleaved).chain([1, 2 + rank]).collect::<Vec<_>>())?;
        let spatial: Vec<_> = windows.iter().zip(&strides).map(|(count, stride)| count * stride).collect();
        let y = graph.reshape(sums, [&dims[..1], &spatial, &[filters * groups]].concat())?;
        let y = self.crops.into_iter().enumerate().try_fold(y, |y, (axis, crop)| graph.slice(y, 1 + axis, crop))?;
        graph.move_axis(y, 1 + rank, 1)
    }
}

/// The part of each axis of the unpadded result that is the output. It may run past the last product.
fn kept_spans(op: &Operator<'_>, window: &Window, sizes: &[Dim]) -> Lowered<Vec<Span>> {
    let (extra, shape) = (op.attr_or("output_padding", vec![0_usize; sizes.len()])?, op.optional_attr("output_shape")?);
    // Some exporters list the batch and the channels too.
    let shape = shape.map(|shape: Vec<usize>| if shape.len() == sizes.len() + 2 { shape[2..].to_vec() } else { shape });
    let complete = extra.len() == sizes.len() && shape.as_ref().is_none_or(|shape| shape.len() == sizes.len());
    ensure!(complete, Model, "the output's padding and shape must each have {} numbers", sizes.len());
    let spans = sizes.iter().enumerate().map(|(axis, size)| {
        let full = (size - 1) * window.strides[axis] + window.span(axis) + extra[axis];
        let length = match (&shape, &window.padding) {
            (Some(shape), _) => shape[axis].into(),
            (None, Padding::Explicit(pads)) => return Span::new(pads[axis][0], full - pads[axis][0] - pads[axis][1]),
            (None, _) => size * window.strides[axis],
        };
        let excess = (full - &length).at_least(0);
        Span::new(if window.padding == Padding::SameUpper { excess / 2 } else { excess.div_ceil(2) }, length)
    });
    Ok(spans.collect())
}

/// Spreads the weights along `axis` by `dilation`, and splits that axis into reversed taps and phases.
fn split_into_phases(
    graph: &mut Builder,
    weights: Value,
    axis: usize,
    stride: usize,
    dilation: usize,
) -> Result<Value> {
    let (dims, zero) = (graph.dims(weights), zero_like(graph, weights)?);
    let reshape_and_extend = |graph: &mut Builder, x, sizes: [Dim; 2], zeros: Dim| {
        let x = graph.reshape(x, [&dims[..axis], &sizes, &dims[axis + 1..]].concat())?;
        let mut amounts = vec![[0, 0].map(Dim::from); dims.len() + 1];
        amounts[axis + 1][1] = zeros;
        graph.pad(x, amounts, zero)
    };
    let (length, taps) = (&dims[axis] * dilation, ((&dims[axis] - 1) * dilation + 1).div_ceil(stride));
    let spread = reshape_and_extend(graph, weights, [dims[axis].clone(), 1.into()], (dilation - 1).into())?;
    let filled = reshape_and_extend(graph, spread, [1.into(), length.clone()], (&taps * stride - length).at_least(0))?;
    let whole = graph.slice(filled, axis + 1, Span::new(0, &taps * stride))?;
    let split = graph.reshape(whole, [&dims[..axis], &[taps, stride.into()], &dims[axis + 1..]].concat())?;
    graph.reverse(split, axis)
}
