//! Arithmetic, comparisons and logic, each on one element at a time.

use saber::{Binary, Result, Unary, bail};

use super::casts::{real_type, widen};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

const UNARY: &[(&str, Unary)] = &[
    ("Abs", Unary::Abs),
    ("Acos", Unary::Acos),
    ("Acosh", Unary::Acosh),
    ("Asin", Unary::Asin),
    ("Asinh", Unary::Asinh),
    ("Atan", Unary::Atan),
    ("Atanh", Unary::Atanh),
    ("BitwiseNot", Unary::Not),
    ("Ceil", Unary::Ceil),
    ("Cos", Unary::Cos),
    ("Cosh", Unary::Cosh),
    ("Erf", Unary::Erf),
    ("Exp", Unary::Exp),
    ("Expm1", Unary::Expm1),
    ("Floor", Unary::Floor),
    ("Log", Unary::Log),
    ("Log1p", Unary::Log1p),
    ("Neg", Unary::Neg),
    ("Not", Unary::Not),
    ("Round", Unary::Round),
    ("Sign", Unary::Sign),
    ("Sin", Unary::Sin),
    ("Sinh", Unary::Sinh),
    ("Sqrt", Unary::Sqrt),
    ("Tan", Unary::Tan),
];

const BINARY: &[(&str, Binary)] = &[
    ("Add", Binary::Add),
    ("And", Binary::And),
    ("BitwiseAnd", Binary::And),
    ("BitwiseOr", Binary::Or),
    ("BitwiseXor", Binary::Xor),
    ("Div", Binary::Div),
    ("Equal", Binary::Equal),
    ("Less", Binary::Less),
    ("LessOrEqual", Binary::LessEqual),
    ("Mul", Binary::Mul),
    ("Or", Binary::Or),
    ("Sub", Binary::Sub),
    ("Xor", Binary::Xor),
];

pub(super) fn register(table: &mut Domain<'_>) {
    for &(name, function) in UNARY {
        table.add(name, move |op| op.elementwise(|[x]| x.unary(function)));
    }
    for &(name, function) in BINARY {
        table.add(name, move |op| op.elementwise(|[a, b]| a.binary(function, b)));
    }
    table.add("BitShift", bit_shift);
    table.add("Clip", clip);
    table.add("Greater", |op| op.elementwise(|[a, b]| a.gt(b)));
    table.add("GreaterOrEqual", |op| op.elementwise(|[a, b]| a.ge(b)));
    table.add("IsInf", is_infinite);
    table.add("IsNaN", |op| op.elementwise(|[x]| x.is_nan()));
    table.add("Max", |op| join_inputs(op, Binary::Max));
    table.add("Mean", mean);
    table.add("Min", |op| join_inputs(op, Binary::Min));
    table.add("Mod", modulo);
    table.add("Pow", pow);
    table.add("Reciprocal", |op| op.elementwise(|[x]| 1.0 / x));
    table.add("Sum", |op| join_inputs(op, Binary::Add));
    table.add("Where", |op| op.elementwise(|[condition, a, b]| condition.select(a, b)));
}

/// Squares and cubes are products, which are faster and which the passes recognize.
fn pow(op: &mut Operator<'_>) -> Lowered {
    match op.as_number(op.input(1)?).map(|exponent| exponent.float()) {
        Some(2.0) => op.elementwise(|[x, _]| x * x),
        Some(3.0) => op.elementwise(|[x, _]| x * x * x),
        _ => op.elementwise(|[x, exponent]| x.pow(exponent)),
    }
}

/// The remainder has the sign of the dividend with `fmod`, and else that of the divisor, even when it is zero.
fn modulo(op: &mut Operator<'_>) -> Lowered {
    if op.attr_or("fmod", false)? {
        return op.elementwise(|[a, b]| a % b);
    }
    op.elementwise(|[a, b]| {
        let rest = a % b;
        let zero = b.lt(0).select(b.constant(-0.0), 0);
        rest.eq(0).select(zero, (rest.lt(0) ^ b.lt(0)).select(rest + b, rest))
    })
}

fn bit_shift(op: &mut Operator<'_>) -> Lowered {
    match op.attr("direction")? {
        "LEFT" => op.elementwise(|[x, bits]| x << bits),
        "RIGHT" => op.elementwise(|[x, bits]| x >> bits),
        other => bail!(Model, "the direction must be \"LEFT\" or \"RIGHT\", not {other:?}"),
    }
}

fn is_infinite(op: &mut Operator<'_>) -> Lowered {
    let signs = (op.attr_or("detect_negative", true)?, op.attr_or("detect_positive", true)?);
    op.elementwise(|[x]| {
        let x = x.cast(real_type(x.dtype()));
        match signs {
            (true, true) => x.abs().eq(f64::INFINITY),
            (true, false) => x.eq(f64::NEG_INFINITY),
            (false, true) => x.eq(f64::INFINITY),
            (false, false) => x.lt(x),
        }
    })
}

/// The bounds were attributes before opset 11.
fn clip(op: &mut Operator<'_>) -> Lowered {
    let mut x = op.input(0)?;
    for (attribute, input, function) in [("min", 1, Binary::Max), ("max", 2, Binary::Min)] {
        if let Some(bound) = op.optional(input)? {
            x = op.map([x, bound], |[x, bound]| x.binary(function, bound))?;
        } else if let Some(bound) = op.optional_attr::<f64>(attribute)? {
            x = op.map([x], |[x]| x.binary(function, bound))?;
        }
    }
    Ok(x)
}

/// One map for each further value, as a single one could not read any number of them.
fn join(builder: &mut Builder, first: Value, rest: &[Value], function: Binary) -> Result<Value> {
    rest.iter().try_fold(first, |joined, &next| builder.map([joined, next], |[a, b]| a.binary(function, b)))
}

fn join_inputs(op: &mut Operator<'_>, function: Binary) -> Lowered {
    let inputs = op.inputs()?;
    Ok(join(op, inputs[0], &inputs[1..], function)?)
}

fn mean(op: &mut Operator<'_>) -> Lowered {
    let dtype = op.dtype(op.input(0)?);
    let terms = op.inputs()?.into_iter().map(|x| widen(op, x)).collect::<Result<Vec<_>>>()?;
    let sum = join(op, terms[0], &terms[1..], Binary::Add)?;
    Ok(op.map([sum], |[sum]| (sum / terms.len()).cast(dtype))?)
}
