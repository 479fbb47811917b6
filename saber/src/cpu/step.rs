//! The safe entry to a routine.

use std::fmt;

use smallvec::SmallVec;

use super::problem::{Memory, Routine};
use super::{Job, Team};
use crate::{Result, ensure};

/// The most operands of a step, which are listed with no allocation.
pub const MOST_OPERANDS: usize = 32;

pub(super) type Operands = SmallVec<[*const u8; MOST_OPERANDS]>;

/// What a run of bytes must be like to hold an operand.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub bytes: usize,
    pub alignment: usize,
}

impl Extent {
    pub const NOTHING: Self = Self { bytes: 0, alignment: 1 };

    #[inline]
    fn fits(self, bytes: &[u8]) -> bool {
        self.bytes == 0 || bytes.len() >= self.bytes && bytes.as_ptr().addr() & (self.alignment - 1) == 0
    }
}

/// One job, or a chain of them, ready to run.
pub struct Step {
    pub(super) routine: Box<dyn Routine>,
    pub(super) operands: Vec<Extent>,
    pub(super) result: Extent,
    pub(super) scratch_floats: usize,
    pub(super) threads: usize,
    pub(super) jobs: Vec<Job>,
}

impl Step {
    /// The bytes of scratch that [`Step::run`] needs.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_floats * size_of::<f32>()
    }

    /// Computes `result`. An operand that the kernel has packed may be empty.
    pub fn run(&self, operands: &[&[u8]], result: &mut [u8], scratch: &mut [u8], team: &Team) -> Result<()> {
        let fits = operands.len() == self.operands.len()
            && self.operands.iter().zip(operands).all(|(extent, bytes)| extent.fits(bytes))
            && self.result.fits(result)
            && Extent { bytes: self.scratch_bytes(), alignment: size_of::<f32>() }.fits(scratch);
        ensure!(fits && team.threads() <= self.threads, Shape, "a step was given other memory than it was bound for");
        // Filled in place, as collecting would move the whole list.
        let mut starts = Operands::new();
        operands.iter().for_each(|bytes| starts.push(bytes.as_ptr()));
        let memory = Memory { operands: &starts, result: result.as_mut_ptr(), scratch: scratch.as_mut_ptr().cast() };
        // SAFETY: every geometry lies inside the extents that were just checked, and the borrows keep the result and
        // the scratch apart from all else.
        unsafe { self.routine.run(&memory, team) }
    }

    /// The multiply-adds of the definitions.
    pub fn multiply_adds(&self) -> usize {
        self.jobs.iter().map(Job::multiply_adds).fold(0, usize::saturating_add)
    }

    /// The bytes of the jobs' operands and results.
    pub fn bytes(&self) -> usize {
        let operands = |job: &Job| {
            let bytes =
                |i: usize| job.kernel.packed_bytes(i).unwrap_or_else(|| job.dtype(i).bytes_of(&job.operands[i].shape));
            (0..job.operands.len()).map(bytes).sum::<usize>()
        };
        self.jobs.iter().map(|job| operands(job) + job.result.count() * job.kernel.result_type.size()).sum()
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.jobs.iter().map(Job::to_string).collect::<Vec<_>>().join("; "))
    }
}
