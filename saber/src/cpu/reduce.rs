//! Sums, means and extremes of `f32` over any axes.

use super::Team;
use super::problem::{Memory, Problem, Routine, Split, pieces};
use super::rows::{Rows, memory_order};
use super::vector::*;
use crate::{Geometry, Reduction, Result};

/// Independent sums in flight, which hide the latency of an addition.
const CHAINS: usize = 4;
/// A longer sum is done in parts of about this many rows or vectors, which threads share and which round less.
const PART: usize = 256;
/// Rows of more floats than this are read a few at a time, as streams that the CPU can fetch ahead.
const WIDE: usize = 512;
const STREAMS: usize = 8;

/// The operand as `[outer, length, inner]`, with the middle axis reduced.
struct Reduce {
    isa: Isa,
    reduction: Reduction,
    operand: Rows,
    result: Rows,
    length: (usize, isize),
    /// Contiguous in the operand and the result.
    inner: usize,
    /// The parts of the reduced axis, and the place of their results.
    parts: (Split, usize),
    splits: [Split; 2],
}

pub(super) fn bind(problem: &mut Problem, reduction: Reduction, axes: &[usize]) -> Result<Box<dyn Routine>> {
    let (kept, length) = (memory_order(&problem.result), problem.operands[0].count() / problem.result.count());
    let mut reduced = memory_order(&problem.operands[0]);
    reduced.retain(|axis| axes.contains(axis));
    let over =
        |geometry: &Geometry, axes: &[usize]| Rows::over(&geometry.permuted(axes.iter().copied()), 0..axes.len());
    let contiguous = |x: &Geometry, axes: &[usize]| x.permuted(axes.iter().copied()).is_dense();
    let inner_axes = |problem: &Problem| {
        let first = (0..kept.len())
            .find(|&i| contiguous(&problem.operands[0], &kept[i..]) && contiguous(&problem.result, &kept[i..]));
        first.filter(|_| !contiguous(&problem.operands[0], &reduced) || length == 1).unwrap_or(kept.len())
    };
    let x = &problem.operands[0];
    if !over(x, &reduced).is_even() || inner_axes(problem) == kept.len() && !contiguous(x, &reduced) {
        problem.stage(0, &[&kept[..], &reduced].concat())?;
    }
    let (outer_axes, inner_axes) = kept.split_at(inner_axes(problem));
    let inner: usize = inner_axes.iter().map(|&axis| problem.result.shape[axis]).product();
    let (outer, cycles) = (problem.result.count() / inner, problem.operands[0].count() / 8);
    let wanted = if inner == 1 { length / (PART * MOST_LANES) } else { length / PART };
    let shared = Split::new(length, cycles, problem.threads).tasks.min(problem.threads) / outer;
    let parts = Split::exactly(length, wanted.max(shared).next_multiple_of(shared.max(1)));
    let partial = if parts.tasks > 1 { problem.reserve(&[outer, parts.tasks, inner])? } else { 0 };
    let splits = [
        Split::new(outer * parts.tasks, cycles, problem.threads),
        Split::new(outer, outer * parts.tasks * inner / 8, problem.threads),
    ];
    let x = &problem.operands[0];
    let (operand, result, length) =
        (over(x, outer_axes), over(&problem.result, outer_axes), (length, over(x, &reduced).stride()));
    Ok(Box::new(Reduce {
        isa: problem.isa,
        reduction,
        operand,
        result,
        length,
        inner,
        parts: (parts, partial),
        splits,
    }))
}

impl Routine for Reduce {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let ((length, stride), (parts, partial), inner) = (self.length, self.parts, self.inner);
        let divisor = if self.reduction == Reduction::Mean { length as f32 } else { 1.0 };
        let partial = |unit: usize| memory.scratch().wrapping_add(partial + unit * inner);
        let result = |row: usize| memory.output().wrapping_offset(self.result.position(row));
        self.splits[0].run(team, |units, _| {
            for unit in units {
                let (row, part) = (unit / parts.tasks, parts.range(unit % parts.tasks));
                let from = memory.floats(0).wrapping_offset(self.operand.position(row) + part.start as isize * stride);
                let to = if parts.tasks > 1 { (partial(unit), 1.0) } else { (result(row), divisor) };
                // SAFETY: the part lies inside the operand, and each unit has a target of its own.
                unsafe { self.reduce(from, (part.len(), stride), to) };
            }
        });
        if parts.tasks > 1 {
            // SAFETY: the first phase filled the scratch.
            let join = |row: usize| unsafe {
                self.reduce(partial(row * parts.tasks), (parts.tasks, inner as isize), (result(row), divisor))
            };
            self.splits[1].run(team, |rows, _| rows.for_each(join));
        }
        Ok(())
    }
}

impl Reduce {
    unsafe fn reduce(&self, from: *const f32, length: (usize, isize), to: (*mut f32, f32)) {
        // SAFETY: the caller's promise.
        dispatch!(self.isa, simd => unsafe {
            match self.reduction {
                Reduction::Max => self.fold(simd, from, length, to, (f32::NEG_INFINITY, #[inline(always)] |a, b| math::max(simd, a, b))),
                Reduction::Min => self.fold(simd, from, length, to, (f32::INFINITY, #[inline(always)] |a, b| math::min(simd, a, b))),
                _ => self.fold(simd, from, length, to, (0.0, #[inline(always)] |a, b| a + b)),
            }
        });
    }

    #[inline(always)]
    unsafe fn fold<S: Lanes>(
        &self,
        simd: S,
        from: *const f32,
        (length, stride): (usize, isize),
        (to, divisor): (*mut f32, f32),
        (neutral, join): (f32, impl Fn(Vector<S>, Vector<S>) -> Vector<S>),
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.inner == 1 {
                *to = fold_row(
                    simd,
                    from,
                    length,
                    neutral,
                    #[inline(always)]
                    |x| x,
                    join,
                ) / divisor;
                return;
            }
            let band = if self.inner > WIDE { STREAMS } else { length };
            for rows in pieces(0..length, band) {
                for left in (0..self.inner).step_by(CHAINS * S::LANES) {
                    let mut totals = [simd.splat(neutral); CHAINS];
                    let counts: [usize; CHAINS] =
                        std::array::from_fn(|i| self.inner.saturating_sub(left + i * S::LANES));
                    let to = |i: usize| to.wrapping_add(left + i * S::LANES);
                    for i in 0..if rows.start > 0 { CHAINS } else { 0 } {
                        totals[i] = simd.load_first(to(i), counts[i]);
                    }
                    for row in rows.clone() {
                        for i in 0..CHAINS {
                            let from = from.offset(row as isize * stride).wrapping_add(left + i * S::LANES);
                            totals[i] = join(totals[i], simd.load_first(from, counts[i]));
                        }
                    }
                    for i in 0..CHAINS {
                        simd.store_first(
                            to(i),
                            counts[i],
                            if rows.end == length { totals[i] / simd.splat(divisor) } else { totals[i] },
                        );
                    }
                }
            }
        }
    }
}

/// Joins `map` of each of `length` floats.
///
/// # Safety
/// They must be readable at `from`.
#[inline(always)]
pub(super) unsafe fn fold_row<S: Lanes>(
    simd: S,
    from: *const f32,
    length: usize,
    neutral: f32,
    map: impl Fn(Vector<S>) -> Vector<S>,
    join: impl Fn(Vector<S>, Vector<S>) -> Vector<S>,
) -> f32 {
    let (neutral, whole) = (simd.splat(neutral), length / (CHAINS * S::LANES) * CHAINS * S::LANES);
    let mut totals = [neutral; CHAINS];
    for at in (0..whole).step_by(CHAINS * S::LANES) {
        for (i, total) in totals.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *total = join(*total, map(unsafe { simd.load(from.add(at + i * S::LANES)) }));
        }
    }
    let mut total = join(join(totals[0], totals[1]), join(totals[2], totals[3]));
    for_each_vector!(S::LANES, length - whole, |at, count| {
        // SAFETY: the caller's promise.
        let mapped = map(unsafe { simd.load_first(from.add(whole + at), count) });
        total = join(total, if count < S::LANES { simd.keep_first(count, mapped, neutral) } else { mapped });
    });
    // Each round joins the two halves of what is left.
    for _ in 0..S::LANES.ilog2() {
        total = join(total.zip_low(total), total.zip_high(total));
    }
    total.as_slice()[0]
}
