//! Gather, scatter and resampling.

use super::fill;
use crate::{Binary, Number, Result, Shape, View, ViewMut, error, for_each_index};

/// The position that `index` names on an axis of `size`, counting from the end if it is negative.
#[inline]
pub(crate) fn resolve_index(index: i64, size: usize) -> Result<usize> {
    let position = if index < 0 { index + size as i64 } else { index };
    let inside = usize::try_from(position).ok().filter(|&position| position < size);
    inside.ok_or_else(|| error!(Value, "the index {index} is out of range for an axis of size {size}"))
}

/// `index`, with its positions on `axes` replaced by those that `indices` hold there.
fn redirect(index: &[usize], axes: &[usize], indices: &[View<'_>], shape: &[usize]) -> Result<Shape> {
    let mut target = Shape::from(index);
    for (&axis, positions) in axes.iter().zip(indices) {
        target[axis] = resolve_index(positions.get(index).i64(), shape[axis])?;
    }
    Ok(target)
}

pub(super) fn gather(axes: &[usize], operands: &[View<'_>], result: &mut ViewMut<'_>) -> Result<()> {
    let (data, indices) = (operands[0], &operands[1..]);
    fill(result, |index| Ok(data.get(&redirect(index, axes, indices, data.shape())?)))
}

pub(super) fn resample(axis: usize, operands: &[View<'_>], result: &mut ViewMut<'_>) -> Result<()> {
    let &[data, indices, weights] = operands else { unreachable!("resampling has three operands") };
    fill(result, |index| {
        let mut source = Shape::from(index);
        let sum = (0..indices.shape()[0]).map(|tap| [tap, index[axis]]).try_fold(0.0, |sum, entry| {
            source[axis] = resolve_index(indices.get(&entry).i64(), data.shape()[axis])?;
            Ok(sum + weights.get(&entry).float() * data.get(&source).float())
        });
        sum.map(Number::Float)
    })
}

pub(super) fn scatter(
    axes: &[usize],
    combine: Option<Binary>,
    operands: &[View<'_>],
    result: &mut ViewMut<'_>,
) -> Result<()> {
    let (data, updates, indices) = (operands[0], operands[1], &operands[2..]);
    crate::copy(data, ViewMut { bytes: result.bytes, ..*result })?;
    for_each_index(updates.shape(), |index| {
        let target = redirect(index, axes, indices, data.shape())?;
        let update = updates.get(index);
        result.set(&target, combine.map_or(Ok(update), |function| function.apply(result.get(&target), update))?);
        Ok(())
    })
}
