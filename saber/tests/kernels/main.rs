//! Seeded property tests: every tuned kernel gives what the plain one does, on odd sizes, strides and paddings.

mod chains;
mod codes;
mod halves;
mod maps;
#[cfg(feature = "opencl")]
mod opencl;
mod products;
mod rows;
mod team;
mod trial;
mod windows;
