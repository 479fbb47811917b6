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

impl Quantized {
    /// Kernels take this many rows of a matrix at once, which is whole words of codes.
    pub(crate) const ROWS_IN_STEP: usize = 8;

    /// The rows and columns of the codes and of the scales, if they are matrices and each block is whole steps.
    pub(crate) fn in_steps(&self) -> Option<[[usize; 2]; 2]> {
        let Self { codes, scales, zeros } = self;
        let (&[depth, columns], &[blocks, across]) = (codes.shape(), scales.shape()) else { return None };
        let are_bytes = codes.count() > 0 && codes.dtype().is_code();
        let is_even = depth.is_multiple_of(blocks * Self::ROWS_IN_STEP) && columns.is_multiple_of(across);
        (are_bytes && is_even && zeros.shape() == scales.shape()).then_some([[depth, columns], [blocks, across]])
    }
}
