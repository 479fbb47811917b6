//! The words that translations of both formats are written in.

use saber::{Array, DataType, Result, ensure};

use super::value::{Value, call};
use crate::onnx::type_code;

pub(super) fn int(number: i64) -> Value {
    Array::scalar(number).into()
}

pub(super) fn ints(numbers: impl IntoIterator<Item = i64>) -> Value {
    Array::vector(numbers.into_iter().collect()).into()
}

pub(super) fn floats(numbers: impl IntoIterator<Item = f32>) -> Value {
    Array::vector(numbers.into_iter().collect()).into()
}

pub(super) fn concat<'a>(parts: impl IntoIterator<Item = &'a Value>, axis: i64) -> Value {
    call("Concat", parts).with("axis", axis)
}

pub(super) fn stack(parts: &[Value], axis: i64) -> Value {
    concat(&parts.iter().map(|part| part.unsqueeze([axis])).collect::<Vec<_>>(), axis)
}

/// `0, 1, .. count - 1`
pub(super) fn iota(count: &Value) -> Value {
    call("Range", [&int(0), &count.reshape([]), &int(1)])
}

/// An axis that may count from the end, as one that counts from the start.
pub(super) fn axis_among(axis: i64, rank: i64) -> Result<i64> {
    ensure!((-rank..rank).contains(&axis), Model, "there is no axis {axis} among {rank}");
    Ok(axis.rem_euclid(rank))
}

impl Value {
    pub fn cast(&self, dtype: DataType) -> Self {
        self.apply("Cast").with("to", i64::from(type_code(dtype)))
    }

    pub fn cast_like(&self, other: &Self) -> Self {
        call("CastLike", [self, other])
    }

    pub fn shape(&self) -> Self {
        self.apply("Shape")
    }

    /// The sizes of the axes from `start` to just before `end`.
    pub fn sizes(&self, start: i64, end: i64) -> Self {
        self.shape().with("start", start).with("end", end)
    }

    /// The size of an axis, as a vector of one element.
    pub fn size(&self, axis: i64) -> Self {
        self.shape().gather(&ints([axis]), 0)
    }

    /// A size of 0 is the input's, and one of -1 takes what is left.
    pub fn reshape(&self, sizes: impl IntoIterator<Item = i64>) -> Self {
        self.reshape_to(&ints(sizes))
    }

    pub fn reshape_to(&self, shape: &Self) -> Self {
        call("Reshape", [self, shape])
    }

    /// Puts `sizes` in place of the axes from `start` to just before `end`.
    pub fn reshape_axes(&self, start: i64, end: i64, sizes: &Self) -> Self {
        self.reshape_to(&concat([&self.sizes(0, start), sizes, &self.sizes(end, i64::MAX)], 0))
    }

    /// Joins the axes from `first` to `last` into one.
    pub fn join_axes(&self, first: i64, last: i64) -> Self {
        self.reshape_axes(first, last + 1, &self.sizes(first, last + 1).apply("ReduceProd"))
    }

    pub fn expand(&self, shape: &Self) -> Self {
        call("Expand", [self, shape])
    }

    pub fn squeeze(&self, axes: impl IntoIterator<Item = i64>) -> Self {
        self.unless_empty("Squeeze", axes)
    }

    pub fn unsqueeze(&self, axes: impl IntoIterator<Item = i64>) -> Self {
        self.unless_empty("Unsqueeze", axes)
    }

    fn unless_empty(&self, operator: &str, axes: impl IntoIterator<Item = i64>) -> Self {
        let mut axes = axes.into_iter().peekable();
        if axes.peek().is_some() { call(operator, [self, &ints(axes)]) } else { self.clone() }
    }

    /// Appends axes of size 1, so that it broadcasts against earlier axes of another tensor.
    pub fn with_trailing_axes(&self, count: i64) -> Self {
        self.unsqueeze(-count..0)
    }

    pub fn transpose(&self, order: impl IntoIterator<Item = i64>) -> Self {
        self.apply("Transpose").with("perm", order.into_iter().collect::<Vec<_>>())
    }

    pub fn gather(&self, indices: &Self, axis: i64) -> Self {
        call("Gather", [self, indices]).with("axis", axis)
    }

    pub fn slice(&self, axis: i64, start: i64, end: i64) -> Self {
        call("Slice", [self, &ints([start]), &ints([end]), &ints([axis])])
    }

    pub fn reduce(&self, operator: &str, axes: impl IntoIterator<Item = i64>, keep_axes: bool) -> Self {
        call(operator, [self, &ints(axes)]).with("keepdims", i64::from(keep_axes))
    }

    pub fn clamp(&self, low: f64, high: f64) -> Self {
        call("Clip", [self, &self.scalar(low), &self.scalar(high)])
    }

    pub fn round_away_from_zero(&self) -> Self {
        (self.apply("Abs") + 0.5).apply("Floor") * self.apply("Sign")
    }

    pub fn pow(&self, exponent: f64) -> Self {
        call("Pow", [self, &self.scalar(exponent)])
    }

    /// `x * scale + shift`, with no operator for a part that changes nothing.
    pub fn affine(&self, scale: f64, shift: f64) -> Self {
        let scaled = if scale == 1.0 { self.clone() } else { self * scale };
        if shift == 0.0 { scaled } else { scaled + shift }
    }

    /// Deals out the channels of an image, one from each group in turn.
    pub fn shuffle_channels(&self, groups: i64) -> Self {
        self.reshape_axes(1, 2, &ints([groups, -1])).transpose([0, 2, 1, 3, 4]).reshape_to(&self.shape())
    }
}
