//! Operators that read or write parts of a tensor.

use saber::{DataType, Result, ensure};

use super::creation::listed;
use super::{Form, Operation, Slot, Table, X};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{floats, int, ints, iota};

const INDEX: Slot = (1, "Index");

pub(super) fn register(table: &mut Table) {
    table.add("flip", flip);
    table.add("gather", gather);
    table.add("gather_nd", |op| Ok(call("GatherND", [&op.x()?, &op.input(INDEX)?.cast(DataType::I64)])));
    table.add("index_select", |op| Ok(op.x()?.gather(&op.input(INDEX)?, op.get_or("dim|axis", 0)?)));
    table.add("lookup_table_v2|embedding", embedding);
    table.add("one_hot_v2|one_hot", |op| {
        Ok(call("OneHot", [&op.x()?, &op.integers((1, "depth_tensor|depth"))?, &floats([0.0, 1.0])]))
    });
    table.add("roll", roll);
    table.add("set_value", |op| set_value(op, 1));
    table.add("set_value_with_tensor", |op| set_value(op, 2));
    table.add("slice|strided_slice", |op| Ok(op.scalar_as_declared(part(op, &op.x()?, 1)?)));
    table.add("take_along_axis", |op| {
        Ok(call("GatherElements", [&op.x()?, &op.input(INDEX)?]).with("axis", op.get::<i64>("Axis|axis")?))
    });
}

/// The part of `x` that the operator names, by bounds that start at the operand `first`.
fn part(op: &Operation, x: &Value, first: usize) -> Result<Value> {
    let starts = op.integers((first, "StartsTensor|StartsTensorList|starts"))?;
    let mut ends = op.integers((first + 1, "EndsTensor|EndsTensorList|ends"))?;
    let steps = op.constants::<i64>((first + 2, "StridesTensor|StridesTensorList|StepsTensorList|strides|steps"))?;
    if let Some(known) = ends.known() {
        let runs_back = |position: usize| steps.get(position).is_some_and(|&step| step < 0);
        ends = ints(known.numbers().enumerate().map(|(position, end)| match end.i64() {
            -1 if runs_back(position) && op.form == Form::Protobuf => i64::MIN,
            end if end >= i32::MAX.into() && !runs_back(position) => i64::MAX,
            end => end,
        }));
    }
    let steps = if steps.is_empty() { Value::Absent } else { ints(steps) };
    let part = call("Slice", [x, &starts, &ends, &ints(op.list("axes")?), &steps]);
    Ok(part.squeeze(op.list("decrease_axis|decrease_axes")?))
}

/// Slices the positions of the elements to find those that are written.
fn set_value(op: &mut Operation, first_bound: usize) -> Result<Value> {
    let x = op.x()?;
    ensure!(op.raw("none_axes").is_empty(), Unsupported, "an index that adds an axis is not supported");
    let tensor = op.optional_input((1, "ValueTensor"))?.filter(|_| op.form == Form::Protobuf || first_bound > 1);
    let values = tensor.map_or_else(|| listed(op, op.declared(X)?.dtype()?), Ok)?;
    let positions = part(op, &iota(&x.apply("Size")).reshape_to(&x.shape()), first_bound)?;
    let flat = [&x, &positions, &values.expand(&positions.shape())].map(|tensor| tensor.reshape([-1]));
    Ok(call("ScatterElements", &flat).reshape_to(&x.shape()))
}

fn flip(op: &mut Operation) -> Result<Value> {
    let axes = op.list::<i64>("axis")?;
    let each = |number| ints(axes.iter().map(|_| number));
    Ok(call("Slice", [&op.x()?, &each(-1), &each(i64::MIN), &ints(axes.clone()), &each(-1)]))
}

/// With no axes, it rolls the flattened tensor.
fn roll(op: &mut Operation) -> Result<Value> {
    let (x, axes, shifts) = (op.x()?, op.constants::<i64>((2, "axis"))?, op.integers((1, "ShiftsTensor|shifts"))?);
    let roll_axis = |x: Value, (position, &axis): (usize, &i64)| {
        let sources = iota(&x.size(axis)) - shifts.gather(&int(position as i64), 0);
        x.gather(&call("Mod", [&sources, &x.size(axis)]), axis)
    };
    Ok(match axes[..] {
        [] => roll_axis(x.reshape([-1]), (0, &0)).reshape_to(&x.shape()),
        _ => axes.iter().enumerate().fold(x, roll_axis),
    })
}

/// A column of indices counts as a vector.
fn gather(op: &mut Operation) -> Result<Value> {
    let indices = if op.rank_of(INDEX)? == 2 { op.input(INDEX)?.reshape([-1]) } else { op.input(INDEX)? };
    Ok(op.x()?.gather(&indices, op.constant_or((2, "Axis|axis"), 0)?))
}

/// The padding index gives zeros.
fn embedding(op: &mut Operation) -> Result<Value> {
    let (indices, padding) = (op.input((0, "Ids"))?, op.get_or("padding_idx", -1)?);
    let rows = op.input((1, "W"))?.gather(&indices, 0);
    let is_padding = call("Equal", [&indices, &indices.scalar(padding as f64)]).with_trailing_axes(1);
    Ok(if padding < 0 { rows } else { call("Where", [&is_padding, &rows.scalar(0.0), &rows]) })
}
