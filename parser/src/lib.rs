//! Model and tensor files, read into a plain [`Model`] of named operators. This crate knows no kernel.

#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("files are read straight into arrays, which needs a little-endian target");

#[cfg(feature = "import")]
mod import;
mod load;
mod model;
mod onnx;
pub mod saved;
mod storage;
pub mod tensors;
mod weight;

pub use load::{Resolver, load, load_bytes};
pub use model::{Attribute, Attributes, Declared, Function, Graph, Model, Node, Port, Size, show_sizes};
pub use onnx::element_type;
pub use prost::bytes::Bytes;
pub use storage::replace_file;
pub use weight::{Source, Weight};
