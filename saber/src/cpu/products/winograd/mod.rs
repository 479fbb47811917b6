//! Convolutions by Winograd's F(4, 3): on lines, which halves the multiplications, or for 3×3 windows on squares, which
//! quarters them.
//!
//! A patch of 6 or 6×6 inputs and a filter are each evaluated at as many points. The products over the channels are one
//! matrix product for each point, whose results are interpolated to 4 or 4×4 pixels. Lines take any window, three taps
//! at a time, as if those were more channels. A block of patches goes through all three stages in cache.

mod cost;
mod filters;
mod transforms;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(in crate::cpu) use cost::choose;
use filters::Filters;
use transforms::{IN, OUT, apply, area, interpolate, transform_input};

use super::Weights;
use super::panels::Panels;
use super::tile::{Panel, Run, Strip};
use crate::cpu::Team;
use crate::cpu::maps::{Epilogue, Fused};
use crate::cpu::plane::Plane;
use crate::cpu::problem::{Memory, OwnScratch, Problem, Routine, Split, innermost};
use crate::cpu::vector::*;
use crate::{Expr, Result, Window};

/// The most patches of one block, and the fewest that pay for fetching the filters from a farther cache.
const BLOCK: Range<usize> = 24..48;
/// The floats of a block's transformed input and products, which should stay in the second-level cache.
const BLOCK_FLOATS: usize = 128 << 10;
/// A pixel's rounding error reaches its whole patch, also where its window does not. So a layer that meets a value
/// this far beyond those of trained networks, such as a mask's -1e9, infinity or NaN, is computed directly.
const LARGEST_INPUT: f32 = 16384.0;

struct Winograd<const SQUARE: bool> {
    /// For such values, and for when there is no memory for the transformed filters.
    direct: Box<dyn Routine>,
    isa: Isa,
    plane: Plane,
    filters: Filters<SQUARE>,
    epilogue: Epilogue,
    /// The stretches down and across one image. A stretch is one patch, or as many interleaved as the dilation says.
    grid: [usize; 2],
    /// Over the stretches.
    blocks: Split,
    panel_split: Split,
    /// The floats from one point to the next, in the transformed input and in the products.
    pitches: [usize; 2],
    scratch: OwnScratch,
}

pub(super) fn bind<const SQUARE: bool>(
    problem: &mut Problem,
    window: &Window,
    epilogue: &Expr,
    weights: &Arc<Weights>,
    bind_direct: impl FnOnce(&mut Problem) -> Result<Box<dyn Routine>>,
) -> Result<Box<dyn Routine>> {
    let (plane, threads, points) = (Plane::new(problem, window)?, problem.threads, area(SQUARE, IN));
    let (height, spacing) = (Winograd::<SQUARE>::HEIGHT, plane.x.dilation);
    let grid = [plane.y.output.div_ceil(height), plane.x.output.div_ceil(OUT * spacing)];
    let stretches = problem.result.shape[0] * grid[0] * grid[1];
    let patches = stretches * spacing;
    let filters = Filters::<SQUARE>::new(problem, &plane, weights, patches)?;
    let (panels, fitting) = (filters.panels, BLOCK_FLOATS / points / (filters.panels.depth + filters.panels.width));
    let blocks = stretches
        .div_ceil(if filters.are_kept() { fitting.clamp(BLOCK.start, BLOCK.end) } else { BLOCK.end } / spacing);
    // Threads that share a block each transform its input, but fetch only their own filters.
    let shares_block = blocks < 2 * threads && panels.count >= threads.div_ceil(blocks) && patches < panels.columns;
    let (blocks, panel_parts) = if shares_block {
        (stretches.div_ceil(BLOCK.end / spacing), threads)
    } else {
        (blocks.next_multiple_of(threads), 1)
    };
    let blocks = Split::exactly(stretches, blocks);
    // An odd number of cache lines keeps the points out of each other's cache sets.
    let pitches = [panels.depth, panels.width]
        .map(|floats| (stretches.div_ceil(blocks.tasks) * spacing * floats).next_multiple_of(MOST_LANES) | MOST_LANES);
    // The two never run at once, so they share their scratch.
    let mut other = Problem {
        staged: Vec::new(),
        operands: problem.operands.clone(),
        types: problem.types.clone(),
        result: problem.result.clone(),
        ..*problem
    };
    let (direct, direct_floats) = bind_direct(&mut other).map(|routine| other.finish(routine))?;
    let scratch = problem.reserve_each(points * (pitches[0] + pitches[1]))?;
    problem.scratch_floats = problem.scratch_floats.max(direct_floats);
    Ok(Box::new(Winograd {
        direct,
        isa: problem.isa,
        filters,
        epilogue: Epilogue::new(
            problem,
            epilogue,
            2,
            (&problem.result.shape, &innermost(problem.result.rank(), 1)),
            true,
        )?,
        panel_split: Split::exactly(panels.count, panel_parts),
        scratch,
        plane,
        grid,
        blocks,
        pitches,
    }))
}

impl<const SQUARE: bool> Winograd<SQUARE> {
    const POINTS: usize = area(SQUARE, IN);
    /// The lines of a patch in the result.
    const HEIGHT: usize = if SQUARE { OUT } else { 1 };

    /// The distance between the pixels of a patch.
    #[inline(always)]
    fn spacing(&self) -> usize {
        if SQUARE { 1 } else { self.plane.x.dilation }
    }

    /// The result's line and column of the first pixel of a stretch.
    #[inline(always)]
    fn corner(&self, stretch: usize) -> (usize, usize) {
        let (band, across) = (stretch / self.grid[1], stretch % self.grid[1]);
        (band / self.grid[0] * self.plane.y.output + band % self.grid[0] * Self::HEIGHT, across * OUT * self.spacing())
    }

    /// Transforms each part of the patch that starts at a line and a column, and says whether all its pixels are below
    /// [`LARGEST_INPUT`].
    #[inline(always)]
    unsafe fn read_patch<S: Lanes>(
        &self,
        simd: S,
        input: *const f32,
        (line, column): (usize, usize),
        to: *mut f32,
    ) -> bool {
        let (Plane { y, x, channels, .. }, spacing, pitch) = (self.plane, self.spacing(), self.pitches[0]);
        let ((row, corner), step) = (self.plane.locate(line), spacing as isize * x.pitch);
        // As bits, sizes sort with infinity and NaN last.
        let largest = Cell::new(simd.splat(0.0).to_bits());
        for (part, &[down, across]) in self.filters.parts.iter().enumerate() {
            let (down, across, to) =
                ((down * y.dilation) as isize, (across * spacing) as isize, to.wrapping_add(part * channels));
            let from = input.wrapping_offset(corner + down * y.pitch + (column as isize + across) * x.pitch);
            let (rows, columns) = (y.inside(y.origin(row) + down, 1), x.inside(x.origin(column) + across, spacing));
            for channel in (0..channels).step_by(S::LANES) {
                let count = channels - channel;
                // The pixels that the next square adds, which lie in more streams than the CPU follows by itself.
                for (i, j) in (0..if SQUARE { IN as isize } else { 0 })
                    .flat_map(|i| (0..OUT).map(move |j| (i, (IN + j) as isize)))
                {
                    simd.prefetch(from.wrapping_offset(i * y.pitch + j * step).wrapping_add(channel).cast());
                }
                apply::<_, SQUARE, _, _>(
                    simd,
                    #[inline(always)]
                    |i, j| match (rows >> i) & (columns >> j) & 1 {
                        // SAFETY: the pixel is inside the image.
                        1 => unsafe {
                            let pixel = simd.load_first(
                                from.wrapping_offset(i as isize * y.pitch + j as isize * step).add(channel),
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
        }
        Vector::<S>::from_bits(largest.get()).simd_lt(simd.splat(LARGEST_INPUT)).all_true()
    }

    #[inline(always)]
    unsafe fn write_patch<S: Lanes>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        from: *const f32,
        (line, column): (usize, usize),
        filters: Range<usize>,
    ) {
        let (Plane { y, x, result, result_pitch, .. }, spacing) = (self.plane, self.spacing());
        let (first, pitch) = (line * x.output + column, self.pitches[1]);
        let (height, width) = (if SQUARE { y.output - line % y.output } else { 1 }, x.output.saturating_sub(column));
        let to = memory.output().wrapping_add(result + first * result_pitch + filters.start);
        let fused = self.epilogue.fused(memory, first, filters.start);
        // SAFETY: the products hold a row for this patch at each point, and only pixels of the result are written.
        unsafe {
            for filter in (0..filters.len()).step_by(S::LANES) {
                let count = filters.len() - filter;
                let bias = fused.bias(simd, filter, count);
                apply::<_, SQUARE, _, _>(
                    simd,
                    #[inline(always)]
                    |i, j| simd.load_first(from.add((IN * i + j) * pitch + filter), count),
                    #[inline(always)]
                    |line| interpolate(simd, line),
                    #[inline(always)]
                    |i, j, sum| {
                        if i < height && j * spacing < width {
                            let pixel = i * x.output + j * spacing;
                            simd.store_first(
                                to.add(pixel * result_pitch + filter),
                                count,
                                fused.end(simd, sum + bias, pixel, filter, count),
                            );
                        }
                    },
                );
            }
        }
    }

    /// Applies the rest of the epilogue to the lines that `stretches` cover.
    unsafe fn finish(&self, memory: &Memory<'_>, mut stretches: Range<usize>, filters: Range<usize>) {
        let Plane { y, x, result, result_pitch, .. } = self.plane;
        while !stretches.is_empty() {
            let ((top, left), across) =
                (self.corner(stretches.start), stretches.len().min(self.grid[1] - stretches.start % self.grid[1]));
            for line in top..top + Self::HEIGHT.min(y.output - top % y.output) {
                let pixels =
                    line * x.output + left..line * x.output + x.output.min(left + across * OUT * self.spacing());
                let start = memory.output().wrapping_add(result + pixels.start * result_pitch + filters.start);
                // SAFETY: the pixels lie inside the result, and were written by this task.
                unsafe { self.epilogue.finish(memory, (start, result_pitch), pixels, filters.clone()) };
            }
            stretches.start += across;
        }
    }

    /// Computes some filters of some stretches, unless their input is too large.
    unsafe fn block(&self, memory: &Memory<'_>, stretches: Range<usize>, panels: Range<usize>, thread: usize) -> bool {
        let Panels { depth, width, tile_rows, .. } = self.filters.panels;
        let mut corners = [(0, 0); BLOCK.end];
        let corners = &mut corners[..stretches.len() * self.spacing()];
        for (patches, (line, column)) in
            corners.chunks_mut(self.spacing()).zip(stretches.clone().map(|stretch| self.corner(stretch)))
        {
            patches.iter_mut().zip(column..).for_each(|(corner, column)| *corner = (line, column));
        }
        let inputs = self.scratch.of(memory, thread);
        let (products, tiles) =
            (inputs.wrapping_add(Self::POINTS * self.pitches[0]), corners.len().div_ceil(tile_rows));
        let rows: [isize; BLOCK.end] = std::array::from_fn(|row| (row * depth) as isize);
        // SAFETY: the thread's scratch holds both stages of the block, and the task has these pixels and filters alone.
        unsafe {
            let mut is_moderate = true;
            dispatch!(self.isa, simd => for (row, &corner) in corners.iter().enumerate() {
                is_moderate &= self.read_patch(simd, memory.floats(0), corner, inputs.add(row * depth));
            });
            if !is_moderate {
                return false;
            }
            for panel in panels {
                let (columns, pitch) = (self.filters.panels.columns_of(panel), self.filters.panels.pitch(panel));
                for channels in self.filters.chunks() {
                    let chunk = self.filters.chunk(memory, thread, panel, channels.clone());
                    for point in 0..Self::POINTS {
                        let (ahead, share) = chunk.ahead(point);
                        let strip = Strip {
                            left: inputs.add(point * self.pitches[0]),
                            rows: &rows[..corners.len()],
                            runs: &[Run { offset: channels.start as isize, length: channels.len() }],
                            panel: Panel::of(chunk.matrix(point)),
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
                dispatch!(self.isa, simd => for (row, &corner) in corners.iter().enumerate() {
                    self.write_patch(simd, memory, products.add(row * width), corner, columns.clone());
                });
                self.finish(memory, stretches.clone(), columns);
            }
        }
        true
    }
}

impl<const SQUARE: bool> Routine for Winograd<SQUARE> {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (blocks, gave_up) = (self.blocks.tasks, AtomicBool::new(!self.filters.prepare(team)));
        team.run(blocks * self.panel_split.tasks, &|task, thread| {
            let (stretches, panels) = (self.blocks.range(task % blocks), self.panel_split.range(task / blocks));
            // SAFETY: the caller's promise; the filters are prepared, and each thread has its own scratch.
            if !gave_up.load(Relaxed) && !unsafe { self.block(memory, stretches, panels, thread) } {
                gave_up.store(true, Relaxed);
            }
        });
        // SAFETY: the direct routine was bound to the same problem.
        if gave_up.into_inner() { unsafe { self.direct.run(memory, team) } } else { Ok(()) }
    }
}
