//! Normalizations and reductions.

use saber::{DataType, Result, bail};

use super::{Layer, Table};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{ints, stack};

pub(super) fn register(table: &mut Table) {
    table.add("ArgMax", arg_max);
    table.add("BatchNorm", batch_norm);
    table.add("LRN", local_response_norm);
    table.add("MVN", mean_variance_norm);
    table.add("Normalize", normalize);
    table.add("Reduction", reduction);
    table.add("Softmax", |layer| {
        Ok(layer.x()?.apply("Softmax").with("axis", layer.axis(&layer.settings("softmax")?, "axis", 1)?))
    });
}

/// `x` less its mean, and its variance.
fn centred(x: &Value, axes: Vec<i64>) -> (Value, Value) {
    let centred = x - x.reduce("ReduceMean", axes.clone(), true);
    let variance = (&centred * &centred).reduce("ReduceMean", axes, true);
    (centred, variance)
}

/// The blobs are running sums of the mean and the variance, and the sum of their weights.
fn batch_norm(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("batch_norm")?);
    let epsilon = settings.get_or("eps", 1e-5)?;
    if !settings.get_or("use_global_stats", true)? {
        let (centred, variance) = centred(&x, (0..layer.rank()).filter(|&axis| axis != 1).collect());
        return Ok(centred / (variance + epsilon).apply("Sqrt"));
    }
    let total = layer.blob(2)?.shaped([])?.known().and_then(|total| total.numbers().next());
    let factor = total.map(|total| total.float()).filter(|&total| total != 0.0).map_or(0.0, f64::recip);
    let statistic = |blob| -> Result<_> { Ok(layer.blob(blob)?.shaped([-1])?.affine(factor, 0.0)) };
    let (mean, variance) = (statistic(0)?, statistic(1)?);
    let [scale, bias] = [1.0, 0.0].map(|number| mean.scalar(number).expand(&mean.shape()));
    Ok(call("BatchNormalization", [&x, &scale, &bias, &mean, &variance]).with("epsilon", epsilon as f32))
}

fn local_response_norm(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("lrn")?);
    let (size, alpha) = (settings.get_or("local_size", 5)?, settings.get_or("alpha", 1_f32)?);
    let (beta, bias) = (settings.get_or("beta", 0.75_f32)?, settings.get_or("k", 1_f32)?);
    if matches!(&*settings.word("norm_region", "0")?, "ACROSS_CHANNELS" | "0") {
        return Ok(x.apply("LRN").with("size", size).with("alpha", alpha).with("beta", beta).with("bias", bias));
    }
    let means = (&x * &x).apply("AveragePool").with("kernel_shape", vec![size; 2]).with("pads", vec![size / 2; 4]);
    Ok(x * means.with("count_include_pad", 1).affine(alpha.into(), 1.0).pow((-beta).into()))
}

fn mean_variance_norm(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("mvn")?;
    let first = if settings.get_or("across_channels", false)? { 1 } else { 2 };
    let (centred, variance) = centred(&layer.x()?, (first..layer.rank()).collect());
    let deviation = variance.apply("Sqrt") + settings.get_or("eps", 1e-9)?;
    Ok(if settings.get_or("normalize_variance", true)? { centred / deviation } else { centred })
}

/// SSD's L2 normalization, with a learnt scale.
fn normalize(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("norm")?);
    let end = if settings.get_or("across_spatial", true)? { layer.rank() } else { 2 };
    let norm = (x.reduce("ReduceSumSquare", 1..end, true) + settings.get_or("eps", 1e-10)?).apply("Sqrt");
    Ok(x / norm * layer.per_channel(0)?)
}

/// Reduces every axis from one on.
fn reduction(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("reduction")?;
    let operator = match &*settings.word("operation", "SUM")? {
        "SUM" | "1" => "ReduceSum",
        "ASUM" | "2" => "ReduceL1",
        "SUMSQ" | "3" => "ReduceSumSquare",
        "MEAN" | "4" => "ReduceMean",
        other => bail!(Unsupported, "the operation {other} is not supported"),
    };
    layer.top_rank = layer.axis(&settings, "axis", 0)?;
    Ok(layer.x()?.reduce(operator, layer.top_rank..layer.rank(), false).affine(settings.get_or("coeff", 1.0)?, 0.0))
}

/// Along an axis it gives the positions or the values. With no axis, the values follow the positions.
fn arg_max(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("argmax")?);
    let (axis, wants_values) = (settings.optional::<i64>("axis")?, settings.get_or("out_max_val", false)?);
    let rows = if axis.is_some() { x } else { x.apply("Flatten") };
    let top = call("TopK", [&rows, &ints([settings.get_or("top_k", 1)?])]).with("axis", axis.unwrap_or(1)).outputs(2);
    let both = [top[1].cast(DataType::F32), top[0].clone()];
    if axis.is_some() {
        return Ok(both[usize::from(wants_values)].clone());
    }
    layer.top_rank = layer.rank().max(3);
    Ok(stack(&both[..=usize::from(wants_values)], 1).with_trailing_axes(layer.top_rank - 3))
}
