//! The tuned kernels for CPUs.
//!
//! A [`Kernel`] is a primitive with its weights packed. Binding it to the geometries of its operands checks them once,
//! chooses a routine, and gives a [`Step`], which runs with no further checks than those of lengths.

mod depthwise;
mod gather;
mod kernel;
mod maps;
mod plane;
mod pool;
mod problem;
mod products;
mod reduce;
mod rows;
mod rowwise;
mod step;
mod store;
mod team;
mod transfer;
mod vector;

pub use kernel::{Kernel, compute, result_order};
pub use step::Step;
pub use store::WeightStore;
pub use team::Team;
pub use vector::Isa;
