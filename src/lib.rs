//! A neural-network inference engine.

#![forbid(unsafe_code)]

mod target;
mod tensor;

pub use half::{bf16, f16};
pub use ndarray;
pub use saber::{DataType, Element, Error, ErrorKind, Result};
pub use target::*;
pub use tensor::*;

#[cfg(doctest)]
#[doc = include_str!("../docs/tensors.md")]
struct TensorManual;
