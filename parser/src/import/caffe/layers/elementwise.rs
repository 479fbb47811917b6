//! Activations and arithmetic.

use saber::{Result, bail, ensure};

use super::{Layer, Table};
use crate::import::settings::Settings;
use crate::import::value::{Value, call};

pub(super) fn register(table: &mut Table) {
    for (name, operator) in [("AbsVal", "Abs"), ("BNLL", "Softplus"), ("Sigmoid", "Sigmoid"), ("TanH", "Tanh")] {
        table.add(name, move |layer| Ok(layer.x()?.apply(operator)));
    }
    table.add("Axpy", axpy);
    table.add("Bias", |layer| Ok(layer.x()? + operand(layer, &layer.settings("bias")?)?));
    table.add("Clip", clip);
    table.add("Dropout", dropout);
    table.add("ELU", |layer| Ok(layer.x()?.apply("Elu").with("alpha", layer.settings("elu")?.get_or("alpha", 1_f32)?)));
    table.add("Eltwise", eltwise);
    table.add("Exp", exp);
    table.add("Log", log);
    table.add("Power", power);
    table.add("PReLU", |layer| Ok(call("PRelu", [&layer.x()?, &layer.per_channel(0)?])));
    table.add("ReLU", relu);
    table.add("ReLU6", |layer| Ok(layer.x()?.clamp(0.0, 6.0)));
    table.add("Scale", scale);
    table.add("Swish", |layer| {
        Ok(layer.x()?.apply("Swish").with("alpha", layer.settings("swish")?.get_or("beta", 1_f32)?))
    });
    table.add("Threshold", threshold);
}

fn relu(layer: &mut Layer) -> Result<Value> {
    let (x, slope) = (layer.x()?, layer.settings("relu")?.get_or("negative_slope", 0_f32)?);
    Ok(if slope == 0.0 { x.apply("Relu") } else { x.apply("LeakyRelu").with("alpha", slope) })
}

fn clip(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("clip")?;
    Ok(layer.x()?.clamp(settings.get("min")?, settings.get("max")?))
}

fn threshold(layer: &mut Layer) -> Result<Value> {
    let (x, threshold) = (layer.x()?, layer.settings("threshold")?.get_or("threshold", 0.0)?);
    Ok(call("Greater", [&x, &x.scalar(threshold)]).cast_like(&x))
}

/// Faster R-CNN's fork may leave the scaling to inference.
fn dropout(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("dropout")?;
    let dropped = if settings.get_or("scale_train", true)? { 0.0 } else { settings.get_or("dropout_ratio", 0.5)? };
    Ok(layer.x()?.affine(1.0 - dropped, 0.0))
}

/// `scale * x + shift`
fn inner(layer: &Layer, settings: &Settings) -> Result<Value> {
    Ok(layer.x()?.affine(settings.get_or("scale", 1.0)?, settings.get_or("shift", 0.0)?))
}

/// A base of -1 stands for e.
fn log_of_base(settings: &Settings) -> Result<f64> {
    Ok(settings.optional::<f64>("base")?.filter(|&base| base != -1.0).map_or(1.0, f64::ln))
}

fn exp(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("exp")?;
    Ok(inner(layer, &settings)?.affine(log_of_base(&settings)?, 0.0).apply("Exp"))
}

fn log(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("log")?;
    Ok(inner(layer, &settings)?.apply("Log").affine(log_of_base(&settings)?.recip(), 0.0))
}

fn power(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("power")?;
    let (base, power) = (inner(layer, &settings)?, settings.get_or("power", 1.0)?);
    Ok(if power == 1.0 { base } else { base.pow(power) })
}

fn eltwise(layer: &mut Layer) -> Result<Value> {
    let (settings, inputs) = (layer.settings("eltwise")?, &layer.inputs);
    let factors = settings.list::<f64>("coeff")?;
    ensure!(factors.is_empty() || factors.len() == inputs.len(), Model, "each bottom needs one coeff");
    Ok(match &*settings.word("operation", "SUM")? {
        "PROD" | "0" => inputs.iter().skip(1).fold(layer.x()?, |product, x| product * x),
        "SUM" | "1" if factors.is_empty() => call("Sum", inputs),
        "SUM" | "1" => call("Sum", &inputs.iter().zip(factors).map(|(x, k)| x.affine(k, 0.0)).collect::<Vec<_>>()),
        "MAX" | "2" => call("Max", inputs),
        other => bail!(Unsupported, "the operation {other} is not supported"),
    })
}

/// A bottom whose first axis meets `axis` of a tensor of `rank`.
fn aligned(layer: &Layer, position: usize, rank: i64, axis: i64) -> Result<Value> {
    Ok(layer.input(position)?.with_trailing_axes(rank - axis - layer.rank_of(position)))
}

/// What Scale and Bias apply from an axis on: the second bottom, or else a blob.
fn operand(layer: &Layer, settings: &Settings) -> Result<Value> {
    if layer.inputs.len() > 1 {
        return aligned(layer, 1, layer.rank(), layer.axis(settings, "axis", 1)?);
    }
    learnt(layer, settings, 0)
}

fn learnt(layer: &Layer, settings: &Settings, blob: usize) -> Result<Value> {
    let (axis, blob) = (layer.axis(settings, "axis", 1)?, layer.blob(blob)?);
    let mut sizes: Vec<_> = blob.shape.iter().map(|&size| size as i64).collect();
    if sizes.iter().filter(|&&size| size != 1).count() <= 1 && settings.get_or("num_axes", 1)? == 1 {
        sizes = vec![-1];
    }
    sizes.resize((layer.rank() - axis) as usize, 1);
    blob.shaped(sizes)
}

fn scale(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("scale")?;
    let scaled = layer.x()? * operand(layer, &settings)?;
    if !settings.get_or("bias_term", false)? {
        return Ok(scaled);
    }
    Ok(scaled + learnt(layer, &settings, usize::from(layer.inputs.len() == 1))?)
}

/// `a * x + y`, with one `a` for each channel of each image.
fn axpy(layer: &mut Layer) -> Result<Value> {
    layer.top_rank = layer.rank_of(1);
    Ok(aligned(layer, 0, layer.top_rank, 0)? * layer.input(1)? + layer.input(2)?)
}
