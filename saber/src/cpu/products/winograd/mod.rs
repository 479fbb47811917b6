//! 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.
//!
//! A 6×6 patch of input and a filter are each evaluated at 36 points. The 36 products over the channels are matrix
//! products, whose results are interpolated to 4×4 pixels. A block of patches goes through all three stages in cache.

mod filters;
mod transforms;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use filters::Filters;
use transforms::{IN, OUT, POINTS, both_ways, interpolate, transform_input};

use super::Weights;
use super::panels::Panels;
use super::tile::{Run, Strip};
use crate::cpu::Team;
use crate::cpu::maps::{Epilogue, Fused};
use crate::cpu::plane::Plane;
use crate::cpu::problem::{Memory, OwnScratch, Problem, Routine, Split, pieces};
use crate::cpu::vector::*;
use crate::{Expr, Result, Window};

/// The most patches of one block, and the fewest that pay for fetching the filters from a farther cache.
const BLOCK: Range<usize> = 24..48;
/// The floats of a block's transformed input and products, which should stay in the second-level cache.
const BLOCK_FLOATS: usize = 128 << 10;
/// The cycles of transforming one vector of a patch, there or back, and one of a filter.
const PATCH_CYCLES: f64 = 200.0;
const FILTER_CYCLES: f64 = 150.0;
/// A pixel's rounding error reaches its whole patch, also where its window does not. So a layer that meets a value
/// this far beyond those of trained networks, such as a mask's -1e9, infinity or NaN, is computed directly.
const LARGEST_INPUT: f32 = 16384.0;

struct Winograd {
    /// For such values, and for when there is no memory for the transformed filters.
    direct: Box<dyn Routine>,
    isa: Isa,
    plane: Plane,
    filters: Filters,
    epilogue: Epilogue,
    /// The patches down and across one image.
    grid: [usize; 2],
    blocks: Split,
    panel_split: Split,
    /// The floats from one point to the next, in the transformed input and in the products.
    pitches: [usize; 2],
    scratch: OwnScratch,
}

/// Whether a convolution with these weights can be done this way.
pub(in crate::cpu) fn applies(window: &Window, groups: usize, weights: &Weights) -> bool {
    groups == 1
        && window.kernel == [3, 3]
        && window.strides == [1, 1]
        && window.dilations == [1, 1]
        && !weights.are_whole
}

/// About the cycles of a result of `[images, filters, height, width]` on one core, if that is less than directly.
pub(in crate::cpu) fn cycles(isa: Isa, channels: usize, result: &[usize]) -> Option<f64> {
    let &[images, filters, height, width] = result else { return None };
    let vectors = |floats: usize| floats.div_ceil(isa.lanes()) as f64;
    let (patches, products) = (images * height.div_ceil(OUT) * width.div_ceil(OUT), vectors(filters) / 2.0);
    let refreshes = if filters::are_kept(channels, filters, patches) { 0 } else { patches.div_ceil(BLOCK.end) };
    let each = (POINTS * (channels + 8)) as f64 * products + PATCH_CYCLES * (vectors(channels) + vectors(filters));
    let transformed = patches as f64 * each + refreshes as f64 * FILTER_CYCLES * channels as f64 * vectors(filters);
    Some(transformed).filter(|&cycles| cycles < (images * height * width) as f64 * (9 * channels) as f64 * products)
}

pub(super) fn bind(
    problem: &mut Problem,
    window: &Window,
    epilogue: &Expr,
    weights: &Arc<Weights>,
    bind_direct: impl FnOnce(&mut Problem) -> Result<Box<dyn Routine>>,
) -> Result<Box<dyn Routine>> {
    let (plane, threads) = (Plane::new(problem, window)?, problem.threads);
    let grid = [plane.y.output.div_ceil(OUT), plane.x.output.div_ceil(OUT)];
    let patches = problem.result.shape[0] * grid[0] * grid[1];
    let filters = Filters::new(problem, weights, patches)?;
    let (panels, fitting) = (filters.panels, BLOCK_FLOATS / POINTS / (filters.panels.depth + filters.panels.width));
    let blocks = patches.div_ceil(if filters.are_kept() { fitting.clamp(BLOCK.start, BLOCK.end) } else { BLOCK.end });
    // Threads that share a block each transform its input, but fetch only their own filters.
    let shares_block = blocks < 2 * threads && panels.count >= threads.div_ceil(blocks) && patches < panels.columns;
    let (blocks, panel_parts) =
        if shares_block { (patches.div_ceil(BLOCK.end), threads) } else { (blocks.next_multiple_of(threads), 1) };
    let blocks = Split::exactly(patches, blocks);
    // An odd number of cache lines keeps the 36 points out of each other's cache sets.
    let pitches = [panels.depth, panels.width]
        .map(|floats| (patches.div_ceil(blocks.tasks) * floats).next_multiple_of(MOST_LANES) | MOST_LANES);
    // The two never run at once, so they share their scratch.
    let mut other = Problem {
        staged: Vec::new(),
        operands: problem.operands.clone(),
        types: problem.types.clone(),
        result: problem.result.clone(),
        ..*problem
    };
    let (direct, direct_floats) = bind_direct(&mut other).map(|routine| other.finish(routine))?;
    let scratch = problem.reserve_each(POINTS * (pitches[0] + pitches[1]))?;
    problem.scratch_floats = problem.scratch_floats.max(direct_floats);
    Ok(Box::new(Winograd {
        direct,
        isa: problem.isa,
        filters,
        epilogue: Epilogue::new(problem, epilogue, 2, (&problem.result.shape, &[0, 2, 3, 1]), true)?,
        panel_split: Split::exactly(panels.count, panel_parts),
        scratch,
        plane,
        grid,
        blocks,
        pitches,
    }))
}

impl Winograd {
    /// The result's line and column of a patch's first pixel.
    #[inline(always)]
    fn corner(&self, patch: usize) -> (usize, usize) {
        let (band, across) = (patch / self.grid[1], patch % self.grid[1]);
        (band / self.grid[0] * self.plane.y.output + band % self.grid[0] * OUT, across * OUT)
    }

    /// Transforms a patch, and says whether all its pixels are below [`LARGEST_INPUT`].
    #[inline(always)]
    unsafe fn read_patch<S: Lanes>(&self, simd: S, input: *const f32, patch: usize, to: *mut f32) -> bool {
        let (Plane { y, x, channels, .. }, (line, column), pitch) = (self.plane, self.corner(patch), self.pitches[0]);
        let (row, corner) = self.plane.locate(line);
        let from = input.wrapping_offset(corner + column as isize * x.pitch);
        let (rows, columns) = (y.inside(y.origin(row), 1), x.inside(x.origin(column), 1));
        // As bits, sizes sort with infinity and NaN last.
        let largest = Cell::new(simd.splat(0.0).to_bits());
        for channel in (0..channels).step_by(S::LANES) {
            let count = channels - channel;
            // The pixels that the next patch adds, which lie in more streams than the CPU follows by itself.
            for (i, j) in (0..IN as isize).flat_map(|i| (0..OUT).map(move |j| (i, (IN + j) as isize))) {
                simd.prefetch(from.wrapping_offset(i * y.pitch + j * x.pitch).wrapping_add(channel).cast());
            }
            both_ways(
                simd,
                #[inline(always)]
                |i, j| match (rows >> i) & (columns >> j) & 1 {
                    // SAFETY: the pixel is inside the image.
                    1 => unsafe {
                        let pixel = simd.load_first(
                            from.wrapping_offset(i as isize * y.pitch + j as isize * x.pitch).add(channel),
                            count,
                        );
                        largest.set(largest.get().max(pixel.abs().to_bits()));
                        pixel
                    },
                    _ => simd.splat(0.0),
                },
                #[inline(always)]
                |line| transform_input(simd, line),
                // SAFETY: the scratch has a row for this patch at each point.
                #[inline(always)]
                |i, j, vector| unsafe { simd.store_first(to.add((IN * i + j) * pitch + channel), count, vector) },
            );
        }
        Vector::<S>::from_bits(largest.get()).simd_lt(simd.splat(LARGEST_INPUT)).all_true()
    }

    #[inline(always)]
    unsafe fn write_patch<S: Lanes>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        from: *const f32,
        patch: usize,
        filters: Range<usize>,
    ) {
        let (Plane { y, x, result, .. }, (line, column)) = (self.plane, self.corner(patch));
        let (first, stride, pitch) = (line * x.output + column, self.plane.result_pitch, self.pitches[1]);
        let (height, width) = (OUT.min(y.output - line % y.output), OUT.min(x.output - column));
        let (to, fused) = (
            memory.output().wrapping_add(result + first * stride + filters.start),
            self.epilogue.fused(memory, first, filters.start),
        );
        // SAFETY: the products hold a row for this patch at each point, and only pixels of the result are written.
        unsafe {
            for filter in (0..filters.len()).step_by(S::LANES) {
                let count = filters.len() - filter;
                let bias = fused.bias(simd, filter, count);
                both_ways(
                    simd,
                    #[inline(always)]
                    |i, j| simd.load_first(from.add((IN * i + j) * pitch + filter), count),
                    #[inline(always)]
                    |line| interpolate(simd, line),
                    #[inline(always)]
                    |i, j, sum| {
                        if i < height && j < width {
                            let pixel = i * x.output + j;
                            simd.store_first(
                                to.add(pixel * stride + filter),
                                count,
                                fused.end(simd, sum + bias, pixel, filter, count),
                            );
                        }
                    },
                );
            }
        }
    }

    /// Applies the rest of the epilogue to the lines that `patches` cover.
    unsafe fn finish(&self, memory: &Memory<'_>, mut patches: Range<usize>, filters: Range<usize>) {
        let (Plane { y, x, result, .. }, stride) = (self.plane, self.plane.result_pitch);
        while !patches.is_empty() {
            let ((top, left), across) =
                (self.corner(patches.start), patches.len().min(self.grid[1] - patches.start % self.grid[1]));
            for line in top..top + OUT.min(y.output - top % y.output) {
                let pixels = line * x.output + left..line * x.output + x.output.min(left + across * OUT);
                let start = memory.output().wrapping_add(result + pixels.start * stride + filters.start);
                // SAFETY: the pixels lie inside the result, and were written by this task.
                unsafe { self.epilogue.finish(memory, (start, stride), pixels, filters.clone()) };
            }
            patches.start += across;
        }
    }

    /// Computes some filters of some patches, unless their input is too large.
    unsafe fn block(&self, memory: &Memory<'_>, patches: Range<usize>, panels: Range<usize>, thread: usize) -> bool {
        let Panels { depth, width, tile_rows, .. } = self.filters.panels;
        let inputs = self.scratch.of(memory, thread);
        let (products, tiles) = (inputs.wrapping_add(POINTS * self.pitches[0]), patches.len().div_ceil(tile_rows));
        let rows: [isize; BLOCK.end] = std::array::from_fn(|row| (row * depth) as isize);
        // SAFETY: the thread's scratch holds both stages of the block, and the task has these pixels and filters alone.
        unsafe {
            let mut is_moderate = true;
            dispatch!(self.isa, simd => for (row, patch) in patches.clone().enumerate() {
                is_moderate &= self.read_patch(simd, memory.floats(0), patch, inputs.add(row * depth));
            });
            if !is_moderate {
                return false;
            }
            for panel in panels {
                let (columns, pitch) = (self.filters.panels.columns_of(panel), self.filters.panels.pitch(panel));
                for channels in pieces(0..depth, self.filters.chunk_depth()) {
                    let chunk = self.filters.chunk(memory, thread, panel, channels.clone());
                    for point in 0..POINTS {
                        let (ahead, share) = chunk.ahead(point);
                        let strip = Strip {
                            left: inputs.add(point * self.pitches[0]),
                            rows: &rows[..patches.len()],
                            runs: &[Run { offset: channels.start as isize, length: channels.len() }],
                            panel: chunk.matrix(point),
                            columns: columns.len(),
                            result: products.add(point * self.pitches[1]),
                            stride: width,
                            resumes: channels.start > 0,
                            fused: Fused::default(),
                            ahead: Strip::prefetch(ahead, pitch * size_of::<f32>() / share, tiles),
                        };
                        strip.multiply(self.isa);
                    }
                }
                dispatch!(self.isa, simd => for (row, patch) in patches.clone().enumerate() {
                    self.write_patch(simd, memory, products.add(row * width), patch, columns.clone());
                });
                self.finish(memory, patches.clone(), columns);
            }
        }
        true
    }
}

impl Routine for Winograd {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (blocks, gave_up) = (self.blocks.tasks, AtomicBool::new(!self.filters.prepare(team)));
        team.run(blocks * self.panel_split.tasks, &|task, thread| {
            let (patches, panels) = (self.blocks.range(task % blocks), self.panel_split.range(task / blocks));
            // SAFETY: the caller's promise; the filters are prepared, and each thread has its own scratch.
            if !gave_up.load(Relaxed) && !unsafe { self.block(memory, patches, panels, thread) } {
                gave_up.store(true, Relaxed);
            }
        });
        // SAFETY: the direct routine was bound to the same problem.
        if gave_up.into_inner() { unsafe { self.direct.run(memory, team) } } else { Ok(()) }
    }
}
