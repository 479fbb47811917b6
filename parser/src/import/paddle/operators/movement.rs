//! Operators that reshape, move, cut, join or pad tensors.

use saber::{Result, bail};

use super::{Operation, Slot, Table, X, Y};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{axis_among, concat, int, ints, stack};

const AXES: Slot = (1, "AxesTensor|AxesTensorList|axes");

pub(super) fn register(table: &mut Table) {
    table.add("assign|share_data|memcpy|memcpy_d2h|memcpy_h2d", |op| op.x());
    table.add("channel_shuffle|shuffle_channel", |op| {
        op.channels_first(|x| Ok(x.shuffle_channels(op.get("groups|group")?)))
    });
    table.add("concat", |op| Ok(concat(&op.inputs(X)?, op.constant_or((1, "AxisTensor|axis"), 0)?)));
    table.add("expand_as_v2|expand_as", expand_as);
    // A size of -1 keeps the input's, as one of 1 does.
    table.add("expand_v2|expand", |op| {
        Ok(op.x()?.expand(&op.integers((1, "Shape|expand_shapes_tensor|shape"))?.apply("Abs")))
    });
    table.add("flatten2", |op| Ok(op.x()?.apply("Flatten").with("axis", op.get_or("axis", 1)?)));
    table.add("flatten_contiguous_range|flatten", flatten);
    table.add("pad", pad);
    table.add("pad2d", |op| pad_image(op, &[0, 1]));
    table.add("pad3d", |op| pad_image(op, &[2, 1, 0]));
    table.add("pixel_shuffle", |op| {
        op.channels_first(|x| {
            Ok(x.apply("DepthToSpace").with("blocksize", op.get::<i64>("upscale_factor")?).with("mode", "CRD"))
        })
    });
    table.add("reshape2|reshape", |op| Ok(op.x()?.reshape_to(&op.integers((1, "ShapeTensor|Shape|shape"))?)));
    table.add("split", |op| {
        split(op, (2, "AxisTensor|axis"), op.inputs((1, "SectionsTensorList|sections"))?.is_empty())
    });
    table.add("split_with_num", |op| split(op, (1, ""), true));
    table.add("squeeze2|squeeze", squeeze);
    table.add("stack", |op| Ok(stack(&op.inputs(X)?, op.get_or("axis", 0)?)));
    table.add("tile", tile);
    table.add("transpose2|transpose", transpose);
    table.add("tril", |op| triangle(op, true));
    table.add("tril_triu", |op| triangle(op, op.get("lower")?));
    table.add("triu", |op| triangle(op, false));
    table.add("unbind|unstack", unstack);
    table.add("unsqueeze2|unsqueeze", |op| {
        Ok(op.constants(AXES)?.into_iter().fold(op.x()?, |x, axis| x.unsqueeze([axis])))
    });
}

fn transpose(op: &mut Operation) -> Result<Value> {
    let order = op.list::<i64>("axis|perm")?;
    Ok(op.x()?.transpose(order.iter().map(|&axis| axis_among(axis, order.len() as i64)).collect::<Result<Vec<_>>>()?))
}

fn flatten(op: &mut Operation) -> Result<Value> {
    let axis = |name| axis_among(op.get_or(name, 1)?, op.rank()?.max(1));
    Ok(op.x()?.join_axes(axis("start_axis")?, axis("stop_axis")?))
}

/// Leaves a listed axis alone unless its size is 1. A size that is not declared is taken to be 1.
fn squeeze(op: &mut Operation) -> Result<Value> {
    let (sizes, mut axes) = (&op.declared(X)?.sizes, op.constants::<i64>(AXES)?);
    let rank = sizes.len() as i64;
    if axes.is_empty() {
        axes = (0..rank).filter(|&axis| sizes[axis as usize] == 1).collect();
    }
    let mut axes = axes.into_iter().map(|axis| axis_among(axis, rank)).collect::<Result<Vec<_>>>()?;
    axes.retain(|&axis| sizes[axis as usize] <= 1);
    Ok(op.scalar_as_declared(op.x()?.squeeze(axes)))
}

fn expand_as(op: &mut Operation) -> Result<Value> {
    let shape = op.optional_input(Y)?.map_or(ints(op.list("target_shape")?), |other| other.shape());
    Ok(op.x()?.expand(&shape))
}

/// The shorter of the shape and the list of repeats is led by ones.
fn tile(op: &mut Operation) -> Result<Value> {
    let slot = (1, "RepeatTimes|repeat_times_tensor|repeat_times|ExpandTimes|expand_times_tensor|expand_times");
    let (repeats, ones) = (op.integers(slot)?, ints((0..op.rank()?).map(|_| 1)));
    let x = op.x()?.expand(&int(1).expand(&repeats.shape()));
    let count = x.shape().shape();
    let repeats = call("Slice", [&concat([&ones, &repeats], 0), &count.apply("Neg"), &ints([i64::MAX])]);
    Ok(call("Tile", [&x, &repeats]))
}

/// One length of -1 takes what is left.
fn split(op: &Operation, axis: Slot, equally: bool) -> Result<Vec<Value>> {
    let (x, axis) = (op.x()?, op.constant_or(axis, 0)?);
    let lengths = op.integers((1, "SectionsTensorList|sections"))?;
    let lengths = match lengths.known() {
        _ if equally => Value::Absent,
        Some(known) if known.numbers().any(|length| length.i64() < 0) => {
            let given = known.numbers().fold(0_i64, |sum, length| sum.saturating_add(length.i64().max(0)));
            call("Where", [&call("Less", [&lengths, &int(0)]), &(x.size(axis) - int(given)), &lengths])
        }
        _ => lengths,
    };
    Ok(call("Split", [&x, &lengths]).with("axis", axis).outputs(op.output_count))
}

fn unstack(op: &mut Operation) -> Result<Vec<Value>> {
    let axis = op.get_or("axis", 0)?;
    let parts = op.x()?.apply("Split").with("axis", axis).outputs(op.output_count);
    Ok(parts.iter().map(|part| part.squeeze([axis])).collect())
}

fn triangle(op: &Operation, lower: bool) -> Result<Value> {
    Ok(call("Trilu", [&op.x()?, &int(op.get_or("diagonal", 0)?)]).with("upper", i64::from(!lower)))
}

/// Paddle lists both amounts of one axis and then those of the next. `pairs` says which pair each of `axes` takes.
fn padded(x: &Value, amounts: &Value, pairs: &[i64], axes: &Value, filling: &Value) -> Value {
    let order = ints([0, 1].into_iter().flat_map(|side| pairs.iter().map(move |pair| 2 * pair + side)));
    call("Pad", [x, &amounts.gather(&order, 0), filling, axes])
}

fn pad(op: &mut Operation) -> Result<Value> {
    let (x, pairs): (_, Vec<_>) = (op.x()?, (0..op.rank()?).collect());
    Ok(padded(&x, &op.integers((2, "paddings"))?, &pairs, &Value::Absent, &op.scalar_like((1, "pad_value"), &x)?))
}

fn pad_image(op: &Operation, pairs: &[i64]) -> Result<Value> {
    let mode = match &*op.word("mode", "constant")? {
        "constant" => "constant",
        "reflect" => "reflect",
        "replicate" | "edge" => "edge",
        "circular" => "wrap",
        other => bail!(Unsupported, "the mode {other} is not supported"),
    };
    let (x, first) = (op.x()?, if op.channels_are_last()? { 1 } else { 2 });
    let (axes, filling) = (ints(first..first + pairs.len() as i64), x.scalar(op.get_or("value|pad_value", 0.0)?));
    Ok(padded(&x, &op.integers((1, "Paddings|paddings"))?, pairs, &axes, &filling).with("mode", mode))
}
