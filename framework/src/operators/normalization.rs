//! Softmax and the norms.

use saber::{DataType, Padding, Pooling, Primitive, Reduction, Result, Window, bail, ensure};

use super::arguments::axes;
use super::casts::{real_type, widen};
use super::reductions::{l1_norm, l2_norm};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};

/// The default of the attribute `epsilon`, which like every attribute is an `f32`.
const EPSILON: f64 = 1e-5_f32 as f64;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("BatchNormalization", batch_norm);
    table.add("GroupNormalization", group_norm);
    table.add("InstanceNormalization", instance_norm);
    table.add("LayerNormalization", |op| norm_of_last_axes(op, true));
    table.add("LogSoftmax", |op| on_rows(op, log_softmax));
    table.add("LpNormalization", lp_norm);
    table.add("LRN", local_response_norm);
    table.add("MeanVarianceNormalization", mean_variance_norm);
    table.add("RMSNormalization", |op| norm_of_last_axes(op, false));
    table.add("SimplifiedLayerNormalization", |op| norm_of_last_axes(op, false));
    table.add("Softmax", |op| on_rows(op, Builder::softmax));
}

/// Applies `formula`, which works along the last axis, along the node's. Before opset 13, those after it count too.
pub(super) fn on_rows(op: &mut Operator<'_>, formula: impl FnOnce(&mut Builder, Value) -> Result<Value>) -> Lowered {
    let (x, merges) = (op.input(0)?, op.version() < 13);
    let axis = op.axis_of(x, if merges { 1 } else { -1 })?;
    Ok(if merges { along_axes_from(op, x, axis, formula)? } else { along_axis(op, x, axis, formula)? })
}

/// Applies `formula` with `axis` as the last one.
pub fn along_axis(
    builder: &mut Builder,
    x: Value,
    axis: usize,
    formula: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let last = builder.rank(x) - 1;
    let rows = builder.move_axis(x, axis, last)?;
    let rows = formula(builder, rows)?;
    builder.move_axis(rows, last, axis)
}

/// Applies `formula` with `axis` and those after it merged into one.
pub(super) fn along_axes_from(
    builder: &mut Builder,
    x: Value,
    axis: usize,
    formula: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let dims = builder.dims(x);
    let rows = builder.reshape(x, [&dims[..axis], &[Dim::product(&dims[axis..])]].concat())?;
    let rows = formula(builder, rows)?;
    builder.reshape(rows, dims)
}

/// The logarithm of softmax along the last axis.
pub fn log_softmax(builder: &mut Builder, rows: Value) -> Result<Value> {
    builder.compute(Primitive::Softmax { log: true }, &[rows])
}

/// A layer norm if it is `centred`, and else an RMS norm.
pub(super) struct LayerNorm {
    /// The first of the axes that are normalized together.
    pub(super) axis: usize,
    pub(super) centred: bool,
    pub(super) epsilon: f64,
}

impl LayerNorm {
    /// `normalized(x) * scale + bias`, in the type of `scale`.
    pub(super) fn apply(&self, builder: &mut Builder, x: Value, scale: Value, bias: Option<Value>) -> Result<Value> {
        let normal = along_axes_from(builder, x, self.axis, |builder, x| builder.norm(x, self.centred, self.epsilon))?;
        let scaled = builder.map([normal, scale], |[x, scale]| x.cast(scale.dtype()) * scale)?;
        bias.map_or(Ok(scaled), |bias| builder.map([scaled, bias], |[x, bias]| x + bias))
    }

    /// The mean (zero unless it is centred) and `1 / sqrt(variance + epsilon)`, with the normalized axes of size 1.
    pub(super) fn statistics(&self, builder: &mut Builder, x: Value) -> Result<[Value; 2]> {
        let (x, axes) = (widen(builder, x)?, Vec::from_iter(self.axis..builder.rank(x)));
        let average = |builder: &mut Builder, x| builder.reduce(x, Reduction::Mean, &axes);
        let mean = average(builder, x)?;
        let mean = if self.centred { mean } else { builder.map([mean], |[mean]| mean.constant(0))? };
        let variance = variance(builder, x, mean, average)?;
        Ok([mean, builder.map([variance], |[variance]| 1.0 / (variance + self.epsilon).sqrt())?])
    }
}

/// The `average` of `(x - mean)²`.
fn variance(
    builder: &mut Builder,
    x: Value,
    mean: Value,
    average: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    let squares = builder.map([x, mean], |[x, mean]| (x - mean) * (x - mean))?;
    average(builder, squares)
}

/// The mean and the variance over `axes`.
fn moments(builder: &mut Builder, x: Value, axes: &[usize]) -> Result<[Value; 2]> {
    let average = |builder: &mut Builder, x| builder.reduce(x, Reduction::Mean, axes);
    let mean = average(builder, x)?;
    Ok([mean, variance(builder, x, mean, average)?])
}

/// The first input, at least as precise as the attribute `stash_type` asks, and that type.
fn stashed_input(op: &mut Operator<'_>) -> Lowered<(Value, DataType)> {
    let (x, stash) = (op.input(0)?, op.attr_or("stash_type", DataType::F32)?);
    ensure!(stash.is_float(), Type, "the stash_type must be a float, not {stash}");
    Ok((if stash == DataType::F64 { op.cast(x, stash)? } else { widen(op, x)? }, stash))
}

/// Only a centred norm has a bias, and a mean among its outputs.
pub(super) fn norm_of_last_axes(op: &mut Operator<'_>, centred: bool) -> Lowered<Vec<Value>> {
    let ((x, stash), scale) = (stashed_input(op)?, op.input(1)?);
    let bias = if centred { op.optional(2)? } else { None };
    let norm = LayerNorm { axis: op.axis_of(x, -1)?, centred, epsilon: op.attr_or("epsilon", EPSILON)? };
    let mut outputs = vec![norm.apply(op, x, scale, bias)?];
    if op.output_count() > 1 {
        for statistic in norm.statistics(op, x)?.into_iter().skip(usize::from(!centred)) {
            outputs.push(op.cast(statistic, stash)?);
        }
    }
    Ok(outputs)
}

/// The size of axis 1.
fn channels(op: &Operator<'_>, x: Value) -> Result<Dim> {
    let dims = op.dims(x);
    ensure!(dims.len() >= 2, Shape, "the input needs an axis of channels, but has the shape {dims:?}");
    Ok(dims[1].clone())
}

/// An input that has a number for each channel, in the type of `x` and shaped to broadcast with it.
fn per_channel(op: &mut Operator<'_>, input: usize, x: Value) -> Lowered {
    let (parameter, dtype, dims) = (op.input(input)?, op.dtype(x), op.dims(x));
    let (found, channels) = (op.dims(parameter), dims.get(1).cloned().unwrap_or(1.into()));
    let fits = (1..dims.len().max(2)).contains(&found.len()) && !found[0].differs(&channels);
    ensure!(fits, Shape, "input {input} has the shape {found:?}, but there are {channels:?} channels");
    let parameter = op.cast(parameter, dtype)?;
    Ok(op.with_trailing_axes(parameter, dims.len().saturating_sub(1 + found.len()))?)
}

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, in the type of the first input.
fn standardize(op: &mut Operator<'_>, x: Value, [mean, variance]: [Value; 2], [scale, bias]: [Value; 2]) -> Lowered {
    let (dtype, factor) = (op.dtype(op.input(0)?), factor(op, scale, variance)?);
    Ok(op.map([x, mean, factor, bias], |[x, mean, factor, bias]| ((x - mean) * factor + bias).cast(dtype))?)
}

fn factor(op: &mut Operator<'_>, scale: Value, variance: Value) -> Result<Value> {
    let epsilon = op.attr_or("epsilon", EPSILON)?;
    op.map([scale, variance], |[scale, variance]| scale / (variance + epsilon).sqrt())
}

/// Before opset 14, a node trains if it has further outputs. Before opset 9, each position may have its own numbers.
fn batch_norm(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let input = op.input(0)?;
    let (dtype, x) = (op.dtype(input), widen(op, input)?);
    let (scale, bias) = (per_channel(op, 1, x)?, per_channel(op, 2, x)?);
    let (mean, variance) = (per_channel(op, 3, x)?, per_channel(op, 4, x)?);
    let (momentum, spatial) = (op.attr_or("momentum", 0.9)?, op.attr_or("spatial", true)?);
    let training = match op.version() {
        ..7 => !op.attr_or("is_test", false)?,
        7..14 => (1..op.output_count()).any(|output| op.wants_output(output)),
        _ => op.attr_or("training_mode", false)?,
    };
    if !training {
        // Two maps, which the passes can fold into a convolution's weights and bias.
        let factor = factor(op, scale, variance)?;
        let shift = op.map([bias, mean, factor], |[bias, mean, factor]| bias - mean * factor)?;
        let scaled = op.map([x, factor], |[x, factor]| x * factor)?;
        let shifted = op.map([scaled, shift], |[x, shift]| x + shift)?;
        return Ok(vec![op.cast(shifted, dtype)?]);
    }
    let axes: Vec<_> = (0..op.rank(x)).filter(|&axis| axis == 0 || spatial && axis > 1).collect();
    let current = moments(op, x, &axes)?;
    let mut outputs = vec![standardize(op, x, current, [scale, bias])?];
    for (before, now) in [(op.input(3)?, current[0]), (op.input(4)?, current[1])] {
        let dims = op.dims(before);
        let now = op.reshape(now, dims)?;
        outputs.push(op.map([before, now], |[before, now]| {
            (before.cast(now.dtype()) * momentum + now * (1.0 - momentum)).cast(before.dtype())
        })?);
    }
    Ok(outputs)
}

fn instance_norm(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    channels(op, x)?;
    let (x, spatial) = (widen(op, x)?, Vec::from_iter(2..op.rank(x)));
    let (moments, affine) = (moments(op, x, &spatial)?, [per_channel(op, 1, x)?, per_channel(op, 2, x)?]);
    standardize(op, x, moments, affine)
}

/// Averages each channel first and then each group, which reads an image in whatever order it is stored.
/// Before opset 21, the scale and the bias have a number for each group.
fn group_norm(op: &mut Operator<'_>) -> Lowered {
    let ((x, _), groups) = (stashed_input(op)?, op.attr::<usize>("num_groups")?);
    let channels = op.fixed(&channels(op, x)?)?;
    ensure!(channels.checked_rem(groups) == Some(0), Shape, "{channels} channels do not make {groups} groups");
    let (dtype, spatial) = (op.dtype(x), Vec::from_iter(2..op.rank(x)));
    let grouped = |batch: &Dim, members: usize| [batch.clone(), groups.into(), members.into()];
    let spread = |builder: &mut Builder, per_group: Value, batch: &Dim| {
        let per_group = builder.reshape(per_group, grouped(batch, 1))?;
        let repeated = builder.expand(per_group, grouped(batch, channels / groups))?;
        let per_channel = builder.reshape(repeated, [batch.clone(), channels.into()])?;
        let per_channel = builder.cast(per_channel, dtype)?;
        builder.with_trailing_axes(per_channel, spatial.len())
    };
    let batch = op.dims(x).swap_remove(0);
    let average = |builder: &mut Builder, x: Value| {
        let per_channel = builder.reduce(x, Reduction::Mean, &spatial)?;
        let members = builder.reshape(per_channel, grouped(&batch, channels / groups))?;
        let per_group = builder.reduce(members, Reduction::Mean, &[2])?;
        spread(builder, per_group, &batch)
    };
    let mean = average(op, x)?;
    let moments = [mean, variance(op, x, mean, average)?];
    let mut parameter = |input: usize| match op.input(input)? {
        per_group if op.version() < 21 => Ok(spread(op, per_group, &1.into())?),
        _ => per_channel(op, input, x),
    };
    let affine = [parameter(1)?, parameter(2)?];
    standardize(op, x, moments, affine)
}

/// `(x - mean) / (sqrt(variance) + epsilon)`
fn mean_variance_norm(op: &mut Operator<'_>) -> Lowered {
    let (x, epsilon) = (op.input(0)?, op.attr_or("epsilon", 1e-9)?);
    let (dtype, rank) = (op.dtype(x), op.rank(x));
    let listed = axes(&op.attr_or("axes", vec![0_i64, 2, 3])?, rank)?;
    let x = widen(op, x)?;
    let [mean, variance] = moments(op, x, &if listed.is_empty() { (0..rank).collect() } else { listed })?;
    let divisor = op.map([variance], |[variance]| variance.sqrt() + epsilon)?;
    Ok(op.map([x, mean, divisor], |[x, mean, divisor]| ((x - mean) / divisor).cast(dtype))?)
}

/// `x / norm(x)`, or zero where the norm is.
fn lp_norm(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let axis = op.axis_of(x, -1)?;
    let norm = match op.attr_or("p", 2_i64)? {
        1 => l1_norm(op, x, &[axis])?,
        2 => l2_norm(op, x, &[axis])?,
        other => bail!(Model, "the order p must be 1 or 2, not {other}"),
    };
    Ok(op.map([x, norm], |[x, norm]| norm.eq(0).select(norm, x.cast(norm.dtype()) / norm).cast(x.dtype()))?)
}

/// `x / (bias + alpha / size * sum(x²)) ^ beta`, where the sum is a pool that slides over the channels.
fn local_response_norm(op: &mut Operator<'_>) -> Lowered {
    let (x, size) = (op.input(0)?, op.attr::<usize>("size")?);
    let (alpha, beta, bias) = (op.attr_or("alpha", 1e-4)?, op.attr_or("beta", 0.75)?, op.attr_or("bias", 1.0)?);
    ensure!(size > 0, Model, "the size must be at least 1");
    let (channels, dims) = (op.fixed(&channels(op, x)?)?, op.dims(x));
    let reach = [(size - 1) / 2, size / 2].map(|side| side.min(channels));
    let (kernel, padding) = (vec![reach[0] + 1 + reach[1]], Padding::Explicit(vec![reach]));
    let window = Window { kernel, strides: vec![1], dilations: vec![1], padding, ceil: false };

    let squares = op.map([x], |[x]| x.cast(real_type(x.dtype())) * x.cast(real_type(x.dtype())))?;
    let squares = op.reshape(squares, [dims[0].clone(), channels.into(), Dim::product(&dims[2..])])?;
    let sums = along_axis(op, squares, 1, |builder, rows| builder.pool(rows, window, Pooling::Sum))?;
    let sums = op.reshape(sums, dims)?;
    Ok(op.map([x, sums], |[x, sum]| {
        let base = sum * (alpha / size as f64) + bias;
        // Two square roots are much faster than a power, and nearly every model has this exponent.
        let divisor = if beta == 0.75 { base.sqrt() * base.sqrt().sqrt() } else { base.pow(beta) };
        (x.cast(sum.dtype()) / divisor).cast(x.dtype())
    })?)
}
