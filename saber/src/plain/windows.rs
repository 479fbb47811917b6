//! Convolution and pooling.

use super::products::{Line, add_products};
use super::reductions::extreme_of_nothing;
use super::{Epilogue, fill};
use crate::{Binary, Number, Pooling, Result, Shape, View, ViewMut, Window, for_each_index};

/// Where a tap falls, from the nearest to the farthest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Input,
    Padding,
    Overhang,
}

/// Sets the spatial part of `source` to the element that `tap` of the window at `index` reads.
fn locate(window: &Window, x: View<'_>, index: &[usize], tap: &[usize], source: &mut [usize]) -> Place {
    let places = tap.iter().enumerate().map(|(axis, tap)| {
        let size = x.shape()[2 + axis];
        let [before, after] = window.pads(axis, size);
        let padded = index[2 + axis] * window.strides[axis] + tap * window.dilations[axis];
        source[2 + axis] = padded.wrapping_sub(before);
        match padded {
            _ if source[2 + axis] < size => Place::Input,
            _ if padded < before + size + after => Place::Padding,
            _ => Place::Overhang,
        }
    });
    places.max().unwrap_or(Place::Input)
}

pub(super) fn conv(
    window: &Window,
    groups: usize,
    operands: &[View<'_>],
    zero: Option<i128>,
    mut epilogue: Epilogue<'_>,
    result: &mut ViewMut<'_>,
) -> Result<()> {
    let (x, weights) = (operands[0], operands[1]);
    let (filters, channels) = (weights.shape()[0] / groups, weights.shape()[1]);
    fill(result, |index| {
        let (mut source, mut in_weights, mut sum) = (Shape::from(index), Shape::from(index), Number::Int(0));
        (in_weights[0], in_weights[1], source[1]) = (index[1], 0, index[1] / filters * channels);
        for_each_index(&window.kernel, |tap| {
            if locate(window, x, index, tap, &mut source) == Place::Input {
                in_weights[2..].copy_from_slice(tap);
                let lines = [(x, &source), (weights, &in_weights)].map(|(view, at)| Line::new(view, at, tap.len()));
                sum = add_products(sum, (lines[0], zero), lines[1], channels)?;
            }
            Result::<()>::Ok(())
        })?;
        epilogue.apply(sum, index)
    })
}

pub(super) fn pool(window: &Window, pooling: Pooling, x: View<'_>, result: &mut ViewMut<'_>) -> Result<()> {
    fill(result, |index| {
        let (function, mut total) = match pooling {
            Pooling::Max => (Binary::Max, extreme_of_nothing(x.dtype, Binary::Max)),
            _ => (Binary::Add, x.dtype.cast(0.into())),
        };
        let (mut source, mut count) = (Shape::from(index), 0_usize);
        for_each_index(&window.kernel, |tap| {
            let place = locate(window, x, index, tap, &mut source);
            if place == Place::Input {
                total = function.apply(total, x.get(&source))?;
            }
            count += usize::from(place == Place::Input || place == Place::Padding && pooling == Pooling::PaddedMean);
            Result::<()>::Ok(())
        })?;
        if matches!(pooling, Pooling::Max | Pooling::Sum) { Ok(total) } else { Binary::Div.apply(total, count.into()) }
    })
}
