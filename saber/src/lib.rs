//! Arrays, threads and kernels. This crate knows no graph, and holds all of the engine's `unsafe` code.

pub mod cpu;
mod data;
pub mod device;
mod error;
#[cfg(feature = "opencl")]
pub mod opencl;
pub mod plain;
mod primitive;

pub use data::*;
pub use error::{Context, Error, ErrorKind, Result};
pub use primitive::*;
