//! Matrix products, and all that is done as one: convolutions and attention.
//!
//! The left operand is read where it lies, through one position for each row and a list of runs that all rows share.
//! A convolution's taps are such runs, so it needs no unfolded copy. The right operand is packed into panels.

mod attention;
mod blocks;
mod codes;
mod conv;
mod decoding;
mod dots;
mod doubles;
mod driver;
mod fixed;
#[cfg(target_arch = "aarch64")]
mod halves;
mod kinds;
mod matmul;
mod panels;
mod tile;
mod weights;
mod width;
pub(super) mod winograd;

pub(super) use attention::bind as bind_attention;
pub(super) use conv::bind as bind_conv;
pub(super) use matmul::bind as bind_matmul;
pub use weights::WeightSource;
pub(super) use weights::Weights;
#[cfg(feature = "opencl")]
pub(crate) use width::Width;
