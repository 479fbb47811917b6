//! What is known of a value before the run.

use std::fmt;

use saber::{DataType, Datum, Result, bail};
use serde::{Deserialize, Serialize};

use super::Dim;

/// What is known of a value before the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// A tensor, with its element type and the size of each axis.
    Tensor(DataType, Vec<Dim>),
    /// A sequence, with the element type and rank of its members if all are known to share them.
    Sequence(Option<(DataType, usize)>),
    /// An optional that holds nothing.
    Absent,
    /// Anything.
    Unknown,
}

impl Type {
    /// A tensor of a known shape.
    pub fn fixed(dtype: DataType, shape: &[usize]) -> Self {
        Self::Tensor(dtype, shape.iter().map(|&size| size.into()).collect())
    }

    /// All that can be said of `datum`.
    pub fn of(datum: &Datum) -> Self {
        match datum {
            Datum::Tensor(array) => Self::fixed(array.dtype(), array.shape()),
            Datum::Sequence(arrays) => {
                let mut members = arrays.iter().map(|array| (array.dtype(), array.shape().len()));
                Self::Sequence(members.next().filter(|&first| members.all(|member| member == first)))
            }
            Datum::Absent => Self::Absent,
        }
    }

    /// The element type and sizes, or an error if this is no tensor.
    pub fn tensor(&self) -> Result<(DataType, &[Dim])> {
        match self {
            Self::Tensor(dtype, dims) => Ok((*dtype, dims)),
            other => bail!(Type, "expected a tensor, found {other}"),
        }
    }

    /// The sizes of a tensor; none for anything else.
    pub fn dims(&self) -> &[Dim] {
        if let Self::Tensor(_, dims) = self { dims } else { &[] }
    }

    /// The same type with each size changed.
    pub fn map_dims(&self, change: impl FnMut(&Dim) -> Dim) -> Self {
        match self {
            Self::Tensor(dtype, dims) => Self::Tensor(*dtype, dims.iter().map(change).collect()),
            other => other.clone(),
        }
    }

    /// The narrowest type that covers both, with `unknown()` for each size on which they differ.
    pub fn join(&self, other: &Self, mut unknown: impl FnMut() -> Dim) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Tensor(dtype, a), Self::Tensor(same, b)) if dtype == same && a.len() == b.len() => {
                Self::Tensor(*dtype, a.iter().zip(b).map(|(a, b)| if a == b { a.clone() } else { unknown() }).collect())
            }
            (Self::Sequence(_), Self::Sequence(_)) => Self::Sequence(None),
            _ => Self::Unknown,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(dtype, dims) => write!(f, "{dtype} {dims:?}"),
            Self::Sequence(_) => f.write_str("a sequence"),
            Self::Absent => f.write_str("an empty optional"),
            Self::Unknown => f.write_str("a value of unknown type"),
        }
    }
}

/// The shape that `shapes` broadcast to. Sizes that are not known yet are settled when they are bound.
pub fn broadcast(shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
    let mut result = vec![Dim::from(1); shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (joint, dim) in result.iter_mut().rev().zip(shape.iter().rev()) {
            match joint.broadcast(dim) {
                Some(size) => *joint = size,
                None => bail!(Shape, "the shapes {shapes:?} do not broadcast"),
            }
        }
    }
    Ok(result)
}
