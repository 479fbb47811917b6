//! Convolutions, pools and the inner product.

use saber::{Result, bail, ensure};

use super::{Layer, Table};
use crate::import::settings::Settings;
use crate::import::value::{Value, call};

pub(super) fn register(table: &mut Table) {
    table.add("Convolution|ConvolutionDepthwise|DepthwiseConvolution", |layer| convolution(layer, "Conv"));
    table.add("Deconvolution", |layer| convolution(layer, "ConvTranspose"));
    table.add("InnerProduct", inner_product);
    table.add("Pooling", pooling);
    table.add("ROIPooling", region_pooling);
}

/// A number for each spatial axis, which is given once for all, once for each, or as `<stem>_h` and `<stem>_w`.
fn spatial(layer: &Layer, settings: &Settings, stem: &str, default: Option<i64>) -> Result<Vec<i64>> {
    let listed = settings.list::<i64>(&format!("{stem}|{stem}_size"))?;
    let axes = (layer.rank() - 2).max(0) as usize;
    let size = |axis: usize| {
        let own = ["h", "w"].get(axis).filter(|_| axes == 2).map(|side| settings.optional(&format!("{stem}_{side}")));
        match own.transpose()?.flatten().or(listed.get(axis).or(listed.first()).copied()).or(default) {
            Some(size) => Ok(size),
            None => bail!(Model, "the setting {stem}_size is missing"),
        }
    };
    (0..axes).map(size).collect()
}

fn slide(operator: Value, layer: &Layer, settings: &Settings) -> Result<Value> {
    Ok(operator
        .with("kernel_shape", spatial(layer, settings, "kernel", None)?)
        .with("strides", spatial(layer, settings, "stride", Some(1))?)
        .with("pads", spatial(layer, settings, "pad", Some(0))?.repeat(2)))
}

/// Gives a top for each bottom, with the same weights.
fn convolution(layer: &mut Layer, operator: &str) -> Result<Vec<Value>> {
    let settings = layer.settings("convolution")?;
    ensure!(layer.axis(&settings, "axis", 1)? == 1, Unsupported, "channels on another axis than 1 are not supported");
    let filters: i64 = settings.get("num_output")?;
    let is_depthwise = layer.fields.word("type", "")?.contains("Depthwise");
    let groups = settings.get_or("group", if is_depthwise { filters } else { 1 })?;
    let channels = if operator == "Conv" { [filters, -1] } else { [-1, filters / groups.max(1)] };
    let weights = layer.blob(0)?.shaped(channels.into_iter().chain(spatial(layer, &settings, "kernel", None)?))?;
    let (bias, dilations) = (layer.bias(&settings, filters)?, spatial(layer, &settings, "dilation", Some(1))?);
    let convolve = |x| call(operator, [x, &weights, &bias]).with("group", groups).with("dilations", dilations.clone());
    layer.inputs.iter().map(|x| slide(convolve(x), layer, &settings)).collect()
}

/// Sizes round up, and a mean counts the padding but not what hangs past it.
fn pooling(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("pooling")?);
    let (global, windowed) = match &*settings.word("pool", "MAX")? {
        "MAX" | "0" => ("GlobalMaxPool", x.apply("MaxPool")),
        "AVE" | "1" => ("GlobalAveragePool", x.apply("AveragePool").with("count_include_pad", 1)),
        other => bail!(Unsupported, "the pool {other} is not supported"),
    };
    ensure!(layer.top_count <= 1, Unsupported, "a mask as second top is not supported");
    if settings.get_or("global_pooling", false)? {
        return Ok(x.apply(global));
    }
    let floors =
        matches!(&*settings.word("round_mode", "CEIL")?, "FLOOR" | "1") || !settings.get_or("ceil_mode", true)?;
    slide(windowed.with("ceil_mode", i64::from(!floors)), layer, &settings)
}

fn region_pooling(layer: &mut Layer) -> Result<Value> {
    let settings = layer.settings("roi_pooling")?;
    Ok(call("MaxRoiPool", [&layer.x()?, &layer.input(1)?.reshape([-1, 5])])
        .with("pooled_shape", vec![settings.get::<i64>("pooled_h")?, settings.get("pooled_w")?])
        .with("spatial_scale", settings.get_or("spatial_scale", 1_f32)?))
}

fn inner_product(layer: &mut Layer) -> Result<Value> {
    let (x, settings) = (layer.x()?, layer.settings("inner_product")?);
    let (axis, width) = (layer.axis(&settings, "axis", 1)?, settings.get("num_output")?);
    let transposed = settings.get_or("transpose", false)?;
    let weights = layer.blob(0)?.shaped(if transposed { [-1, width] } else { [width, -1] })?;
    let rows = x.apply("Flatten").with("axis", axis);
    let y = call("Gemm", [&rows, &weights, &layer.bias(&settings, width)?]).with("transB", i64::from(!transposed));
    layer.top_rank = axis + 1;
    Ok(if axis == 1 { y } else { y.reshape_axes(0, 1, &x.sizes(0, axis)) })
}
