//! The three shapes of a tensor, and where they put its elements.

use std::ops::{Bound, Range};

use saber::{Error, Geometry, Result, Shape, element_count, ensure, error};

use super::layout::{LANES, Order};

/// A region within a shape that fits its layout and whose elements can be addressed.
#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub order: Order,
    pub shape: Shape,
    pub offset: Shape,
    /// The valid shape, and the positions of its elements in memory.
    pub region: Geometry,
    /// How many lanes of the region's last block of channels hold no channel.
    pub padding: usize,
}

impl Placement {
    /// All of `shape`, in row-major order.
    pub fn dense(order: Order, shape: &[usize]) -> Result<Self> {
        order.check(shape)?;
        element_count(shape)?;
        Ok(Self::trusted(order, shape))
    }

    /// [`Placement::dense`] for a shape that is already checked.
    #[inline]
    pub fn trusted(order: Order, shape: &[usize]) -> Self {
        let offset = Shape::from_elem(0, shape.len());
        Self { order, shape: Shape::from_slice(shape), offset, region: Geometry::dense(shape), padding: 0 }
    }

    /// [`Placement::dense`] for exactly `len` elements.
    pub fn filled_by(order: Order, shape: &[usize], len: usize) -> Result<Self> {
        let placement = Self::dense(order, shape)?;
        let size = placement.size();
        ensure!(size == len, Shape, "the shape {shape:?} takes {size} values, not {len}");
        Ok(placement)
    }

    /// The same shape with these strides, in memory that starts at the lowest element.
    pub fn strided(mut self, strides: &[isize]) -> Self {
        // A stride that is never stepped along can be any number, even one that overflows when it is scaled.
        let is_stepped = |size: usize| size > 1 && !self.shape.contains(&0);
        let axes = self.shape.iter().zip(strides);
        self.region.strides = axes.map(|(&size, &stride)| if is_stepped(size) { stride } else { 0 }).collect();
        self.region.offset = self.backward_reach();
        self
    }

    /// The part of the region that has `valid_shape` and starts at `offset` within it.
    pub fn narrowed(&self, valid_shape: &[usize], offset: &[usize]) -> Result<Self> {
        let outer = &self.region.shape;
        let fits = |axis: usize| offset[axis].checked_add(valid_shape[axis]).is_some_and(|end| end <= outer[axis]);
        let inside = valid_shape.len() == outer.len() && offset.len() == outer.len() && (0..outer.len()).all(fits);
        ensure!(inside, Shape, "a region of {valid_shape:?} at {offset:?} does not lie within {outer:?}");
        self.order.check(valid_shape)?;

        let mut part = self.clone();
        for axis in 0..outer.len() {
            part.offset[axis] += offset[axis];
            part.region = part.region.narrowed(axis, offset[axis], valid_shape[axis]);
        }
        if self.padding > 0 && (valid_shape[1] == 0 || offset[1] + valid_shape[1] < outer[1]) {
            part.padding = 0;
        }
        Ok(part)
    }

    /// The region alone, in row-major order.
    pub fn packed(&self) -> Self {
        Self { padding: self.padding, ..Self::trusted(self.order, &self.region.shape) }
    }

    /// The number of elements in the storage's shape.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the region is all of the shape.
    pub fn is_whole(&self) -> bool {
        self.shape == self.region.shape
    }

    /// The valid shape, with blocked channels as one axis of their real number.
    pub fn unblocked_shape(&self) -> Shape {
        match self.region.shape[..] {
            [n, blocks, h, w, _] if self.order.blocked => [n, blocks * LANES - self.padding, h, w][..].into(),
            ref shape => shape.into(),
        }
    }

    /// The positions of the region, if its elements follow each other in row-major order.
    pub fn span(&self) -> Option<Range<usize>> {
        match self.region.count() {
            0 => Some(0..0),
            count => self.region.is_dense().then(|| self.region.offset..self.region.offset + count),
        }
    }

    /// The indices of the region along `axis`.
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.offset[axis]..self.offset[axis] + self.region.shape[axis]
    }

    /// How far the region's lowest element lies before its first, which it does when an axis runs backwards.
    pub fn backward_reach(&self) -> usize {
        let axes = self.region.shape.iter().zip(&self.region.strides);
        axes.map(|(size, &stride)| size.saturating_sub(1) * stride.min(0).unsigned_abs()).sum()
    }

    /// The error for a region that is asked to be a slice and is none.
    pub fn not_contiguous(&self) -> Error {
        let (region, shape) = (&self.region.shape, &self.shape);
        error!(Shape, "the region {region:?} of {shape:?} is not contiguous in row-major order; copy it with to_vec")
    }
}

/// The product of the sizes of some axes of `shape`.
pub(super) fn count_axes(shape: &[usize], axes: (Bound<usize>, Bound<usize>)) -> Result<usize> {
    let sizes = shape.get(axes).ok_or_else(|| error!(Shape, "the shape {shape:?} has no range of axes {axes:?}"))?;
    Ok(sizes.iter().product())
}
