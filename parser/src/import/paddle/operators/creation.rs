//! Operators that make a tensor from settings and sizes.

use saber::{DataType, Result, error};

use super::{Operation, Slot, Table, X, constant};
use crate::import::settings::Setting;
use crate::import::value::{Value, call};
use crate::import::vocabulary::{concat, ints, iota};
use crate::storage::checked_shape;

pub(super) fn register(table: &mut Table) {
    table.add("assign_value", |op| listed(op, op.output_type()?));
    table.add("eye", eye);
    table.add("fill_any_like|fill_zeros_like|full_like", |op| Ok(filling(op, (1, "value"))?.expand(&op.x()?.shape())));
    table.add("fill_constant|full", |op| full(op, (0, "ShapeTensor|ShapeTensorList|shape")));
    table.add("fill_constant_batch_size_like|full_batch_size_like", full_for_batch);
    table.add("full_int_array", |op| constant(op.output_type()?, &[op.raw("value").len()], op.raw("value")));
    table.add("full_with_tensor", |op| Ok(filling(op, (0, ""))?.expand(&op.integers((1, ""))?)));
    table.add("linspace", linspace);
    table.add("meshgrid", meshgrid);
    table.add("range|arange", |op| Ok(call("Range", &typed_scalars(op, ["Start", "End", "Step"])?)));
    table.add("shape|shape64", |op| Ok(op.x()?.shape().cast(op.output_type()?)));
    table.add("size|numel", |op| Ok(op.scalar_as_declared(op.x()?.apply("Size"))));
}

/// The tensor whose elements the operator lists.
pub(super) fn listed(op: &Operation, dtype: DataType) -> Result<Value> {
    let values = op.raw("values|fp32_values|fp64_values|int32_values|int64_values|bool_values");
    constant(dtype, &checked_shape(&op.list::<i64>("shape")?)?, values)
}

/// The number that fills the output, as a scalar. Paddle 2 spells out those that a float would round.
fn filling(op: &Operation, slot: Slot) -> Result<Value> {
    let dtype = op.output_type()?;
    if let Some(text) = op.optional::<String>("str_value")?.filter(|_| op.declared(slot).is_err()) {
        let number = text.parse().map(Setting::Int).or_else(|_| text.parse().map(Setting::Float));
        return constant(dtype, &[], &[number.map_err(|_| error!(Model, "{text:?} is not a number"))?]);
    }
    match op.constant_or(slot, 0.0) {
        Ok(number) => constant(dtype, &[], &[Setting::Float(number)]),
        Err(_) => Ok(op.input(slot)?.reshape([]).cast(dtype)),
    }
}

fn full(op: &mut Operation, shape: Slot) -> Result<Value> {
    let filling = filling(op, (1, "ValueTensor|value"))?;
    // Paddle 3 passes axes and factors this way, and their readers need the number itself.
    match (filling.known(), op.constants::<i64>(shape).as_deref()) {
        (Some(_), Ok([])) => Ok(filling),
        (Some(number), Ok([1])) => Ok(number.clone().reshaped(&[1])?.into()),
        _ => Ok(filling.expand(&op.integers(shape)?)),
    }
}

fn full_for_batch(op: &mut Operation) -> Result<Value> {
    let (shape, axis) = (ints(op.list("shape")?), op.get_or("output_dim_idx", 0)?);
    let batch = op.x()?.size(op.get_or("input_dim_idx", 0)?);
    let shape = concat([&shape.slice(0, 0, axis), &batch, &shape.slice(0, axis + 1, i64::MAX)], 0);
    Ok(filling(op, (1, "value"))?.expand(&shape))
}

/// The leading operands, as scalars of the output's type.
fn typed_scalars<const N: usize>(op: &Operation, names: [&str; N]) -> Result<Vec<Value>> {
    names.into_iter().enumerate().map(|slot| Ok(op.input(slot)?.reshape([]).cast(op.output_type()?))).collect()
}

fn linspace(op: &mut Operation) -> Result<Value> {
    let (ends, count) = (typed_scalars(op, ["Start", "Stop"])?, op.integers((2, "Num"))?);
    let steps = call("Max", [&(&count - 1.0), &ints([1])]).cast_like(&ends[0]);
    Ok(iota(&count).cast_like(&steps) * (&ends[1] - &ends[0]) / steps + &ends[0])
}

fn eye(op: &mut Operation) -> Result<Value> {
    let rows = op.constant_or((0, "num_rows"), 0)?;
    let columns = Some(op.constant_or((1, "num_columns"), -1)?).filter(|&columns| columns >= 0).unwrap_or(rows);
    Ok(call("Equal", [&iota(&ints([rows])).with_trailing_axes(1), &iota(&ints([columns]))]).cast(op.output_type()?))
}

fn meshgrid(op: &mut Operation) -> Result<Vec<Value>> {
    let vectors = op.inputs(X)?;
    let shape = concat(&vectors.iter().map(Value::shape).collect::<Vec<_>>(), 0);
    Ok(vectors
        .iter()
        .zip((0..vectors.len() as i64).rev())
        .map(|(x, later)| x.with_trailing_axes(later).expand(&shape))
        .collect())
}
