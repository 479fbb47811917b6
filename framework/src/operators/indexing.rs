//! Operators that read or write at positions which a tensor holds.

use saber::{Binary, DataType, Primitive, Result, bail, ensure};

use super::movement::cut;
use super::operands::{along, expect_size, with_sizes};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Op, Span, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Gather", gather);
    table.add("GatherElements", gather_elements);
    table.add("GatherND", gather_nd);
    table.add("Scatter", scatter_elements);
    table.add("ScatterElements", scatter_elements);
    table.add("ScatterND", scatter_nd);
    table.add("TensorScatter", tensor_scatter);
}

/// One constant index is a slice, which copies nothing.
fn gather(op: &mut Operator<'_>) -> Lowered {
    let (data, indices) = (op.input(0)?, op.input(1)?);
    let (axis, mut dims) = (op.axis_of(data, 0)?, op.dims(data));
    let Some(index) = op.as_number(indices).filter(|_| op.dtype(indices).is_integer()).map(|index| index.i64()) else {
        return Ok(op.take(data, indices, axis)?);
    };
    let size = &dims[axis];
    let inside = size.known().is_none_or(|size| (-size..size).contains(&index));
    ensure!(inside, Value, "the index {index} is out of range for an axis of size {size:?}");
    let start = if index < 0 { size + index } else { index.into() };
    let part = op.slice(data, axis, Span::new(start, 1))?;
    dims.splice(axis..=axis, op.dims(indices));
    Ok(op.reshape(part, dims)?)
}

fn gather_elements(op: &mut Operator<'_>) -> Lowered {
    let (data, indices) = (op.input(0)?, op.input(1)?);
    let (axis, dims, mut reached) = (op.axis_of(data, 0)?, op.dims(data), op.dims(indices));
    ensure!(dims.len() == reached.len(), Shape, "indices of {reached:?} do not fit data of {dims:?}");
    reached[axis] = dims[axis].clone();
    let data = op.add(Op::Slice(reached.iter().map(|length| Span::new(0, length)).collect()), &[data])?;
    Ok(op.compute(Primitive::Gather { axes: vec![axis] }, &[data, indices])?)
}

/// Tuples of indices, as the primitives take them.
struct Tuples {
    /// The data, with an axis of size 1 to index if the tuples are empty.
    data: Value,
    axes: Vec<usize>,
    /// One tensor for each of the axes. The tuples run along the first of them.
    indices: Vec<Value>,
    /// The sizes of all that the tuples select, as the primitives see them.
    flat: Vec<Dim>,
    /// The same, as the operators see them.
    selected: Vec<Dim>,
}

/// Reads inputs 0 and 1, which share their first `batch` axes.
fn tuples(op: &mut Operator<'_>, batch: usize) -> Lowered<Tuples> {
    let (mut data, indices) = (op.input(0)?, op.input(1)?);
    let (dims, mut outer) = (op.dims(data), op.dims(indices));
    let Some(length) = outer.pop() else { bail!(Shape, "the indices need an axis") };
    let length = op.fixed(&length)?;
    let fits = batch <= outer.len() && batch + length <= dims.len();
    ensure!(fits, Shape, "tuples of {length} indices after {batch} batch axes do not fit data of {dims:?}");
    let coordinates = if length == 0 {
        data = op.unsqueeze(data, batch)?;
        let zero = op.size(0)?;
        vec![op.expand(zero, outer.clone())?]
    } else {
        cut(op, indices, outer.len(), &vec![1.into(); length])?
    };
    let (batches, listed, inner) = (&dims[..batch], &outer[batch..], &dims[batch + length..]);
    let leading = [batches, &[Dim::product(listed)], &vec![1.into(); coordinates.len() - 1]].concat();
    let index_dims = [leading.clone(), vec![1.into(); inner.len()]].concat();
    Ok(Tuples {
        data,
        axes: (batch..batch + coordinates.len()).collect(),
        indices: coordinates.iter().map(|&index| op.reshape(index, index_dims.clone())).collect::<Result<_>>()?,
        flat: [&leading, inner].concat(),
        selected: [batches, listed, inner].concat(),
    })
}

fn gather_nd(op: &mut Operator<'_>) -> Lowered {
    let Tuples { data, axes, indices, selected, .. } = tuples(op, op.attr_or("batch_dims", 0)?)?;
    let gathered = op.compute(Primitive::Gather { axes }, &[vec![data], indices].concat())?;
    Ok(op.reshape(gathered, selected)?)
}

fn scatter_elements(op: &mut Operator<'_>) -> Lowered {
    let (data, indices, updates) = (op.input(0)?, op.input(1)?, op.input(2)?);
    let (axis, dims) = (op.axis_of(data, 0)?, op.dims(indices));
    let updates = with_sizes(op, "updates", updates, &dims)?;
    Ok(scatter(op, [data, updates], &[axis], &[indices])?)
}

fn scatter_nd(op: &mut Operator<'_>) -> Lowered {
    let Tuples { data, axes, indices, flat, selected } = tuples(op, 0)?;
    let (dims, updates) = (op.dims(op.input(0)?), op.input(2)?);
    let updates = with_sizes(op, "updates", updates, &selected)?;
    let updates = op.reshape(updates, flat)?;
    let scattered = scatter(op, [data, updates], &axes, &indices)?;
    Ok(op.reshape(scattered, dims)?)
}

/// Writes the updates into the data as the attribute `reduction` says.
fn scatter(op: &mut Operator<'_>, operands: [Value; 2], axes: &[usize], indices: &[Value]) -> Result<Value> {
    let write = |graph: &mut Builder, combine, operands: [Value; 2]| {
        graph.compute(Primitive::Scatter { axes: axes.to_vec(), combine }, &[&operands, indices].concat())
    };
    let combine = match op.attr_or("reduction", "none")? {
        "none" => None,
        "add" => Some(Binary::Add),
        "mul" => Some(Binary::Mul),
        "max" => Some(Binary::Max),
        "min" => Some(Binary::Min),
        "mean" => return scatter_mean(op, operands, |graph, terms| write(graph, Some(Binary::Add), terms)),
        other => bail!(Unsupported, "the reduction {other:?} is not supported"),
    };
    write(op, combine, operands)
}

/// The mean of each element and its updates, which `add` sums. Integers round down.
fn scatter_mean(
    graph: &mut Builder,
    [data, updates]: [Value; 2],
    add: impl Fn(&mut Builder, [Value; 2]) -> Result<Value>,
) -> Result<Value> {
    let dtype = graph.dtype(data);
    let has_mean = graph.dtype(updates) == dtype && (dtype.is_float() || dtype.is_integer());
    ensure!(has_mean, Type, "{dtype} and {} have no mean", graph.dtype(updates));
    let mut sum = |term: &dyn Fn(&mut Builder, Value) -> Result<Value>| {
        let terms = [term(graph, data)?, term(graph, updates)?];
        add(graph, terms)
    };
    let count = sum(&|graph, x| graph.map([x], |[x]| x.cast(DataType::I64).constant(1)))?;
    if dtype.is_float() {
        let total = sum(&|graph, x| graph.cast(x, DataType::F64))?;
        return graph.map([total, count], |[total, count]| (total / count.cast(DataType::F64)).cast(dtype));
    }
    // The upper and lower 32 bits are summed apart, so that nothing overflows, and then divided in turn.
    let wide = if dtype.is_signed() { DataType::I64 } else { DataType::U64 };
    let upper = sum(&|graph, x| graph.map([x], |[x]| (x.cast(wide) >> 32).cast(DataType::I64)))?;
    let lower = sum(&|graph, x| graph.map([x], |[x]| x.cast(DataType::I64) & u32::MAX))?;
    graph.map([upper, lower, count], |[upper, lower, count]| {
        let carry = (upper % count + count) % count;
        ((((upper - carry) / count) << 32) + ((carry << 32) + lower) / count).cast(dtype)
    })
}

fn tensor_scatter(op: &mut Operator<'_>) -> Lowered {
    let (cache, mut update) = (op.input(0)?, op.input(1)?);
    let (axis, dims, rank) = (op.axis_of(cache, -2)?, op.dims(cache), op.rank(cache));
    ensure!(axis > 0, Model, "the sequence cannot run along the batch axis");
    ensure!(op.rank(update) == rank, Shape, "an update of {:?} does not fit a cache of {dims:?}", op.dims(update));
    for other in (0..rank).filter(|&other| other != axis) {
        update = expect_size(op, update, other, &dims[other])?;
    }
    let circular = match op.attr_or("mode", "linear")? {
        "linear" => false,
        "circular" => true,
        other => bail!(Unsupported, "the mode {other:?} is not supported"),
    };
    let starts = match op.optional(2)? {
        Some(starts) => along(op, starts, &dims[0], 0, rank)?,
        None => op.size(0)?,
    };
    let length = op.dims(update).swap_remove(axis);
    let (offsets, capacity) = (op.iota(&length, 0)?, op.size(&dims[axis])?);
    let offsets = along(op, offsets, &length, axis, rank)?;
    let targets = op.map([starts, offsets, capacity], |[start, offset, capacity]| {
        // A negative start must be out of range, and not count from the end.
        if circular { (start + offset) % capacity } else { start.ge(0).select(start + offset, start - capacity) }
    })?;
    Ok(op.compute(Primitive::Scatter { axes: vec![axis], combine: None }, &[cache, update, targets])?)
}
