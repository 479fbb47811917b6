//! The functions with one result: data movement, and the primitives that compute.

use saber::{DataType, Primitive, Result, bail};
use serde::{Deserialize, Serialize};

use super::{Bindings, Dim};

/// A function with one result, whose sizes follow from those of its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// A small integer or boolean tensor whose elements are computed from sizes.
    Sizes {
        /// The element type.
        dtype: DataType,
        /// The tensor's own shape.
        shape: Vec<usize>,
        /// The elements, in order.
        elements: Vec<Dim>,
    },
    /// `0, 1, 2, ..` as a vector of this many `i64`.
    Iota(Dim),
    /// The same elements in the same order, under these sizes.
    Reshape(Vec<Dim>),
    /// Axis `i` of the result is axis `order[i]` of the input.
    Transpose(Vec<usize>),
    /// One span of each axis.
    Slice(Vec<Span>),
    /// The input, broadcast with these sizes.
    Expand(Vec<Dim>),
    /// The inputs, joined along an axis.
    Concat(usize),
    /// The first input, with this many copies of the second, a scalar, before and after each axis.
    Pad(Vec<[Dim; 2]>),
    /// A computation.
    Compute(Primitive),
}

/// Evenly spaced positions inside an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The first position.
    pub start: Dim,
    /// How many there are.
    pub size: Dim,
    /// The distance to the next; negative runs backwards.
    pub step: i64,
}

impl Span {
    /// `size` neighbours from `start` on.
    pub fn new(start: impl Into<Dim>, size: impl Into<Dim>) -> Self {
        Self { start: start.into(), size: size.into(), step: 1 }
    }

    /// Fails unless every position lies inside an axis of `size`.
    pub(crate) fn check(&self, size: &Dim, bindings: &Bindings) -> Result<()> {
        let (first, count, size) = (self.start.evaluate(bindings)?, bindings.size(&self.size)?, bindings.size(size)?);
        let last = i128::from(first) + (count as i128 - 1) * i128::from(self.step);
        match [first.into(), last].into_iter().find(|position| count > 0 && !(0..size as i128).contains(position)) {
            Some(position) => bail!(Value, "the position {position} is out of range for an axis of size {size}"),
            None => Ok(()),
        }
    }
}

impl Op {
    /// Whether every setting is known before the run.
    pub fn has_known_sizes(&self) -> bool {
        self.dims().iter().all(|dim| dim.known().is_some())
    }

    /// The expressions among the settings.
    pub(super) fn dims(&self) -> Vec<&Dim> {
        match self {
            Self::Sizes { elements: dims, .. } | Self::Reshape(dims) | Self::Expand(dims) => dims.iter().collect(),
            Self::Iota(size) => vec![size],
            Self::Slice(spans) => spans.iter().flat_map(|span| [&span.start, &span.size]).collect(),
            Self::Pad(amounts) => amounts.iter().flatten().collect(),
            Self::Transpose(_) | Self::Concat(_) | Self::Compute(_) => Vec::new(),
        }
    }
}
