//! Operators that make a tensor from attributes, sizes and positions.

use parser::Weight;
use saber::{Array, DataType, Result, bail, ensure};

use super::arguments::axis;
use super::operands::{as_dim, zero_like};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Constant", constant);
    table.add("ConstantOfShape", constant_of_shape);
    table.add("EyeLike", eye_like);
    table.add("OneHot", one_hot);
    table.add("Range", range);
    table.add("Trilu", trilu);
}

fn constant(op: &mut Operator<'_>) -> Lowered {
    let narrow = |floats: Vec<f64>| floats.into_iter().map(|float| float as f32).collect();
    let written = [
        op.optional_attr::<i64>("value_int")?.map(Array::scalar),
        op.optional_attr::<Vec<i64>>("value_ints")?.map(Array::vector),
        op.optional_attr::<f64>("value_float")?.map(|float| Array::scalar(float as f32)),
        op.optional_attr("value_floats")?.map(narrow).map(Array::vector),
        op.optional_attr::<&str>("value_string")?.map(str::to_owned).map(Array::scalar),
        op.optional_attr::<&[String]>("value_strings")?.map(<[_]>::to_vec).map(Array::vector),
    ];
    let stored: [Option<&Weight>; 2] = [op.optional_attr("value")?, op.optional_attr("sparse_value")?];
    let mut values = stored.into_iter().flatten().cloned().chain(written.into_iter().flatten().map(Weight::from));
    let (Some(value), None) = (values.next(), values.next()) else {
        bail!(Model, "a constant needs exactly one value")
    };
    Ok(op.weight(value))
}

fn constant_of_shape(op: &mut Operator<'_>) -> Lowered {
    let dims = op.sizes(0)?.iter().map(Dim::as_size).collect::<Result<Vec<_>>>()?;
    let value = op.optional_attr::<&Weight>("value")?.cloned().unwrap_or_else(|| Array::scalar(0.0_f32).into());
    let value = op.weight(value);
    let value = op.reshape(value, [])?;
    Ok(op.expand(value, dims)?)
}

fn eye_like(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (dtype, diagonal) = (op.attr_or("dtype", op.dtype(x))?, op.attr_or("k", 0_i64)?);
    ensure!(op.rank(x) == 2, Shape, "expected a matrix, found {}", op.type_of(x));
    let positions = rows_and_columns(op, x)?;
    Ok(op.map(positions, |[row, column]| (column - row).eq(diagonal).cast(dtype))?)
}

fn trilu(op: &mut Operator<'_>) -> Lowered {
    let (x, upper) = (op.input(0)?, op.attr_or("upper", true)?);
    let diagonal = match op.optional(1)? {
        Some(diagonal) => op.reshape(diagonal, [])?,
        None => op.size(0)?,
    };
    let [rows, columns] = rows_and_columns(op, x)?;
    let kept = op.map([rows, columns, diagonal], |[row, column, diagonal]| {
        if upper { (column - row).ge(diagonal) } else { (column - row).le(diagonal) }
    })?;
    let zero = zero_like(op, x)?;
    Ok(op.map([kept, x, zero], |[kept, x, zero]| kept.select(x, zero))?)
}

/// The positions on the last two axes of `x`, ready to broadcast.
fn rows_and_columns(graph: &mut Builder, x: Value) -> Result<[Value; 2]> {
    let [.., rows, columns] = &graph.dims(x)[..] else { bail!(Shape, "expected a matrix, found {}", graph.type_of(x)) };
    Ok([graph.iota(rows, 1)?, graph.iota(columns, 0)?])
}

fn one_hot(op: &mut Operator<'_>) -> Lowered {
    let (indices, depth, values) = (op.input(0)?, op.input(1)?, op.input(2)?);
    let (rank, counts_from_end) = (op.rank(indices), op.version() >= 11);
    let axis = axis(op.attr_or("axis", -1)?, rank + 1)?;
    let depth = op.cast(depth, DataType::I64)?;
    let count = as_dim(op, depth)?.as_size()?;
    let (classes, depth) = (op.iota(&count, rank - axis)?, op.size(count)?);
    let indices = op.unsqueeze(indices, axis)?;
    let chosen = op.map([indices, depth], |[index, depth]| {
        let index = index.cast(DataType::I64);
        if counts_from_end { index.lt(0).select(index + depth, index) } else { index }
    })?;
    let values = op.reshape(values, [2.into()])?;
    let (off, on) = (op.slice(values, 0, Span::new(0, 1))?, op.slice(values, 0, Span::new(1, 1))?);
    Ok(op.map([chosen, classes, on, off], |[chosen, class, on, off]| chosen.eq(class).select(on, off))?)
}

/// `start + i * delta`, for each `i` below `ceil((limit - start) / delta)`.
fn range(op: &mut Operator<'_>) -> Lowered {
    let [start, limit, delta] = [op.input(0)?, op.input(1)?, op.input(2)?].map(|input| op.reshape(input, []));
    let (start, limit, delta) = (start?, limit?, delta?);
    let (dtype, stash) = (op.dtype(start), op.attr_or("stash_type", DataType::F32)?);
    ensure!([op.dtype(limit), op.dtype(delta)] == [dtype; 2], Type, "the start, limit and delta differ in type");
    let wide = match dtype {
        DataType::F16 | DataType::Bf16 => stash,
        _ if dtype.is_integer() => DataType::I64,
        _ => dtype,
    };
    let step = op.as_number(delta);
    ensure!(step.is_none_or(|step| step.is_true()), Value, "the delta is zero");
    let count = if let Some(step) = step.filter(|_| dtype.is_integer()).map(|step| step.i64()) {
        let distance = op.sizes(1)?.remove(0) - op.sizes(0)?.remove(0);
        (distance * step.signum()).div_ceil(Dim::from(step).abs())
    } else {
        let count = op.map([start, limit, delta], |bounds| {
            let [start, limit, delta] = bounds.map(|bound| bound.cast(wide));
            if wide.is_integer() {
                return (limit - start + delta - delta.sign()) / delta;
            }
            // The integer division makes a delta of zero an error, as it is for integers.
            let steps = ((limit - start) / delta).ceil().cast(DataType::F64).clamp(0, 1_i64 << 62);
            steps.cast(DataType::I64) / delta.cast(DataType::Bool).cast(DataType::I64)
        })?;
        as_dim(op, count)?
    };
    let positions = op.iota(count.at_least(0), 0)?;
    Ok(op.map([positions, start, delta], |inputs| {
        let [i, start, delta] = inputs.map(|input| input.cast(wide));
        (start + i * delta).cast(dtype)
    })?)
}
