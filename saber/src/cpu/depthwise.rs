//! Convolutions with one filter for each channel, vectorized over the channels.

use std::ops::Range;
use std::sync::Arc;

use super::Team;
use super::maps::{Epilogue, Fused};
use super::plane::Plane;
use super::problem::{Memory, Problem, Routine, Split, innermost};
use super::products::Weights;
use super::vector::*;
use crate::{Expr, Primitive, Result, Window};

/// The neighbouring pixels whose sums stay in registers, and share the loads of weights and inputs.
const PIXELS: usize = 8;

/// Whether `primitive` is such a convolution, with weights of this shape.
pub(super) fn applies(primitive: &Primitive, weights: &[usize]) -> bool {
    matches!(primitive, Primitive::Conv { window, groups, .. } if Plane::applies(window) && weights[..2] == [*groups, 1] && *groups > 1)
}

struct Depthwise {
    isa: Isa,
    plane: Plane,
    /// `[taps, channels]`: packed, or else staged at `given`.
    weights: Option<Arc<Weights>>,
    given: usize,
    epilogue: Epilogue,
    /// Over all tiles of all lines.
    split: Split,
}

pub(super) fn bind(
    problem: &mut Problem,
    window: &Window,
    epilogue: &Expr,
    weights: Option<&Arc<Weights>>,
) -> Result<Box<dyn Routine>> {
    let (plane, rank) = (Plane::new(problem, window)?, problem.result.rank());
    if weights.is_none() {
        problem.stage(1, &innermost(rank, 0))?;
    }
    let epilogue = Epilogue::new(problem, epilogue, 2, (&problem.result.shape, &innermost(rank, 1)), true)?;
    let cycles = (problem.result.count() / 16).saturating_mul(plane.y.kernel * plane.x.kernel + epilogue.cost());
    let split = Split::new(plane.lines * plane.x.output.div_ceil(PIXELS), cycles, problem.threads);
    Ok(Box::new(Depthwise {
        isa: problem.isa,
        plane,
        weights: weights.cloned(),
        given: problem.operands[1].offset,
        epilogue,
        split,
    }))
}

/// Up to [`PIXELS`] pixels of one line, with all their channels.
struct Tile {
    /// The first tap of the first pixel, which may be in the padding.
    input: *const f32,
    weights: *const f32,
    result: *mut f32,
    fused: Fused,
    /// The rows of the kernel that fall inside the input.
    taps: Range<usize>,
    column: usize,
    pixels: usize,
}

impl Routine for Depthwise {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let Plane { ref y, ref x, channels, .. } = self.plane;
        let tiles = x.output.div_ceil(PIXELS);
        self.split.run(team, |mut units, _| {
            let weights = self.weights.as_ref().map_or_else(|| memory.floats(1).wrapping_add(self.given), |packed| packed.start());
            while !units.is_empty() {
                let (line, first) = (units.start / tiles, units.start % tiles);
                let count = units.len().min(tiles - first);
                let ((row, corner), pixel) = (self.plane.locate(line), |column: usize| line * x.output + column);
                let result = |column: usize| memory.output().wrapping_add(self.plane.result + pixel(column) * channels);
                let columns = first * PIXELS..x.output.min((first + count) * PIXELS);
                // SAFETY: the tiles lie inside the result, and belong to this task alone.
                unsafe {
                    dispatch!(self.isa, simd => for column in columns.clone().step_by(PIXELS) {
                        let input = memory.floats(0).wrapping_offset(corner + (column * x.stride) as isize * x.pitch);
                        let (fused, pixels) = (self.epilogue.fused(memory, pixel(column), 0), PIXELS.min(x.output - column));
                        let tile = Tile { input, weights, result: result(column), fused, taps: y.taps(row), column, pixels };
                        match (x.kernel, x.stride, x.dilation) {
                            (3, 1, 1) => self.tile::<_, 3, 1>(simd, &tile),
                            (3, 2, 1) => self.tile::<_, 3, 2>(simd, &tile),
                            (5, 1, 1) => self.tile::<_, 5, 1>(simd, &tile),
                            (5, 2, 1) => self.tile::<_, 5, 2>(simd, &tile),
                            (7, 1, 1) => self.tile::<_, 7, 1>(simd, &tile),
                            _ => self.tile::<_, 1, 1>(simd, &tile),
                        }
                    });
                    self.epilogue.finish(memory, (result(columns.start), channels), pixel(columns.start)..pixel(columns.end), 0..channels);
                }
                units.start += count;
            }
        });
        Ok(())
    }
}

impl Depthwise {
    /// The last vector of channels overlaps the one before it, which is quicker than a partial one.
    #[inline(always)]
    unsafe fn tile<S: Lanes, const WIDTH: usize, const STRIDE: usize>(&self, simd: S, tile: &Tile) {
        let channels = self.plane.channels;
        // SAFETY: the caller's promise; the channels lie inside the tile.
        unsafe {
            let Some(last) = channels.checked_sub(S::LANES) else {
                return self.vector::<S, WIDTH, STRIDE>(simd, tile, 0, channels);
            };
            for channel in (0..channels).step_by(S::LANES) {
                self.vector::<S, WIDTH, STRIDE>(simd, tile, channel.min(last), S::LANES);
            }
        }
    }

    /// Computes `count` channels of a tile.
    ///
    /// Takes `WIDTH` taps of a kernel's row at a time, for windows that are `STRIDE` apart, so that each input is loaded
    /// once. A `WIDTH` of 1 serves any kernel and stride.
    #[inline(always)]
    unsafe fn vector<S: Lanes, const WIDTH: usize, const STRIDE: usize>(
        &self,
        simd: S,
        tile: &Tile,
        channel: usize,
        count: usize,
    ) {
        let Plane { y, x, channels, .. } = self.plane;
        let spacing = if WIDTH == 1 { x.stride } else { 1 };
        let inside = |kx: usize| x.inside(x.origin(tile.column) + (kx * x.dilation) as isize, spacing);
        let (pitch, first) = (spacing as isize * x.pitch, inside(0));
        // SAFETY: only inputs inside the image are read, and only pixels of the tile written.
        unsafe {
            let mut sums = [tile.fused.bias(simd, channel, count); PIXELS];
            for ky in tile.taps.clone() {
                for kx in 0..if WIDTH == 1 { x.kernel } else { 1 } {
                    let mut weights = [simd.splat(0.0); WIDTH];
                    for (k, weight) in weights.iter_mut().enumerate() {
                        *weight =
                            simd.load_first(tile.weights.add((ky * x.kernel + kx + k) * channels + channel), count);
                    }
                    let from = tile
                        .input
                        .wrapping_offset((ky * y.dilation) as isize * y.pitch + (kx * x.dilation) as isize * x.pitch);
                    let (from, inside) = (from.wrapping_add(channel), if WIDTH == 1 { inside(kx) } else { first });
                    unrolled!(i < (PIXELS - 1) * STRIDE + WIDTH => if inside >> i & 1 == 1 {
                        let input = simd.load_first(from.wrapping_offset(i as isize * pitch), count);
                        for k in 0..WIDTH {
                            if i >= k && (i - k).is_multiple_of(STRIDE) && (i - k) / STRIDE < PIXELS {
                                sums[(i - k) / STRIDE] = input.mul_add(weights[k], sums[(i - k) / STRIDE]);
                            }
                        }
                    });
                }
            }
            unrolled!(pixel < PIXELS => if pixel < tile.pixels {
                let value = tile.fused.end(simd, sums[pixel % PIXELS], pixel, channel, count);
                simd.store_first(tile.result.add(pixel * channels + channel), count, value);
            });
        }
    }
}
