//! Model and tensor files, read into a plain [`Model`] of named operators. This crate knows no kernel.

#![forbid(unsafe_code)]

mod model;
mod weight;

pub use model::{Attribute, Attributes, Declared, Function, Graph, Model, Node, Port, Size};
pub use weight::{Source, Weight};
