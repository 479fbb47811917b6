//! What a routine is told when it is bound, and what it is given when it runs.

use std::ops::Range;
use std::sync::OnceLock;

use super::rows::{Rows, columns};
use super::step::Operands;
use super::transfer::copy;
use super::vector::MOST_LANES;
use super::{Isa, Team};
use crate::{DataType, Geometry, Result, Shape, element_count, ensure};

/// A task should be worth at least this many cycles: handing one to another core costs several hundred.
const LEAST_TASK_CYCLES: usize = 4000;
/// More tasks for each thread even out slow threads, and each costs a claim.
const TASKS_PER_THREAD: usize = 4;

/// Code that is fitted to one [`Problem`].
pub(super) trait Routine: Send + Sync {
    /// # Safety
    /// `memory` must hold the problem's operands, result and scratch, and `team` have no more threads than it.
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()>;
}

/// The start of each run of elements. Threads write to separate parts of the result and the scratch.
pub(super) struct Memory<'a> {
    pub operands: &'a [*const u8],
    pub result: *mut u8,
    pub scratch: *mut f32,
}

// SAFETY: the pointers are only used by routines, which keep their threads' writes apart.
unsafe impl Sync for Memory<'_> {}

impl Memory<'_> {
    #[inline]
    pub fn floats(&self, operand: usize) -> *const f32 {
        self.operands[operand].cast()
    }

    #[inline]
    pub fn output(&self) -> *mut f32 {
        self.result.cast()
    }

    #[inline]
    pub fn scratch(&self) -> *mut f32 {
        self.scratch
    }
}

/// A part of the scratch for each thread.
#[derive(Clone, Copy)]
pub(super) struct OwnScratch {
    start: usize,
    pub pitch: usize,
}

impl OwnScratch {
    /// A core fetches past the end of what it walks through, and would take those lines from the next thread.
    const GAP: usize = 1024;

    pub fn new(start: usize, floats: usize) -> Self {
        Self { start, pitch: floats.next_multiple_of(MOST_LANES) + Self::GAP }
    }

    #[inline]
    pub fn of(self, memory: &Memory<'_>, thread: usize) -> *mut f32 {
        memory.scratch.wrapping_add(self.start + thread * self.pitch)
    }
}

/// Operands whose shapes are known to fit a primitive, and a result that is not empty.
pub(super) struct Problem {
    pub isa: Isa,
    pub threads: usize,
    pub operands: Vec<Geometry>,
    pub types: Vec<DataType>,
    pub result: Geometry,
    pub result_type: DataType,
    /// That of the first operand, if the primitive multiplies codes.
    pub zero_point: Option<ZeroPoint>,
    /// Copies that run first.
    pub staged: Vec<Staged>,
    pub scratch_floats: usize,
}

/// An operand that the routine reads from a copy in the scratch.
pub(super) struct Staged {
    pub operand: usize,
    pub copy: Box<dyn Routine>,
    /// The copy's floats of the scratch, if it has margins to be filled.
    pub filled: Range<usize>,
    /// What fills them in place of zeros.
    pub filler: Option<ZeroPoint>,
}

/// The position of the zero point of codes in their third operand.
#[derive(Clone, Copy)]
pub(super) struct ZeroPoint(pub usize);

impl ZeroPoint {
    /// # Safety
    /// `memory` must hold the operands.
    #[inline]
    pub unsafe fn read(self, memory: &Memory<'_>) -> u8 {
        // SAFETY: the caller's promise.
        unsafe { *memory.operands[2].add(self.0) }
    }
}

/// A routine that reads some operands from copies.
struct AfterCopies(Vec<Staged>, Box<dyn Routine>);

impl Routine for AfterCopies {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (mut operands, scratch) = (Operands::from_slice(memory.operands), memory.scratch);
        // SAFETY: the caller's promise; each copy has its own part of the scratch.
        unsafe {
            for Staged { operand, copy, filled, filler } in &self.0 {
                scratch.add(filled.start).write_bytes(filler.map_or(0, |filler| filler.read(memory)), filled.len());
                copy.run(&Memory { operands: &[operands[*operand]], result: scratch.cast(), scratch }, team)?;
                operands[*operand] = scratch.cast();
            }
            self.1.run(&Memory { operands: &operands, ..*memory }, team)
        }
    }
}

impl Problem {
    /// The routine with its staged copies before it, and the floats of scratch that they need.
    pub fn finish(self, routine: Box<dyn Routine>) -> (Box<dyn Routine>, usize) {
        (
            if self.staged.is_empty() { routine } else { Box::new(AfterCopies(self.staged, routine)) },
            self.scratch_floats,
        )
    }

    /// Reserves scratch for floats of this shape, and gives its start.
    pub fn reserve(&mut self, shape: &[usize]) -> Result<usize> {
        let start = self.scratch_floats;
        self.scratch_floats = element_count(&[start + element_count(shape)?.next_multiple_of(MOST_LANES)])?;
        Ok(start)
    }

    /// Reserves `floats` of scratch for each thread.
    pub fn reserve_each(&mut self, floats: usize) -> Result<OwnScratch> {
        let own = OwnScratch::new(self.scratch_floats, floats);
        self.reserve(&[self.threads, own.pitch]).map(|_| own)
    }

    /// Has an operand copied to the scratch, with its axes nested in `order`.
    pub fn stage(&mut self, operand: usize, order: &[usize]) -> Result<()> {
        let shape = self.operands[operand].shape.clone();
        self.stage_padded(operand, order, &shape, &[])
    }

    /// The same into a tensor of the shape `padded`, at the position `starts`. The rest of it counts as zero.
    pub fn stage_padded(&mut self, operand: usize, order: &[usize], padded: &[usize], starts: &[usize]) -> Result<()> {
        let (dtype, count) = (self.types[operand], element_count(padded)?);
        let floats = dtype.bytes_of(&[count]).div_ceil(size_of::<f32>());
        let start = self.reserve(&[floats])?;
        let whole = Geometry { offset: start * size_of::<f32>() / dtype.size(), ..Geometry::nested(padded, order) };
        let source = std::mem::replace(&mut self.operands[operand], whole.clone());
        let filled = start..start + if source.shape == whole.shape { 0 } else { floats };
        let inside = starts
            .iter()
            .enumerate()
            .fold(whole, |inside, (axis, &start)| inside.narrowed(axis, start, source.shape[axis]));
        let inside = Geometry { shape: source.shape.clone(), ..inside };
        let (copy, filler) =
            (copy(&source, &inside, dtype, self.isa, self.threads), self.zero_point.filter(|_| operand == 0));
        self.staged.push(Staged { operand, copy, filled, filler });
        Ok(())
    }

    /// Stages an operand unless neighbours along `axis` lie side by side.
    pub fn make_contiguous(&mut self, operand: usize, axis: usize) -> Result<()> {
        let geometry = &self.operands[operand];
        if geometry.shape[axis] == 1 || geometry.strides[axis] == 1 {
            return Ok(());
        }
        self.stage(operand, &innermost(geometry.rank(), axis))
    }

    /// The result with `axis` moved to the end, which must leave rows that are evenly spaced; and that spacing.
    pub fn spaced_result_rows(&self, axis: usize) -> Result<(Geometry, usize)> {
        let result = self.result.permuted(innermost(self.result.rank(), axis));
        let (rows, (length, step)) = (Rows::of(&result), columns(&result));
        ensure!(
            rows.is_even() && rows.stride() >= 0 && step == 1,
            Shape,
            "the result is not laid out as the kernel asked"
        );
        Ok((result, length.max(rows.stride() as usize)))
    }

    /// The result with `axis` moved to the end, which must leave it dense.
    pub fn result_rows(&self, axis: usize) -> Result<Geometry> {
        let rows = self.result.permuted(innermost(self.result.rank(), axis));
        ensure!(rows.is_dense(), Shape, "the result is not laid out as the kernel asked");
        Ok(rows)
    }
}

/// The order of `rank` axes with `axis` moved to the end.
pub(super) fn innermost(rank: usize, axis: usize) -> Shape {
    (0..rank).filter(|&other| other != axis).chain([axis]).collect()
}

/// `range` in pieces of `length`, and what is left.
pub(super) fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(length).map(move |first| first..range.end.min(first + length))
}

/// `units` of equal work, cut into tasks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    units: usize,
    pub tasks: usize,
}

impl Split {
    /// As many tasks as pay off for work of about `cycles` in all.
    pub fn new(units: usize, cycles: usize, threads: usize) -> Self {
        let worthwhile = (cycles / LEAST_TASK_CYCLES).min(if threads == 1 { 1 } else { threads * TASKS_PER_THREAD });
        let even = if worthwhile > threads { worthwhile / threads * threads } else { worthwhile };
        Self::exactly(units, even)
    }

    pub fn exactly(units: usize, tasks: usize) -> Self {
        Self { units, tasks: tasks.min(units).max(1) }
    }

    #[inline]
    pub fn range(self, task: usize) -> Range<usize> {
        let bound = |task: usize| (task as u64 * self.units as u64 / self.tasks as u64) as usize;
        bound(task)..bound(task + 1)
    }

    /// The same as [`Split::run`] for work that can fail, giving one of its errors.
    pub fn try_run(self, team: &Team, work: impl Fn(Range<usize>, usize) -> Result<()> + Sync) -> Result<()> {
        let failure = OnceLock::new();
        self.run(team, |units, thread| work(units, thread).unwrap_or_else(|error| _ = failure.set(error)));
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Calls `work` with each task's units and the number of its thread.
    #[inline]
    pub fn run(self, team: &Team, work: impl Fn(Range<usize>, usize) + Sync) {
        team.run(self.tasks, &|task, thread| work(self.range(task), thread));
    }
}
