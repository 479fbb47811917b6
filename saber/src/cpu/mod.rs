//! The tuned kernels for CPUs.
//!
//! A [`Kernel`] is a primitive with its weights packed. A [`Job`] checks the geometries of its operands once, and binds
//! to a [`Step`], which runs with no further checks than those of lengths. A [`chain`] makes one step of several jobs.

pub mod chain;
mod depthwise;
mod indexing;
mod job;
mod kernel;
mod lines;
mod maps;
mod plane;
mod pool;
mod problem;
mod products;
mod reduce;
mod resample;
mod rows;
mod rowwise;
mod step;
mod team;
mod transfer;
mod vector;

pub use job::Job;
pub use kernel::{Kernel, compute, result_order, writes_parts};
pub use products::WeightSource;
#[cfg(feature = "opencl")]
pub(crate) use products::Width;
pub use step::{MOST_OPERANDS, Step};
pub use team::{Seat, Team};
pub use vector::Isa;
