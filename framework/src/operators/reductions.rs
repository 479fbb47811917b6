//! Operators that sum up axes.

use saber::Reduction;

use super::arguments::axes;
use super::table::Domain;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("ReduceMean", |op| reduce(op, Reduction::Mean));
}

fn reduce(op: &mut Operator<'_>, reduction: Reduction) -> Lowered {
    let x = op.input(0)?;
    let mut reduced = axes(&op.ints_from("axes", 1)?.unwrap_or_default(), op.rank(x))?;
    if !op.attr_or("noop_with_empty_axes", false)? && reduced.is_empty() {
        reduced = (0..op.rank(x)).collect();
    }
    let result = op.reduce(x, reduction, &reduced)?;
    Ok(if op.attr_or("keepdims", true)? { result } else { op.squeeze(result, &reduced)? })
}
