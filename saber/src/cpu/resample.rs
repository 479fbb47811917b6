//! Weighted sums of slices along one axis, in one pass over the result.

use std::ops::Range;

use super::Team;
use super::problem::{Memory, Problem, Routine, Split, pieces};
use super::rows::{Rows, align, columns, memory_order};
use super::vector::*;
use crate::plain::resolve_index;
use crate::{Geometry, Result};

/// The taps that are summed in registers: all those of a cubic filter.
const TAPS: usize = 4;

/// The lines that share each reading of the tables, where a slice is one element.
const LINES: usize = 8;

/// The data or the result.
struct Side {
    /// Over the axes that lie outside the resampled one in memory, and over all but the last of those inside.
    outer: Rows,
    inner: Rows,
    stride: isize,
}

struct Resample {
    isa: Isa,
    sides: [Side; 2],
    /// The offset and the strides of the indices and of the weights.
    tables: [[isize; 3]; 2],
    /// Their taps and positions.
    entries: (usize, usize),
    /// The size of the axis in the data.
    size: usize,
    /// The rows of a slice, and their length.
    slice: [usize; 2],
    /// Whether a slice is one element, and there are lines enough to take several at a time.
    by_lines: bool,
    /// Over those lines, or else over the slices of the result.
    split: Split,
}

pub(super) fn bind(problem: &mut Problem, axis: usize) -> Result<Box<dyn Routine>> {
    let mut order = memory_order(&problem.result);
    order.insert_many(0, (!order.contains(&axis)).then_some(axis));
    let (outer, inner) = order.split_at(order.iter().position(|&other| other == axis).unwrap_or(0));
    if let Some(&last) = inner[1..].last() {
        problem.make_contiguous(0, last)?;
    }
    let both = [&problem.result, &problem.operands[0]];
    let mut slices = both.map(|geometry| Geometry { offset: 0, ..geometry.permuted(inner[1..].iter().copied()) });
    align(&mut slices);
    if slices.iter().any(|slice| columns(slice).1 != 1) {
        slices.iter_mut().for_each(|slice| {
            slice.shape.push(1);
            slice.strides.push(1);
        });
    }
    let sides = [1, 0].map(|i| Side {
        outer: Rows::over(&both[i].permuted(outer.iter().copied()), 0..outer.len()),
        inner: Rows::of(&slices[i]),
        stride: both[i].strides[axis],
    });
    let (count, length) = (problem.result.count(), columns(&slices[0]).0);
    let tables = [&problem.operands[1], &problem.operands[2]]
        .map(|table| [table.offset as isize, table.strides[0], table.strides[1]]);
    let entries = (problem.operands[1].shape[0], problem.operands[1].shape[1]);
    let by_lines = slices[0].count() == 1 && count / entries.1 >= LINES / 2;
    let split = Split::new(
        count / if by_lines { entries.1 } else { slices[0].count() },
        (count / length.min(8)).saturating_mul(entries.0),
        problem.threads,
    );
    let (size, slice) = (problem.operands[0].shape[axis], [slices[0].count() / length, length]);
    Ok(Box::new(Resample { isa: problem.isa, sides, tables, entries, size, slice, by_lines, split }))
}

impl Resample {
    /// The offset in the data and the weight of one tap, which must lie inside the tables.
    #[inline(always)]
    unsafe fn tap(&self, memory: &Memory<'_>, tap: usize, position: usize) -> Result<(isize, f32)> {
        let entry = |[start, down, across]: [isize; 3]| start + tap as isize * down + position as isize * across;
        let (index, weight) = (entry(self.tables[0]), entry(self.tables[1]));
        // SAFETY: the caller's promise.
        let (index, weight) =
            unsafe { (*memory.operands[1].cast::<i64>().offset(index), *memory.floats(2).offset(weight)) };
        Ok((resolve_index(index, self.size)? as isize * self.sides[0].stride, weight))
    }

    /// Resamples the innermost axis, some lines at a time.
    #[inline(always)]
    unsafe fn lines(&self, memory: &Memory<'_>, lines: Range<usize>) -> Result<()> {
        let (taps, positions) = self.entries;
        let data = memory.floats(0);
        for lines in pieces(lines, LINES) {
            // The last line fills up the batch, and is written more than once.
            let [from, to] = self.sides.each_ref().map(|side| -> [_; LINES] {
                std::array::from_fn(|i| side.outer.position((lines.start + i).min(lines.end - 1)))
            });
            for position in 0..positions {
                let mut sums = [0.0; LINES];
                // SAFETY: each index is checked, and the lines are this task's.
                unsafe {
                    for tap in 0..taps {
                        let (offset, weight) = self.tap(memory, tap, position)?;
                        for i in 0..LINES {
                            sums[i] += weight * *data.offset(offset + from[i]);
                        }
                    }
                    let result = memory.output().wrapping_offset(position as isize * self.sides[1].stride);
                    for i in 0..LINES {
                        *result.wrapping_offset(to[i]) = sums[i];
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn slices<S: Lanes>(&self, simd: S, memory: &Memory<'_>, slices: Range<usize>) -> Result<()> {
        let ([data, result], [rows, length]) = (&self.sides, self.slice);
        let (taps, positions) = self.entries;
        for line in slices.start / positions..slices.end.div_ceil(positions) {
            let (from, to) = (data.outer.position(line), result.outer.position(line));
            for position in slices.start.saturating_sub(line * positions)..positions.min(slices.end - line * positions)
            {
                for taps in pieces(0..taps, TAPS) {
                    let mut sources = [(memory.floats(0), 0.0); TAPS];
                    // SAFETY: the entries lie inside the tables, each index is checked, and the slice is this task's.
                    unsafe {
                        for (source, tap) in sources.iter_mut().zip(taps.clone()) {
                            let (offset, weight) = self.tap(memory, tap, position)?;
                            *source = (source.0.offset(from + offset), weight);
                        }
                        for row in 0..rows {
                            let read = data.inner.position(row);
                            let to = memory
                                .output()
                                .offset(to + position as isize * result.stride + result.inner.position(row));
                            for_each_vector!(S::LANES, length, |at, count| {
                                let mut sum =
                                    if taps.start > 0 { simd.load_first(to.add(at), count) } else { simd.splat(0.0) };
                                for &(from, weight) in &sources[..taps.len()] {
                                    sum = simd
                                        .load_first(from.offset(read).add(at), count)
                                        .mul_add(simd.splat(weight), sum);
                                }
                                simd.store_first(to.add(at), count, sum);
                            });
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

impl Routine for Resample {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        // SAFETY: the caller's promise.
        self.split.try_run(team, |units, _| unsafe {
            dispatch!(self.isa, simd => if self.by_lines { self.lines(memory, units) } else { self.slices(simd, memory, units) })
        })
    }
}
