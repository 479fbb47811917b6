//! Optionals. One that holds something is that thing itself.

use saber::{Array, DataType, Datum, Result, ensure};

use super::call;
use crate::graph::Type;
use crate::lower::{Lowered, Operator};
use crate::operators::table::{Domain, HostCall};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Optional", optional);
    table.add("OptionalGetElement", get_element);
    table.add("OptionalHasElement", has_element);
    table.host("Optional", |_| Ok(vec![Datum::Absent]));
    table.host("OptionalGetElement", expect_element);
    table.host("OptionalHasElement", |call| Ok(vec![Array::scalar(*call.datum(0)? != Datum::Absent).into()]));
}

fn optional(op: &mut Operator<'_>) -> Lowered {
    op.ignore(&["type"]);
    Ok(op.optional_datum(0).unwrap_or_else(|| call(op, "Optional", &[], Type::Absent)))
}

fn get_element(op: &mut Operator<'_>) -> Lowered {
    let optional = op.datum(0)?;
    Ok(match op.type_of(optional) {
        Type::Tensor(..) | Type::Sequence(_) => optional,
        Type::Absent | Type::Unknown => call(op, "OptionalGetElement", &[optional], Type::Unknown),
    })
}

fn expect_element(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let optional = call.datum(0)?;
    ensure!(*optional != Datum::Absent, Value, "the optional is empty");
    Ok(vec![optional.clone()])
}

fn has_element(op: &mut Operator<'_>) -> Lowered {
    let has = match op.optional_datum(0).map(|optional| (optional, op.type_of(optional))) {
        Some((optional, Type::Unknown)) => {
            return Ok(call(op, "OptionalHasElement", &[optional], Type::fixed(DataType::Bool, &[])));
        }
        Some((_, Type::Tensor(..) | Type::Sequence(_))) => true,
        Some((_, Type::Absent)) | None => false,
    };
    Ok(op.scalar(DataType::Bool, has)?)
}
