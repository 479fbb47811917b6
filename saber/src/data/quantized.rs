//! Floats that are held as integer codes.

use super::Array;

/// `(codes - zeros) * scales`, where each scale and zero point serves an equal part of each axis.
#[derive(Clone, Debug)]
pub struct Quantized {
    /// Integers of at most 8 bits.
    pub codes: Array,
    /// `f32`, of the same rank.
    pub scales: Array,
    /// `f32`, of the same shape as the scales.
    pub zeros: Array,
}
