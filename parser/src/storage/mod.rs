//! Tensors as bytes at rest: where they lie, how they are encoded, and when they are read.

pub(crate) mod narrow;
pub(crate) mod packing;
mod replace;
mod store;
mod stored;

pub use replace::replace_file;
pub(crate) use store::Store;
pub(crate) use stored::{Stored, checked_shape, resident_if_small};
