//! The strided copy that moves elements from one geometry to another.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{DataType, Element, Geometry, Shape, View, ViewMut, for_each_index};
use crate::{Result, bail, ensure};

/// The side of a block of a transpose. A larger one has longer loops; a smaller one keeps fewer cache lines in use.
const BLOCK: usize = 16;

/// Copies numbers between two views of one shape and type. It allocates nothing up to eight axes.
pub fn copy(source: View<'_>, target: ViewMut<'_>) -> Result<()> {
    fn of_size<const SIZE: usize>(source: View<'_>, target: ViewMut<'_>) -> Result<()> {
        walk(source.bytes.as_chunks::<SIZE>().0, source.geometry, target.bytes.as_chunks_mut().0, target.geometry)
    }

    ensure!(source.dtype == target.dtype, Type, "cannot copy {} into {}", source.dtype, target.dtype);
    match source.dtype.size() {
        1 => of_size::<1>(source, target),
        2 => of_size::<2>(source, target),
        4 => of_size::<4>(source, target),
        8 => of_size::<8>(source, target),
        _ => bail!(Type, "elements of type {} cannot be copied as bytes", source.dtype),
    }
}

/// [`copy`] for typed slices, strings among them: from the places `from` of `source` to the places `to` of `target`.
pub fn copy_elements<T: Element>(source: &[T], from: &Geometry, target: &mut [T], to: &Geometry) -> Result<()> {
    if const { matches!(T::DATA_TYPE, DataType::String) } {
        return walk(source, from, target, to);
    }
    // SAFETY: every element type but `String` is plain bytes with no padding, and `copy` only writes whole elements
    // of `source`, so each boolean stays 0 or 1.
    let bytes = unsafe { std::slice::from_raw_parts_mut(target.as_mut_ptr().cast(), size_of_val(target)) };
    let dtype = T::DATA_TYPE;
    copy(View { dtype, geometry: from, bytes: T::erase(source).bytes() }, ViewMut { dtype, geometry: to, bytes })
}

/// One loop of a copy, with its stride in the source and in the target.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: isize,
    to: isize,
}

impl Axis {
    const SINGLE: Self = Self { size: 1, from: 1, to: 1 };

    /// The positions in the source and the target, `steps` further along this axis.
    #[inline]
    fn advance(self, (from, to): (usize, usize), steps: usize) -> (usize, usize) {
        (from.wrapping_add_signed(self.from * steps as isize), to.wrapping_add_signed(self.to * steps as isize))
    }
}

/// Checks the geometries, then copies one plane for each index of the outer axes.
fn walk<T: Clone>(source: &[T], from: &Geometry, target: &mut [T], to: &Geometry) -> Result<()> {
    ensure!(from.shape == to.shape, Shape, "cannot copy the shape {:?} into {:?}", from.shape, to.shape);
    for (geometry, len) in [(from, source.len()), (to, target.len())] {
        ensure!(geometry.extent().is_some_and(|end| end <= len), Shape, "{geometry:?} leaves its {len} elements");
    }
    if from.shape.contains(&0) {
        return Ok(());
    }
    let mut axes = merged_axes(from, to);
    let plane = Plane::take_from(&mut axes);
    let outer: Shape = axes.iter().map(|axis| axis.size).collect();
    for_each_index(&outer, |index| {
        let start = axes.iter().zip(index).fold((from.offset, to.offset), |at, (axis, &i)| axis.advance(at, i));
        plane.copy(source, target, start);
        Ok(())
    })
}

/// The fewest loops that do the copy, outermost first, in the order of the target's memory.
fn merged_axes(from: &Geometry, to: &Geometry) -> SmallVec<[Axis; 8]> {
    let axes = (0..from.rank()).map(|i| Axis { size: from.shape[i], from: from.strides[i], to: to.strides[i] });
    let mut axes: SmallVec<[Axis; 8]> = axes.filter(|axis| axis.size > 1).collect();
    axes.sort_unstable_by_key(|axis| Reverse(axis.to.unsigned_abs()));
    axes.dedup_by(|inner, outer| {
        let size = inner.size as isize;
        let continues = outer.from == inner.from * size && outer.to == inner.to * size;
        if continues {
            *outer = Axis { size: outer.size * inner.size, ..*inner };
        }
        continues
    });
    axes
}

/// The two innermost loops of a copy.
struct Plane {
    rows: Axis,
    columns: Axis,
    /// How many columns to copy of each row before the next row.
    width: usize,
}

impl Plane {
    /// Takes the target's finest axis, and with it the source's if that is another one: the plane is then a transpose.
    fn take_from(axes: &mut SmallVec<[Axis; 8]>) -> Self {
        let columns = axes.pop().unwrap_or(Axis::SINGLE);
        let step = |i: &usize| axes[*i].from.unsigned_abs();
        let finer = (0..axes.len()).filter(|i| (1..columns.from.unsigned_abs()).contains(&step(i))).min_by_key(step);
        match finer.map(|i| axes.remove(i)) {
            None => Self { rows: axes.pop().unwrap_or(Axis::SINGLE), columns, width: columns.size },
            // A few channels make a poor inner loop, so the long axis runs inside.
            Some(long) if columns.size < BLOCK / 2 => Self { rows: columns, columns: long, width: BLOCK * BLOCK },
            Some(rows) => Self { rows, columns, width: BLOCK },
        }
    }

    fn copy<T: Clone>(&self, source: &[T], target: &mut [T], start: (usize, usize)) {
        let Self { rows, columns, width } = *self;
        for top in (0..rows.size).step_by(BLOCK) {
            for left in (0..columns.size).step_by(width) {
                let line = Axis { size: width.min(columns.size - left), ..columns };
                for row in top..rows.size.min(top + BLOCK) {
                    copy_line(source, target, columns.advance(rows.advance(start, row), left), line);
                }
            }
        }
    }
}

#[inline]
fn copy_line<T: Clone>(source: &[T], target: &mut [T], (from, to): (usize, usize), line: Axis) {
    match (line.from, line.to) {
        (1, 1) => target[to..][..line.size].clone_from_slice(&source[from..][..line.size]),
        (0, 1) => target[to..][..line.size].fill(source[from].clone()),
        _ => {
            for (from, to) in (0..line.size).map(|i| line.advance((from, to), i)) {
                target[to].clone_from(&source[from]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Error, ErrorKind};

    /// Lays `shape` out in a random order of axes, each with a step drawn from `steps`.
    fn geometry(shape: Vec<usize>, steps: &'static [isize]) -> impl Strategy<Value = Geometry> {
        let order = Just(Vec::from_iter(0..shape.len())).prop_shuffle();
        (order, vec(prop::sample::select(steps), shape.len()), 0..3_usize).prop_map(move |(order, steps, offset)| {
            let (mut geometry, mut span) = (Geometry { offset, ..Geometry::dense(&shape) }, 1);
            for (axis, step) in order.into_iter().zip(steps) {
                geometry.strides[axis] = span as isize * step;
                let reach = span * step.unsigned_abs() * shape[axis].saturating_sub(1);
                geometry.offset += if step < 0 { reach } else { 0 };
                span += reach;
            }
            geometry
        })
    }

    fn geometries() -> impl Strategy<Value = (Geometry, Geometry)> {
        prop_oneof![vec(0..5_usize, 0..6), vec(1..40_usize, 2), Just(vec![3, 300])]
            .prop_flat_map(|shape| (geometry(shape.clone(), &[1, 1, 1, -1, 2, 0]), geometry(shape, &[1, 1, 1, -1, 2])))
    }

    fn agrees_with_indexing<T: Element>(from: &Geometry, to: &Geometry, value: impl Fn(usize) -> T) {
        let source: Vec<T> = (1..=from.extent().unwrap()).map(value).collect();
        let mut target = vec![T::default(); to.extent().unwrap()];
        let mut expected = target.clone();
        for_each_index(&to.shape, |index| {
            expected[to.position(index)] = source[from.position(index)].clone();
            Ok::<_, Error>(())
        })
        .unwrap();
        copy_elements(&source, from, &mut target, to).unwrap();
        assert_eq!(target, expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default() })]

        #[test]
        fn every_element_reaches_its_place_and_no_other((from, to) in geometries()) {
            agrees_with_indexing(&from, &to, |i| i % 3 == 0);
            agrees_with_indexing(&from, &to, |i| i as u16);
            agrees_with_indexing(&from, &to, |i| i as f32);
            agrees_with_indexing(&from, &to, |i| -(i as i64));
            agrees_with_indexing(&from, &to, |i| i.to_string());
        }
    }

    #[test]
    fn views_that_do_not_fit_are_refused() {
        use DataType::{F32, I32, String};
        let cases = [
            (F32, 2, I32, 2, ErrorKind::Type),
            (String, 2, String, 2, ErrorKind::Type),
            (F32, 2, F32, 1, ErrorKind::Shape),
            (F32, 3, F32, 3, ErrorKind::Shape),
        ];
        for (source_type, source_size, target_type, target_size, kind) in cases {
            let source = View { dtype: source_type, geometry: &Geometry::dense(&[source_size]), bytes: &[0; 8] };
            let target = ViewMut { dtype: target_type, geometry: &Geometry::dense(&[target_size]), bytes: &mut [0; 8] };
            assert_eq!(copy(source, target).unwrap_err().kind(), kind);
        }
    }
}
