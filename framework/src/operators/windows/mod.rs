//! Convolutions, and the other operators that weigh or place the taps of a sliding window.

mod taps;
mod transposed;

use saber::{Binary, Padding, Primitive, Result, Window, bail, ensure};

use super::casts::real_type;
use super::operands::{with_sizes, zero_like};
use super::resampling::{Border, Filter, sample};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};

pub(super) use taps::Taps;
#[cfg(feature = "train")]
pub(crate) use transposed::Phases;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("CausalConvWithState", causal_conv);
    table.add("Col2Im", columns_to_image);
    table.add("Conv", |op| {
        let (x, weights, bias) = (op.input(0)?, op.input(1)?, op.optional(2)?);
        conv(op, x, weights, bias)
    });
    table.add("ConvTranspose", transposed::conv_transpose);
    table.add("DeformConv", deform_conv);
}

/// The window that the usual attributes describe.
pub(super) fn window(op: &Operator<'_>, kernel: Vec<usize>) -> Lowered<Window> {
    let rank = kernel.len();
    let pads: Vec<usize> = op.attr_or("pads", vec![0; 2 * rank])?;
    ensure!(pads.len() == 2 * rank, Model, "{rank} spatial axes need {} pads, not {}", 2 * rank, pads.len());
    let padding = match op.attr_or("auto_pad", "NOTSET")? {
        "NOTSET" | "" => Padding::Explicit((0..rank).map(|axis| [pads[axis], pads[rank + axis]]).collect()),
        "VALID" => Padding::Explicit(vec![[0; 2]; rank]),
        "SAME_UPPER" => Padding::SameUpper,
        "SAME_LOWER" => Padding::SameLower,
        other => bail!(Model, "{other:?} is not a kind of padding"),
    };
    let (strides, dilations) = (op.attr_or("strides", vec![1; rank])?, op.attr_or("dilations", vec![1; rank])?);
    let window = Window { kernel, strides, dilations, padding, ceil: false };
    window.check()?;
    Ok(window)
}

/// The window in which `weights` slide over `x`.
pub(super) fn window_of_weights(op: &Operator<'_>, x: Value, weights: Value) -> Lowered<Window> {
    let (input, filters) = (op.dims(x), op.dims(weights));
    let fits = input.len() > 2 && filters.len() == input.len();
    ensure!(fits, Shape, "the input {input:?} and the weights {filters:?} must have the same rank, of 3 or more");
    let kernel = filters[2..].iter().map(|dim| op.fixed(dim)).collect::<Lowered<Vec<_>>>()?;
    let declared = op.attr_or("kernel_shape", kernel.clone())?;
    ensure!(declared == kernel, Model, "the kernel shape is {declared:?}, but the weights' is {kernel:?}");
    window(op, kernel)
}

fn add_bias(graph: &mut Builder, sums: Value, bias: Option<Value>) -> Result<Value> {
    let Some(bias) = bias else { return Ok(sums) };
    let dims = graph.dims(sums);
    let bias = with_sizes(graph, "bias", bias, &dims[1..2])?;
    let bias = graph.with_trailing_axes(bias, dims.len() - 2)?;
    graph.map([sums, bias], |[x, bias]| x + bias)
}

/// The convolution that the node's attributes describe.
pub(super) fn conv(op: &mut Operator<'_>, x: Value, weights: Value, bias: Option<Value>) -> Lowered {
    let (window, groups) = (window_of_weights(op, x, weights)?, op.attr_or("group", 1)?);
    let sums = op.conv(x, weights, window, groups)?;
    Ok(add_bias(op, sums, bias)?)
}

/// A depthwise convolution of the past samples followed by the new ones, and the samples that the next call needs.
fn causal_conv(op: &mut Operator<'_>) -> Lowered<[Value; 2]> {
    let (x, weights, bias) = (op.input(0)?, op.input(1)?, op.optional(2)?);
    let ([batch, _, length], [channels, _, kernel]) = (&op.dims(x)[..], &op.dims(weights)[..]) else {
        bail!(Shape, "the input and the weights must have 3 axes");
    };
    let (window, groups) = (
        Window { dilations: vec![op.attr_or("dilation", 1)?], ..Window::new([op.fixed(kernel)?]) },
        op.fixed(channels)?,
    );
    window.check()?;
    let history = window.span(0) - 1;
    let (state, zero) = ([batch.clone(), channels.clone(), history.into()], zero_like(op, x)?);
    let past = match op.optional(3)? {
        Some(past) => with_sizes(op, "past state", past, &state)?,
        None => op.expand(zero, state)?,
    };
    let samples = op.concat(&[past, x], 2)?;
    // With no new samples, the history alone is too short for a window.
    let read = op.slice(samples, 2, Span::new(0, (length + history) * length.at_most(1)))?;
    let sums = op.conv(read, weights, window, groups)?;
    let sums = op.reshape(sums, [batch.clone(), channels.clone(), length.clone()])?;
    let sums = add_bias(op, sums, bias)?;
    let output = match op.attr_or("activation", "none")? {
        "none" => sums,
        "silu" | "swish" => op.map([sums], |[x]| x.silu())?,
        other => bail!(Model, "{other:?} is not an activation of a causal convolution"),
    };
    Ok([output, op.slice(samples, 2, Span::new(length, history))?])
}

/// Samples each tap at its own offset, which leaves a pointwise convolution over channels and taps.
fn deform_conv(op: &mut Operator<'_>) -> Lowered {
    let (x, weights, offsets, bias) = (op.input(0)?, op.input(1)?, op.input(2)?, op.optional(3)?);
    let (window, dims, dtype) = (window_of_weights(op, x, weights)?, op.dims(x), op.dtype(x));
    let (groups, offset_groups) = (op.attr_or("group", 1)?, op.attr_or::<usize>("offset_group", 1)?);
    let divides = offset_groups > 0 && !(&dims[1] % offset_groups).differs(&0.into());
    ensure!(divides, Model, "{:?} channels do not form {offset_groups} offset groups", dims[1]);
    let (taps, rank, float) = (Taps::new(op, &window, &dims[2..])?, dims.len() - 2, real_type(dtype));
    let (batch, count, offset_groups) = (&dims[0], &taps.dims[0], Dim::from(offset_groups));
    let shape = |leading: &[&Dim]| leading.iter().copied().chain(&taps.dims[1..]).cloned().collect::<Vec<_>>();

    let offsets = with_sizes(op, "offsets", offsets, &shape(&[batch, &(&offset_groups * count * rank)]))?;
    let offsets = op.reshape(offsets, shape(&[batch, &offset_groups, count, &rank.into()]))?;
    let offsets = op.move_axis(offsets, 3, 2)?;
    // The taps are stacked along the first spatial axis, so that the samples have the rank of the input.
    let grouped =
        |channels: Dim, spatial: &[Dim]| [&[batch.clone(), offset_groups.clone(), channels], spatial].concat();
    let stacked = grouped(1.into(), &[&[count * &taps.dims[1]], &taps.dims[2..]].concat());
    let mut coordinates = Vec::new();
    for (axis, &regular) in taps.coordinates.iter().enumerate() {
        let (regular, offset) = (op.cast(regular, float)?, op.slice(offsets, 2, Span::new(axis, 1))?);
        let moved = op.map([regular, offset], |[regular, offset]| regular + offset.cast(float))?;
        coordinates.push(op.reshape(moved, &stacked[..])?);
    }
    let planes = op.reshape(x, grouped(&dims[1] / &offset_groups, &dims[2..]))?;
    let samples = sample(op, planes, &coordinates, Filter::Linear, Border::Zeros)?;
    let mut samples = op.reshape(samples, shape(&[batch, &offset_groups, &(&dims[1] / &offset_groups), count]))?;
    if let Some(mask) = op.optional(4)? {
        let mask = with_sizes(op, "mask", mask, &shape(&[batch, &(&offset_groups * count)]))?;
        let mask = op.reshape(mask, shape(&[batch, &offset_groups, &1.into(), count]))?;
        samples = op.map([samples, mask], |[x, mask]| x * mask)?;
    }

    let (columns, filters) = (op.reshape(samples, shape(&[batch, &(&dims[1] * count)]))?, op.dims(weights));
    let weights =
        op.reshape(weights, [vec![filters[0].clone(), &filters[1] * count], vec![1.into(); rank]].concat())?;
    let sums = op.conv(columns, weights, Window::new(vec![1; rank]), groups)?;
    Ok(add_bias(op, sums, bias)?)
}

/// Adds each tap of each block to the element that it covers.
fn columns_to_image(op: &mut Operator<'_>) -> Lowered {
    let columns = op.input(0)?;
    let image = op.sizes(1)?.iter().map(Dim::as_size).collect::<Result<Vec<_>>>()?;
    let block = op.ints(2)?.into_iter().map(|size| op.fixed(&size.into())).collect::<Lowered<Vec<_>>>()?;
    let [batch, rows, _] = &op.dims(columns)[..] else { bail!(Shape, "the columns must have 3 axes") };
    let window = window(op, block)?;
    let taps = Taps::new(op, &window, &image)?;
    let (channels, blocks, area) = (rows / &taps.dims[0], Dim::product(&taps.dims[1..]), Dim::product(&image));
    let planes = |size: Dim| [batch.clone(), channels.clone(), size];
    let columns = with_sizes(op, "columns", columns, &[batch.clone(), &channels * &taps.dims[0], blocks])?;
    let (updates, positions) = (op.reshape(columns, planes(Dim::product(&taps.dims)))?, taps.positions(op, false)?);
    let positions = op.reshape(positions, [1.into(), 1.into(), Dim::product(&taps.dims)])?;
    // Taps in the padding have the position -1, which is a spare element at the end.
    let zero = zero_like(op, columns)?;
    let zeros = op.expand(zero, planes(&area + 1))?;
    let sums =
        op.compute(Primitive::Scatter { axes: vec![2], combine: Some(Binary::Add) }, &[zeros, updates, positions])?;
    let sums = op.slice(sums, 2, Span::new(0, area))?;
    Ok(op.reshape(sums, [vec![batch.clone(), channels], image].concat())?)
}
