//! Functions of several tensors: arithmetic, logic and products.

use saber::{DataType, Result};

use super::{Operation, Slot, Table, X, Y};
use crate::import::value::{Value, call};
use crate::import::vocabulary::concat;

const BINARY: [(&str, &str); 15] = [
    ("elementwise_add|add", "Add"),
    ("elementwise_sub|subtract", "Sub"),
    ("elementwise_mul|multiply", "Mul"),
    ("elementwise_div|divide", "Div"),
    ("elementwise_pow", "Pow"),
    ("elementwise_max|maximum", "Max"),
    ("elementwise_min|minimum", "Min"),
    ("equal", "Equal"),
    ("greater_than", "Greater"),
    ("greater_equal", "GreaterOrEqual"),
    ("less_than", "Less"),
    ("less_equal", "LessOrEqual"),
    ("logical_and", "And"),
    ("logical_or", "Or"),
    ("logical_xor", "Xor"),
];

pub(super) fn register(table: &mut Table) {
    for (names, operator) in BINARY {
        table.add(names, move |op| Ok(call(operator, &operands(op)?)));
    }
    for (name, operator) in [("bitwise_and", "And"), ("bitwise_or", "Or"), ("bitwise_xor", "Xor")] {
        table.add(name, move |op| Ok(call(&bitwise(op, operator)?, &operands(op)?)));
    }
    table.add("add_n", |op| Ok(call("Sum", &op.inputs(X)?)));
    table.add("bitwise_not", |op| Ok(op.x()?.apply(&bitwise(op, "Not")?)));
    table.add("cast", |op| Ok(op.x()?.cast(op.get("out_dtype|dtype")?)));
    table.add("einsum", |op| {
        Ok(call("Einsum", &op.inputs((0, "Operands"))?).with("equation", &*op.get::<String>("equation")?))
    });
    table.add("elementwise_floordiv|floor_divide", floor_divide);
    table.add("elementwise_mod|remainder", remainder);
    table.add("matmul|matmul_v2|bmm", matmul);
    table.add("mul", flattened_matmul);
    table.add("not_equal", |op| Ok(call("Equal", &operands(op)?).apply("Not")));
    table
        .add("where", |op| Ok(call("Where", &[op.input((0, "Condition"))?, op.input((1, "X"))?, op.input((2, "Y"))?])));
}

/// Paddle 2 may name the axis of the longer operand at which the shorter one starts.
fn operands(op: &Operation) -> Result<[Value; 2]> {
    let (x, y, axis) = (op.x()?, op.input(Y)?, op.get_or("axis", -1)?);
    if axis < 0 {
        return Ok([x, y]);
    }
    let longer_by = op.rank()? - op.rank_of(Y)?;
    Ok([x.with_trailing_axes(-longer_by - axis), y.with_trailing_axes(longer_by - axis)])
}

fn bitwise(op: &Operation, operator: &str) -> Result<String> {
    Ok(format!("{}{operator}", if op.output_type()? == DataType::Bool { "" } else { "Bitwise" }))
}

fn floor_divide(op: &mut Operation) -> Result<Value> {
    let [x, y] = operands(op)?;
    if op.output_type()?.is_float() {
        return Ok((x / y).apply("Floor"));
    }
    // Div rounds towards zero, which is upwards where the remainder and the divisor differ in sign.
    let rounded_up = call("Less", [&(call("Mod", [&x, &y]).with("fmod", 1) * &y), &x.scalar(0.0)]);
    Ok(&x / y - rounded_up.cast_like(&x))
}

/// Has the sign of the divisor.
fn remainder(op: &mut Operation) -> Result<Value> {
    let [x, y] = operands(op)?;
    Ok(if op.output_type()?.is_float() { x - floor_divide(op)? * y } else { call("Mod", [&x, &y]) })
}

fn matmul(op: &mut Operation) -> Result<Value> {
    let matrix = |slot: Slot, switch| -> Result<Value> {
        let (matrix, rank) = (op.input(slot)?, op.rank_of(slot)?);
        let is_transposed = op.get_or(switch, false)? && rank > 1;
        Ok(if is_transposed { matrix.transpose((0..rank - 2).chain([rank - 1, rank - 2])) } else { matrix })
    };
    let (x, y) = (matrix(X, "trans_x|transpose_x|transpose_X")?, matrix(Y, "trans_y|transpose_y|transpose_Y")?);
    Ok(call("MatMul", [&x, &y]).affine(op.get_or("alpha", 1.0)?, 0.0))
}

fn flattened_matmul(op: &mut Operation) -> Result<Value> {
    let (x, y, rows, depth) = (op.x()?, op.input(Y)?, op.get_or("x_num_col_dims", 1)?, op.get_or("y_num_col_dims", 1)?);
    let product = call("MatMul", [&x.apply("Flatten").with("axis", rows), &y.apply("Flatten").with("axis", depth)]);
    Ok(product.reshape_to(&concat([&x.sizes(0, rows), &y.sizes(depth, i64::MAX)], 0)))
}
