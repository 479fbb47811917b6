//! Matrix products.

mod einsum;

use saber::{Primitive, Result, ensure};

use super::operands::{plus, sizes_of, times, with_sizes};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Einsum", einsum::einsum);
    table.add("Gemm", gemm);
    table.add("GroupedMatMul", grouped_matmul);
    table.add("MatMul", |op| {
        let (a, b) = (op.input(0)?, op.input(1)?);
        Ok(numpy_matmul(op, a, b)?)
    });
}

/// A product by the rules of NumPy, which takes vectors too.
pub fn numpy_matmul(graph: &mut Builder, a: Value, b: Value) -> Result<Value> {
    as_matrices(graph, [a, b], |graph, [a, b]| graph.matmul(a, b))
}

/// A product in which a vector counts as a matrix of one row on the left, and of one column on the right.
pub(super) fn as_matrices(
    graph: &mut Builder,
    [a, b]: [Value; 2],
    multiply: impl FnOnce(&mut Builder, [Value; 2]) -> Result<Value>,
) -> Result<Value> {
    let (is_row, is_column) = (graph.rank(a) == 1, graph.rank(b) == 1);
    let a = if is_row { graph.unsqueeze(a, 0)? } else { a };
    let b = if is_column { graph.unsqueeze(b, 1)? } else { b };
    let product = multiply(graph, [a, b])?;
    let last = graph.rank(product) - 1;
    let added: Vec<_> = [is_row.then_some(last - 1), is_column.then_some(last)].into_iter().flatten().collect();
    graph.squeeze(product, &added)
}

/// `x` with its last two axes swapped, if it has two and the attribute `switch` says so.
pub(super) fn transposed_if(op: &mut Operator<'_>, x: Value, switch: &str) -> Lowered {
    let rank = op.rank(x);
    Ok(if op.attr_or(switch, false)? && rank > 1 { op.move_axis(x, rank - 1, rank - 2)? } else { x })
}

/// An input that is a matrix, transposed if the attribute `switch` says so.
pub(super) fn matrix(op: &mut Operator<'_>, input: usize, switch: &str) -> Lowered {
    let x = op.input(input)?;
    ensure!(op.rank(x) == 2, Shape, "input {input} must be a matrix, not {}", op.type_of(x));
    transposed_if(op, x, switch)
}

/// `alpha * a × b + beta * c`
fn gemm(op: &mut Operator<'_>) -> Lowered {
    let a = if op.version() < 29 { matrix(op, 0, "transA")? } else { transposed_if(op, op.input(0)?, "transA")? };
    let b = matrix(op, 1, "transB")?;
    let (alpha, beta) = (op.attr_or("alpha", 1.0)?, op.attr_or("beta", 1.0)?);
    // Before opset 7 this only said whether `c` may be smaller than the product.
    op.ignore(&["broadcast"]);
    let product = numpy_matmul(op, a, b)?;
    let (dims, product) = (op.dims(product), times(op, product, alpha)?);
    let c = op.optional(2)?.filter(|_| beta != 0.0).map(|c| times(op, c, beta)).transpose()?;
    let sum = plus(op, product, c)?;
    Ok(with_sizes(op, "sum with C", sum, &dims)?)
}

/// Multiplies by every group, whose weights are then packed only once, and picks the results that each row selects.
fn grouped_matmul(op: &mut Operator<'_>) -> Lowered {
    let (x, weights, selected) = (op.input(0)?, op.input(1)?, op.input(2)?);
    let ([rows, _], [groups, _, _], [_, count]) = (sizes_of(op, x)?, sizes_of(op, weights)?, sizes_of(op, selected)?);
    let weights = transposed_if(op, weights, "transB")?;
    let products = op.matmul(x, weights)?;
    let products = op.transpose(products, [1, 0, 2])?;
    let [_, _, columns] = sizes_of(op, products)?;
    let bias = op.optional(3)?.map(|bias| with_sizes(op, "bias", bias, &[groups, columns])).transpose()?;
    let (products, selected) = (plus(op, products, bias)?, with_sizes(op, "group indices", selected, &[rows, count])?);
    let selected = op.with_trailing_axes(selected, 1)?;
    Ok(op.compute(Primitive::Gather { axes: vec![1] }, &[products, selected])?)
}
