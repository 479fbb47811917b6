//! The numerical operators of signal processing: spectra, windows, filter banks and determinants.

mod determinant;
mod fourier;

use std::f64::consts::TAU;

use saber::{DataType, bail};

use super::table::Domain;
use crate::graph::Dim;
use crate::lower::{Lowered, Operator};

/// The frequency, in hertz, around which the mel scale turns from linear to logarithmic.
const MEL_CORNER: f64 = 700.0;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("BlackmanWindow", |op| cosine_window(op, [0.42, 0.5, 0.08]));
    table.add("HammingWindow", hamming_window);
    table.add("HannWindow", |op| cosine_window(op, [0.5, 0.5, 0.0]));
    table.add("MelWeightMatrix", mel_weight_matrix);
    determinant::register(table);
    fourier::register(table);
}

/// An input that is one size.
fn size_input(op: &mut Operator<'_>, position: usize) -> Lowered<Dim> {
    let [size] = &op.sizes(position)?[..] else { bail!(Shape, "input {position} must be one number") };
    Ok(size.as_size()?)
}

/// `a - b cos(angle) + c cos(2 angle)`, over one turn.
fn cosine_window(op: &mut Operator<'_>, [a, b, c]: [f64; 3]) -> Lowered {
    let (size, dtype) = (size_input(op, 0)?, op.attr_or("output_datatype", DataType::F32)?);
    let period = if op.attr_or("periodic", true)? { size.clone() } else { &size - 1 };
    let (index, period) = (op.iota(size, 0)?, op.size(period)?);
    Ok(op.map([index, period], |[index, period]| {
        let angle = index.cast(DataType::F64) * TAU / period.cast(DataType::F64);
        (a - angle.cos() * b + (angle * 2).cos() * c).cast(dtype)
    })?)
}

fn hamming_window(op: &mut Operator<'_>) -> Lowered {
    let (alpha, beta) = if op.version() < 29 {
        (25.0 / 46.0, 21.0 / 46.0)
    } else {
        (op.attr_or("alpha", 0.54)?, op.attr_or("beta", 0.46)?)
    };
    cosine_window(op, [alpha, beta, 0.0])
}

/// One triangle for each band. Their corners are evenly spaced on the mel scale, and rounded down to a bin.
fn mel_weight_matrix(op: &mut Operator<'_>) -> Lowered {
    let (bands, length) = (size_input(op, 0)?, size_input(op, 1)?);
    let dtype = op.attr_or("output_datatype", DataType::F32)?;
    let mut number = |position| -> Lowered {
        let x = op.input(position)?;
        let x = op.reshape(x, [])?;
        Ok(op.cast(x, DataType::F64)?)
    };
    let (rate, low, high) = (number(2)?, number(3)?, number(4)?);
    let (band, bin) = (op.iota(&bands, 0)?, op.iota(&length / 2 + 1, 1)?);
    let inputs = [band, op.size(bands + 2)?, op.size(length + 1)?, rate, low, high];
    let [left, peak, right] = [0, 1, 2].map(|corner| {
        op.map(inputs, |scalars| {
            let [band, steps, length, rate, low, high] = scalars.map(|scalar| scalar.cast(DataType::F64));
            let [low, high] = [low, high].map(|hertz| (hertz / MEL_CORNER).log1p());
            let hertz = (low + (band + corner) * (high - low) / steps).expm1() * MEL_CORNER;
            (length * hertz / rate).floor()
        })
    });
    Ok(op.map([bin, left?, peak?, right?], |[bin, left, peak, right]| {
        let bin = bin.cast(DataType::F64);
        let slope = bin.lt(peak).select((bin - left) / (peak - left), (right - bin) / (right - peak));
        bin.eq(peak).select(bin.constant(1), slope.max(0)).cast(dtype)
    })?)
}
