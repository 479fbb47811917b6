//! Tensors that are filled with a number, a count or seeded noise.

use std::ops::Range;

use framework::operators::Noise;
use num_traits::Float;
use saber::{Array, DataType, Element, Result};

use crate::{Any, Layout, ShapeOf, Target, Tensor};

impl<T: Target, D: Element, L: Layout> Tensor<T, D, L> {
    /// `value` in every element.
    pub fn full(shape: impl ShapeOf<L>, value: D) -> Result<Self> {
        let mut tensor = Self::zeroed(shape)?;
        tensor.with_mutable_data(|elements| elements.fill(value)).map(|()| tensor)
    }
}

impl<T: Target> Tensor<T, i64, Any> {
    /// `0, 1, .. count - 1`
    pub fn arange(count: usize) -> Result<Self> {
        let mut tensor = Self::zeroed([count])?;
        tensor.with_mutable_data(|elements| elements.iter_mut().zip(0..).for_each(|(slot, i)| *slot = i))?;
        Ok(tensor)
    }
}

/// A seed gives the same numbers on every target.
impl<T: Target, D: Element + Float, L: Layout> Tensor<T, D, L> {
    /// Random numbers that are spread evenly over `range`.
    pub fn uniform(shape: impl ShapeOf<L>, range: Range<f64>, seed: u64) -> Result<Self> {
        Self::noise(Noise::Uniform, shape, [range.end - range.start, range.start], seed)
    }

    /// Random numbers of a normal distribution.
    pub fn normal(shape: impl ShapeOf<L>, mean: f64, deviation: f64, seed: u64) -> Result<Self> {
        Self::noise(Noise::Normal, shape, [deviation, mean], seed)
    }

    fn noise(noise: Noise, shape: impl ShapeOf<L>, [scale, shift]: [f64; 2], seed: u64) -> Result<Self> {
        let standard = noise.sample(DataType::F64, shape.as_ref(), [seed, 0])?;
        let numbers = standard.as_slice::<f64>()?.iter().map(|x| x * scale + shift);
        let values = Array::from_numbers(D::DATA_TYPE, shape.as_ref(), numbers)?.as_slice()?.to_vec();
        Self::from_vec(shape, values)
    }
}
