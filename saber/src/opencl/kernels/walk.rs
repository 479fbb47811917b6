//! The host's side of `places.cl`: axes, walks and places, as the integers of a kernel's arguments.

use std::cmp::Reverse;

use smallvec::{SmallVec, smallvec};

use super::expression;
use super::step::countable;
use crate::device::Operand;
use crate::{Geometry, Primitive, Result};

/// Ranks up to this share one program.
const LEAST_AXES: usize = 4;

/// One number for each operand, the result, and each coordinate. Zeros at the end are left out.
pub(super) type Places = SmallVec<[isize; 8]>;

/// The axes that a walk over these operands must have room for.
pub(super) fn most_axes(operands: &[Operand]) -> usize {
    operands.iter().map(|operand| operand.sizes.len()).fold(LEAST_AXES, usize::max)
}

/// A bound on the bytes of a kernel's arguments: its buffers, parameters and walks, and five more axes' worth.
pub(super) fn most_argument_bytes(primitive: &Primitive, operands: &[Operand]) -> usize {
    let axes = most_axes(operands);
    let (walked, coordinates) = match primitive {
        Primitive::Conv { window, .. } | Primitive::Pool { window, .. } => (3 * (axes - 1), 2 + window.kernel.len()),
        Primitive::MatMul { .. } => (2 * axes, 2),
        Primitive::Map(_) => (axes, 1),
        _ => (2 * axes, 3),
    };
    let parameters = expression::parameters_of(primitive).len();
    (walked + 5) * 4 * (3 + operands.len() + 1 + coordinates) + 8 * (operands.len() + 4) + 4 * parameters
}

#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub size: usize,
    pub strides: Places,
}

impl Axis {
    /// An axis along which nothing moves.
    pub fn still(size: usize) -> Self {
        Self { size, strides: Places::new() }
    }

    pub fn stride(&self, place: usize) -> isize {
        self.strides.get(place).copied().unwrap_or(0)
    }

    pub fn with(mut self, place: usize, stride: isize) -> Self {
        self.strides.resize(self.strides.len().max(place + 1), 0);
        self.strides[place] = stride;
        self
    }

    /// The axis of the pieces of `length` that cover this one.
    pub fn in_pieces(&self, length: usize) -> Self {
        let strides = self.strides.iter().map(|stride| stride.wrapping_mul(length as isize)).collect();
        Self { size: self.size.div_ceil(length), strides }
    }
}

/// An axis for each of `shape`, outermost first, with the strides of operands that broadcast to it.
///
/// An operand whose size differs on an axis, as a product's do on the last two, does not move along it.
pub(super) fn axes_of<'a>(shape: &[usize], operands: impl IntoIterator<Item = &'a Geometry> + Clone) -> Vec<Axis> {
    let axis = |(axis, &size): (usize, &usize)| {
        let stride = |operand: &Geometry| match (axis + operand.rank()).checked_sub(shape.len()) {
            Some(own) if operand.shape[own] == size && size > 1 => operand.strides[own],
            _ => 0,
        };
        Axis { size, strides: operands.clone().into_iter().map(stride).collect() }
    };
    shape.iter().enumerate().map(axis).collect()
}

/// The fewest axes that visit the same places in the same order.
pub(super) fn merged(mut axes: Vec<Axis>) -> Vec<Axis> {
    axes.retain(|axis| axis.size != 1);
    axes.dedup_by(|inner, outer| {
        let places = 0..inner.strides.len().max(outer.strides.len());
        let continues = places
            .into_iter()
            .all(|place| outer.stride(place) == inner.stride(place).wrapping_mul(inner.size as isize));
        if continues {
            *outer = Axis { size: outer.size.saturating_mul(inner.size), strides: inner.strides.clone() };
        }
        continues
    });
    axes
}

/// The same in the order of one operand's memory, in which neighbouring work items touch neighbouring elements.
pub(super) fn following(mut axes: Vec<Axis>, place: usize) -> Vec<Axis> {
    axes.sort_by_key(|axis| Reverse(axis.stride(place).unsigned_abs()));
    merged(axes)
}

pub(super) fn count(axes: &[Axis]) -> usize {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.size))
}

/// Where each operand starts. An empty one is never read.
pub(super) fn starts<'a>(operands: impl IntoIterator<Item = &'a Geometry>) -> Places {
    operands.into_iter().map(|operand| operand.offset as isize).collect()
}

/// The sizes of a program's structures.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// The inputs and the result.
    pub operands: usize,
    pub coordinates: usize,
    pub axes: usize,
}

impl Frame {
    pub fn result(self) -> usize {
        self.operands - 1
    }

    /// The place of a coordinate. The first is the position on the line.
    pub fn coordinate(self, number: usize) -> usize {
        self.operands + number
    }

    /// Takes the innermost axis as the line, and leaves the runs of `vector` elements in its place.
    pub fn cut_line(self, axes: &mut Vec<Axis>, vector: usize) -> Axis {
        let line = axes.pop().unwrap_or_else(|| Axis::still(1)).with(self.coordinate(0), 1);
        axes.push(line.in_pieces(vector));
        line
    }

    /// `places`, with these numbers for the coordinates from `first` on.
    pub fn with_coordinates(
        self,
        mut places: Places,
        first: usize,
        numbers: impl IntoIterator<Item = isize>,
    ) -> Places {
        places.resize(self.coordinate(first), 0);
        places.extend(numbers);
        places
    }

    /// A stride that 32 bits do not hold is never stepped along, as every element is within their reach.
    pub fn places(self, places: &[isize]) -> Vec<i32> {
        places
            .iter()
            .map(|&place| place as i32)
            .chain(std::iter::repeat(0))
            .take(self.operands + self.coordinates)
            .collect()
    }

    pub fn axis(self, axis: &Axis) -> Result<Vec<i32>> {
        let (size, divisor) = (countable(axis.size)?, axis.size.max(1) as u64);
        let shift = divisor.next_power_of_two().ilog2();
        let magic = (((1 << shift) - divisor) << 32) / divisor + 1;
        Ok([size, magic as i32, shift as i32].into_iter().chain(self.places(&axis.strides)).collect())
    }

    /// `axes` has the outermost first.
    pub fn walk(self, axes: Vec<Axis>) -> Result<Vec<i32>> {
        let axes = merged(axes);
        assert!(axes.len() <= self.axes, "a walk has no more axes than the operands");
        let (mut walk, unused) =
            (vec![countable(count(&axes))?, axes.len() as i32], Axis { size: 1, strides: smallvec![] });
        for axis in axes.iter().rev().chain(std::iter::repeat(&unused)).take(self.axes) {
            walk.extend(self.axis(axis)?);
        }
        Ok(walk)
    }
}
