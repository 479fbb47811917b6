//! Gradients, layers and the trainer.

mod gradients;
#[path = "../sketch/mod.rs"]
mod sketch;
mod trainer;
