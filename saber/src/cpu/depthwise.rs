//! Convolutions with one filter for each channel, vectorized over the channels.
//!
//! Where groups of several channels are narrower than a vector, each tap is taken once for each channel of a group,
//! with the lanes of the input flipped so that every filter meets them all.
//!
//! Codes are multiplied as floats, which hold their short sums exactly.

use std::ops::Range;
use std::sync::Arc;

use super::Team;
use super::maps::{Epilogue, Fused};
use super::plane::Plane;
use super::problem::{Memory, OwnScratch, Problem, Routine, Split, ZeroPoint, innermost};
use super::products::Weights;
use super::vector::*;
use crate::{DataType, Expr, Primitive, Result, Window};

/// The neighbouring pixels whose sums stay in registers, and share the loads of weights and inputs.
const PIXELS: usize = 7;
/// The lines that are taken together, column by column, so that the inputs which they share stay in the first-level
/// cache.
const BAND: usize = 4;

/// `255 * 128 * 512` is less than `2^24`.
const MOST_EXACT_TAPS: usize = 512;
/// Sums that the result cannot hold are rescaled after about this many, while they are in the first-level cache.
const ROOM_FLOATS: usize = 3072;

/// Whether `primitive` is such a convolution, with weights of this shape and type. Vectors of four lanes take groups well
/// enough.
pub(super) fn applies(primitive: &Primitive, (weights, dtype): (&[usize], DataType), isa: Isa) -> bool {
    let Primitive::Conv { window, groups: groups @ 2.., .. } = primitive else { return false };
    let shares_vector = weights[1].is_power_of_two() && weights[1] < isa.lanes() && isa.lanes() > 4;
    let is_exact = weights[1] == 1 && weights[2..].iter().product::<usize>() <= MOST_EXACT_TAPS;
    let fits = if dtype == DataType::F32 { weights[1] == 1 || shares_vector } else { is_exact };
    Plane::applies(window) && groups.checked_mul(weights[1]) == Some(weights[0]) && fits
}

/// Lays dense weights out as `[taps, flips, filters]`, where a filter `f` meets the channel `f ^ flip`.
pub(super) fn pack(shape: &[usize], weights: &[f32], packed: &mut [f32]) {
    let (filters, width, taps) = (shape[0], shape[1], shape[2..].iter().product::<usize>());
    for (row, packed) in packed.chunks_mut(filters).enumerate() {
        for (filter, weight) in packed.iter_mut().enumerate() {
            *weight = weights[(filter * width + ((filter ^ row) & (width - 1))) * taps + row / width];
        }
    }
}

struct Depthwise {
    isa: Isa,
    plane: Plane,
    /// The channels of a group.
    flips: usize,
    /// Packed, or for groups of one channel perhaps staged at `given`.
    weights: Option<Arc<Weights>>,
    given: usize,
    zero_point: Option<ZeroPoint>,
    epilogue: Epilogue,
    /// Where each thread keeps sums that the result cannot hold, and for how many tiles.
    room: Option<(OwnScratch, usize)>,
    /// Over all whole tiles of all lines. The last of a line also takes what is left.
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
    let cycles = (problem.result.count() / 16)
        .saturating_mul(problem.operands[1].shape[1..].iter().product::<usize>() + epilogue.cost());
    let split = Split::new(plane.lines * (plane.x.output / PIXELS).max(1), cycles, problem.threads);
    let tiles = (ROOM_FLOATS / PIXELS / plane.channels).max(1);
    let room =
        epilogue.needs_room().then(|| problem.reserve_each((tiles + 1) * PIXELS * plane.channels)).transpose()?;
    Ok(Box::new(Depthwise {
        zero_point: problem.zero_point,
        room: room.map(|room| (room, tiles)),
        isa: problem.isa,
        plane,
        flips: problem.operands[1].shape[1],
        weights: weights.cloned(),
        given: problem.operands[1].offset,
        epilogue,
        split,
    }))
}

/// Up to [`PIXELS`] pixels of one line, with all their channels.
struct Tile {
    /// The first tap of the first pixel, which may be in the padding.
    input: *const u8,
    /// The zero point of an input of codes.
    zero: f32,
    weights: *const f32,
    flips: usize,
    result: *mut f32,
    pitch: usize,
    fused: Fused,
    /// The rows of the kernel that fall inside the input.
    taps: Range<usize>,
    column: usize,
    pixels: usize,
}

impl Routine for Depthwise {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (x, tiles) = (&self.plane.x, (self.plane.x.output / PIXELS).max(1));
        self.split.run(team, |mut units, thread| {
            while !units.is_empty() {
                let (line, first) = (units.start / tiles, units.start % tiles);
                let count = units.len().min(tiles - first).min(self.room.map_or(tiles, |(_, tiles)| tiles));
                let lines =
                    line..line + if count == tiles && self.room.is_none() { BAND.min(units.len() / tiles) } else { 1 };
                let columns = first * PIXELS..if first + count == tiles { x.output } else { (first + count) * PIXELS };
                units.start += count * lines.len();
                // SAFETY: the pixels lie inside the result, and belong to this task alone.
                unsafe { self.band(memory, lines, columns, thread) };
            }
        });
        Ok(())
    }
}

impl Depthwise {
    /// Several lines must be whole ones.
    unsafe fn band(&self, memory: &Memory<'_>, lines: Range<usize>, columns: Range<usize>, thread: usize) {
        let Plane { ref x, channels, result, result_pitch, .. } = self.plane;
        let is_regular = x.dilation == 1
            && x.output >= PIXELS
            && x.pads[0] <= x.kernel / 2
            && x.origin(x.output - 1) + ((x.kernel / 2) as isize) < x.input as isize;
        let pixels = lines.start * x.output + columns.start..(lines.end - 1) * x.output + columns.end;
        let sums = match self.room {
            Some((room, _)) => (room.of(memory, thread), channels),
            None => (memory.output().wrapping_add(result + pixels.start * result_pitch), result_pitch),
        };
        let has_codes = self.zero_point.is_some();
        // SAFETY: the caller's promise.
        unsafe {
            dispatch!(self.isa, simd => {
                let (is_regular, flips) = (is_regular && channels >= simd.lanes(), self.flips > 1 && simd.lanes() > 4);
                let tiles = match (x.kernel, x.stride) {
                    (3, 1) if is_regular && has_codes => Self::tiles::<_, 3, 1, false, true>,
                    (3, 2) if is_regular && has_codes => Self::tiles::<_, 3, 2, false, true>,
                    (5, 1) if is_regular && has_codes => Self::tiles::<_, 5, 1, false, true>,
                    (5, 2) if is_regular && has_codes => Self::tiles::<_, 5, 2, false, true>,
                    _ if has_codes => Self::tiles::<_, 1, 1, false, true>,
                    (3, 1) if is_regular && flips => Self::tiles::<_, 3, 1, true, false>,
                    (3, 2) if is_regular && flips => Self::tiles::<_, 3, 2, true, false>,
                    _ if flips => Self::tiles::<_, 1, 1, true, false>,
                    _ if !is_regular => Self::tiles::<_, 1, 1, false, false>,
                    (3, 1) => Self::tiles::<_, 3, 1, false, false>,
                    (3, 2) => Self::tiles::<_, 3, 2, false, false>,
                    (5, 1) => Self::tiles::<_, 5, 1, false, false>,
                    (5, 2) => Self::tiles::<_, 5, 2, false, false>,
                    (7, 1) => Self::tiles::<_, 7, 1, false, false>,
                    _ => Self::tiles::<_, 1, 1, false, false>,
                };
                tiles(self, simd, memory, lines, columns, sums);
            });
            self.epilogue.finish(memory, sums, pixels, 0..channels);
        }
    }

    /// Each shape of window is a function of its own, so that nothing else competes for its registers.
    /// The last tile and the last vector of channels overlap the ones before them, which is quicker than partial ones.
    #[inline(never)]
    unsafe fn tiles<S: Lanes, const WIDTH: usize, const STRIDE: usize, const FLIPS: bool, const CODES: bool>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        lines: Range<usize>,
        columns: Range<usize>,
        (sums, pitch): (*mut f32, usize),
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let (plane @ Plane { y, x, channels, .. }, mut located) = (self.plane, [(0, 0); BAND]);
                located.iter_mut().zip(lines.clone()).for_each(|(slot, line)| *slot = plane.locate(line));
                let packed = self.weights.as_ref().and_then(|weights| weights.singles());
                let weights = packed.unwrap_or_else(|| memory.floats(1).wrapping_add(self.given));
                // SAFETY: the caller's promise.
                let zero = self.zero_point.map_or(0.0, |zero| unsafe { zero.read(memory) }.into());
                let (first, size) =
                    (lines.start * x.output + columns.start, if CODES { 1 } else { size_of::<f32>() as isize });
                let (fused, pixels) = (self.epilogue.fused(memory, 0, 0), PIXELS.min(x.output));
                for column in columns.step_by(PIXELS).map(|column| column.min(x.output - pixels)) {
                    for (line, &(row, corner)) in lines.clone().zip(&located) {
                        let input = memory.operands[0]
                            .wrapping_offset((corner + (column * x.stride) as isize * x.pitch).wrapping_mul(size));
                        let pixel = line * x.output + column;
                        let (result, fused) = (sums.wrapping_add((pixel - first) * pitch), fused.below(pixel));
                        let tile = Tile {
                            input,
                            zero,
                            pitch,
                            weights,
                            flips: self.flips,
                            result,
                            fused,
                            taps: y.taps(row),
                            column,
                            pixels,
                        };
                        // SAFETY: the caller's promise; the channels lie inside the tile.
                        unsafe {
                            if WIDTH == 1 && channels < S::LANES {
                                vector::<S, 1, 1, FLIPS, CODES>(simd, &plane, &tile, 0, channels);
                                continue;
                            }
                            for channel in (0..channels).step_by(S::LANES) {
                                vector::<S, WIDTH, STRIDE, FLIPS, CODES>(
                                    simd,
                                    &plane,
                                    &tile,
                                    channel.min(channels - S::LANES),
                                    S::LANES,
                                );
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Computes `count` channels of a tile.
///
/// Takes `WIDTH` taps of a kernel's row at a time, for windows that are `STRIDE` apart, so that each input is loaded
/// once.
/// The tile must then be whole, and each window's centre inside the image. A `WIDTH` of 1 serves any window and tile.
#[inline(always)]
unsafe fn vector<S: Lanes, const WIDTH: usize, const STRIDE: usize, const FLIPS: bool, const CODES: bool>(
    simd: S,
    plane: &Plane,
    tile: &Tile,
    channel: usize,
    count: usize,
) {
    let (Plane { y, x, channels, .. }, size) = (*plane, if CODES { 1 } else { size_of::<f32>() as isize });
    let flips = if FLIPS { tile.flips } else { 1 };
    let (spacing, pixels) = if WIDTH == 1 { (x.stride, tile.pixels) } else { (1, PIXELS) };
    let pitch = (spacing as isize * x.pitch).wrapping_mul(size);
    let is_surely_inside = |i: usize| WIDTH > 1 && (WIDTH / 2..=(PIXELS - 1) * STRIDE + WIDTH / 2).contains(&i);
    // SAFETY: only inputs inside the image are read, and only pixels of the tile written.
    unsafe {
        let mut sums = [tile.fused.bias(simd, channel, count); PIXELS];
        for turn in 0..flips * if WIDTH == 1 { x.kernel } else { 1 } {
            let (kx, flip) = (if WIDTH == 1 { turn >> flips.trailing_zeros() } else { 0 }, turn & (flips - 1));
            let inside = x.inside(x.origin(tile.column) + (kx * x.dilation) as isize, spacing);
            for ky in tile.taps.clone() {
                let mut weights = [simd.splat(0.0); WIDTH];
                for (k, weight) in weights.iter_mut().enumerate() {
                    *weight = simd.load_first(
                        tile.weights.add(((ky * x.kernel + kx + k) * flips + flip) * channels + channel),
                        count,
                    );
                }
                let from = tile.input.wrapping_offset(
                    ((ky * y.dilation) as isize * y.pitch + (kx * x.dilation) as isize * x.pitch + channel as isize)
                        .wrapping_mul(size),
                );
                unrolled!(i < (PIXELS - 1) * STRIDE + WIDTH => if is_surely_inside(i) || inside >> i & 1 == 1 {
                    let from = from.wrapping_offset(i as isize * pitch);
                    let input = if CODES {
                        simd.load_bytes(from, count).to_float::<Vector<S>>() - simd.splat(tile.zero)
                    } else {
                        simd.load_first(from.cast(), count)
                    };
                    let input = if FLIPS { simd.flip_lanes(input, flip) } else { input };
                    for k in 0..WIDTH {
                        if i >= k && (i - k).is_multiple_of(STRIDE) && (i - k) / STRIDE < PIXELS {
                            sums[(i - k) / STRIDE] = input.mul_add(weights[k], sums[(i - k) / STRIDE]);
                        }
                    }
                });
            }
        }
        // One test for the whole tile, and not one for each sum.
        if tile.fused.residual.is_some() {
            unrolled!(pixel < PIXELS => if pixel < pixels {
                sums[pixel % PIXELS] = Fused { clamp: None, ..tile.fused }.end(simd, sums[pixel % PIXELS], pixel, channel, count);
            });
        }
        if let Some(bounds) = tile.fused.clamp {
            for sum in &mut sums {
                *sum = math::clamp(simd, *sum, bounds);
            }
        }
        unrolled!(pixel < PIXELS => if pixel < pixels {
            simd.store_first(tile.result.add(pixel * tile.pitch + channel), count, sums[pixel % PIXELS]);
        });
    }
}
