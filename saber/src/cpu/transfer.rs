//! Strided copies on all threads. Transposes of 32-bit elements are done in registers.

use std::ops::Range;

use super::problem::{Memory, Routine, Split, innermost};
use super::rows::{Rows, align, columns, memory_order};
use super::vector::*;
use super::{Isa, Team};
use crate::{DataType, Geometry, Result, View, ViewMut};

/// A long row is copied in pieces of this many elements, so that threads can share it.
const PIECE: usize = 4096;
/// A transpose is done in bands of this many columns, which keeps the lines that it reads in the first-level cache.
const BAND: usize = 64;
/// The same where the lines lie a multiple of `ALIASED` elements apart, and so share a few sets of that cache.
const NARROW_BAND: usize = 16;
const ALIASED: isize = 128;

/// Rows of fewer elements are not worth a vector.
const SHORT: usize = 4;

/// The channels of most pictures.
const COLOURS: usize = 3;

/// The routine that copies between two geometries of one shape.
pub(super) fn copy(from: &Geometry, to: &Geometry, dtype: DataType, isa: Isa, threads: usize) -> Box<dyn Routine> {
    if dtype.size() == size_of::<f32>() {
        return Box::new(Transfer::new(from, to, isa, threads));
    }
    let mut both = [from.clone(), to.clone()];
    // The parts of a target that runs backwards would not start at their offsets.
    let outermost = memory_order(to).first().copied().filter(|_| to.strides.iter().all(|&stride| stride >= 0));
    let axis = outermost.unwrap_or_else(|| {
        both.iter_mut().for_each(|geometry| _ = (geometry.shape.insert(0, 1), geometry.strides.insert(0, 0)));
        0
    });
    let per_cycle = if from.strides.iter().zip(&to.strides).any(|strides| strides == (&1, &1)) { 8 } else { 1 };
    let split = Split::new(both[1].shape[axis], to.count() / per_cycle, threads);
    let part = |task: usize| {
        let range = split.range(task);
        let [from, to] = both.clone().map(|geometry| geometry.narrowed(axis, range.start, range.len()));
        let start = if outermost.is_some() { to.offset } else { 0 };
        (from, start, Geometry { offset: to.offset - start, ..to })
    };
    Box::new(OtherSizes { dtype, parts: (0..split.tasks).map(part).collect() })
}

/// A copy of elements of any other size, in parts: the source of each, and its target from a position on.
struct OtherSizes {
    dtype: DataType,
    parts: Vec<(Geometry, usize, Geometry)>,
}

impl Routine for OtherSizes {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (dtype, tasks) = (self.dtype, self.parts.len());
        Split::exactly(tasks, tasks).try_run(team, |task, _| {
            let (from, start, to) = &self.parts[task.start];
            let length = |geometry: &Geometry| geometry.extent().unwrap_or(0) * dtype.size();
            // SAFETY: the caller's promise; the target's axes are nested, so no two parts share a run.
            let (source, target) = unsafe {
                (
                    std::slice::from_raw_parts(memory.operands[0], length(from)),
                    std::slice::from_raw_parts_mut(memory.result.add(start * dtype.size()), length(to)),
                )
            };
            crate::copy(View { dtype, geometry: from, bytes: source }, ViewMut { dtype, geometry: to, bytes: target })
        })
    }
}

/// A copy of 32-bit elements.
pub(super) struct Transfer {
    isa: Isa,
    from: Rows,
    to: Rows,
    /// The length of the target's finest axis, and its strides in the source and in the target.
    columns: (usize, isize, isize),
    /// The length of the source's finest axis, if that is another one, and its stride in the target.
    crossing: Option<(usize, isize)>,
    /// The units that a row, or a plane of a transpose, is cut into.
    pieces: usize,
    split: Split,
    units: usize,
}

impl Transfer {
    pub fn new(from: &Geometry, to: &Geometry, isa: Isa, threads: usize) -> Self {
        let mut both = [to.clone(), from.clone()];
        align(&mut both);
        // A few elements make a poor inner loop, so a longer axis takes their place, unless that makes a transpose.
        let (rank, sizes) = (both[0].rank(), both[0].shape.clone());
        let long = (0..rank - 1).rfind(|&axis| sizes[axis] >= BAND && sizes[rank - 1] < SHORT);
        if let Some(long) = long.filter(|&axis| both[1].strides[axis] != 1) {
            both = both.map(|geometry| geometry.permuted(innermost(rank, long)));
        }
        let [mut to, mut from] = both;
        let ((length, read), (_, written)) = (columns(&from), columns(&to));
        let finest = (0..from.rank() - 1).rfind(|&axis| from.strides[axis] == 1 && read != 1 && written == 1);
        let crossing = finest.map(|axis| {
            // Axes that continue the finest one on both sides make the transpose longer.
            let mut size = std::mem::replace(&mut from.shape[axis], 1);
            for outer in (0..axis).rev() {
                if (from.strides[outer], to.strides[outer]) == (size as isize, size as isize * to.strides[axis]) {
                    size *= std::mem::replace(&mut from.shape[outer], 1);
                }
            }
            to.shape = from.shape.clone();
            (size, to.strides[axis])
        });
        let pieces = crossing.map_or(length.div_ceil(PIECE), |(size, _)| size.div_ceil(isa.lanes()));
        let units = from.count() / length.max(1) * pieces;
        let split = Split::new(units, from.count() * crossing.map_or(1, |(size, _)| size) / 4, threads);
        Self {
            isa,
            from: Rows::of(&from),
            to: Rows::of(&to),
            columns: (length, read, written),
            crossing,
            pieces,
            split,
            units,
        }
    }

    /// Copies everything on the calling thread.
    ///
    /// # Safety
    /// Both geometries must lie in separate memory that starts at `from` and `to`.
    pub unsafe fn copy(&self, from: *const f32, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { self.copy_units(from, to, 0..self.units) }
    }

    unsafe fn copy_units(&self, from: *const f32, to: *mut f32, units: Range<usize>) {
        if units.is_empty() {
            return;
        }
        let (length, read, written) = self.columns;
        let (mut row, end) = (units.start / self.pieces, units.end.div_ceil(self.pieces));
        // SAFETY: each unit lies inside both geometries.
        dispatch!(self.isa, simd => while row < end { unsafe {
            let ((source, sources), (target, targets)) = (self.from.locate(row), self.to.locate(row));
            let (mut from, mut to, run) = (from.offset(source), to.offset(target), sources.min(targets).min(end - row));
            for row in row..row + run {
                let pieces = units.start.saturating_sub(row * self.pieces)..(units.end - row * self.pieces).min(self.pieces);
                match self.crossing {
                    Some((size, stride)) if (length, stride) == (COLOURS, COLOURS as isize) => {
                        interleave((from, read), to, pieces.start * simd.lanes()..size.min(pieces.end * simd.lanes()));
                    }
                    Some((size, stride)) => transpose(simd, (from, read), (to, stride), pieces, [size, length]),
                    None => {
                        let first = (pieces.start * PIECE) as isize;
                        let count = length.min(pieces.end * PIECE) - pieces.start * PIECE;
                        copy_line(simd, (from.offset(first * read), read), (to.offset(first * written), written), count);
                    }
                }
                (from, to) = (from.wrapping_offset(self.from.stride()), to.wrapping_offset(self.to.stride()));
            }
            row += run;
        }});
    }
}

impl Routine for Transfer {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        // SAFETY: the caller's promise; units do not overlap in the result.
        self.split.run(team, |units, _| unsafe { self.copy_units(memory.floats(0), memory.output(), units) });
        Ok(())
    }
}

#[inline(always)]
unsafe fn copy_line<S: Lanes>(
    simd: S,
    (from, read): (*const f32, isize),
    (to, written): (*mut f32, isize),
    length: usize,
) {
    // SAFETY: the line lies inside both geometries.
    unsafe {
        match (read, written) {
            (1, 1) => for_each_vector!(S::LANES, length, |at, count| simd.store_first(
                to.add(at),
                count,
                simd.load_first(from.add(at), count)
            )),
            (0, 1) => {
                for_each_vector!(S::LANES, length, |at, count| simd.store_first(to.add(at), count, simd.splat(*from)))
            }
            _ => (0..length as isize).for_each(|i| *to.offset(i * written) = *from.offset(i * read)),
        }
    }
}

/// Turns the planes of a picture into pixels, which the compiler does with far fewer shuffles than a whole transpose.
#[inline(always)]
unsafe fn interleave((from, plane): (*const f32, isize), to: *mut f32, pixels: Range<usize>) {
    // SAFETY: the pixels lie inside both geometries, which are separate.
    let (planes, to) = unsafe {
        let colour =
            |colour: isize| std::slice::from_raw_parts(from.offset(colour * plane).add(pixels.start), pixels.len());
        (
            [colour(0), colour(1), colour(2)],
            std::slice::from_raw_parts_mut(to.cast::<[f32; COLOURS]>().add(pixels.start), pixels.len()),
        )
    };
    for (i, pixel) in to.iter_mut().enumerate() {
        *pixel = [planes[0][i], planes[1][i], planes[2][i]];
    }
}

/// Writes the target rows of `pieces`, a vector's worth each. The target has `height` rows of `width`.
#[inline(always)]
unsafe fn transpose<S: Lanes>(
    simd: S,
    (from, read): (*const f32, isize),
    (to, written): (*mut f32, isize),
    pieces: Range<usize>,
    [height, width]: [usize; 2],
) {
    let most = if read % ALIASED == 0 { NARROW_BAND } else { BAND };
    for band in (0..width).step_by(most) {
        for top in pieces.clone().map(|piece| piece * S::LANES) {
            for left in (band..width.min(band + most)).step_by(S::LANES) {
                let (rows, columns, mut square) = (height - top, width - left, [simd.splat(0.0); MOST_LANES]);
                for (i, vector) in square[..S::LANES].iter_mut().enumerate() {
                    if i < columns {
                        // SAFETY: a column of the target is a row of the source.
                        *vector = unsafe { simd.load_first(from.offset((left + i) as isize * read).add(top), rows) };
                    }
                }
                // Each round of interleaving moves one bit of the row's number into the lane's.
                for _ in 0..S::LANES.ilog2() {
                    let before = square;
                    for i in 0..S::LANES / 2 {
                        (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + S::LANES / 2]);
                    }
                }
                for (i, &vector) in square[..S::LANES].iter().enumerate() {
                    if i < rows {
                        // SAFETY: the row and its columns lie inside the target.
                        unsafe { simd.store_first(to.offset((top + i) as isize * written).add(left), columns, vector) };
                    }
                }
            }
        }
    }
}
