//! Functions of one tensor.

use saber::{Result, ensure};

use super::{Form, Operation, Table};
use crate::import::value::{Value, call};

/// An ONNX attribute, the names of the setting that it comes from, and that setting's default.
type Parameter = (&'static str, &'static str, f32);

/// The functions that ONNX has too.
const FUNCTIONS: &[(&str, &str, &[Parameter])] = &[
    ("abs", "Abs", &[]),
    ("atan", "Atan", &[]),
    ("ceil", "Ceil", &[]),
    ("celu", "Celu", &[("alpha", "alpha", 1.0)]),
    ("cos", "Cos", &[]),
    ("elu", "Elu", &[("alpha", "alpha", 1.0)]),
    ("erf", "Erf", &[]),
    ("exp", "Exp", &[]),
    ("floor", "Floor", &[]),
    ("hard_shrink|hardshrink", "Shrink", &[("lambd", "threshold", 0.5)]),
    ("hard_sigmoid|hardsigmoid", "HardSigmoid", &[("alpha", "slope", 0.2), ("beta", "offset", 0.5)]),
    ("leaky_relu", "LeakyRelu", &[("alpha", "alpha|negative_slope", 0.02)]),
    ("log", "Log", &[]),
    ("logical_not", "Not", &[]),
    ("mish", "Mish", &[]),
    ("reciprocal", "Reciprocal", &[]),
    ("relu", "Relu", &[]),
    ("selu", "Selu", &[("alpha", "alpha", 1.673_263_2), ("gamma", "scale", 1.050_701)]),
    ("sigmoid", "Sigmoid", &[]),
    ("sign", "Sign", &[]),
    ("silu|swish", "Swish", &[("alpha", "beta", 1.0)]),
    ("sin", "Sin", &[]),
    ("softshrink", "Shrink", &[("lambd", "lambda|threshold", 0.5), ("bias", "lambda|threshold", 0.5)]),
    ("softsign", "Softsign", &[]),
    ("sqrt", "Sqrt", &[]),
    ("tanh", "Tanh", &[]),
];

pub(super) fn register(table: &mut Table) {
    for &(names, operator, parameters) in FUNCTIONS {
        table.add(names, move |op| {
            let set = |y: Value, &(name, setting, default): &Parameter| Ok(y.with(name, op.get_or(setting, default)?));
            parameters.iter().try_fold(op.x()?.apply(operator), set)
        });
    }
    table.add("brelu|hardtanh", |op| Ok(op.x()?.clamp(op.get("t_min")?, op.get("t_max")?)));
    table.add("clip", clip);
    table.add("dropout", dropout);
    table.add("gelu", |op| {
        Ok(op.x()?.apply("Gelu").with("approximate", if op.get_or("approximate", false)? { "tanh" } else { "none" }))
    });
    table.add("hard_swish|hardswish", hard_swish);
    table.add("logsigmoid", |op| Ok(op.x()?.apply("Neg").apply("Softplus").apply("Neg")));
    table.add("pow", |op| Ok(call("Pow", [&op.x()?, &op.scalar_like((1, "FactorTensor|factor|y"), &op.x()?)?])));
    table.add("prelu", parametric_relu);
    table.add("relu6", |op| Ok(op.x()?.clamp(0.0, op.get_or("threshold", 6.0)?)));
    table.add("round", round);
    table.add("rsqrt", |op| Ok(op.x()?.apply("Sqrt").apply("Reciprocal")));
    table.add("scale", scale);
    table.add("softplus", softplus);
    table.add("square", |op| Ok(op.x()? * op.x()?));
    table.add("thresholded_relu", thresholded_relu);
}

fn clip(op: &mut Operation) -> Result<Value> {
    let x = op.x()?;
    Ok(call("Clip", [&x, &op.scalar_like((1, "Min|min"), &x)?, &op.scalar_like((2, "Max|max"), &x)?]))
}

fn dropout(op: &mut Operation) -> Result<Value> {
    let scaled_in_training = op.word("dropout_implementation|mode", "")? == "upscale_in_train";
    let dropped = if scaled_in_training { 0.0 } else { op.constant_or((2, "dropout_prob|p"), 0.5)? };
    Ok(op.x()?.affine(1.0 - dropped, 0.0))
}

fn hard_swish(op: &mut Operation) -> Result<Value> {
    let (x, offset) = (op.x()?, op.get_or("offset", 3.0)?);
    Ok(match (offset, op.get_or("threshold", 6.0)?, op.get_or("scale", 6.0)?) {
        (3.0, 6.0, 6.0) => x.apply("HardSwish"),
        (_, threshold, scale) => (&x + offset).clamp(0.0, threshold) * x / scale,
    })
}

fn parametric_relu(op: &mut Operation) -> Result<Value> {
    let slopes = op.input((1, "Alpha"))?;
    let slopes = match &*op.word("mode", "all")? {
        "channel" if !op.channels_are_last()? => slopes.reshape([-1]).with_trailing_axes(op.rank()? - 2),
        "element" => slopes,
        _ => slopes.reshape([-1]),
    };
    Ok(call("PRelu", [&op.x()?, &slopes]))
}

/// Paddle 2 rounds ties away from zero, and Paddle 3 to even.
fn round(op: &mut Operation) -> Result<Value> {
    ensure!(op.get_or("decimals", 0)? == 0, Unsupported, "rounding to decimals is not supported");
    let x = op.x()?;
    Ok(match op.form {
        Form::Json => x.apply("Round"),
        Form::Protobuf => x.round_away_from_zero(),
    })
}

fn scale(op: &mut Operation) -> Result<Value> {
    let (x, factor, bias) = (op.x()?, (1, "ScaleTensor|scale"), op.get_or("bias", 0.0)?);
    let (before, after) = if op.get_or("bias_after_scale", true)? { (0.0, bias) } else { (bias, 0.0) };
    let shifted = x.affine(1.0, before);
    Ok(match op.constant_or(factor, 1.0) {
        Ok(factor) => shifted.affine(factor, after),
        Err(_) => (shifted * op.scalar_like(factor, &x)?).affine(1.0, after),
    })
}

fn softplus(op: &mut Operation) -> Result<Value> {
    let (x, beta) = (op.x()?, op.get_or("beta", 1.0)?);
    let steep = x.affine(beta, 0.0);
    let is_linear = call("Greater", [&steep, &x.scalar(op.get_or("threshold", 20.0)?)]);
    Ok(call("Where", [&is_linear, &x, &steep.apply("Softplus").affine(1.0 / beta, 0.0)]))
}

fn thresholded_relu(op: &mut Operation) -> Result<Value> {
    let x = op.x()?;
    let passes = call("Greater", [&x, &x.scalar(op.get_or("threshold", 1.0)?)]);
    Ok(call("Where", [&passes, &x, &x.scalar(op.get_or("value", 0.0)?)]))
}
