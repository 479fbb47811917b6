//! Tensors and nets on the first OpenCL device.

mod nets;
mod precisions;
#[path = "../sketch/mod.rs"]
mod sketch;
mod tensors;
