//! The taps of a convolution or a pool.

use serde::{Deserialize, Serialize};

use crate::{Result, ensure};

/// No kernel size, stride, dilation or padding is larger, so that window arithmetic cannot overflow.
const LARGEST_SETTING: usize = if usize::BITS < 64 { 1 << 28 } else { 1 << 30 };

/// A window that slides over the spatial axes. Each list has one entry for each such axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The number of taps.
    pub kernel: Vec<usize>,
    /// The distance between windows.
    pub strides: Vec<usize>,
    /// The distance between taps.
    pub dilations: Vec<usize>,
    /// How far windows may reach outside the input.
    pub padding: Padding,
    /// Adds a last window that hangs over the padding, if it starts before the end of the input.
    pub ceil: bool,
}

/// The margin around the input.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Padding {
    /// The amounts before and after each axis.
    Explicit(Vec<[usize; 2]>),
    /// Just enough for `ceil(size / stride)` windows, with the larger half after the axis.
    SameUpper,
    /// The same, with the larger half before it.
    SameLower,
}

impl Window {
    /// A window of these sizes with no padding, which moves by one element.
    pub fn new(kernel: impl Into<Vec<usize>>) -> Self {
        let kernel = kernel.into();
        let (ones, padding) = (vec![1; kernel.len()], Padding::Explicit(vec![[0; 2]; kernel.len()]));
        Self { kernel, strides: ones.clone(), dilations: ones, padding, ceil: false }
    }

    /// The same with this stride on every axis.
    pub fn strided(self, stride: usize) -> Self {
        Self { strides: vec![stride; self.kernel.len()], ..self }
    }

    /// The same with this much padding on every side.
    pub fn padded(self, amount: usize) -> Self {
        Self { padding: Padding::Explicit(vec![[amount; 2]; self.kernel.len()]), ..self }
    }

    /// Checks that the lists agree in length and that every setting is in range.
    pub fn check(&self) -> Result<()> {
        let rank = self.kernel.len();
        for (name, list) in [("kernel", &self.kernel), ("strides", &self.strides), ("dilations", &self.dilations)] {
            let valid = list.len() == rank && list.iter().all(|value| (1..=LARGEST_SETTING).contains(value));
            ensure!(valid, Model, "the {name} {list:?} must be {rank} numbers from 1 to {LARGEST_SETTING}");
        }
        let spans_fit = (0..rank).all(|axis| {
            self.kernel[axis].checked_mul(self.dilations[axis]).is_some_and(|span| span <= LARGEST_SETTING)
        });
        ensure!(spans_fit, Limit, "the window spans more than {LARGEST_SETTING} elements");
        if let Padding::Explicit(amounts) = &self.padding {
            let valid = amounts.len() == rank && amounts.as_flattened().iter().all(|&amount| amount <= LARGEST_SETTING);
            ensure!(valid, Model, "the padding {amounts:?} must be {rank} pairs of at most {LARGEST_SETTING}");
        }
        Ok(())
    }

    /// The distance from the first tap on `axis` to just past the last.
    pub fn span(&self, axis: usize) -> usize {
        (self.kernel[axis] - 1) * self.dilations[axis] + 1
    }

    /// The padding before and after `axis` of an input that is `size` long.
    pub fn pads(&self, axis: usize, size: usize) -> [usize; 2] {
        let needed = || (self.reach(axis, size.div_ceil(self.strides[axis]))).saturating_sub(size);
        match &self.padding {
            Padding::Explicit(amounts) => amounts[axis],
            Padding::SameUpper => [needed() / 2, needed().div_ceil(2)],
            Padding::SameLower => [needed().div_ceil(2), needed() / 2],
        }
    }

    /// The length, padding included, that `windows` windows cover on `axis`.
    pub fn reach(&self, axis: usize, windows: usize) -> usize {
        windows.checked_sub(1).map_or(0, |last| last.saturating_mul(self.strides[axis]).saturating_add(self.span(axis)))
    }

    /// Whether an input of these spatial sizes has room for that many windows.
    pub(super) fn slides(&self, input: &[usize], windows: &[usize]) -> bool {
        let fits = |axis: usize| {
            let overhang = if self.ceil { self.strides[axis] - 1 } else { 0 };
            let [before, after] = self.pads(axis, input[axis]);
            self.reach(axis, windows[axis]) <= before + input[axis] + after + overhang
        };
        input.len() == windows.len() && (0..input.len()).all(fits)
    }
}
