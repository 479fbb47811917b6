//! The arithmetic of products and convolutions.

/// How a product or a convolution may multiply floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// In `f32`.
    Singles,
    /// In `f16`, if the processor can and that holds the weights. Sums keep the range of `f32`.
    Halves,
    /// A single row may be rounded to 16 bits, in groups of 32, to multiply quantized weights in integers.
    Fixed,
}

#[cfg(any(target_arch = "aarch64", feature = "opencl"))]
impl Arithmetic {
    /// The products that are summed in `f16` before they join a sum of `f32`. More convert less often, and round worse.
    pub(crate) const HALVES_IN_BURST: usize = 16;
    /// Results that are all smaller may have lost their factors to underflow, and are computed again in `f32`.
    pub(crate) const LEAST_IN_HALVES: f32 = 1.0 / 256.0;
}
