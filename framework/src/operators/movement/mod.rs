//! Operators that copy strided regions.

mod padding;
mod slicing;

use saber::{DataType, Primitive, Result, bail, ensure};

pub(super) use slicing::cut;

use super::arguments::axes;
use super::operands::along;
use super::table::Domain;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("CenterCropPad", padding::center_crop_pad);
    table.add("Concat", concat);
    table.add("DepthToSpace", depth_to_space);
    table.add("Expand", expand);
    table.add("Pad", padding::pad);
    table.add("ReverseSequence", reverse_sequence);
    table.add("Slice", slicing::slice);
    table.add("SpaceToDepth", space_to_depth);
    table.add("Split", slicing::split);
    table.add("Tile", tile);
    table.add("Transpose", transpose);
}

/// Sizes that were an attribute in older opsets, and are an input in newer ones.
fn sizes_from(op: &mut Operator<'_>, attribute: &str, input: usize) -> Lowered<Vec<Dim>> {
    match op.optional_datum(input) {
        Some(_) => op.sizes(input),
        None => Ok(op.attr::<Vec<i64>>(attribute)?.into_iter().map(Dim::from).collect()),
    }
}

fn concat(op: &mut Operator<'_>) -> Lowered {
    let parts = op.inputs()?;
    let axis = op.axis_of(parts[0], 1)?;
    Ok(op.concat(&parts, axis)?)
}

fn expand(op: &mut Operator<'_>) -> Lowered {
    let (x, dims) = (op.input(0)?, op.sizes(1)?);
    let dims = dims.iter().map(Dim::as_size).collect::<Result<Vec<_>>>()?;
    Ok(op.expand(x, dims)?)
}

fn tile(op: &mut Operator<'_>) -> Lowered {
    let (mut x, repeats) = (op.input(0)?, op.sizes(1)?);
    let mut dims = op.dims(x);
    ensure!(repeats.len() == dims.len(), Shape, "{} repeats do not fit {} axes", repeats.len(), dims.len());
    for (axis, count) in repeats.iter().enumerate().rev().filter(|(_, count)| !count.is(1)) {
        let count = count.as_size()?;
        let once = op.unsqueeze(x, axis)?;
        let copies = op.expand(once, [std::slice::from_ref(&count), &dims[axis..]].concat())?;
        dims[axis] = &dims[axis] * count;
        x = op.reshape(copies, dims.clone())?;
    }
    Ok(x)
}

fn transpose(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let order = axes(&op.attr_or("perm", (0..op.rank(x) as i64).rev().collect::<Vec<_>>())?, op.rank(x))?;
    Ok(op.transpose(x, order)?)
}

/// The arguments of the two operators that trade depth for space.
struct Blocks {
    image: Value,
    dims: [Dim; 4],
    side: Dim,
    /// Whether the elements of one block lie in neighbouring channels.
    adjacent: bool,
}

fn blocks(op: &Operator<'_>) -> Lowered<Blocks> {
    let (image, side) = (op.input(0)?, op.attr::<usize>("blocksize")?);
    ensure!(side > 0, Model, "the blocksize is zero");
    let Ok(dims) = op.dims(image).try_into() else { bail!(Shape, "expected four axes, found {}", op.type_of(image)) };
    let adjacent = match op.attr_or("mode", "DCR")? {
        "DCR" => false,
        "CRD" => true,
        other => bail!(Unsupported, "the mode {other:?} is not supported"),
    };
    Ok(Blocks { image, dims, side: side.into(), adjacent })
}

fn depth_to_space(op: &mut Operator<'_>) -> Lowered {
    let Blocks { image, dims: [batch, depth, height, width], side, adjacent } = blocks(op)?;
    let channels = depth / (&side * &side);
    let (split, order) = if adjacent {
        ([&batch, &channels, &side, &side, &height, &width], [0, 1, 4, 2, 5, 3])
    } else {
        ([&batch, &side, &side, &channels, &height, &width], [0, 3, 4, 1, 5, 2])
    };
    let split = op.reshape(image, split.map(Dim::clone))?;
    let moved = op.transpose(split, order)?;
    Ok(op.reshape(moved, [batch, channels, height * &side, width * &side])?)
}

fn space_to_depth(op: &mut Operator<'_>) -> Lowered {
    let Blocks { image, dims: [batch, channels, height, width], side, adjacent } = blocks(op)?;
    let (rows, columns) = (height / &side, width / &side);
    let split = op.reshape(image, [&batch, &channels, &rows, &side, &columns, &side].map(Dim::clone))?;
    let moved = op.transpose(split, if adjacent { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] })?;
    Ok(op.reshape(moved, [batch, channels * &side * &side, rows, columns])?)
}

fn reverse_sequence(op: &mut Operator<'_>) -> Lowered {
    let (x, lengths) = (op.input(0)?, op.input(1)?);
    let (dims, rank) = (op.dims(x), op.rank(x));
    let chosen = axes(&[op.attr_or("time_axis", 0)?, op.attr_or("batch_axis", 1)?], rank)?;
    let (time, batch) = (chosen[0], chosen[1]);
    let steps = op.iota(&dims[time], 0)?;
    let steps = along(op, steps, &dims[time], time, rank)?;
    let lengths = along(op, lengths, &dims[batch], batch, rank)?;
    // A length that is negative or too long gives an index that is out of range.
    let sources = op.map([steps, lengths], |[step, length]| {
        let length = length.cast(DataType::I64);
        length.ge(0).select(step.lt(length).select(length - 1 - step, step), i64::MIN)
    })?;
    Ok(op.compute(Primitive::Gather { axes: vec![time] }, &[x, sources])?)
}
