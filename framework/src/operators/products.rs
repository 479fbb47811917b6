//! Matrix products.

use saber::{Result, ensure};

use super::table::Domain;
use crate::build::Builder;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Gemm", gemm);
    table.add("MatMul", |op| {
        let (a, b) = (op.input(0)?, op.input(1)?);
        Ok(numpy_matmul(op, a, b)?)
    });
}

/// A vector counts as a matrix of one row on the left, and of one column on the right.
pub(super) fn numpy_matmul(graph: &mut Builder, a: Value, b: Value) -> Result<Value> {
    let (is_row, is_column) = (graph.rank(a) == 1, graph.rank(b) == 1);
    let a = if is_row { graph.unsqueeze(a, 0)? } else { a };
    let b = if is_column { graph.unsqueeze(b, 1)? } else { b };
    let product = graph.matmul(a, b)?;
    let last = graph.rank(product) - 1;
    let added: Vec<_> = [is_row.then_some(last - 1), is_column.then_some(last)].into_iter().flatten().collect();
    graph.squeeze(product, &added)
}

/// `alpha * a × b + beta * c`
fn gemm(op: &mut Operator<'_>) -> Lowered {
    let mut matrix = |input: usize, transposed: &str| -> Lowered {
        let x = op.input(input)?;
        ensure!(op.rank(x) == 2, Shape, "input {input} must be a matrix, not {}", op.type_of(x));
        Ok(if op.attr_or(transposed, false)? { op.transpose(x, [1, 0])? } else { x })
    };
    let (a, b) = (matrix(0, "transA")?, matrix(1, "transB")?);
    let (alpha, beta) = (op.attr_or("alpha", 1.0)?, op.attr_or("beta", 1.0)?);
    let product = op.matmul(a, b)?;
    let product = op.map([product], |[x]| if alpha == 1.0 { x } else { x * alpha })?;
    let Some(c) = op.optional(2)?.filter(|_| beta != 0.0) else { return Ok(product) };
    let c = op.map([c], |[c]| if beta == 1.0 { c } else { c * beta })?;
    Ok(op.map([product, c], |[x, c]| x + c)?)
}
