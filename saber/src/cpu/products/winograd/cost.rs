//! Chooses between square patches, lines and the direct method, by an estimate of cycles.

use super::transforms::{IN, OUT, TAPS, area};
use super::{BLOCK, filters};
use crate::Window;
use crate::cpu::Isa;
use crate::cpu::plane::Plane;
use crate::cpu::products::Weights;
use crate::cpu::products::tile::FEWEST_ROWS;

/// The cycles of transforming one vector of a patch, there or back, and one of a filter: as a line, and as a square.
const PATCH_CYCLES: [f64; 2] = [20.0, 200.0];
const FILTER_CYCLES: [f64; 2] = [18.0, 150.0];
/// Those of copying one vector to a padded image, as the direct method must.
const STAGING_CYCLES: f64 = 5.0;
/// The share of the direct method's cycles that lines must stay under. They gain less, and move more.
const WORTHWHILE: [f64; 2] = [0.85, 1.0];

/// A way to do a convolution in fewer cycles than directly.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Choice {
    pub is_square: bool,
    /// On one core.
    pub cycles: f64,
}

/// `result` is `[images, filters, spatial..]`.
pub(in crate::cpu) fn choose(
    isa: Isa,
    window: &Window,
    groups: usize,
    weights: &Weights,
    result: &[usize],
) -> Option<Choice> {
    (groups == 1 && !weights.stay_direct && Plane::applies(window)).then_some(())?;
    let (x, channels, filters) = (Plane::line_axis(window, result[result.len() - 1]), weights.shape[1], result[1]);
    let (taps, spacing, width) = (window.kernel.iter().product::<usize>(), window.dilations[x], result[2 + x]);
    (window.strides[x] == 1 && window.kernel[x] >= TAPS && spacing <= BLOCK.start).then_some(())?;
    let vectors = |floats: usize| floats.div_ceil(isa.lanes()) as f64;
    let (lines, products) = (result[0] * result[2..].iter().product::<usize>() / width.max(1), vectors(filters) / 2.0);
    let is_padded = (0..window.kernel.len()).any(|axis| window.pads(axis, result[2 + axis]) != [0, 0]);
    let staging = if is_padded { STAGING_CYCLES * vectors(channels) } else { 0.0 };
    let direct = (lines * width).max(FEWEST_ROWS) as f64 * ((taps * channels) as f64 * products + staging);
    let estimate = |is_square: bool| {
        let (bands, parts) = match is_square {
            true => (result[0] * result[2].div_ceil(OUT), 1),
            false => (lines, taps / window.kernel[x] * window.kernel[x].div_ceil(TAPS)),
        };
        let (patches, points, depth) =
            (bands * width.div_ceil(OUT * spacing) * spacing, area(is_square, IN), parts * channels);
        let refreshes =
            if filters::are_kept(points * depth * filters, patches) { 0 } else { patches.div_ceil(BLOCK.end) };
        let form = usize::from(is_square);
        let each = (points * (depth + 8)) as f64 * products
            + PATCH_CYCLES[form] * (parts as f64 * vectors(channels) + vectors(filters));
        let cycles = patches.max(FEWEST_ROWS) as f64 * each
            + refreshes as f64 * FILTER_CYCLES[form] * depth as f64 * vectors(filters);
        (cycles < WORTHWHILE[form] * direct).then_some(Choice { is_square, cycles })
    };
    let fits_squares = window.kernel == [TAPS; 2] && window.strides == [1, 1] && window.dilations == [1, 1];
    estimate(false)
        .into_iter()
        .chain(fits_squares.then(|| estimate(true)).flatten())
        .min_by(|a, b| a.cycles.total_cmp(&b.cycles))
}
