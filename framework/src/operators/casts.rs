//! Conversions between element types, and the types that formulas are computed in.

use parser::Attributes;
use saber::{Array, DataType, Datum, Elements, Number, Result, Scalar, bail, ensure, error};

use super::table::{Domain, HostCall};
use crate::build::Builder;
use crate::graph::{Type, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("BitCast", bit_cast);
    table.add("Cast", |op| cast(op, op.attr("to")?));
    table.add("CastLike", |op| cast(op, op.dtype(op.input(1)?)));
    table.host("format_numbers", format_numbers);
    table.host("parse_floats", |call| parse(call, DataType::F64));
    table.host("parse_integers", |call| parse(call, DataType::I64));
    table.host("reinterpret", reinterpret);
}

/// The float type that a formula with fractions is computed in, for elements of `dtype`.
pub(super) fn real_type(dtype: DataType) -> DataType {
    if dtype.is_float() && dtype.size() <= 4 { DataType::F32 } else { DataType::F64 }
}

/// Makes narrow floats `f32`, so that a formula of several steps neither overflows nor rounds between them.
pub(super) fn widen(builder: &mut Builder, x: Value) -> Result<Value> {
    let dtype = builder.dtype(x);
    if dtype.is_float() { builder.cast(x, real_type(dtype)) } else { Ok(x) }
}

fn cast(op: &mut Operator<'_>, to: DataType) -> Lowered {
    use DataType::{F8E4M3, F8E4M3Uz, F8E5M2, F8E5M2Uz, F8E8M0, F64, I2, I4, I64, String, U2, U4};

    let (mut x, saturate) = (op.input(0)?, op.attr_or("saturate", true)?);
    let rounding = Rounding::named(op.attr_or("round_mode", "up")?)?;
    match (op.dtype(x), to) {
        (String, String) => return Ok(x),
        (_, String) => return convert(op, "format_numbers", Attributes::new(), x, String),
        (String, _) if to.is_integer() => x = convert(op, "parse_integers", Attributes::new(), x, I64)?,
        (String, _) => x = convert(op, "parse_floats", Attributes::new(), x, F64)?,
        _ => {}
    }
    Ok(op.map([x], |[x]| match to {
        F8E8M0 if x.dtype() != to => power_of_two(x, rounding, saturate),
        F8E4M3 | F8E4M3Uz | F8E5M2 | F8E5M2Uz if saturate => {
            let (lowest, highest) = to.limits();
            x.cast(real_type(x.dtype())).clamp(lowest, highest).cast(to)
        }
        I4 | U4 | I2 | U2 if x.dtype().is_float() => narrow_integer(x, to),
        _ => x.cast(to),
    })?)
}

/// The standard leaves a float outside the range undefined. Its reference gives zero for these types, and so do we.
fn narrow_integer(x: Scalar<'_>, to: DataType) -> Scalar<'_> {
    let ((lowest, highest), x) = (to.limits(), x.cast(real_type(x.dtype())));
    (x.gt(lowest.int() - 1) & x.lt(highest.int() + 1)).select(x, 0).cast(to)
}

/// Converts each element by a host function.
fn convert(op: &mut Operator<'_>, function: &str, attributes: Attributes, x: Value, to: DataType) -> Lowered {
    let result = Type::Tensor(to, op.dims(x));
    Ok(op.host(function, attributes, &[x], vec![result])?[0])
}

/// Which of the two powers of two around a number it becomes.
#[derive(Clone, Copy)]
enum Rounding {
    Up,
    Down,
    Nearest,
}

impl Rounding {
    fn named(name: &str) -> Result<Self> {
        match name {
            "up" => Ok(Self::Up),
            "down" => Ok(Self::Down),
            "nearest" => Ok(Self::Nearest),
            _ => bail!(Model, "the round_mode must be \"up\", \"down\" or \"nearest\", not {name:?}"),
        }
    }
}

/// The magnitude as an `f8e8m0`. A plain cast to that type rounds up.
fn power_of_two(x: Scalar<'_>, rounding: Rounding, saturate: bool) -> Scalar<'_> {
    let (lowest, highest) = DataType::F8E8M0.limits();
    let magnitude = x.cast(DataType::F64).abs();
    let inside = magnitude.clamp(lowest, highest);
    let above = inside.cast(DataType::F8E8M0).cast(DataType::F64);
    let power = match rounding {
        Rounding::Up => above,
        Rounding::Down => inside.eq(above).select(above, above / 2),
        Rounding::Nearest => inside.ge(above * 0.75).select(above, above / 2),
    };
    if saturate { power } else { inside.eq(magnitude).select(power, f64::NAN) }.cast(DataType::F8E8M0)
}

/// Plain decimals, with the fewest digits that read back as the same number.
fn format_numbers(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let x = call.tensor(0)?;
    let format = |number: Number| match number {
        Number::Float(f64::INFINITY) => "INF".to_owned(),
        Number::Float(f64::NEG_INFINITY) => "-INF".to_owned(),
        Number::Float(value) if x.dtype() != DataType::F64 => (value as f32).to_string(),
        _ => number.to_string(),
    };
    Ok(vec![Array::from_vec(x.shape(), x.numbers().map(format).collect())?.into()])
}

/// Integers are read as such, since an `f64` cannot hold them all.
fn parse(call: &HostCall<'_>, to: DataType) -> Result<Vec<Datum>> {
    let x = call.tensor(0)?;
    let read = |text: &String| {
        let integer = text.trim().parse().ok().filter(|_| to.is_integer()).map(Number::Int);
        let number = integer.or_else(|| text.trim().parse().ok().map(Number::Float));
        number.ok_or_else(|| error!(Value, "{text:?} is not a number"))
    };
    let numbers = x.as_slice()?.iter().map(read).collect::<Result<Vec<_>>>()?;
    Ok(vec![Array::from_numbers(to, x.shape(), numbers)?.into()])
}

fn bit_cast(op: &mut Operator<'_>) -> Lowered {
    let (x, to) = (op.input(0)?, op.attr("to")?);
    let from = op.dtype(x);
    check_widths(from, to)?;
    // Integers wrap around, which keeps their bits.
    if from == to || from.is_integer() && to.is_integer() {
        return Ok(op.cast(x, to)?);
    }
    convert(op, "reinterpret", op.forward(&["to"]), x, to)
}

fn check_widths(from: DataType, to: DataType) -> Result<()> {
    ensure!(from.bits() == to.bits() && to != DataType::String, Type, "the bits of {from} cannot be read as {to}");
    Ok(())
}

/// A type narrower than its byte has a rule for the spare bits: zeros, or copies of an integer's sign.
fn reinterpret(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, to) = (call.tensor(0)?, call.settings.get("to")?);
    check_widths(x.dtype(), to)?;
    let codes = || x.bytes().iter().map(|byte| byte & (u8::MAX >> (8 - to.bits())));
    let result = match to.size() {
        1 if to.is_float() => Array::from_elements(to, x.shape(), Elements::Bytes(&codes().collect::<Vec<_>>())),
        1 => Array::from_numbers(to, x.shape(), codes()),
        _ => Array::from_elements(to, x.shape(), x.elements()),
    };
    Ok(vec![result?.into()])
}
