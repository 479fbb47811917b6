//! The operators that Linger exports for its Thinker runtime, on `i8` tensors.
//!
//! A scale multiplies: `code = real * scale`. Halves round up. All steps are in `f64`, which holds any sum exactly.

use saber::DataType::{F32, F64, I8, I32};
use saber::{Result, Scalar, ensure};

use super::operands::{plus, with_sizes};
use super::pools::average_pool;
use super::quantization::exact;
use super::table::Operators;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

pub(super) fn register(operators: &mut Operators) {
    let table = &mut operators.domain("thinker");
    table.add("AvgPool2dInt", pool);
    table.add("Conv2dInt", conv);
    table.add("Dequant", dequantize);
    table.add("LinearInt", linear);
    table.add("Quant", quantize);
    table.add("iqAdd", add);
}

/// The attributes `scale_x` and so on, of a node whose other settings are the ones that are implemented.
fn scales<const N: usize>(op: &Operator<'_>, names: [&str; N]) -> Result<[f64; N]> {
    for name in ["data_bits", "parameter_bits", "o_bits"] {
        ensure!(op.attr_or(name, 8_i64)? == 8, Unsupported, "{name} must be 8");
    }
    for (name, only) in [("platform_quant", "luna_quant"), ("castor_mode", "luna"), ("mode", "Non_t710_mode")] {
        ensure!(op.attr_or(name, only)? == only, Unsupported, "{name} must be {only:?}");
    }
    let mut scales = [0.0; N];
    for (scale, name) in scales.iter_mut().zip(names) {
        *scale = op.attr(&format!("scale_{name}"))?;
        ensure!(*scale > 0.0 && scale.is_finite(), Model, "scale_{name} must be a positive number, not {scale}");
    }
    Ok(scales)
}

fn codes(op: &Operator<'_>, position: usize) -> Lowered {
    let codes = op.input(position)?;
    ensure!(op.dtype(codes) == I8, Type, "input {position} must hold i8, not {}", op.dtype(codes));
    Ok(codes)
}

/// `x * to / from`, rounded.
fn rescaled(x: Scalar<'_>, from: f64, to: f64) -> Scalar<'_> {
    (x.cast(F64) * to / from + 0.5).floor()
}

fn saturated(x: Scalar<'_>) -> Scalar<'_> {
    x.clamp(-128.0, 127.0).cast(I8)
}

fn quantize(op: &mut Operator<'_>) -> Lowered {
    let (x, [scale]) = (op.input(0)?, scales(op, ["x"])?);
    Ok(op.map([x], |[x]| saturated(rescaled(x, 1.0, scale)))?)
}

fn dequantize(op: &mut Operator<'_>) -> Lowered {
    let (x, [scale]) = (op.input(0)?, scales(op, ["o"])?);
    Ok(op.map([x], |[x]| x.cast(F32) / scale)?)
}

fn add(op: &mut Operator<'_>) -> Lowered {
    let (operands, [of_x, of_y, scale]) = ([codes(op, 0)?, codes(op, 1)?], scales(op, ["x", "y", "o"])?);
    Ok(op.map(operands, |[x, y]| saturated(rescaled(x, of_x, scale) + rescaled(y, of_y, scale)))?)
}

fn pool(op: &mut Operator<'_>) -> Lowered {
    let (x, [from, to]) = (codes(op, 0)?, scales(op, ["x", "o"])?);
    let x = op.cast(x, F64)?;
    let means = average_pool(op, x)?;
    Ok(op.map([means], |[mean]| saturated(rescaled(mean, from, to)))?)
}

fn conv(op: &mut Operator<'_>) -> Lowered {
    let sums = exact::conv(op, [(codes(op, 0)?, None), (codes(op, 1)?, None)])?;
    requantized(op, sums, op.rank(sums) - 2)
}

fn linear(op: &mut Operator<'_>) -> Lowered {
    let (x, weights) = (codes(op, 0)?, codes(op, 1)?);
    let weights = op.transpose(weights, [1, 0])?;
    let sums = exact::matmul(op, [(x, None), (weights, None)], I32)?;
    requantized(op, sums, 0)
}

/// The codes of `sums` and the bias, whose axis has `trailing` ones after it.
fn requantized(op: &mut Operator<'_>, sums: Value, trailing: usize) -> Lowered {
    let ([of_x, of_weights, scale], dims) = (scales(op, ["x", "w", "o"])?, op.dims(sums));
    let bias = op.optional(2)?.map(|bias| {
        let bias = with_sizes(op, "bias", bias, &dims[dims.len() - 1 - trailing..][..1])?;
        op.with_trailing_axes(bias, trailing)
    });
    let sums = plus(op, sums, bias.transpose()?)?;
    Ok(op.map([sums], |[sum]| saturated(rescaled(sum, of_x * of_weights, scale)))?)
}
