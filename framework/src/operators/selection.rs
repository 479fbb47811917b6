//! Operators that choose elements by their values. A host function finds the positions, and a gather reads them.

use std::collections::BTreeMap;
use std::ops::DerefMut;

use parser::Attributes;
use saber::{Array, DataType, Datum, Number, Primitive, Result, bail, ensure};

use super::arguments::axis;
use super::table::{Domain, HostCall};
use crate::build::Builder;
use crate::graph::{Dim, Type, Value, Work};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Compress", compress);
    table.add("NonZero", |op| Ok(non_zero(op, op.input(0)?)?));
    table.add("TopK", top_k);
    table.add("Unique", unique);
    table.host("NonZero", find_non_zero);
    table.host("TopK", find_top);
    table.host("Unique", find_unique);
}

/// An integer of at most 65 bits that sorts as the number does. Both zeros are equal, and NaN comes last.
fn order(number: Number) -> i128 {
    match number {
        Number::Int(int) => int,
        Number::Float(float) if float.is_nan() => i64::MAX.into(),
        Number::Float(float) => i128::from(float.abs().to_bits()) * if float < 0.0 { -1 } else { 1 },
    }
}

/// Input 0 and the attribute `axis`; without that, the input as a vector.
fn axis_or_flat(op: &mut Operator<'_>) -> Lowered<(Value, usize)> {
    let x = op.input(0)?;
    let dims = op.dims(x);
    Ok(match op.optional_attr("axis")? {
        Some(chosen) => (x, axis(chosen, dims.len())?),
        None => (op.reshape(x, [Dim::product(&dims)])?, 0),
    })
}

fn compress(op: &mut Operator<'_>) -> Lowered {
    let ((x, axis), condition) = (axis_or_flat(op)?, op.input(1)?);
    ensure!(op.rank(condition) == 1, Shape, "the condition must be a vector, not {}", op.type_of(condition));
    let positions = non_zero(op, condition)?;
    let positions = op.squeeze(positions, &[0])?;
    Ok(op.take(x, positions, axis)?)
}

fn non_zero(op: &mut Operator<'_>, x: Value) -> Result<Value> {
    let found = Type::Tensor(DataType::I64, vec![op.rank(x).into(), op.unknown_size()]);
    Ok(op.host("NonZero", Attributes::new(), &[x], vec![found])?[0])
}

/// One row of coordinates for each axis.
fn find_non_zero(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let x = call.tensor(0)?;
    let mut positions: Vec<_> = match x.as_slice::<String>() {
        Ok(texts) => (0..texts.len()).filter(|&position| !texts[position].is_empty()).collect(),
        Err(_) if x.dtype() == DataType::Bool => {
            x.bytes().iter().zip(0..).filter(|(x, _)| **x != 0).map(|(_, at)| at).collect()
        }
        Err(_) => x.numbers().enumerate().filter_map(|(position, x)| x.is_true().then_some(position)).collect(),
    };
    let mut found = Array::zeroed(DataType::I64, &[x.shape().len(), positions.len()])?;
    for (row, &size) in found.as_mut_slice::<i64>()?.chunks_mut(positions.len().max(1)).zip(x.shape()).rev() {
        for (coordinate, position) in row.iter_mut().zip(&mut positions) {
            (*coordinate, *position) = ((*position % size) as i64, *position / size);
        }
    }
    Ok(vec![found.into()])
}

fn top_k(op: &mut Operator<'_>) -> Lowered<[Value; 2]> {
    let x = op.input(0)?;
    let count = if op.version() < 10 { vec![op.attr::<i64>("k")?.into()] } else { op.sizes(1)? };
    let [count] = &count[..] else { bail!(Shape, "k must be one number, not {}", count.len()) };
    let axis = op.axis_of(x, -1)?;
    // Where the order is left open, the sorted one will do.
    op.ignore(&["sorted"]);
    let settings = op.forward(&["largest"]);
    let positions = find_along(op, x, axis, count, |op, inputs, ty| op.host("TopK", settings, inputs, vec![ty]))?;
    Ok([op.compute(Primitive::Gather { axes: vec![axis] }, &[x, positions])?, positions])
}

/// The positions of the `count` largest or else smallest elements along an axis, the best first.
pub fn top_positions(graph: &mut Builder, x: Value, axis: usize, count: &Dim, largest: bool) -> Result<Value> {
    let settings = Attributes::from([("largest".to_owned(), i64::from(largest).into())]);
    find_along(&mut &mut *graph, x, axis, count, |graph, inputs, ty| {
        Ok(graph.push(Work::Host("TopK".into(), settings), inputs, vec![ty]))
    })
}

/// `find` calls the host function on the rows and the count, for positions of the given type.
fn find_along<G: DerefMut<Target = Builder>>(
    graph: &mut G,
    x: Value,
    axis: usize,
    count: &Dim,
    find: impl FnOnce(&mut G, &[Value], Type) -> Result<Vec<Value>>,
) -> Result<Value> {
    let last = graph.rank(x) - 1;
    let inputs = [graph.move_axis(x, axis, last)?, graph.size(count)?];
    let mut dims = graph.dims(inputs[0]);
    dims[last] = count.as_size()?;
    let positions = find(graph, &inputs, Type::Tensor(DataType::I64, dims))?[0];
    graph.move_axis(positions, last, axis)
}

/// The positions of the best elements along the last axis, best first. The earlier one wins a tie.
fn find_top(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, largest) = (call.tensor(0)?, call.settings.get_or("largest", true)?);
    let (Some((&size, rows)), &[count]) = (x.shape().split_last(), call.tensor(1)?.as_slice::<i64>()?) else {
        bail!(Shape, "expected a tensor with an axis, and one number")
    };
    ensure!(x.dtype() != DataType::String, Type, "strings are not numbers");
    ensure!((0..=size as i64).contains(&count), Value, "cannot take {count} of {size} elements");
    let mut found = Array::zeroed(DataType::I64, &[rows, &[count as usize]].concat())?;
    let (floats, sign) = (x.as_slice::<f32>(), if largest { -1 } else { 1 });
    call.fill_rows(found.as_mut_slice()?, [count as usize, size + 200 * count as usize], |row, found| {
        let row = row * size..(row + 1) * size;
        match &floats {
            Ok(floats) if largest => pick(&floats[row], found, |x| -float_order(x), |x, worst| x <= worst),
            Ok(floats) => pick(&floats[row], found, float_order, |x, worst| x >= worst),
            Err(_) => {
                let keys: Vec<_> = row.map(|at| sign * order(x.dtype().load(x.bytes(), at))).collect();
                pick(&keys, found, |key| key, |key, worst| key >= worst);
            }
        }
        Ok(())
    })?;
    Ok(vec![found.into()])
}

/// [`order`] for `f32`.
pub(super) fn float_order(x: f32) -> i32 {
    let magnitude = x.abs().to_bits() as i32;
    if x.is_nan() {
        i32::MAX
    } else if x < 0.0 {
        -magnitude
    } else {
        magnitude
    }
}

/// Fills `found` with the positions of the elements of the lowest keys. `is_no_better` is a quick test, and may miss.
fn pick<T: Copy, K: Ord>(row: &[T], found: &mut [i64], key: impl Fn(T) -> K, is_no_better: impl Fn(T, T) -> bool) {
    /// This many elements are passed over with one branch.
    const CHUNK: usize = 16;

    // Those that are kept are sorted only when twice as many have gathered.
    let (count, mut kept) = (found.len(), Vec::with_capacity(2 * found.len() + CHUNK));
    let mut worst = None;
    for (chunk, start) in row.chunks(CHUNK).zip((0..).step_by(CHUNK)) {
        let may_enter = |x: T| worst.is_none_or(|worst| !is_no_better(x, worst));
        if chunk.iter().fold(false, |any, &x| any | may_enter(x)) {
            kept.extend(chunk.iter().zip(start..).filter(|&(&x, _)| may_enter(x)).map(|(&x, at)| (key(x), at)));
        }
        if kept.len() >= 2 * count {
            worst = Some(row[kept.select_nth_unstable(count - 1).1.1]);
            kept.truncate(count);
        }
    }
    kept.sort_unstable();
    found.iter_mut().zip(kept).for_each(|(slot, (_, at))| *slot = at as i64);
}

fn unique(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (x, axis) = axis_or_flat(op)?;
    let (slices, distinct) = (op.move_axis(x, axis, 0)?, op.unknown_size());
    let types = [distinct.clone(), op.dims(x).swap_remove(axis), distinct];
    let types = types.map(|size| Type::Tensor(DataType::I64, vec![size])).to_vec();
    let found = op.host("Unique", op.forward(&["sorted"]), &[slices], types)?;
    Ok([vec![op.take(x, found[0], axis)?], found].concat())
}

/// Groups the equal slices of axis 0. Gives each group's first slice, each slice's group, and each group's size.
fn find_unique(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let x = call.tensor(0)?;
    let Some(&count) = x.shape().first() else { bail!(Shape, "expected a tensor with an axis") };
    let mut group_of = Array::zeroed(DataType::I64, &[count])?;
    let mut groups = match x.as_slice::<String>() {
        Ok(texts) => equal_slices(texts, count),
        Err(_) => equal_slices(&x.numbers().map(order).collect::<Vec<_>>(), count),
    };
    if !call.settings.get_or("sorted", true)? {
        groups.sort_unstable();
    }
    let slots = group_of.as_mut_slice::<i64>()?;
    for (group, members) in groups.iter().enumerate() {
        members.iter().for_each(|&slice| slots[slice] = group as i64);
    }
    let each = |of: fn(&[usize]) -> usize| Array::vector(groups.iter().map(|group| of(group) as i64).collect());
    Ok(vec![each(|group| group[0]).into(), group_of.into(), each(<[_]>::len).into()])
}

/// The numbers of the `count` slices of `elements`, in groups of equal ones, from the lowest group up.
fn equal_slices<T: Ord>(elements: &[T], count: usize) -> Vec<Vec<usize>> {
    let (mut groups, length) = (BTreeMap::<_, Vec<_>>::new(), elements.len() / count.max(1));
    (0..count).for_each(|slice| groups.entry(&elements[slice * length..][..length]).or_default().push(slice));
    groups.into_values().collect()
}
