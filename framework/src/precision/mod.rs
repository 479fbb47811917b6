//! Trades the size and speed of a graph's float work against its accuracy.
//!
//! A graph is widened before it is optimized, and narrowed afterwards: by then its weights have taken in their scales,
//! and the values between its layers are the ones that are stored.

mod calibrate;
mod deviation;
mod layer;
mod narrow;
mod ranges;
mod rounding;
mod widen;

use std::fmt;
use std::str::FromStr;

use saber::{DataType, Error, Result, error};

pub use calibrate::{Calibrator, LayerReport};
pub use layer::Form;
pub use narrow::Recipe;
pub use ranges::Calibration;
pub(crate) use widen::widen;

use crate::graph::Graph;

/// How float work runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// As the model is written.
    #[default]
    Fp32,
    /// In `f64`.
    Fp64,
    /// With weights of `f16`.
    Fp16,
    /// With weights of 8 bits, and where that pays in integers.
    Int8,
    /// With the weights of products and tables in blocks of 4 bits.
    Int4,
}

impl Precision {
    /// Each one.
    pub const ALL: [Self; 5] = [Self::Fp32, Self::Fp64, Self::Fp16, Self::Int8, Self::Int4];

    /// As the command spells it.
    pub fn name(self) -> &'static str {
        ["fp32", "fp64", "fp16", "int8", "int4"][self as usize]
    }

    /// A graph that was just lowered, ready to be optimized for this precision.
    pub fn prepare(self, graph: Graph) -> Result<Graph> {
        if self == Self::Fp64 { widen(&graph, DataType::F64) } else { Ok(graph) }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|precision| precision.name() == name);
        found.ok_or_else(|| {
            error!(Unsupported, "{name:?} is not one of the precisions {}", Self::ALL.map(Self::name).join(", "))
        })
    }
}
