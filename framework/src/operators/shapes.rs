//! Operators that read or change shapes, and move no element.

use saber::{MAX_RANK, ensure};

use super::arguments::axes;
use super::table::Domain;
use crate::graph::Dim;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Flatten", flatten);
    table.add("Identity", |op| Ok(op.datum(0)?));
    table.add("Reshape", reshape);
    table.add("Shape", shape);
    table.add("Size", size);
    table.add("Squeeze", squeeze);
    table.add("Unsqueeze", unsqueeze);
}

fn flatten(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let dims = op.dims(x);
    let at_end = op.attr_or("axis", 1_i64)? == dims.len() as i64;
    let (rows, columns) = dims.split_at(if at_end { dims.len() } else { op.axis_of(x, 1)? });
    Ok(op.reshape(x, [Dim::product(rows), Dim::product(columns)])?)
}

/// A size of 0 copies the input's, unless `allowzero` is set, and one size of -1 takes what is left.
fn reshape(op: &mut Operator<'_>) -> Lowered {
    let (x, mut target) = (op.input(0)?, op.sizes(1)?);
    let dims = op.dims(x);
    if !op.attr_or("allowzero", false)? {
        // A size that was computed from the sizes of tensors is meant as it stands.
        for (size, dim) in target.iter_mut().zip(&dims).filter(|(size, _)| size.is(0) || !size.is_nonnegative()) {
            *size = size.equals(0).select(dim, &*size);
        }
    }
    ensure!(target.iter().filter(|size| size.is(-1)).count() <= 1, Model, "more than one size is -1");
    let (mut left, mut given) = (dims, Vec::new());
    for size in target.iter().filter(|size| !size.is(-1)) {
        match left.iter().position(|dim| dim == size) {
            Some(same) => drop(left.swap_remove(same)),
            None => given.push(size.abs()),
        }
    }
    // Where no size turns out to be -1 the quotient is not used, and must not fail.
    let surely_used = target.iter().any(|size| size.is(-1));
    let rest = Dim::product(&left) / Dim::product(&given).at_least(i64::from(!surely_used));
    let target: Vec<_> = target.iter().map(|size| size.equals(-1).select(&rest, size)).collect();
    Ok(op.reshape(x, target)?)
}

fn shape(op: &mut Operator<'_>) -> Lowered {
    let dims = op.dims(op.input(0)?);
    let rank = dims.len() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis.saturating_add(rank) } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (clamped(op.attr_or("start", 0)?), clamped(op.attr_or("end", rank)?));
    Ok(op.size_vector(&dims[start..end.max(start)])?)
}

fn size(op: &mut Operator<'_>) -> Lowered {
    let count = Dim::product(&op.dims(op.input(0)?));
    Ok(op.size(count)?)
}

fn squeeze(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let removed = match op.ints_from("axes", 1)? {
        Some(listed) => axes(&listed, op.rank(x))?,
        None => {
            let sizes = op.dims(x).iter().map(|dim| op.fixed(dim)).collect::<Lowered<Vec<_>>>()?;
            (0..sizes.len()).filter(|&axis| sizes[axis] == 1).collect()
        }
    };
    let dims = op.dims(x);
    let are_ones = removed.iter().all(|&axis| !dims[axis].differs(&1.into()));
    ensure!(are_ones, Shape, "the axes {removed:?} of {dims:?} must have the size 1");
    Ok(op.squeeze(x, &removed)?)
}

fn unsqueeze(op: &mut Operator<'_>) -> Lowered {
    let (x, listed) = (op.input(0)?, op.ints_from("axes", 1)?.unwrap_or_default());
    let mut dims = op.dims(x);
    ensure!(listed.len() <= MAX_RANK, Limit, "a tensor would have more than {MAX_RANK} axes");
    let mut added = axes(&listed, dims.len() + listed.len())?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| dims.insert(axis, 1.into()));
    Ok(op.reshape(x, dims)?)
}
