//! DFT and STFT, around one host function that transforms rows.

use parser::{Attribute, Attributes};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex64;
use saber::{Array, DataType, Datum, Result, bail, ensure};

use super::size_input;
use crate::build::Builder;
use crate::graph::{Dim, Span, Type, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::arguments;
use crate::operators::operands::{with_sizes, zero_like};
use crate::operators::table::{Domain, HostCall};

/// The longest transform. Its plan and its rows are allocated outside a net's cap on memory.
const MOST_SAMPLES: usize = 1 << 24;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("DFT", dft);
    table.add("STFT", stft);
    table.host("Fourier", transform_rows);
}

fn dft(op: &mut Operator<'_>) -> Lowered {
    let (x, inverse, onesided) = (op.input(0)?, op.attr_or("inverse", false)?, op.attr_or("onesided", false)?);
    let listed = match op.optional_datum(2) {
        Some(_) => op.ints(2)?,
        None => vec![if op.version() < 20 { op.attr_or("axis", 1)? } else { -2 }],
    };
    let (dims, rank) = (op.dims(x), op.rank(x));
    let axis = match arguments::axes(&listed, rank)?[..] {
        [axis] if axis + 1 < rank => axis,
        _ => bail!(Model, "{listed:?} is not one axis before the last, which holds real and imaginary parts"),
    };
    let length = match op.optional_datum(1) {
        Some(_) => size_input(op, 1)?,
        None if inverse && onesided => ((&dims[axis] - 1) * 2).as_size()?,
        None => dims[axis].clone(),
    };
    let rows = op.move_axis(x, axis, rank - 2)?;
    let rows = with_length(op, rows, &length)?;
    let rows =
        if inverse && onesided { real_signal(op, rows, &length)? } else { transform(op, rows, inverse, onesided)? };
    Ok(op.move_axis(rows, rank - 2, axis)?)
}

/// Cuts the rows to `length`, or fills them up with zeros.
fn with_length(graph: &mut Builder, rows: Value, length: &Dim) -> Result<Value> {
    let (dims, zero) = (graph.dims(rows), zero_like(graph, rows)?);
    let (axis, mut amounts) = (dims.len() - 2, vec![[0, 0].map(Dim::from); dims.len()]);
    amounts[axis][1] = (length - &dims[axis]).at_least(0);
    let filled = graph.pad(rows, amounts, zero)?;
    graph.slice(filled, axis, Span::new(0, length))
}

/// The signal whose spectrum starts with `rows`. A bin and its mirror image add up to twice the real part of either.
fn real_signal(op: &mut Operator<'_>, rows: Value, length: &Dim) -> Result<Value> {
    let (bins, length) = (op.iota(length, 1)?, op.size(length)?);
    let copies = op.map([bins, length], |[bin, length]| {
        (bin * 2).le(length).cast(DataType::U8) + (bin.gt(0) & (bin * 2).lt(length)).cast(DataType::U8)
    })?;
    let doubled = op.map([rows, copies], |[x, copies]| x * copies.cast(x.dtype()))?;
    let signal = transform(op, doubled, true, false)?;
    let parts = op.rank(signal) - 1;
    op.slice(signal, parts, Span::new(0, 1))
}

fn stft(op: &mut Operator<'_>) -> Lowered {
    let (signal, step, window) = (op.input(0)?, size_input(op, 1)?, op.optional(2)?);
    // PyTorch exports a real signal without its last axis.
    let signal = if op.rank(signal) == 2 { op.unsqueeze(signal, 2)? } else { signal };
    let [_, samples, _] = &op.dims(signal)[..] else { bail!(Shape, "the signal must have 3 axes") };
    ensure!(!step.is(0), Value, "the step between frames is zero");
    let length = match op.optional_datum(3) {
        Some(_) => size_input(op, 3)?,
        None => window.map_or(samples.clone(), |window| Dim::product(&op.dims(window))),
    };
    let inputs = [op.iota((samples - &length) / &step + 1, 1)?, op.size(step)?, op.iota(&length, 0)?];
    let positions = op.map(inputs, |[frame, step, sample]| frame * step + sample)?;
    let mut frames = op.take(signal, positions, 1)?;
    if let Some(window) = window {
        let window = with_sizes(op, "window", window, &[length])?;
        let window = op.with_trailing_axes(window, 1)?;
        frames = op.map([frames, window], |[x, window]| x * window)?;
    }
    let onesided = op.attr_or("onesided", true)?;
    Ok(transform(op, frames, false, onesided)?)
}

/// The transform of `[.., length, parts]`, or the half of it that does not mirror the other.
fn transform(op: &mut Operator<'_>, rows: Value, inverse: bool, onesided: bool) -> Result<Value> {
    let (mut dims, dtype) = (op.dims(rows), op.dtype(rows));
    ensure!(dtype.is_float(), Type, "expected floats, found {dtype}");
    let axis = dims.len() - 2;
    dims[axis + 1] = 2.into();
    if onesided {
        dims[axis] = &dims[axis] / 2 + 1;
    }
    let flags = [("inverse", inverse), ("onesided", onesided)];
    let attributes = Attributes::from(flags.map(|(name, flag)| (name.into(), Attribute::Int(flag.into()))));
    Ok(op.host("Fourier", attributes, &[rows], vec![Type::Tensor(dtype, dims)])?[0])
}

fn transform_rows(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let (x, inverse, onesided): (_, bool, bool) =
        (call.tensor(0)?, call.settings.get("inverse")?, call.settings.get("onesided")?);
    let [outer @ .., length @ (1..), parts @ (1 | 2)] = x.shape() else {
        bail!(Shape, "a signal must have at least one sample, of 1 or 2 parts, not the shape {:?}", x.shape());
    };
    ensure!(!onesided || *parts == 1, Shape, "only a real signal has a one-sided spectrum");
    ensure!(*length <= MOST_SAMPLES, Limit, "a transform has {length} samples; the limit is {MOST_SAMPLES}");
    let bins = if onesided { length / 2 + 1 } else { *length };
    let mut spectra = Array::zeroed(x.dtype(), &[outer, &[bins, 2]].concat())?;
    if x.numbers().len() == 0 {
        return Ok(vec![spectra.into()]);
    }
    let (mut planner, divisor) = (FftPlanner::new(), if inverse { *length as f64 } else { 1.0 });
    let plan = if inverse { planner.plan_fft_inverse(*length) } else { planner.plan_fft_forward(*length) };
    let [mut row, mut scratch] = [*length, plan.get_inplace_scratch_len()].map(|size| vec![Complex64::ZERO; size]);
    let (dtype, mut numbers) = (x.dtype(), x.numbers().map(|number| number.float()));
    for spectrum in spectra.bytes_mut()?.chunks_mut(bins * 2 * dtype.size()) {
        row.fill_with(|| {
            let mut sample = numbers.by_ref().take(*parts);
            Complex64::new(sample.next().unwrap_or(0.0), sample.next().unwrap_or(0.0))
        });
        plan.process_with_scratch(&mut row, &mut scratch);
        let results = row[..bins].iter().flat_map(|bin| [bin.re, bin.im]);
        results.enumerate().for_each(|(i, part)| dtype.store(spectrum, i, (part / divisor).into()));
    }
    Ok(vec![spectra.into()])
}
