//! Operators that sum up or rank the elements along axes.

use saber::{Result, ensure};

use super::{Operation, Table, X};
use crate::import::value::{Value, call};
use crate::import::vocabulary::int;

const REDUCTIONS: [(&str, &str); 8] = [
    ("logsumexp", "ReduceLogSumExp"),
    ("reduce_all|all", "ReduceMin"),
    ("reduce_any|any", "ReduceMax"),
    ("reduce_max|max", "ReduceMax"),
    ("reduce_mean|mean", "ReduceMean"),
    ("reduce_min|min", "ReduceMin"),
    ("reduce_prod|prod", "ReduceProd"),
    ("reduce_sum|sum", "ReduceSum"),
];

pub(super) fn register(table: &mut Table) {
    for (names, operator) in REDUCTIONS {
        table.add(names, move |op| reduce(op, operator, &widened(op)?));
    }
    table.add("arg_max|argmax", |op| find(op, "ArgMax"));
    table.add("arg_min|argmin", |op| find(op, "ArgMin"));
    table.add("argsort", |op| top(op, &op.x()?.size(op.get_or("axis", -1)?), op.get_or("descending", false)?));
    table.add("cumsum", cumulate);
    table.add("p_norm", norm);
    table.add("top_k|top_k_v2|topk", |op| top(op, &op.integers((1, "K|k"))?, op.get_or("largest", true)?));
}

/// The input in the type of the output: booleans are summed as integers.
fn widened(op: &Operation) -> Result<Value> {
    let (x, dtype) = (op.x()?, op.output_type()?);
    Ok(if op.declared(X)?.dtype()? == dtype { x } else { x.cast(dtype) })
}

/// No axes stand for all.
fn reduce(op: &Operation, operator: &str, x: &Value) -> Result<Value> {
    let axes = if op.get_or("reduce_all|asvector", false)? { Vec::new() } else { op.constants((1, "dim|axis"))? };
    Ok(op.scalar_as_declared(x.reduce(operator, axes, op.get_or("keep_dim|keepdim", false)?)))
}

fn norm(op: &mut Operation) -> Result<Value> {
    let (x, order) = (op.x()?, op.get_or("porder", 2.0)?);
    ensure!(order > 0.0, Unsupported, "a norm of the order {order} is not supported");
    match order {
        2.0 => reduce(op, "ReduceL2", &x),
        f64::INFINITY => reduce(op, "ReduceMax", &x.apply("Abs")),
        _ => Ok(reduce(op, "ReduceSum", &x.apply("Abs").pow(order))?.pow(1.0 / order)),
    }
}

/// The input and the axis, unless the operator is to flatten the input first.
fn along_axis(op: &Operation, x: Value) -> Result<(Value, i64)> {
    Ok(if op.get_or("flatten", false)? { (x.reshape([-1]), 0) } else { (x, op.constant_or((1, "axis"), -1)?) })
}

fn find(op: &Operation, operator: &str) -> Result<Value> {
    let ((x, axis), keeps) = (along_axis(op, op.x()?)?, op.get_or("keepdims", false)?);
    let found = x.apply(operator).with("axis", axis).with("keepdims", i64::from(keeps));
    let lost_axes = if keeps && op.get_or("flatten", false)? { op.rank()? - 1 } else { 0 };
    Ok(op.scalar_as_declared(found.with_trailing_axes(lost_axes).cast(op.output_type()?)))
}

fn cumulate(op: &mut Operation) -> Result<Value> {
    let (x, axis) = along_axis(op, widened(op)?)?;
    let (exclusive, reverse) = (op.get_or("exclusive", 0)?, op.get_or("reverse", 0)?);
    Ok(call("CumSum", [&x, &int(axis)]).with("exclusive", exclusive).with("reverse", reverse))
}

fn top(op: &Operation, count: &Value, largest: bool) -> Result<Vec<Value>> {
    let top = call("TopK", [&op.x()?, count]).with("axis", op.get_or("axis", -1)?);
    Ok(top.with("largest", i64::from(largest)).outputs(2))
}
