//! The safe entry to a bound kernel.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::problem::{Memory, Problem, Routine};
use super::{Kernel, Team};
use crate::{Primitive, Result, View, ViewMut, ensure, plain};

/// A kernel for operands of known geometries.
pub struct Step {
    pub(super) kernel: Arc<Kernel>,
    pub(super) problem: Problem,
    /// `None` where the plain kernel runs.
    pub(super) routine: Option<Box<dyn Routine>>,
    /// The bytes that each operand must have, then those of the result.
    pub(super) lengths: Vec<usize>,
}

impl Step {
    /// The bytes of scratch that [`Step::run`] needs.
    pub fn scratch_bytes(&self) -> usize {
        self.problem.scratch_floats * size_of::<f32>()
    }

    /// Computes `result`. An operand that the kernel has packed may be empty.
    pub fn run(&self, operands: &[&[u8]], result: &mut [u8], scratch: &mut [u8], team: &Team) -> Result<()> {
        let Problem { types, result_type, threads, .. } = &self.problem;
        let holds = |bytes: &[u8], length: usize, size: usize| {
            length == 0 || bytes.len() >= length && bytes.as_ptr().addr() & (size - 1) == 0
        };
        let fits = operands.len() == types.len()
            && operands
                .iter()
                .zip(&self.lengths)
                .zip(types)
                .all(|((bytes, &length), dtype)| holds(bytes, length, dtype.size()))
            && holds(result, self.lengths[types.len()], result_type.size())
            && holds(scratch, self.scratch_bytes(), size_of::<f32>());
        ensure!(fits && team.threads() <= *threads, Shape, "a step was given other memory than it was bound for");
        if self.lengths[types.len()] == 0 {
            return Ok(());
        }
        let Some(routine) = &self.routine else { return self.run_plain(operands, result) };
        let mut pointers: SmallVec<[_; 16]> = operands.iter().map(|bytes| bytes.as_ptr()).collect();
        let (result, scratch) = (result.as_mut_ptr(), scratch.as_mut_ptr().cast::<f32>());
        // SAFETY: every geometry of the problem lies inside the lengths that were just checked, and the borrows keep
        // the result and the scratch apart from all else.
        unsafe {
            for staged in &self.problem.staged {
                scratch.add(staged.zeroed.start).write_bytes(0, staged.zeroed.len());
                let copy = Memory { operands: &[pointers[staged.operand]], result: scratch.cast(), scratch };
                staged.transfer.run(&copy, team)?;
                pointers[staged.operand] = scratch.cast();
            }
            routine.run(&Memory { operands: &pointers, result, scratch }, team)
        }
    }

    fn run_plain(&self, operands: &[&[u8]], result: &mut [u8]) -> Result<()> {
        let problem = &self.problem;
        let view = |i: usize| View { dtype: problem.types[i], geometry: &problem.operands[i], bytes: operands[i] };
        let result = ViewMut { dtype: problem.result_type, geometry: &problem.result, bytes: result };
        plain::run(&self.kernel.primitive, &(0..operands.len()).map(view).collect::<SmallVec<[_; 16]>>(), result)
    }

    /// The multiply-adds of the definition.
    pub fn multiply_adds(&self) -> usize {
        let (shape, count) = (|operand: usize| &self.problem.operands[operand].shape[..], self.problem.result.count());
        let from_end = |operand: usize, axis: usize| shape(operand)[shape(operand).len() - axis];
        match self.kernel.primitive {
            Primitive::MatMul { .. } => count * from_end(0, 1),
            Primitive::Conv { .. } => count * shape(1)[1..].iter().product::<usize>(),
            Primitive::Attention { .. } => {
                count / from_end(2, 1).max(1) * from_end(2, 2) * (from_end(0, 1) + from_end(2, 1))
            }
            _ => 0,
        }
    }

    /// The bytes of the operands and the result.
    pub fn bytes(&self) -> usize {
        let Problem { operands, types, result, result_type, .. } = &self.problem;
        operands
            .iter()
            .zip(types)
            .chain([(result, result_type)])
            .map(|(geometry, dtype)| geometry.count() * dtype.size())
            .sum()
    }
}

/// The kind of primitive and its shapes.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tuning, name) = (if self.routine.is_some() { "" } else { "plain " }, self.kernel.primitive.name());
        let shapes: Vec<_> = self.problem.operands.iter().map(|operand| &operand.shape).collect();
        write!(f, "{tuning}{name} {shapes:?} -> {:?}", self.problem.result.shape)
    }
}
