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
        self.split.run(team, |lines, _| dispatch!(self.isa, simd => for line in lines.clone() {
            // SAFETY: the caller's promise; each line belongs to one task.
            unsafe {
                match self.pooling {
                    Pooling::Max => self.line(simd, memory, line, f32::NEG_INFINITY, #[inline(always)] |a, b| math::max(simd, a, b)),
                    _ => self.line(simd, memory, line, 0.0, #[inline(always)] |a, b| a + b),
                }
            }
        }));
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
    unsafe fn line<S: Lanes>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        line: usize,
        neutral: f32,
        join: impl Fn(Vector<S>, Vector<S>) -> Vector<S>,
    ) {
        let Plane { ref y, ref x, channels, .. } = self.plane;
        let (row, corner) = self.plane.locate(line);
        for column in 0..x.output {
            let factor = simd.splat(1.0 / (self.counted(y, row) * self.counted(x, column)) as f32);
            let to =
                memory.output().wrapping_add(self.plane.result + (line * x.output + column) * self.plane.result_pitch);
            for left in (0..channels).step_by(CHAINS * S::LANES) {
                let mut totals = [simd.splat(neutral); CHAINS];
                let counts: [usize; CHAINS] = std::array::from_fn(|i| channels.saturating_sub(left + i * S::LANES));
                for ky in y.taps(row) {
                    for kx in x.taps(column) {
                        let tap = (ky * y.dilation) as isize * y.pitch
                            + (column * x.stride + kx * x.dilation) as isize * x.pitch;
                        let from = memory.floats(0).wrapping_offset(corner + tap).wrapping_add(left);
                        for i in 0..CHAINS {
                            // SAFETY: the tap and the channels lie inside the input.
                            totals[i] =
                                join(totals[i], unsafe { simd.load_first(from.wrapping_add(i * S::LANES), counts[i]) });
                        }
                    }
                }
                for i in 0..CHAINS {
                    // SAFETY: the pixel and the channels lie inside the result.
                    unsafe { simd.store_first(to.wrapping_add(left + i * S::LANES), counts[i], totals[i] * factor) };
                }
            }
        }
    }
}
