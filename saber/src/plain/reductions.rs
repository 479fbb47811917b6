//! Reductions, running results, softmax and norm.

use std::cmp::Ordering;

use super::{Epilogue, fill};
use crate::{Binary, DataType, Number, Reduction, Result, Shape, View, ViewMut, ensure, for_each_index};

/// What the largest (or smallest) of no elements is.
pub(crate) fn extreme_of_nothing(dtype: DataType, function: Binary) -> Number {
    match (dtype.is_float(), function) {
        (true, Binary::Max) => f64::NEG_INFINITY.into(),
        (true, _) => f64::INFINITY.into(),
        (false, Binary::Max) => dtype.limits().0,
        (false, _) => dtype.limits().1,
    }
}

pub(super) fn reduce(reduction: Reduction, axes: &[usize], x: View<'_>, result: &mut ViewMut<'_>) -> Result<()> {
    let reduced: Shape = axes.iter().map(|&axis| x.shape()[axis]).collect();
    let count: usize = reduced.iter().product();
    fill(result, |index| {
        let mut index = Shape::from(index);
        let mut for_each = |visit: &mut dyn FnMut(Number) -> Result<()>| {
            for_each_index(&reduced, |inner| {
                axes.iter().zip(inner).for_each(|(&axis, &position)| index[axis] = position);
                visit(x.get(&index))
            })
        };
        let (function, mut total) = match reduction {
            Reduction::Sum | Reduction::Mean => (Binary::Add, x.dtype.cast(0.into())),
            Reduction::Product => (Binary::Mul, 1.into()),
            Reduction::Max => (Binary::Max, extreme_of_nothing(x.dtype, Binary::Max)),
            Reduction::Min => (Binary::Min, extreme_of_nothing(x.dtype, Binary::Min)),
            Reduction::ArgMax | Reduction::ArgMin => {
                ensure!(count > 0, Value, "an empty axis has no largest or smallest element");
                let better = if reduction == Reduction::ArgMax { Ordering::Greater } else { Ordering::Less };
                let (mut best, mut position) = (None::<(usize, Number)>, 0);
                for_each(&mut |value| {
                    if best.is_none_or(|(_, best)| {
                        !best.is_nan() && value.compare(best).is_none_or(|order| order == better)
                    }) {
                        best = Some((position, value));
                    }
                    position += 1;
                    Ok(())
                })?;
                return Ok(best.map_or(0, |best| best.0).into());
            }
        };
        for_each(&mut |value| function.apply(total, value).map(|next| total = next))?;
        if reduction == Reduction::Mean { Binary::Div.apply(total, count.into()) } else { Ok(total) }
    })
}

pub(super) fn cumulate(function: Binary, axis: usize, x: View<'_>, result: &mut ViewMut<'_>) -> Result<()> {
    for_each_line(x.shape(), axis, |start, length| {
        let (mut index, mut total) = (Shape::from(start), None);
        for position in 0..length {
            index[axis] = position;
            let next = total.map_or(Ok(x.get(&index)), |total| function.apply(total, x.get(&index)))?;
            result.set(&index, *total.insert(next));
        }
        Ok(())
    })
}

/// Visits the first index of each line along `axis`, with the line's length.
fn for_each_line(shape: &[usize], axis: usize, mut visit: impl FnMut(&[usize], usize) -> Result<()>) -> Result<()> {
    let mut starts = Shape::from(shape);
    starts[axis] = shape[axis].min(1);
    for_each_index(&starts, |start| visit(start, shape[axis]))
}

/// The same along the last axis.
pub(super) fn for_each_row(shape: &[usize], visit: impl FnMut(&[usize], usize) -> Result<()>) -> Result<()> {
    for_each_line(shape, shape.len() - 1, visit)
}

pub(super) fn with_last(row: &[usize], position: usize) -> Shape {
    let mut index = Shape::from(row);
    index[row.len() - 1] = position;
    index
}

pub(super) fn softmax(log: bool, x: View<'_>, result: &mut ViewMut<'_>) -> Result<()> {
    for_each_row(x.shape(), |row, length| {
        let values = || (0..length).map(|i| x.get(&with_last(row, i)).float());
        let peak = values().fold(f64::NEG_INFINITY, f64::max);
        // The peak's own power of 1 is left out of the sum, where it would swallow small ones.
        let first_peak = values().position(|value| value - peak == 0.0);
        let others = values().enumerate().filter(|&(i, _)| Some(i) != first_peak);
        let rest: f64 = others.map(|(_, value)| (value - peak).exp()).sum();
        for (i, value) in values().enumerate() {
            let value = if log { value - peak - rest.ln_1p() } else { (value - peak).exp() / (1.0 + rest) };
            result.set(&with_last(row, i), value.into());
        }
        Ok(())
    })
}

pub(super) fn norm(
    centred: bool,
    epsilon: f64,
    x: View<'_>,
    mut epilogue: Epilogue<'_>,
    result: &mut ViewMut<'_>,
) -> Result<()> {
    for_each_row(x.shape(), |row, length| {
        let values = || (0..length).map(|i| x.get(&with_last(row, i)).float());
        let mean = if centred { values().sum::<f64>() / length as f64 } else { 0.0 };
        let variance = values().map(|value| (value - mean).powi(2)).sum::<f64>() / length as f64;
        for (i, value) in values().enumerate() {
            let index = with_last(row, i);
            result.set(&index, epilogue.apply(((value - mean) / (variance + epsilon).sqrt()).into(), &index)?);
        }
        Ok(())
    })
}
