//! Rounds weights to half-size floats or to codes.

use half::slice::HalfFloatSliceExt;
use saber::{Array, DataType, Quantized, Result};

/// The weights of one block of 4-bit codes. Fewer follow their range more closely, and take more scales.
pub(super) const BLOCK: usize = 32;
/// The scales that are tried for a block, as shares of the one that just holds its range. Clipping the extremes makes
/// the steps finer for all the others.
const SHARES: [f32; 5] = [1.0, 0.96, 0.92, 0.88, 1.04];
/// `f16` has a relative error of 3e-4, unless the weights leave its range.
const MOST_HALF_ERROR: f64 = 1e-3;

/// The nearest `f16`, unless the weights are too large or too small for those.
pub(super) fn to_halves(weights: &Array) -> Result<Option<Array>> {
    let (floats, mut halves) = (weights.as_slice::<f32>()?, Array::zeroed(DataType::F16, weights.shape())?);
    let (mut restored, mut error, mut total) = ([0.0; 1024], 0.0, 0.0);
    for (floats, halves) in
        floats.chunks(restored.len()).zip(halves.as_mut_slice::<half::f16>()?.chunks_mut(restored.len()))
    {
        halves.convert_from_f32_slice(floats);
        halves.convert_to_f32_slice(&mut restored[..floats.len()]);
        error += f64::from(floats.iter().zip(&restored).map(|(a, b)| (a - b).abs()).sum::<f32>());
        total += f64::from(floats.iter().map(|float| float.abs()).sum::<f32>());
    }
    Ok((total.is_finite() && error <= MOST_HALF_ERROR * total).then_some(halves))
}

/// Exact for the small numbers here, and unlike `round_ties_even` vectorized on every CPU.
fn rounded(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    x + ROUNDER - ROUNDER
}

/// Symmetric `i8`, with a scale for each position on `axis`; `None` if a weight is not finite.
pub(super) fn to_bytes(weights: &Array, axis: usize) -> Result<Option<Quantized>> {
    let (floats, shape) = (weights.as_slice::<f32>()?, weights.shape());
    if !are_moderate(floats) {
        return Ok(None);
    }
    let (run, mut largest) = (shape[axis + 1..].iter().product::<usize>(), vec![0.0_f32; shape[axis]]);
    for round in floats.chunks(run * largest.len()) {
        for (largest, floats) in largest.iter_mut().zip(round.chunks(run)) {
            *largest = floats.iter().fold(*largest, |largest, float| largest.max(float.abs()));
        }
    }
    let scales: Vec<_> = largest.iter().map(|largest| (largest / 127.0).max(f32::MIN_POSITIVE)).collect();
    let mut codes = Array::zeroed(DataType::I8, shape)?;
    let runs = codes.as_mut_slice::<i8>()?.chunks_mut(run).zip(floats.chunks(run));
    for ((codes, floats), scale) in runs.zip(scales.iter().cycle()) {
        codes.iter_mut().zip(floats).for_each(|(code, float)| *code = rounded(float / scale) as i8);
    }
    let grid: Vec<_> = (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect();
    Ok(Some(Quantized { codes, scales: Array::from_vec(&grid, scales)?, zeros: Array::zeroed(DataType::F32, &grid)? }))
}

/// Divides each row or column of a matrix, as `axis` says, by its mean size, and gives those sizes.
///
/// Small weights tend to meet large inputs. Moving the sizes to the inputs evens out both, so that no outlier sets the
/// steps of all the others.
pub(super) fn balance(matrix: &mut Array, axis: usize) -> Result<Array> {
    let (mut sizes, [rows, columns]) = (vec![0.0; matrix.shape()[axis]], [0, 1].map(|axis| matrix.shape()[axis]));
    let position = |row: usize, column: usize| if axis == 0 { row } else { column };
    for (row, weights) in matrix.as_slice::<f32>()?.chunks(columns).enumerate() {
        weights.iter().enumerate().for_each(|(column, weight)| sizes[position(row, column)] += weight.abs());
    }
    let count = [columns, rows][axis] as f32;
    sizes.iter_mut().for_each(|size| *size = (*size / count).max(f32::MIN_POSITIVE));
    for (row, weights) in matrix.as_mut_slice::<f32>()?.chunks_mut(columns).enumerate() {
        weights.iter_mut().enumerate().for_each(|(column, weight)| *weight /= sizes[position(row, column)]);
    }
    Ok(Array::vector(sizes))
}

/// `u4` for a matrix whose rows are whole blocks; `None` if a weight is not finite. The scales and the zero points are
/// exact as `bf16`.
pub(super) fn to_nibbles(weights: &Array) -> Result<Option<Quantized>> {
    let (floats, shape) = (weights.as_slice::<f32>()?, weights.shape());
    if !are_moderate(floats) {
        return Ok(None);
    }
    let (mut codes, mut scales, mut zeros) = (Array::zeroed(DataType::U4, shape)?, Vec::new(), Vec::new());
    for (codes, block) in codes.bytes_mut()?.chunks_mut(BLOCK).zip(floats.as_chunks::<BLOCK>().0) {
        let [scale, zero] = best_grid(block);
        codes.iter_mut().zip(nibbles(block, [scale, zero])).for_each(|(code, nibble)| *code = nibble as u8);
        scales.push(scale);
        zeros.push(zero);
    }
    let grid = [shape[0], shape[1] / BLOCK];
    Ok(Some(Quantized { codes, scales: Array::from_vec(&grid, scales)?, zeros: Array::from_vec(&grid, zeros)? }))
}

/// Finite, with room to add them up.
fn are_moderate(floats: &[f32]) -> bool {
    floats.iter().fold(true, |all, float| all & (float.abs() < 1e30))
}

fn nibbles(block: &[f32; BLOCK], [scale, zero]: [f32; 2]) -> [f32; BLOCK] {
    let per_step = scale.recip();
    block.map(|weight| rounded((weight * per_step + zero).clamp(0.0, 15.0)))
}

/// Adds in eight lanes, which the compiler may not do by itself.
fn sum(terms: [f32; BLOCK]) -> f32 {
    terms
        .as_chunks::<8>()
        .0
        .iter()
        .fold([0.0; 8], |sums, terms| std::array::from_fn(|i| sums[i] + terms[i]))
        .iter()
        .sum()
}

/// The scale and the zero point with the least squared error that a short search finds.
fn best_grid(block: &[f32; BLOCK]) -> [f32; 2] {
    let short = |x: f32| half::bf16::from_f32(x).to_f32();
    let (low, high) = block.iter().fold((0.0_f32, 0.0_f32), |(low, high), &weight| (low.min(weight), high.max(weight)));
    let candidate = |share: f32| {
        let step = (share * (high - low) / 15.0).max(1e-30);
        let codes = nibbles(block, [step, 7.5 - low.midpoint(high) / step]);
        // The line of least squares through these codes and their weights.
        let [mean_code, mean_weight] = [codes, *block].map(|values| sum(values) / BLOCK as f32);
        let centred = codes.map(|code| code - mean_code);
        let slope = sum(std::array::from_fn(|i| centred[i] * block[i])) / sum(centred.map(|code| code * code));
        let scale = short(if slope > 0.5 * step { slope } else { step });
        let zero = short(mean_code - mean_weight / scale);
        let error = sum(std::array::from_fn(|i| ((codes[i] - zero) * scale - block[i]).powi(2)));
        (error, [scale, zero])
    };
    SHARES.map(candidate).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or([1.0, 0.0], |(_, grid)| grid)
}
