//! Anything that flows along an edge of a model.

use super::Array;
use crate::{Result, bail};

/// A tensor, a sequence of tensors, or nothing. An optional that holds something is that thing itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Datum {
    /// A tensor.
    Tensor(Array),
    /// Tensors of one element type.
    Sequence(Vec<Array>),
    /// An optional that holds nothing, or an input that was left out.
    #[default]
    Absent,
}

impl Datum {
    /// The tensor, or an error if this is something else.
    #[inline]
    pub fn tensor(&self) -> Result<&Array> {
        match self {
            Self::Tensor(array) => Ok(array),
            other => bail!(Type, "expected a tensor, found {}", other.kind()),
        }
    }

    /// The sequence, or an error if this is something else.
    pub fn sequence(&self) -> Result<&[Array]> {
        match self {
            Self::Sequence(arrays) => Ok(arrays),
            other => bail!(Type, "expected a sequence, found {}", other.kind()),
        }
    }

    /// What this is, in words.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tensor(_) => "a tensor",
            Self::Sequence(_) => "a sequence",
            Self::Absent => "an empty optional",
        }
    }
}

impl From<Array> for Datum {
    fn from(array: Array) -> Self {
        Self::Tensor(array)
    }
}
