//! Operators that read, make or change shapes, and move no element.

use saber::{Array, DataType, bail, ensure};

use super::arguments::axes;
use super::table::Domain;
use crate::graph::Dim;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Constant", constant);
    table.add("Identity", |op| Ok(op.datum(0)?));
    table.add("Range", range);
    table.add("Reshape", reshape);
    table.add("Shape", shape);
    table.add("Squeeze", squeeze);
    table.add("Unsqueeze", unsqueeze);
}

fn constant(op: &mut Operator<'_>) -> Lowered {
    if let Some(value) = op.optional_attr::<&parser::Weight>("value")? {
        return Ok(op.weight(value.clone()));
    }
    let array = match (op.optional_attr::<i64>("value_int")?, op.optional_attr::<Vec<i64>>("value_ints")?) {
        (Some(value), _) => Array::scalar(value),
        (_, Some(values)) => Array::vector(values),
        _ => bail!(Model, "the constant has no value"),
    };
    Ok(op.weight(array))
}

fn range(op: &mut Operator<'_>) -> Lowered {
    let (start, delta) = (op.input(0)?, op.input(2)?);
    let dtype: DataType = op.dtype(start);
    let ([from], [to], [step]) = (&op.sizes(0)?[..], &op.sizes(1)?[..], &op.ints(2)?[..]) else {
        bail!(Shape, "the start, limit and delta must be scalars");
    };
    ensure!(*step != 0, Value, "the delta is zero");
    let positions = op.iota(((to - from) * step.signum()).div_ceil(Dim::from(*step).abs()).at_least(0), 0)?;
    Ok(op.map([positions, start, delta], |[i, start, delta]| start + i.cast(dtype) * delta)?)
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

fn squeeze(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let removed = match op.ints_from("axes", 1)? {
        Some(listed) => axes(&listed, op.rank(x))?,
        None => {
            let sizes = op.dims(x).iter().map(|dim| op.fixed(dim)).collect::<Lowered<Vec<_>>>()?;
            (0..sizes.len()).filter(|&axis| sizes[axis] == 1).collect()
        }
    };
    Ok(op.squeeze(x, &removed)?)
}

fn unsqueeze(op: &mut Operator<'_>) -> Lowered {
    let (x, listed) = (op.input(0)?, op.ints_from("axes", 1)?.unwrap_or_default());
    let mut dims = op.dims(x);
    let mut added = axes(&listed, dims.len() + listed.len())?;
    added.sort_unstable();
    added.into_iter().for_each(|axis| dims.insert(axis, 1.into()));
    Ok(op.reshape(x, dims)?)
}
