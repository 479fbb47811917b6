//! How gradients change the weights.

use framework::build::Builder;
use framework::graph::Value;
use saber::{DataType, Reduction, Result, ensure};

/// How much of their past Adam's means of the gradients and of their squares keep.
const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;
/// Keeps a norm of zero from being a divisor.
const LEAST_NORM: f64 = 1e-6;

/// A method of descent, with the schedule of its learning rate. The formulas and constants are PyTorch's.
///
/// ```
/// let optimizer = anakin::train::Optimizer::adam(1e-3).warm_up(100).decay_until(2000).clip(1.0);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Optimizer {
    method: Method,
    rate: f64,
    warm_up: u64,
    last_step: Option<u64>,
    most_norm: f64,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Sgd { momentum: f64 },
    Adam,
}

impl Optimizer {
    /// Stochastic gradient descent. A `momentum` of zero makes it plain.
    pub fn sgd(rate: f64, momentum: f64) -> Self {
        Self { method: Method::Sgd { momentum }, ..Self::adam(rate) }
    }

    /// Adam, with betas of 0.9 and 0.999 and an epsilon of 1e-8.
    pub fn adam(rate: f64) -> Self {
        Self { method: Method::Adam, rate, warm_up: 0, last_step: None, most_norm: f64::INFINITY }
    }

    /// Raises the rate in a line over the first `steps`.
    pub fn warm_up(self, steps: u64) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// Lowers it in a line after that, so that it is zero once `steps` are done.
    pub fn decay_until(self, steps: u64) -> Self {
        Self { last_step: Some(steps), ..self }
    }

    /// Scales the gradients down when their joint norm is above `norm`.
    pub fn clip(self, norm: f64) -> Self {
        Self { most_norm: norm, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { rate, most_norm, .. } = *self;
        ensure!(rate.is_finite() && rate >= 0.0, Value, "the learning rate must be zero or more, not {rate}");
        ensure!(most_norm > 0.0, Value, "gradients must be clipped to a norm above zero, not {most_norm}");
        if let Method::Sgd { momentum } = self.method {
            ensure!((0.0..1.0).contains(&momentum), Value, "the momentum must be from 0 to below 1, not {momentum}");
        }
        Ok(())
    }

    /// The names of what it keeps for each weight.
    pub(super) fn moments(&self) -> &'static [&'static str] {
        match self.method {
            Method::Sgd { momentum: 0.0 } => &[],
            Method::Sgd { .. } => &["velocity"],
            Method::Adam => &["mean", "square"],
        }
    }

    /// What [`Optimizer::update`] needs to know once `done` steps are done: the rate, and the factor that corrects the
    /// root of the squares.
    pub(super) fn schedule(&self, done: u64) -> [f64; 2] {
        let rising = (done + 1) as f64 / self.warm_up.max(1) as f64;
        let falling = |last: u64| last.saturating_sub(done) as f64 / last.saturating_sub(self.warm_up).max(1) as f64;
        let rate = self.rate * rising.min(self.last_step.map_or(1.0, falling)).min(1.0);
        let [of_mean, of_square] = BETAS.map(|beta| 1.0 - beta.powf((done + 1) as f64));
        match self.method {
            Method::Sgd { .. } => [rate, 1.0],
            Method::Adam => [rate / of_mean, of_square.sqrt().recip()],
        }
    }

    /// The factor of all the gradients, which is NaN if their norm is needed and not finite.
    pub(super) fn clipping(&self, graph: &mut Builder, gradients: &[Value], dtype: DataType) -> Result<Value> {
        if self.most_norm == f64::INFINITY {
            return graph.scalar(dtype, 1);
        }
        let squares = gradients.iter().map(|&g| graph.map([g], |[g]| g * g)).collect::<Result<Vec<_>>>()?;
        let sum = total(graph, &squares, dtype)?;
        graph.map([sum], |[sum]| {
            sum.lt(f64::INFINITY).select((self.most_norm / (sum.sqrt() + LEAST_NORM)).min(1), f64::NAN)
        })
    }

    /// The next values of a weight and its moments, which come in that order.
    pub(super) fn update(
        &self,
        graph: &mut Builder,
        state: &[Value],
        gradient: Value,
        [clipping, rate, correction]: [Value; 3],
    ) -> Result<Vec<Value>> {
        Ok(match (self.method, state) {
            (Method::Sgd { momentum }, &[weight, velocity]) => {
                let velocity =
                    graph.map([velocity, gradient, clipping], |[v, g, clipping]| v * momentum + g * clipping)?;
                vec![graph.map([weight, velocity, rate], |[w, v, rate]| w - v * rate)?, velocity]
            }
            (Method::Adam, &[weight, mean, square]) => {
                let of_mean = graph.map([clipping], |[c]| c * (1.0 - BETAS[0]))?;
                let of_square = graph.map([clipping], |[c]| c * c * (1.0 - BETAS[1]))?;
                let mean = graph.map([mean, gradient, of_mean], |[m, g, share]| m * BETAS[0] + g * share)?;
                let square = graph.map([square, gradient, of_square], |[v, g, share]| v * BETAS[1] + g * g * share)?;
                let weight = graph.map([weight, mean, square, rate, correction], |[w, m, v, rate, correction]| {
                    w - m * rate / (v.sqrt() * correction + EPSILON)
                })?;
                vec![weight, mean, square]
            }
            _ => vec![
                graph.map([state[0], gradient, clipping, rate], |[w, g, clipping, rate]| w - g * clipping * rate)?,
            ],
        })
    }
}

/// The sum of all the elements.
pub(super) fn total(graph: &mut Builder, tensors: &[Value], dtype: DataType) -> Result<Value> {
    let sums = tensors.iter().map(|&x| {
        let sum = graph.reduce(x, Reduction::Sum, &Vec::from_iter(0..graph.rank(x)))?;
        let sum = graph.cast(sum, dtype)?;
        graph.reshape(sum, [1.into()])
    });
    let sums = sums.collect::<Result<Vec<_>>>()?;
    let sums = graph.concat(&sums, 0)?;
    let sum = graph.reduce(sums, Reduction::Sum, &[0])?;
    graph.reshape(sum, [])
}
