//! 3×3 convolutions by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.
//!
//! A 6×6 patch of input and a filter are each evaluated at 36 points. The 36 products over the channels are matrix
//! products, whose results are interpolated to 4×4 pixels. A block of patches goes through all three stages in cache.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Weights;
use super::panels::Panels;
use super::tile::{Run, Strip};
use crate::cpu::Team;
use crate::cpu::maps::{Epilogue, Fused};
use crate::cpu::plane::Plane;
use crate::cpu::problem::{Memory, Problem, Routine, Split};
use crate::cpu::vector::*;
use crate::{Buffer, Expr, Result, Window};

const OUT: usize = 4;
const IN: usize = 6;
const POINTS: usize = IN * IN;
/// The points are 0, ±A, ±B and infinity. These round several times less than the textbook's 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
/// The most patches of one block, and the fewest that pay for fetching the filters from a farther cache.
const BLOCK: Range<usize> = 24..48;
/// The floats of a block's transformed input and products, which should stay in the second-level cache.
const BLOCK_FLOATS: usize = 128 << 10;
/// The floats of weights that all cores together fetch from memory in a cycle.
const FLOATS_A_CYCLE: usize = 3;
/// A pixel's rounding error reaches its whole patch, also where its window does not. So a layer that meets a value
/// this far beyond those of trained networks, such as a mask's -1e9, infinity or NaN, is computed directly.
const LARGEST_INPUT: f32 = 16384.0;

struct Winograd {
    /// For such values, and for when there is no memory for the transformed filters.
    direct: Box<dyn Routine>,
    isa: Isa,
    plane: Plane,
    weights: Arc<Weights>,
    /// Of one point's matrix.
    panels: Panels,
    epilogue: Epilogue,
    /// The patches down and across one image.
    grid: [usize; 2],
    blocks: Split,
    panel_split: Split,
    /// The floats from one point to the next, in the transformed input and in the products.
    pitches: [usize; 2],
    scratch: usize,
}

/// Whether a convolution with these weights can be done this way.
pub(in crate::cpu) fn applies(window: &Window, groups: usize, weights: &Weights) -> bool {
    groups == 1
        && window.kernel == [3, 3]
        && window.strides == [1, 1]
        && window.dilations == [1, 1]
        && !weights.are_whole
}

/// Whether the transforms and the larger weights cost less than the multiplications that they save.
pub(super) fn pays(problem: &Problem) -> bool {
    let (&[filters, channels, 3, 3], &[images, _, height, width]) =
        (&problem.operands[1].shape[..], &problem.result.shape[..])
    else {
        return false;
    };
    let vectors = |floats: usize| floats.div_ceil(problem.isa.lanes());
    // Large images take more cycles than a 32-bit `usize` counts.
    let cycles = |places: usize, each: usize, weights: usize| {
        (places as u64 * each as u64 / problem.threads as u64)
            .max((weights * channels * filters / FLOATS_A_CYCLE) as u64)
    };
    let patches = images * height.div_ceil(OUT) * width.div_ceil(OUT);
    let direct = cycles(images * height * width, 9 * channels * vectors(filters) / 2, 9);
    let transformed = cycles(
        patches,
        POINTS * (channels + 8) * vectors(filters) / 2 + 200 * (vectors(channels) + vectors(filters)),
        POINTS,
    );
    transformed < direct
}

pub(super) fn bind(
    problem: &mut Problem,
    window: &Window,
    epilogue: &Expr,
    weights: &Arc<Weights>,
    bind_direct: impl FnOnce(&mut Problem) -> Result<Box<dyn Routine>>,
) -> Result<Box<dyn Routine>> {
    let (plane, threads) = (Plane::new(problem, window)?, problem.threads);
    let panels = Panels::new(plane.channels, weights.shape[0], problem.isa);
    let grid = [plane.y.output.div_ceil(OUT), plane.x.output.div_ceil(OUT)];
    let patches = problem.result.shape[0] * grid[0] * grid[1];
    let blocks =
        patches.div_ceil((BLOCK_FLOATS / POINTS / (panels.depth + panels.width)).clamp(BLOCK.start, BLOCK.end));
    // Threads that share a block each transform its input, but fetch only their own filters.
    let shares_filters = blocks < 2 * threads && panels.count >= threads.div_ceil(blocks) && patches < panels.columns;
    let (blocks, panel_parts) =
        if shares_filters { (patches.div_ceil(BLOCK.end), threads) } else { (blocks.next_multiple_of(threads), 1) };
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
    let scratch = problem.reserve(&[threads, POINTS, pitches[0] + pitches[1]])?;
    problem.scratch_floats = problem.scratch_floats.max(direct_floats);
    Ok(Box::new(Winograd {
        direct,
        isa: problem.isa,
        weights: weights.clone(),
        epilogue: Epilogue::new(problem, epilogue, 2, (&problem.result.shape, &[0, 2, 3, 1]), true)?,
        panel_split: Split::exactly(panels.count, panel_parts),
        scratch,
        plane,
        panels,
        grid,
        blocks,
        pitches,
    }))
}

/// Evaluates the polynomial of three taps at each point, and divides by that point's Lagrange denominator.
#[inline(always)]
fn transform_filter<S: Lanes>(simd: S, [g0, g1, g2]: [Vector<S>; 3]) -> [Vector<S>; IN] {
    let mut points = [g0 * simd.splat(1.0 / (A * A * B * B)), g2, g2, g2, g2, g2];
    for (i, (p, q)) in [(A, B), (-A, B), (B, A), (-B, A)].into_iter().enumerate() {
        points[1 + i] = g2.mul_add(simd.splat(p), g1).mul_add(simd.splat(p), g0)
            * simd.splat(1.0 / (2.0 * p * p * (p * p - q * q)));
    }
    points
}

#[inline(always)]
fn transform_input<S: Lanes>(simd: S, d: [Vector<S>; IN]) -> [Vector<S>; IN] {
    let mut points = d;
    for (i, end) in [(0, 0), (1, IN - 1)] {
        points[end] = d[i].mul_add(simd.splat(A * A * B * B), d[i + 2].mul_add(simd.splat(-A * A - B * B), d[i + 4]));
    }
    for (i, p, q) in [(1, A, B), (3, B, A)] {
        let (even, odd) = (d[2].mul_add(simd.splat(-q * q), d[4]), d[1].mul_add(simd.splat(-q * q), d[3]));
        (points[i], points[i + 1]) = (odd.mul_add(simd.splat(p), even), odd.mul_add(simd.splat(-p), even));
    }
    points
}

#[inline(always)]
fn interpolate<S: Lanes>(simd: S, m: [Vector<S>; IN]) -> [Vector<S>; OUT] {
    let (even, odd) = ([m[1] + m[2], m[3] + m[4]], [m[1] - m[2], m[3] - m[4]]);
    [
        m[0] + even[0] + even[1],
        odd[0].mul_add(simd.splat(A), odd[1] * simd.splat(B)),
        even[0].mul_add(simd.splat(A * A), even[1] * simd.splat(B * B)),
        odd[0].mul_add(simd.splat(A * A * A), odd[1].mul_add(simd.splat(B * B * B), m[5])),
    ]
}

/// Applies a transform to the columns of a square and then to its rows, and hands each result to `store`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices are positions in the square")]
fn both_ways<S: Lanes, const FROM: usize, const TO: usize>(
    simd: S,
    load: impl Fn(usize, usize) -> Vector<S>,
    transform: impl Fn([Vector<S>; FROM]) -> [Vector<S>; TO],
    store: impl Fn(usize, usize, Vector<S>),
) {
    let (mut halfway, mut line) = ([[simd.splat(0.0); TO]; FROM], [simd.splat(0.0); FROM]);
    unrolled!(column < FROM => {
        for row in 0..FROM {
            line[row] = load(row, column);
        }
        halfway[column % FROM] = transform(line);
    });
    unrolled!(row < TO => {
        for column in 0..FROM {
            line[column] = halfway[column][row % TO];
        }
        let done = transform(line);
        for column in 0..TO {
            store(row, column, done[column]);
        }
    });
}

impl Winograd {
    /// The position of a point's matrix for one panel. A panel's 36 matrices follow each other.
    fn filter_position(&self, panel: usize, point: usize) -> usize {
        POINTS * self.panels.position(panel, 0) + point * self.panels.depth * self.panels.pitch(panel)
    }

    /// Transforms the packed filters, whose panels have nine times the depth.
    fn transform_filters(&self, team: &Team) -> Result<Buffer> {
        let mut filters = Buffer::zeroed(POINTS * self.panels.floats() * size_of::<f32>())?;
        let memory =
            Memory { operands: &[self.weights.start()], result: filters.as_mut_ptr(), scratch: std::ptr::null_mut() };
        team.run(self.panels.count, &|panel, _| {
            let floats = self.panels.depth * self.panels.pitch(panel);
            let from = memory.floats(0).wrapping_add(9 * self.panels.position(panel, 0));
            let to = memory.output().wrapping_add(self.filter_position(panel, 0));
            dispatch!(self.isa, simd => for at in (0..floats).step_by(simd.lanes()) {
                both_ways(
                    simd,
                    // SAFETY: the panel holds nine matrices of whole vectors.
                    #[inline(always)] |y, x| unsafe { simd.load(from.add((3 * y + x) * floats + at)) },
                    #[inline(always)] |taps| transform_filter(simd, taps),
                    // SAFETY: the result has room for 36 of them, which are this task's alone.
                    #[inline(always)] |y, x, vector| unsafe { simd.store(to.add((IN * y + x) * floats + at), vector) },
                );
            });
        });
        Ok(filters)
    }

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
        let (first, stride, pitch) = (line * x.output + column, self.panels.columns, self.pitches[1]);
        let (height, width) = (OUT.min(y.output - line % y.output), OUT.min(x.output - column));
        let (to, fused) = (
            memory.output().wrapping_add(result + first * stride + filters.start),
            self.epilogue.fused(memory, first, filters.start),
        );
        // SAFETY: the products hold a row for this patch at each point, and only pixels of the result are written.
        unsafe {
            for filter in (0..filters.len()).step_by(S::LANES) {
                let count = filters.len() - filter;
                let bias = fused.start(simd, filter, count);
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
        let (Plane { y, x, result, .. }, stride) = (self.plane, self.panels.columns);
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
    unsafe fn block(
        &self,
        memory: &Memory<'_>,
        filters: *const f32,
        patches: Range<usize>,
        panels: Range<usize>,
        inputs: *mut f32,
    ) -> bool {
        let (Panels { depth, width, tile_rows, .. }, products) =
            (self.panels, inputs.wrapping_add(POINTS * self.pitches[0]));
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
                let (columns, pitch) = (self.panels.columns_of(panel), self.panels.pitch(panel));
                for point in 0..POINTS {
                    let start = filters.add(self.filter_position(panel, point));
                    let strip = Strip {
                        left: inputs.add(point * self.pitches[0]),
                        rows: &rows[..patches.len()],
                        runs: &[Run { offset: 0, length: depth }],
                        panel: start,
                        columns: columns.len(),
                        result: products.add(point * self.pitches[1]),
                        stride: width,
                        resumes: false,
                        fused: Fused::default(),
                        ahead: Strip::prefetch(
                            start.wrapping_add(depth * pitch).cast(),
                            pitch * size_of::<f32>(),
                            patches.len().div_ceil(tile_rows),
                        ),
                    };
                    strip.multiply(self.isa);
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
        let (blocks, each) = (self.blocks.tasks, POINTS * (self.pitches[0] + self.pitches[1]));
        let filters = self.weights.winograd.get_or_init(|| self.transform_filters(team).ok());
        let gave_up = AtomicBool::new(filters.is_none());
        if let Some(filters) = filters {
            team.run(blocks * self.panel_split.tasks, &|task, thread| {
                let (patches, panels) = (self.blocks.range(task % blocks), self.panel_split.range(task / blocks));
                let own = memory.scratch().wrapping_add(self.scratch + thread * each);
                // SAFETY: the caller's promise; each thread has its own part of the scratch.
                if !unsafe { self.block(memory, filters.as_ptr().cast(), patches, panels, own) } {
                    gave_up.store(true, Relaxed);
                }
            });
        }
        // SAFETY: the direct routine was bound to the same problem.
        if gave_up.into_inner() { unsafe { self.direct.run(memory, team) } } else { Ok(()) }
    }
}
