//! Shapes, strides, and walks over them.

use smallvec::{SmallVec, smallvec};

use crate::{Result, error};

/// The most axes that a tensor of a model may have.
pub const MAX_RANK: usize = 16;

/// The size of each axis. Up to eight axes need no allocation.
pub type Shape = SmallVec<[usize; 8]>;

/// For each axis, how many elements lie between neighbours.
pub type Strides = SmallVec<[isize; 8]>;

/// The number of elements in `shape`; an error if its strides could not be addressed.
pub fn element_count(shape: &[usize]) -> Result<usize> {
    let span = shape.iter().try_fold(1_usize, |span, &size| span.checked_mul(size.max(1)));
    let addressable = span.is_some_and(|span| span <= isize::MAX as usize / 16);
    addressable.then(|| shape.iter().product()).ok_or_else(|| error!(Limit, "the shape {shape:?} is too large"))
}

/// Visits every index of `shape` in row-major order, until the first error.
#[inline]
pub fn for_each_index<E>(shape: &[usize], mut visit: impl FnMut(&[usize]) -> Result<(), E>) -> Result<(), E> {
    if shape.contains(&0) {
        return Ok(());
    }
    let mut index: Shape = smallvec![0; shape.len()];
    let index = index.as_mut_slice();
    loop {
        visit(index)?;
        let Some(axis) = (0..shape.len()).rfind(|&axis| index[axis] + 1 < shape[axis]) else { return Ok(()) };
        index[axis] += 1;
        index[axis + 1..].fill(0);
    }
}

/// Where the elements of a tensor lie in a run of elements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Geometry {
    /// The size of each axis.
    pub shape: Shape,
    /// The stride of each axis: 0 repeats, and a negative one runs backwards.
    pub strides: Strides,
    /// The position of the element whose indices are all zero.
    pub offset: usize,
}

impl Geometry {
    /// Row-major order with no gaps.
    #[inline]
    pub fn dense(shape: &[usize]) -> Self {
        let mut strides: Strides = smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Self { shape: Shape::from_slice(shape), strides, offset: 0 }
    }

    /// No gaps, with the axes nested in `order` from the outermost to the innermost. Axes of size 1 may be left out.
    pub fn nested(shape: &[usize], order: &[usize]) -> Self {
        let (mut strides, mut stride): (Strides, _) = (smallvec![0; shape.len()], 1);
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride *= shape[axis] as isize;
        }
        Self { shape: shape.into(), strides, offset: 0 }
    }

    /// Whether the axes are nested so that no two indices share an element.
    pub fn is_injective(&self) -> bool {
        let mut axes: SmallVec<[_; 8]> = self
            .strides
            .iter()
            .map(|stride| stride.unsigned_abs())
            .zip(&self.shape)
            .filter(|axis| *axis.1 > 1)
            .collect();
        axes.sort_unstable();
        let widen = |reach: usize, &(stride, size): &(usize, &usize)| {
            (stride > reach).then(|| reach.saturating_add(stride.saturating_mul(size - 1)))
        };
        self.shape.contains(&0) || axes.iter().try_fold(0, widen).is_some()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the elements follow each other in row-major order.
    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        self.shape.contains(&0)
            || self.shape.iter().zip(&self.strides).rev().all(|(&size, &stride)| {
                let fits = size == 1 || stride == expected;
                expected *= size as isize;
                fits
            })
    }

    /// The position of an element, by the rules of broadcasting: the last axes line up, and a size of 1 repeats.
    #[inline]
    pub fn position(&self, index: &[usize]) -> usize {
        let axes = self.shape.iter().zip(&self.strides).rev().zip(index.iter().rev());
        let steps = axes.map(|((&size, &stride), &i)| if size == 1 { 0 } else { i as isize * stride });
        self.offset.wrapping_add_signed(steps.sum())
    }

    /// How many elements a run must have to hold them all; `None` if one lies outside every run.
    pub fn extent(&self) -> Option<usize> {
        if self.shape.contains(&0) {
            return Some(0);
        }
        let (mut first, mut last) = (self.offset, self.offset);
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            let reach = (size - 1).checked_mul(stride.unsigned_abs())?;
            if stride < 0 { first = first.checked_sub(reach)? } else { last = last.checked_add(reach)? }
        }
        last.checked_add(1)
    }

    /// The same elements with axis `order[i]` as axis `i`. An axis that is left out stays at index 0.
    pub fn permuted(&self, order: impl IntoIterator<Item = usize>) -> Self {
        let (shape, strides) = order.into_iter().map(|axis| (self.shape[axis], self.strides[axis])).unzip();
        Self { shape, strides, offset: self.offset }
    }

    /// The `size` indices of `axis` from `start` on.
    pub fn narrowed(mut self, axis: usize, start: usize, size: usize) -> Self {
        self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        self.shape[axis] = size;
        self
    }

    /// The same elements repeated to fill `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        let refusal = || error!(Shape, "the shape {:?} does not broadcast to {shape:?}", self.shape);
        let mut strides: Strides = smallvec![0; shape.len().checked_sub(self.rank()).ok_or_else(refusal)?];
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            match size {
                1 => strides.push(0),
                _ if size == shape[strides.len()] => strides.push(stride),
                _ => return Err(refusal()),
            }
        }
        Ok(Self { shape: shape.into(), strides, offset: self.offset })
    }
}
