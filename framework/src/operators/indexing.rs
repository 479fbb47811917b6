//! Operators that read or write at positions which a tensor holds.

use super::table::Domain;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Gather", gather);
}

fn gather(op: &mut Operator<'_>) -> Lowered {
    let (data, indices) = (op.input(0)?, op.input(1)?);
    let axis = op.axis_of(data, 0)?;
    Ok(op.take(data, indices, axis)?)
}
