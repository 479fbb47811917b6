//! Losses: how far a prediction is from what is wanted, as one number.

use num_traits::Float;
use saber::{Element, Result, ensure};

use super::Var;
use crate::Math;

/// The settings of [`Var::cross_entropy`].
#[derive(Clone, Copy, Debug, Default)]
pub struct CrossEntropy {
    /// A label that does not count. No negative one does.
    pub padding: Option<i64>,
    /// The share of each label's weight that is spread over all the classes.
    pub smoothing: f64,
}

impl<'n, D: Element + Float> Var<'n, D> {
    /// The mean cross-entropy of logits, with the classes on the last axis, over the `labels` that count.
    /// It is zero if none does. A label past the last class fails the step.
    pub fn cross_entropy(self, labels: Var<'n, i64>, settings: CrossEntropy) -> Result<Self> {
        let (CrossEntropy { padding, smoothing }, network) = (settings, self.network());
        ensure!((0.0..=1.0).contains(&smoothing), Value, "the smoothing must be from 0 to 1, not {smoothing}");
        let labels = labels.one_for_each(self, 1)?;
        let counts = (labels.greater_equal(0)? & (!labels.equal(padding.unwrap_or(-1))?)?)?;
        let logarithms = self.log_softmax(-1)?;
        let mut hits = logarithms.gather(-1, labels.masked(counts, 0)?.unsqueeze(-1)?)?.squeeze(-1)?;
        if smoothing > 0.0 {
            let spread = (logarithms.mean(&[-1])? * network.number(smoothing)?)?;
            hits = ((hits * network.number(1.0 - smoothing)?)? + spread)?;
        }
        let count = counts.cast::<D>()?.sum(&[])?.maximum(network.number(1.0)?)?;
        hits.masked(counts, network.number(0.0)?)?.sum(&[])? / (count * network.number(-1.0)?)?
    }

    /// The mean of the squared differences from `wanted`, which has the same sizes.
    pub fn squared_error(self, wanted: Self) -> Result<Self> {
        (self - wanted.one_for_each(self, 0)?)?.square()?.mean(&[])
    }
}

impl<'n, E: Element> Var<'n, E> {
    /// `self`, held to the sizes of `predicted` less its `last` axes. Targets that broadcast would train for nothing.
    fn one_for_each(self, predicted: impl Math, last: usize) -> Result<Self> {
        let (own, other) = (self.sizes(), predicted.sizes());
        let fits = own.len() + last == other.len() && !own.iter().zip(&other).any(|(a, b)| a.differs(b));
        ensure!(fits, Shape, "targets of {own:?} do not fit predictions of {other:?}");
        // Each of these checks one free size when the network runs.
        (1..=own.len()).try_fold(self, |held, axes| held.reshaped([&other[..axes], &own[axes..]].concat()))
    }
}
