//! The nonlinear functions between a network's layers, and dropout.

mod named;

use std::f64::consts::FRAC_2_PI;

use saber::{DataType, Result, Scalar, bail, ensure};

pub(super) use self::named::Activation;
use super::casts::real_type;
use super::random::{Noise, draw};
use super::table::Domain;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Celu", celu);
    table.add("Dropout", dropout);
    table.add("Elu", |op| by_name(op, "Elu", &["alpha"]));
    table.add("GeGLU", |op| gated(op, gelu(op)?));
    table.add("Gelu", |op| activate(op, gelu(op)?));
    table.add("HardSigmoid", |op| by_name(op, "HardSigmoid", &["alpha", "beta"]));
    table.add("HardSwish", |op| activate(op, |x| x.hard_swish()));
    table.add("LeakyRelu", |op| by_name(op, "LeakyRelu", &["alpha"]));
    table.add("Mish", |op| activate(op, mish));
    table.add("PRelu", |op| op.elementwise(|[x, slope]| x.lt(0).select(x * slope, x)));
    table.add("Relu", |op| op.elementwise(|[x]| x.max(0)));
    table.add("Selu", selu);
    table.add("Shrink", shrink);
    table.add("Sigmoid", |op| op.elementwise(|[x]| x.sigmoid()));
    table.add("Softplus", |op| activate(op, softplus));
    table.add("Softsign", |op| by_name(op, "Softsign", &[]));
    table.add("SwiGLU", |op| gated(op, swish(op.attr_or("alpha", 1.0)?)));
    table.add("Swish", |op| activate(op, swish(op.attr_or("alpha", 1.0)?)));
    table.add("Tanh", |op| op.elementwise(|[x]| x.tanh()));
    table.add("ThresholdedRelu", |op| by_name(op, "ThresholdedRelu", &["alpha"]));
}

/// `function` of the first input, computed in a type that does not round the function's coefficients.
pub(super) fn activate(op: &mut Operator<'_>, function: impl FnOnce(Scalar<'_>) -> Scalar<'_>) -> Lowered {
    op.elementwise(|[x]| function(x.cast(real_type(x.dtype()))).cast(x.dtype()))
}

/// An activation that an attribute can name too, with its parameters in these attributes.
fn by_name(op: &mut Operator<'_>, name: &str, attributes: &[&str]) -> Lowered {
    let parameters = attributes.iter().map(|attribute| op.optional_attr(attribute)).collect::<Result<Vec<_>>>()?;
    let activation = Activation::named(name, |which| parameters[which])?;
    activate(op, |x| activation.of(x))
}

/// `function(gate) * value`
fn gated(op: &mut Operator<'_>, function: impl FnOnce(Scalar<'_>) -> Scalar<'_>) -> Lowered {
    let (gate, value) = (op.dims(op.input(0)?), op.dims(op.input(1)?));
    let alike = gate.len() == value.len() && !gate.iter().zip(&value).any(|(a, b)| a.differs(b));
    ensure!(alike, Shape, "the gate has the shape {gate:?}, and the value {value:?}");
    op.elementwise(|[gate, value]| {
        let real = real_type(gate.dtype());
        (function(gate.cast(real)) * value.cast(real)).cast(gate.dtype())
    })
}

/// The form of GELU that the attribute `approximate` names.
fn gelu(op: &Operator<'_>) -> Result<fn(Scalar<'_>) -> Scalar<'_>> {
    match op.attr_or("approximate", "none")? {
        "none" => Ok(|x| x.gelu()),
        "tanh" => Ok(tanh_gelu),
        other => bail!(Model, "the approximation must be \"none\" or \"tanh\", not {other:?}"),
    }
}

/// `x * (1 + tanh(u)) / 2` with `u = √(2 / π) * (x + 0.044715 x³)`, which is `x * sigmoid(2u)`.
pub(super) fn tanh_gelu(x: Scalar<'_>) -> Scalar<'_> {
    let slope = 2.0 * FRAC_2_PI.sqrt();
    x * (x * (x * x * (0.044715 * slope) + slope)).sigmoid()
}

/// `x * sigmoid(alpha * x)`
pub(super) fn swish(alpha: f64) -> impl Fn(Scalar<'_>) -> Scalar<'_> {
    move |x| if alpha == 1.0 { x.silu() } else { x * (x * alpha).sigmoid() }
}

/// `log(1 + e^x)`, with no power that could overflow.
/// The minimum is `-|x|`, in the form that gives the gradient its half at zero.
fn softplus(x: Scalar<'_>) -> Scalar<'_> {
    x.max(0) + (-x).min(x).exp().log1p()
}

/// `x * tanh(softplus(x))`, which is `x * n / (n + 2)` with `n = e^x * (e^x + 2)`. From 20 on, that fraction is 1.
fn mish(x: Scalar<'_>) -> Scalar<'_> {
    let power = x.min(20).exp();
    let n = power * (power + 2);
    x * (n / (n + 2))
}

fn celu(op: &mut Operator<'_>) -> Lowered {
    let alpha = op.attr_or("alpha", 1.0)?;
    activate(op, |x| x.lt(0).select((x / alpha).expm1() * alpha, x))
}

fn selu(op: &mut Operator<'_>) -> Lowered {
    let alpha = op.attr_or("alpha", f64::from(1.673_263_2_f32))?;
    let gamma = op.attr_or("gamma", f64::from(1.050_701_f32))?;
    activate(op, |x| x.lt(0).select(x.expm1() * alpha, x) * gamma)
}

fn shrink(op: &mut Operator<'_>) -> Lowered {
    let (bias, threshold) = (op.attr_or("bias", 0.0)?, op.attr_or("lambd", 0.5_f64)?);
    activate(op, |x| x.lt(-threshold).select(x + bias, x.gt(threshold).select(x - bias, 0)))
}

/// Outside training it keeps every element. Before opset 10 the mask has the data's type.
fn dropout(op: &mut Operator<'_>) -> Lowered<[Value; 2]> {
    let (x, seed) = (op.input(0)?, op.optional_attr("seed")?);
    let (mask_type, dims) = (if op.version() < 10 { op.dtype(x) } else { DataType::Bool }, op.dims(x));
    let default_ratio = op.attr_or("ratio", 0.5)?;
    let ratio = op.optional_datum(1);
    let training = match op.optional_datum(2) {
        Some(_) => op.constant(2)?.numbers().any(|flag| flag.is_true()),
        None => op.version() < 7 && !op.attr_or("is_test", false)?,
    };
    if !training {
        let kept = op.scalar(mask_type, 1)?;
        return Ok([x, op.expand(kept, dims)?]);
    }
    let ratio = match ratio {
        Some(_) => op.constant(1)?.numbers().next().map_or(default_ratio, |ratio| ratio.float()),
        None => default_ratio,
    };
    ensure!((0.0..1.0).contains(&ratio), Value, "the ratio must be at least 0 and below 1, not {ratio}");
    let noise = draw(op, Noise::Uniform, DataType::F32, dims, seed)?;
    let kept = op.map([noise], |[noise]| noise.ge(ratio))?;
    let scaled = activate(op, |x| x / (1.0 - ratio))?;
    Ok([op.map([kept, scaled], |[kept, x]| kept.select(x, 0))?, op.cast(kept, mask_type)?])
}
