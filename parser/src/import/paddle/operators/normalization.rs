//! Normalizations and softmax.

use saber::Result;

use super::{Operation, Table};
use crate::import::value::{Value, call};
use crate::import::vocabulary::axis_among;

pub(super) fn register(table: &mut Table) {
    table.add("affine_channel", affine_channel);
    table.add("batch_norm|sync_batch_norm", batch_norm);
    table.add("group_norm", |op| {
        op.channels_first(
            |x| Ok(by_channel(op, "GroupNormalization", &x)?.with("num_groups", op.get::<i64>("groups")?)),
        )
    });
    table.add("instance_norm", |op| by_channel(op, "InstanceNormalization", &op.x()?));
    table.add("layer_norm", layer_norm);
    table.add("log_softmax", |op| Ok(op.x()?.apply("LogSoftmax").with("axis", op.get_or("axis", -1)?)));
    table.add("lrn", local_response_norm);
    table.add("softmax", |op| Ok(op.x()?.apply("Softmax").with("axis", op.get_or("axis", -1)?)));
}

/// The scale and the bias, from the operand `first` on, in this shape. Either may be left out.
fn scale_and_bias(op: &Operation, first: usize, shape: &Value) -> Result<[Value; 2]> {
    let x = op.x()?;
    let operand = |slot, default| -> Result<Value> {
        Ok(match op.optional_input(slot)? {
            Some(given) => given,
            None => x.scalar(default).expand(shape),
        })
    };
    Ok([operand((first, "Scale"), 1.0)?, operand((first + 1, "Bias"), 0.0)?])
}

fn normalize(op: &Operation, operator: &str, inputs: &[&Value]) -> Result<Value> {
    Ok(call(operator, inputs.iter().copied()).with("epsilon", op.get_or("epsilon", 1e-5_f32)?))
}

fn by_channel(op: &Operation, operator: &str, x: &Value) -> Result<Value> {
    let [scale, bias] = scale_and_bias(op, 1, &x.size(1))?;
    normalize(op, operator, &[x, &scale, &bias])
}

fn affine_channel(op: &mut Operation) -> Result<Value> {
    let trailing = op.rank()? - 2;
    op.channels_first(|x| {
        let [scale, bias] = scale_and_bias(op, 1, &x.size(1))?.map(|vector| vector.with_trailing_axes(trailing));
        Ok(x * scale + bias)
    })
}

fn batch_norm(op: &mut Operation) -> Result<Value> {
    let (mean, variance) = (op.input((1, "Mean"))?, op.input((2, "Variance"))?);
    let [scale, bias] = scale_and_bias(op, 3, &mean.shape())?;
    op.channels_first(|x| normalize(op, "BatchNormalization", &[&x, &scale, &bias, &mean, &variance]))
}

/// The scale and the bias are vectors, however many axes they span.
fn layer_norm(op: &mut Operation) -> Result<Value> {
    let (x, rank) = (op.x()?, op.rank()?);
    let axis = axis_among(op.get_or("begin_norm_axis", 1)?, rank)?;
    let shape = x.sizes(axis, rank);
    let [scale, bias] = scale_and_bias(op, 1, &shape)?.map(|v| if axis + 1 == rank { v } else { v.reshape_to(&shape) });
    Ok(normalize(op, "LayerNormalization", &[&x, &scale, &bias])?.with("axis", axis))
}

/// ONNX divides alpha by the size, and Paddle does not.
fn local_response_norm(op: &mut Operation) -> Result<Value> {
    let (size, alpha) = (op.get_or("n", 5)?, op.get_or("alpha", 1e-4_f32)?);
    let (beta, bias) = (op.get_or("beta", 0.75_f32)?, op.get_or("k", 2_f32)?);
    op.channels_first(|x| {
        Ok(x.apply("LRN").with("size", size).with("alpha", alpha * size as f32).with("beta", beta).with("bias", bias))
    })
}
