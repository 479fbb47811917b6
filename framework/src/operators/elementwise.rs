//! Operators that compute each element by itself.

use saber::Scalar;

use super::table::Domain;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Add", |op| op.elementwise(|[a, b]| a + b));
    table.add("Sub", |op| op.elementwise(|[a, b]| a - b));
    table.add("Mul", |op| op.elementwise(|[a, b]| a * b));
    table.add("Div", |op| op.elementwise(|[a, b]| a / b));
    table.add("Pow", pow);
    table.add("Sqrt", |op| op.elementwise(|[x]| x.sqrt()));
    table.add("Erf", |op| op.elementwise(|[x]| x.erf()));
    table.add("Relu", |op| op.elementwise(|[x]| x.max(0)));
    table.add("Sigmoid", |op| op.elementwise(|[x]| x.sigmoid()));
    table.add("Clip", clip);
    table.add("Cast", cast);
}

/// Squares and cubes are products, which are faster and which the passes recognize.
fn pow(op: &mut Operator<'_>) -> Lowered {
    match op.as_number(op.input(1)?).map(|exponent| exponent.float()) {
        Some(2.0) => op.elementwise(|[x, _]| x * x),
        Some(3.0) => op.elementwise(|[x, _]| x * x * x),
        _ => op.elementwise(|[x, exponent]| x.pow(exponent)),
    }
}

fn clip(op: &mut Operator<'_>) -> Lowered {
    let mut x = op.input(0)?;
    let bounds: [(_, _, for<'a> fn([Scalar<'a>; 2]) -> Scalar<'a>); 2] =
        [("min", 1, |[x, low]| x.max(low)), ("max", 2, |[x, high]| x.min(high))];
    for (attribute, input, bound) in bounds {
        let dtype = op.dtype(x);
        let limit = op.optional_attr::<f64>(attribute)?.map(|limit| op.scalar(dtype, limit)).transpose()?;
        if let Some(limit) = op.optional(input)?.or(limit) {
            x = op.map([x, limit], bound)?;
        }
    }
    Ok(x)
}

fn cast(op: &mut Operator<'_>) -> Lowered {
    let dtype = op.attr("to")?;
    op.ignore(&["saturate"]);
    op.elementwise(|[x]| x.cast(dtype))
}
