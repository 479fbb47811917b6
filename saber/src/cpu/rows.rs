//! A tensor seen as numbered rows, however its axes are strided.

use std::cmp::Reverse;
use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use crate::{Geometry, Shape};

/// The positions of a tensor's elements in row-major order, with the axes merged where they nest with no gap.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    start: isize,
    /// The size and stride of the innermost axis, then of the others, outwards.
    inner: (usize, isize),
    outer: SmallVec<[(usize, isize); 3]>,
}

impl Rows {
    /// One row for each index of `axes`, with the other axes at index 0.
    pub fn over(geometry: &Geometry, axes: Range<usize>) -> Self {
        let sizes = axes.rev().map(|axis| (geometry.shape[axis], geometry.strides[axis])).filter(|axis| axis.0 != 1);
        let mut merged = SmallVec::<[(usize, isize); 4]>::new();
        for (size, stride) in sizes {
            match merged.last_mut() {
                Some(inner) if inner.1 * inner.0 as isize == stride => inner.0 *= size,
                _ => merged.push((size, stride)),
            }
        }
        let inner = merged.first().copied().unwrap_or((1, 0));
        Self { start: geometry.offset as isize, inner, outer: merged.into_iter().skip(1).collect() }
    }

    /// One row for each index of all axes but the last.
    pub fn of(geometry: &Geometry) -> Self {
        Self::over(geometry, 0..geometry.rank() - 1)
    }

    /// The distance between neighbouring rows of one run.
    #[inline]
    pub fn stride(&self) -> isize {
        self.inner.1
    }

    /// Whether all rows form one run.
    #[inline]
    pub fn is_even(&self) -> bool {
        self.outer.is_empty()
    }

    /// The position of a row, and how many rows from it on are [`Rows::stride`] apart.
    #[inline]
    pub fn locate(&self, row: usize) -> (isize, usize) {
        if self.is_even() {
            return (self.start + row as isize * self.inner.1, usize::MAX);
        }
        let (mut rest, inside) = (row / self.inner.0, row % self.inner.0);
        let mut position = self.start + inside as isize * self.inner.1;
        for &(size, stride) in &self.outer {
            position += (rest % size) as isize * stride;
            rest /= size;
        }
        (position, self.inner.0 - inside)
    }

    #[inline]
    pub fn position(&self, row: usize) -> isize {
        self.locate(row).0
    }

    /// Cuts `items`, one for each row from `first` on, into runs, each with the position of its first row.
    #[inline(always)]
    pub fn runs<'a, T>(&self, mut first: usize, mut items: &'a mut [T]) -> impl Iterator<Item = (isize, &'a mut [T])> {
        std::iter::from_fn(move || {
            let (position, run) = (!items.is_empty()).then(|| self.locate(first))?;
            let run = items.split_off_mut(..run.min(items.len()))?;
            first += run.len();
            Some((position, run))
        })
    }

    /// Writes the positions of a range of rows to the start of `list`.
    #[inline(always)]
    pub fn list<'a>(&self, rows: Range<usize>, list: &'a mut [MaybeUninit<isize>]) -> &'a mut [isize] {
        let list = &mut list[..rows.len()];
        let stride = self.stride();
        for (mut next, run) in self.runs(rows.start, list) {
            run.iter_mut().for_each(|slot| next = *slot.write(next) + stride);
        }
        // SAFETY: the runs cover the list.
        unsafe { list.assume_init_mut() }
    }

    /// The positions of a range of rows.
    #[inline]
    pub fn positions(&self, rows: Range<usize>) -> impl Iterator<Item = isize> {
        let (mut position, mut run) = (0, 0);
        rows.map(move |row| {
            (position, run) = if run == 0 { self.locate(row) } else { (position + self.stride(), run) };
            run -= 1;
            position
        })
    }
}

/// The axes of `geometry` that are longer than 1, from the outermost in memory to the innermost.
pub(super) fn memory_order(geometry: &Geometry) -> Shape {
    let mut order: Shape = (0..geometry.rank()).filter(|&axis| geometry.shape[axis] != 1).collect();
    order.sort_by_key(|&axis| Reverse(geometry.strides[axis].unsigned_abs()));
    order
}

/// Gives geometries of one shape the memory order of the first, and as long a last axis as all of them allow.
pub(super) fn align(geometries: &mut [Geometry]) {
    let order = memory_order(&geometries[0]);
    geometries.iter_mut().for_each(|geometry| *geometry = geometry.permuted(order.iter().copied()));
    let nests = |geometry: &Geometry| matches!((&geometry.shape[..], &geometry.strides[..]), (&[.., _, size], &[.., outer, inner]) if outer == inner * size as isize);
    while geometries.iter().all(nests) {
        for Geometry { shape, strides, .. } in geometries.iter_mut() {
            let outer = shape.len() - 2;
            shape[outer] *= shape.remove(outer + 1);
            strides.remove(outer);
        }
    }
    for geometry in geometries.iter_mut().filter(|geometry| geometry.rank() == 0) {
        geometry.shape.push(1);
        geometry.strides.push(1);
    }
}

/// The size and stride of the last axis.
pub(super) fn columns(geometry: &Geometry) -> (usize, isize) {
    let last = geometry.rank() - 1;
    (geometry.shape[last], if geometry.shape[last] == 1 { 1 } else { geometry.strides[last] })
}
