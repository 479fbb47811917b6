//! Convolutions, pools, and the other operators with a sliding window.

use saber::{Result, bail, ensure};

use super::{Operation, Table, X};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{int, ints, iota};

pub(super) fn register(table: &mut Table) {
    table.add("conv2d|conv3d|depthwise_conv2d", |op| op.channels_first(|x| convolve(op, "Conv", &x)));
    table.add("conv2d_transpose|depthwise_conv2d_transpose", conv_transpose);
    table.add("deformable_conv", deformable_conv);
    table.add("fold", fold);
    table.add("max_pool2d_with_index", |op| pool(op, true));
    table.add("pool2d|pool3d", |op| pool(op, op.word("pooling_type", "")? == "max"));
    table.add("unfold", unfold);
}

/// Gives an operator the strides and the padding.
fn slide(op: &Operation, operator: Value) -> Result<Value> {
    let (strides, pads) = (op.list::<i64>("strides")?, op.list::<i64>("paddings")?);
    let axes = strides.len();
    let operator = operator.with("strides", strides);
    Ok(match &*op.word("padding_algorithm", "EXPLICIT")? {
        "SAME" => operator.with("auto_pad", "SAME_UPPER"),
        "VALID" => operator,
        _ if pads.len() == axes => operator.with("pads", pads.repeat(2)),
        _ => operator
            .with("pads", pads.iter().step_by(2).chain(pads.iter().skip(1).step_by(2)).copied().collect::<Vec<_>>()),
    })
}

/// The padding `SAME` turns dilation off.
fn weigh(op: &Operation, operator: Value) -> Result<Value> {
    let operator = slide(op, operator.with("group", op.get_or("groups", 1)?))?;
    let is_same = op.word("padding_algorithm", "")? == "SAME";
    Ok(if is_same { operator } else { operator.with("dilations", op.list::<i64>("dilations")?) })
}

fn convolve(op: &Operation, operator: &str, x: &Value) -> Result<Value> {
    weigh(op, call(operator, [x, &op.input((1, "Filter"))?]))
}

fn conv_transpose(op: &mut Operation) -> Result<Value> {
    let is_plain = op.constants::<i64>((2, "output_size"))?.is_empty() && op.word("padding_algorithm", "")? != "SAME";
    ensure!(is_plain, Unsupported, "an output_size and the padding SAME are not supported");
    let extra = op.list::<i64>("output_padding")?;
    op.channels_first(|x| {
        let y = convolve(op, "ConvTranspose", &x)?;
        Ok(if extra.is_empty() { y } else { y.with("output_padding", extra) })
    })
}

fn deformable_conv(op: &mut Operation) -> Result<Value> {
    let mask = op.optional_input((3, "Mask"))?.unwrap_or(Value::Absent);
    let inputs = [op.x()?, op.input((2, "Filter"))?, op.input((1, "Offset"))?, Value::Absent, mask];
    weigh(op, call("DeformConv", &inputs).with("offset_group", op.get_or("deformable_groups", 1)?))
}

fn pool(op: &Operation, largest: bool) -> Result<Value> {
    let (kernel, adapts) = (op.constants::<i64>((1, "ksize|kernel_size"))?, op.get_or("adaptive", false)?);
    op.channels_first(|x| {
        if op.get_or("global_pooling", false)? || adapts && kernel.iter().all(|&size| size == 1) {
            return Ok(x.apply(if largest { "GlobalMaxPool" } else { "GlobalAveragePool" }));
        }
        if adapts {
            ensure!(
                !largest && kernel.len() == 2,
                Unsupported,
                "this adaptive pool is supported only as a mean of images"
            );
            return Ok(adaptive_mean(&x, kernel[0], kernel[1]));
        }
        let (x, rounds_up) = if overhangs(op, &kernel)? {
            (whole_windows(op, &x, &kernel)?, 1)
        } else {
            (x, op.get_or("ceil_mode", 0)?)
        };
        let mean = || {
            op.get_or("exclusive", true).map(|only| x.apply("AveragePool").with("count_include_pad", i64::from(!only)))
        };
        let y = if largest { x.apply("MaxPool") } else { mean()? };
        slide(op, y.with("kernel_shape", kernel.clone()).with("ceil_mode", rounds_up))
    })
}

/// Whether the declared input is smaller than a window with no padding. Paddle still gives that one window.
fn overhangs(op: &Operation, kernel: &[i64]) -> Result<bool> {
    let sizes = op.declared(X)?.sizes.iter().skip(if op.channels_are_last()? { 1 } else { 2 });
    let is_bare =
        op.list::<i64>("paddings")?.iter().all(|&pad| pad == 0) && op.word("padding_algorithm", "")? != "SAME";
    Ok(is_bare
        && !op.get_or("ceil_mode", false)?
        && sizes.zip(kernel).any(|(size, window)| (1..*window).contains(size)))
}

/// Cuts off what lies past the last whole window, or past the first, so that sizes may round up.
fn whole_windows(op: &Operation, x: &Value, kernel: &[i64]) -> Result<Value> {
    let (end, strides, kernel) = (2 + kernel.len() as i64, ints(op.list("strides")?), ints(kernel.to_vec()));
    let reach = call("Max", [&(x.sizes(2, end) - &kernel), &int(0)]) / &strides * strides + kernel;
    Ok(call("Slice", [x, &(&reach * 0.0), &reach, &ints(2..end)]))
}

fn adaptive_mean(x: &Value, height: i64, width: i64) -> Value {
    // `[bins, size]`: bin i spans from i * size / bins to (i + 1) * size / bins, and takes each element that it touches.
    let weights = |axis, bins| {
        let (size, bins) = (x.size(axis), int(bins));
        let (bin, element) = (iota(&bins).with_trailing_axes(1) * &size, iota(&size) * &bins);
        let touches =
            call("And", [&call("Less", [&bin, &(&element + bins)]), &call("Less", [&element, &(&bin + size)])]);
        let touches = touches.cast_like(x);
        &touches / touches.reduce("ReduceSum", [1], true)
    };
    call("MatMul", [&weights(2, height), &call("MatMul", [x, &weights(3, width).transpose([1, 0])])])
}

/// The inverse of [`unfold`]. Both list their padding in ONNX's order.
fn fold(op: &mut Operation) -> Result<Value> {
    let image = call("Col2Im", [&op.x()?, &ints(op.list("output_sizes")?), &ints(op.list("kernel_sizes")?)]);
    let set = |image: Value, (name, setting)| Ok(image.with(name, op.list::<i64>(setting)?));
    [("strides", "strides"), ("dilations", "dilations"), ("pads", "paddings")].into_iter().try_fold(image, set)
}

/// `[batch, channels * taps, windows]`
fn unfold(op: &mut Operation) -> Result<Value> {
    let pair = |name| match op.list::<i64>(name)?[..] {
        [height, width] => Ok::<_, saber::Error>([height, width]),
        _ => bail!(Model, "the setting {name} must have two numbers"),
    };
    let (kernel, strides, dilations) = (pair("kernel_sizes")?, pair("strides")?, pair("dilations")?);
    let padded = call("Pad", [&op.x()?, &ints(op.list("paddings")?), &Value::Absent, &ints([2, 3])]);
    let taps = |side: usize| {
        let room = padded.size(2 + side as i64) - int((kernel[side] - 1) * dilations[side]);
        let starts = call("Range", [&int(0), &room.reshape([]), &int(strides[side])]);
        (iota(&int(kernel[side])) * int(dilations[side])).with_trailing_axes(1) + starts
    };
    let columns = padded.gather(&taps(1), 3).gather(&taps(0), 2).transpose([0, 1, 2, 4, 3, 5]);
    Ok(columns.join_axes(4, 5).join_axes(1, 3))
}
