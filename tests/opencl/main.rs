//! Tensors and nets on the first OpenCL device.

mod nets;
#[path = "../sketch/mod.rs"]
mod sketch;
mod tensors;
