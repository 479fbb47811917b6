//! Products with very few columns, such as a model's last layer. Their vectors lie along the depth, where they are
//! full.

use std::ops::Range;

use super::Weights;
use super::driver::Operands;
use super::panels::Panels;
use crate::Result;
use crate::cpu::Team;
use crate::cpu::maps::Epilogue;
use crate::cpu::problem::{Memory, Problem, Routine, Split, pieces};
use crate::cpu::vector::*;

const MOST_COLUMNS: usize = 4;
/// The rows that share each load of weights.
const ROWS: usize = 4;
/// The rest of an epilogue runs after this many rows.
const BAND_ROWS: usize = 256;
/// What adding up the lanes of a sum costs, in multiply-adds of vectors.
const JOINING_COST: usize = 6;

pub(super) struct Dots {
    isa: Isa,
    operands: Operands,
    /// For each vector of each run: its offset, and the lanes that it has.
    steps: Vec<(isize, usize)>,
    /// For each step, a vector for each column.
    weights: Vec<f32>,
    columns: usize,
    epilogue: Epilogue,
    result: usize,
    split: Split,
}

impl Dots {
    /// Whether this way takes fewer multiply-adds than a tile, which has one for each element of the depth.
    pub fn pays(isa: Isa, operands: &Operands, panels: &Panels, weights: &Weights) -> bool {
        let (depth, vectors) =
            (panels.depth, panels.depth / operands.tap_depth * operands.tap_depth.div_ceil(isa.lanes()));
        let fits =
            operands.matrices == 1 && panels.columns <= MOST_COLUMNS.min(isa.lanes()) && weights.singles().is_some();
        fits && 3 * panels.columns * (vectors + JOINING_COST) < 2 * depth
    }

    pub fn new(problem: &Problem, operands: Operands, panels: &Panels, packed: &Weights, epilogue: Epilogue) -> Self {
        let packed = packed.singles().expect("only such weights pay");
        let (isa, columns, mut depth) = (problem.isa, panels.columns, operands.skipped);
        let (mut steps, mut weights) = (Vec::new(), Vec::new());
        for run in &operands.runs {
            // No vector spans two taps, so the order of a sum does not depend on the strides of the input.
            for piece in pieces(0..run.length, operands.tap_depth).flat_map(|tap| pieces(tap, isa.lanes())) {
                for column in 0..columns {
                    // SAFETY: the one panel has a row for each element of the runs.
                    let weight = |k: usize| unsafe { *packed.add(panels.position(0, depth + k) + column) };
                    weights.extend(piece.clone().map(weight).chain(std::iter::repeat(0.0)).take(isa.lanes()));
                }
                steps.push((run.offset + piece.start as isize, piece.len()));
            }
            depth += run.length;
        }
        let split = Split::new(
            operands.rows,
            operands.rows.saturating_mul(columns * (steps.len() + JOINING_COST)),
            problem.threads,
        );
        Self { isa, operands, steps, weights, columns, epilogue, result: problem.result.offset, split }
    }

    #[inline(always)]
    unsafe fn rows<S: Lanes, const COLUMNS: usize>(&self, simd: S, memory: &Memory<'_>, band: Range<usize>) {
        let mut positions = [std::mem::MaybeUninit::uninit(); BAND_ROWS];
        let fused = self.epilogue.fused(memory, 0, 0);
        for (top, rows) in band.clone().step_by(ROWS).zip(self.operands.left.list(band, &mut positions).chunks(ROWS)) {
            let left: [_; ROWS] =
                std::array::from_fn(|row| memory.floats(0).wrapping_offset(rows[row.min(rows.len() - 1)]));
            let mut sums = [[simd.splat(0.0); COLUMNS]; ROWS];
            // SAFETY: the steps lie inside the rows and the weights, and the rows of the result are this task's.
            unsafe {
                for (step, &(offset, count)) in self.steps.iter().enumerate() {
                    for (left, sums) in left.iter().zip(&mut sums) {
                        let x = simd.load_first(left.offset(offset), count);
                        for (column, sum) in sums.iter_mut().enumerate() {
                            *sum = x.mul_add(
                                simd.load(self.weights.as_ptr().add((step * COLUMNS + column) * S::LANES)),
                                *sum,
                            );
                        }
                    }
                }
                for (row, sums) in (top..top + rows.len()).zip(sums) {
                    let mut totals = simd.splat(0.0);
                    for (column, sum) in sums.into_iter().enumerate().rev() {
                        totals = simd.keep_first(column + 1, simd.splat(sum.reduce_sum()), totals);
                    }
                    let totals = fused.end(simd, totals + fused.bias(simd, 0, COLUMNS), row, 0, COLUMNS);
                    simd.store_first(memory.output().add(self.result + row * self.operands.pitch), COLUMNS, totals);
                }
            }
        }
    }
}

impl Routine for Dots {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let pitch = self.operands.pitch;
        self.split.run(team, |rows, _| {
            for band in pieces(rows, BAND_ROWS) {
                // SAFETY: the caller's promise; each row belongs to one task.
                unsafe {
                    dispatch!(self.isa, simd => match self.columns {
                        1 => self.rows::<_, 1>(simd, memory, band.clone()),
                        2 => self.rows::<_, 2>(simd, memory, band.clone()),
                        3 => self.rows::<_, 3>(simd, memory, band.clone()),
                        _ => self.rows::<_, MOST_COLUMNS>(simd, memory, band.clone()),
                    });
                    self.epilogue.finish(
                        memory,
                        (memory.output().add(self.result + band.start * pitch), pitch),
                        band,
                        0..self.columns,
                    );
                }
            }
        });
        Ok(())
    }
}
