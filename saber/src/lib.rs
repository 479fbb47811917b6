//! Arrays, threads and kernels. This crate knows no graph, and holds all of the engine's `unsafe` code.

mod data;
mod error;

pub use data::*;
pub use error::{Context, Error, ErrorKind, Result};
