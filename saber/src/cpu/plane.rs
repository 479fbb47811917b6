//! A window over channels-last images of one or two spatial axes, as depthwise convolutions and pools see it.

use std::ops::Range;

use super::problem::Problem;
use crate::{Result, Window};

/// One spatial axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pads: [usize; 2],
    /// The distance between neighbours in the input, in floats.
    pub pitch: isize,
}

impl Axis {
    const FLAT: Self = Self { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pads: [0; 2], pitch: 0 };

    /// The input position of the first tap of a window; negative in the padding.
    #[inline(always)]
    pub fn origin(&self, window: usize) -> isize {
        (window * self.stride) as isize - self.pads[0] as isize
    }

    /// Bit `i`, below 31, says whether position `origin + i * spacing` is inside the input.
    #[inline(always)]
    pub fn inside(&self, origin: isize, spacing: usize) -> u32 {
        let before = |position: isize| (1_u32 << ((position - origin).max(0) as usize).div_ceil(spacing).min(31)) - 1;
        before(self.input as isize) & !before(0)
    }

    /// The taps of a window that fall on `positions`.
    #[inline(always)]
    pub fn taps_on(&self, window: usize, positions: Range<isize>) -> Range<usize> {
        let before = |position: isize| {
            let distance = (position - self.origin(window)).max(0) as usize;
            if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) }.min(self.kernel)
        };
        before(positions.start)..before(positions.end)
    }

    /// The taps of a window that fall inside the input.
    #[inline(always)]
    pub fn taps(&self, window: usize) -> Range<usize> {
        self.taps_on(window, 0..self.input as isize)
    }
}

/// The result is numbered in lines: one for each image and each of its rows.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub y: Axis,
    pub x: Axis,
    pub channels: usize,
    pub lines: usize,
    /// The position of the first image, and the distance to the next.
    images: (isize, isize),
    /// The position of the result, and the distance between its pixels.
    pub result: usize,
    pub result_pitch: usize,
}

impl Plane {
    pub fn applies(window: &Window) -> bool {
        matches!(window.kernel.len(), 1 | 2)
    }

    /// The spatial axis that lines run along: the last, unless a result of this width and its window are one column.
    pub fn line_axis(window: &Window, width: usize) -> usize {
        let last = window.kernel.len() - 1;
        if width == 1 && window.kernel[last] == 1 && window.pads(last, 1) == [0, 0] { 0 } else { last }
    }

    pub fn new(problem: &mut Problem, window: &Window) -> Result<Self> {
        problem.make_contiguous(0, 1)?;
        let (input, (result, result_pitch)) = (&problem.operands[0], problem.spaced_result_rows(1)?);
        let axis = |i: usize| Axis {
            input: input.shape[2 + i],
            output: result.shape[1 + i],
            kernel: window.kernel[i],
            stride: window.strides[i],
            dilation: window.dilations[i],
            pads: window.pads(i, input.shape[2 + i]),
            pitch: input.strides[2 + i],
        };
        let (y, x) = if Self::line_axis(window, result.shape[result.rank() - 2]) == 0 {
            (Axis::FLAT, axis(0))
        } else {
            (axis(0), axis(1))
        };
        let images = (input.offset as isize, input.strides[0]);
        Ok(Self {
            y,
            x,
            channels: input.shape[1],
            lines: input.shape[0] * y.output,
            images,
            result: result.offset,
            result_pitch,
        })
    }

    /// The row of a line in its image, and the position of its first window's first tap, which may be in the padding.
    #[inline(always)]
    pub fn locate(&self, line: usize) -> (usize, isize) {
        let (image, row) = (line / self.y.output, line % self.y.output);
        let corner =
            self.y.origin(row).wrapping_mul(self.y.pitch).wrapping_add(self.x.origin(0).wrapping_mul(self.x.pitch));
        (row, corner.wrapping_add(self.images.0 + image as isize * self.images.1))
    }
}
