//! From a model of named operators to its answers.
//!
//! The modules are the stages, in order: [`lower`] turns [`operators`] into a [`graph`] of primitives through a
//! [`build`]er, [`passes`] improve it, [`precision`] narrows it, [`saved`] stores it, [`plan`] compiles it, and
//! [`execute`] runs it.

#![forbid(unsafe_code)]

pub mod build;
pub mod execute;
#[cfg(feature = "train")]
pub mod gradient;
pub mod graph;
pub mod lower;
pub mod operators;
pub mod passes;
pub mod plan;
pub mod precision;
pub mod saved;
