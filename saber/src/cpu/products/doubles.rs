//! Products and convolutions in `f64`. They serve as a reference, so a small tile that the compiler vectorizes will do.

use super::driver::Operands;
use crate::cpu::Team;
use crate::cpu::problem::{Memory, Problem, Routine, Split, pieces};
use crate::cpu::vector::*;
use crate::{Geometry, Result, Shape};

const ROWS: usize = 4;
const COLUMNS: usize = 16;
/// The rows that use a strip of the right operand while it is in cache.
const BAND_ROWS: usize = 64;

struct Doubles {
    isa: Isa,
    operands: Operands,
    /// The positions of the right operand, which is dense, and of the result.
    starts: [usize; 2],
    depth: usize,
    columns: usize,
    /// Over the strips of each band of each matrix.
    split: Split,
}

/// The first `leading` axes of `right` number its matrices, the last one the columns, and the others the rows.
pub(super) fn bind(
    problem: &mut Problem,
    operands: Operands,
    right: Geometry,
    leading: usize,
) -> Result<Box<dyn Routine>> {
    let last = right.rank() - 1;
    let (depth, columns, is_dense) =
        (right.shape[leading..last].iter().product::<usize>(), right.shape[last], right.is_dense());
    problem.operands[1] = right;
    if !is_dense {
        problem.stage(1, &(0..=last).collect::<Shape>())?;
    }
    let units = operands.matrices * operands.rows.div_ceil(BAND_ROWS) * columns.div_ceil(COLUMNS);
    let split = Split::new(units, problem.result.count().saturating_mul(depth) / 4, problem.threads);
    let starts = [problem.operands[1].offset, problem.result.offset];
    Ok(Box::new(Doubles { isa: problem.isa, operands, starts, depth, columns, split }))
}

impl Doubles {
    /// Computes `WIDTH` columns of up to [`ROWS`] rows of one matrix.
    #[inline(always)]
    unsafe fn tile<const WIDTH: usize>(
        &self,
        memory: &Memory<'_>,
        matrix: usize,
        rows: std::ops::Range<usize>,
        column: usize,
    ) {
        let Operands { left, runs, skipped, right, side_by_side, pitch, .. } = &self.operands;
        let first = matrix * self.operands.rows;
        let left: [_; ROWS] = std::array::from_fn(|row| {
            memory.operands[0]
                .cast::<f64>()
                .wrapping_offset(left.position(first + (rows.start + row).min(rows.end - 1)))
        });
        let start = self.starts[0] + (right.position(matrix) as usize * self.depth + skipped) * self.columns + column;
        let (mut right, mut sums) = (memory.operands[1].cast::<f64>().wrapping_add(start), [[0.0; WIDTH]; ROWS]);
        let corner = if *side_by_side { matrix * self.columns } else { first * pitch };
        // SAFETY: the caller's promise.
        unsafe {
            for run in runs {
                for k in run.offset..run.offset + run.length as isize {
                    let weights = *right.cast::<[f64; WIDTH]>();
                    for (sums, left) in sums.iter_mut().zip(left) {
                        let factor = *left.wrapping_offset(k);
                        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += factor * weight);
                    }
                    right = right.wrapping_add(self.columns);
                }
            }
            for (row, sums) in rows.zip(sums) {
                *memory.result.cast::<f64>().add(self.starts[1] + corner + row * pitch + column).cast() = sums;
            }
        }
    }
}

impl Routine for Doubles {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (height, strips) = (self.operands.rows, self.columns.div_ceil(COLUMNS));
        let bands = height.div_ceil(BAND_ROWS);
        self.split.run(team, |units, _| {
            dispatch!(self.isa, _simd => for unit in units {
                let (matrix, top, left) = (unit / strips / bands, unit / strips % bands * BAND_ROWS, unit % strips * COLUMNS);
                for rows in pieces(top..height.min(top + BAND_ROWS), ROWS) {
                    // SAFETY: the caller's promise; the rows and columns lie inside the result, and are this task's.
                    unsafe {
                        if left + COLUMNS <= self.columns {
                            self.tile::<COLUMNS>(memory, matrix, rows, left);
                        } else {
                            (left..self.columns).for_each(|column| self.tile::<1>(memory, matrix, rows.clone(), column));
                        }
                    }
                }
            })
        });
        Ok(())
    }
}
