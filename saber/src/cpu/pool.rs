//! Pools over channels-last images.

use super::Team;
use super::plane::{Axis, Plane};
use super::problem::{Memory, Problem, Routine, Split};
use super::vector::*;
use crate::{Pooling, Result, Window};

/// Vectors of channels that share one walk over the taps.
const CHAINS: usize = 4;

struct Pool {
    isa: Isa,
    pooling: Pooling,
    plane: Plane,
    split: Split,
}

pub(super) fn bind(problem: &mut Problem, window: &Window, pooling: Pooling) -> Result<Option<Box<dyn Routine>>> {
    if !Plane::applies(window) {
        return Ok(None);
    }
    let plane = Plane::new(problem, window)?;
    let cycles = (problem.result.count() / 8).saturating_mul(plane.y.kernel.saturating_mul(plane.x.kernel));
    Ok(Some(Box::new(Pool {
        isa: problem.isa,
        pooling,
        split: Split::new(plane.lines, cycles, problem.threads),
        plane,
    })))
}

impl Routine for Pool {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        self.split.run(team, |lines, _| {
            dispatch!(self.isa, simd => for line in lines.clone() {
                // SAFETY: the caller's promise; each line belongs to one task.
                unsafe {
                    match (self.pooling, self.plane.channels > 2 * simd.lanes()) {
                        (Pooling::Max, true) => self.line::<_, CHAINS, true>(simd, memory, line),
                        (Pooling::Max, false) => self.line::<_, 2, true>(simd, memory, line),
                        (_, true) => self.line::<_, CHAINS, false>(simd, memory, line),
                        (_, false) => self.line::<_, 2, false>(simd, memory, line),
                    }
                }
            })
        });
        Ok(())
    }
}

impl Pool {
    /// How many taps of a window the mean counts on one axis.
    #[inline(always)]
    fn counted(&self, axis: &Axis, window: usize) -> usize {
        match self.pooling {
            Pooling::Max | Pooling::Sum => 1,
            Pooling::Mean => axis.taps(window).len(),
            Pooling::PaddedMean => {
                axis.taps_on(window, -(axis.pads[0] as isize)..(axis.input + axis.pads[1]) as isize).len()
            }
        }
    }

    #[inline(always)]
    unsafe fn line<S: Lanes, const VECTORS: usize, const IS_MAX: bool>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        line: usize,
    ) {
        let Plane { y, x, channels, result, result_pitch, .. } = self.plane;
        let (row, corner) = self.plane.locate(line);
        let (rows, counted_rows) = (y.taps(row), self.counted(&y, row));
        for column in 0..x.output {
            let factor = simd.splat(if IS_MAX { 1.0 } else { 1.0 / (counted_rows * self.counted(&x, column)) as f32 });
            let (to, columns) =
                (memory.output().wrapping_add(result + (line * x.output + column) * result_pitch), x.taps(column));
            for left in (0..channels).step_by(VECTORS * S::LANES) {
                let mut totals = [simd.splat(if IS_MAX { f32::NEG_INFINITY } else { 0.0 }); VECTORS];
                let counts: [usize; VECTORS] = std::array::from_fn(|i| channels.saturating_sub(left + i * S::LANES));
                for ky in rows.clone() {
                    for kx in columns.clone() {
                        let tap = (ky * y.dilation) as isize * y.pitch
                            + (column * x.stride + kx * x.dilation) as isize * x.pitch;
                        let from = memory.floats(0).wrapping_offset(corner + tap).wrapping_add(left);
                        for i in 0..VECTORS {
                            // SAFETY: the tap and the channels lie inside the input.
                            let value = unsafe { simd.load_first(from.wrapping_add(i * S::LANES), counts[i]) };
                            // The test for NaN is on the new value, and so off the chain of dependencies.
                            totals[i] = if IS_MAX { math::max(simd, value, totals[i]) } else { totals[i] + value };
                        }
                    }
                }
                for i in 0..VECTORS {
                    // SAFETY: the pixel and the channels lie inside the result.
                    unsafe { simd.store_first(to.wrapping_add(left + i * S::LANES), counts[i], totals[i] * factor) };
                }
            }
        }
    }
}
