//! Layers: arithmetic with named weights.

use framework::graph::Dim;
use framework::operators::Noise;
use num_traits::Float;
use saber::{Context, Element, Result, Window, ensure, error};

use super::{Network, Var};
use crate::{Any, Cpu, Math, Tensor};

/// A score that softmax gives no weight, and that keeps a row with no other score finite.
const HIDDEN: f64 = -1e9;
const NORM_EPSILON: f64 = 1e-5;

/// What a new weight is filled with.
#[derive(Clone, Copy)]
enum First {
    Number(f64),
    Normal,
    /// Even noise within `1 / sqrt(inputs)` of zero, for a sum of this many inputs.
    Summed(usize),
}

impl Network {
    /// The weight `layer.part`, which is made unless it is there.
    fn parameter<D: Element + Float>(
        &self,
        [layer, part]: [&str; 2],
        shape: &[usize],
        first: First,
    ) -> Result<Var<'_, D>> {
        let name = format!("{layer}.{part}");
        if let Some((_, known)) = self.state.borrow().weights.get(&name) {
            ensure!(known.shape() == shape, Shape, "weight {name:?} has shape {:?}, not {shape:?}", known.shape());
            return self.weight(&name);
        }
        let (noise, bound): (_, fn(usize) -> f64) = (self.seed(), |inputs| (inputs.max(1) as f64).sqrt().recip());
        let first = match first {
            First::Number(number) => Tensor::<Cpu, D, Any>::uniform(shape, number..number, noise)?,
            First::Normal => Tensor::normal(shape, 0.0, 1.0, noise)?,
            First::Summed(inputs) => Tensor::uniform(shape, -bound(inputs)..bound(inputs), noise)?,
        };
        self.add_weight(&name, first)
    }

    pub(super) fn number<D: Element>(&self, number: f64) -> Result<Var<'_, D>> {
        self.add("constant", |graph| graph.scalar(D::DATA_TYPE, number))
    }
}

impl<'n> Var<'n, i64> {
    /// The rows at these positions of the table `name.weight`, of `[count, features]`.
    pub fn embedding<D: Element + Float>(self, name: &str, count: usize, features: usize) -> Result<Var<'n, D>> {
        self.network().parameter::<D>([name, "weight"], &[count, features], First::Normal)?.take(0, self)
    }
}

impl<'n, D: Element + Float> Var<'n, D> {
    /// The size of the axis that holds the features of layer `name`.
    fn features(self, name: &str, axis: usize) -> Result<usize> {
        let sizes = self.sizes();
        let size = sizes.get(axis).and_then(Dim::fixed);
        size.ok_or_else(|| error!(Shape, "layer {name:?} needs a fixed number of features, but is given {sizes:?}"))
    }

    fn last_features(self, name: &str) -> Result<usize> {
        self.features(name, self.sizes().len().saturating_sub(1))
    }

    /// `x × name.weight + name.bias` along the last axis. The weight is `[inputs, outputs]`.
    pub fn linear(self, name: &str, outputs: usize) -> Result<Self> {
        let (network, inputs) = (self.network(), self.last_features(name)?);
        let weight = network.parameter([name, "weight"], &[inputs, outputs], First::Summed(inputs))?;
        self.matmul(weight)? + network.parameter([name, "bias"], &[outputs], First::Summed(inputs))?
    }

    /// A convolution by `name.weight`, of `[filters, channels, kernel..]`, plus `name.bias`.
    pub fn convolution(self, name: &str, filters: usize, window: &Window) -> Result<Self> {
        let (network, shape) = (self.network(), [&[filters, self.features(name, 1)?], &window.kernel[..]].concat());
        let first = First::Summed(saber::element_count(&shape[1..])?);
        let sums = self.conv(network.parameter([name, "weight"], &shape, first)?, window, 1).within(|| name)?;
        let along_channels = [filters].into_iter().chain(window.kernel.iter().map(|_| 1));
        sums + network.parameter::<D>([name, "bias"], &[filters], first)?.reshaped(along_channels)?
    }

    /// Standardizes the last axis with an epsilon of 1e-5, times `name.weight`, plus `name.bias`.
    pub fn layer_norm(self, name: &str) -> Result<Self> {
        let (network, shape) = (self.network(), [self.last_features(name)?]);
        let scaled =
            self.standardize(NORM_EPSILON)? * network.parameter([name, "weight"], &shape, First::Number(1.0))?;
        scaled? + network.parameter([name, "bias"], &shape, First::Number(0.0))?
    }

    /// Multi-head attention of `[batch, length, features]` to `memory`, which may be `self`. Its linear layers are
    /// `name.query`, `name.key`, `name.value` and `name.output`. A `mask` broadcasts to
    /// `[batch, heads, length, length of the memory]`, and is true where a position may look.
    pub fn attention(self, name: &str, memory: Self, heads: usize, mask: Option<Var<'n, bool>>) -> Result<Self> {
        let (network, features, sizes) = (self.network(), self.last_features(name)?, [self.sizes(), memory.sizes()]);
        let fits = sizes.iter().all(|sizes| sizes.len() == 3) && features.checked_rem(heads) == Some(0);
        ensure!(fits, Shape, "layer {name:?} cannot attend with {heads} heads from {:?} to {:?}", sizes[0], sizes[1]);
        let project = |x: Self, part: &str| {
            let split = [&x.sizes()[..2], &[heads.into(), (features / heads).into()]].concat();
            x.linear(&format!("{name}.{part}"), features)?.reshaped(split)?.transpose(1, 2)
        };
        let (query, keys, values) = (project(self, "query")?, project(memory, "key")?, project(memory, "value")?);
        let scale = network.number(((features / heads) as f64).sqrt().recip())?;
        let scores = (query.matmul(keys.transpose(2, 3)?)? * scale)?;
        let scores = mask.map_or(Ok(scores), |mask| scores.masked(mask, network.number(HIDDEN)?))?;
        let mixed = scores.softmax(-1)?.matmul(values)?.transpose(1, 2)?;
        mixed.reshaped(self.sizes())?.linear(&format!("{name}.output"), features)
    }

    /// In training, zeroes each element with the chance `rate`, and scales up the others to make up for that.
    pub fn dropout(self, rate: f64) -> Result<Self> {
        ensure!((0.0..1.0).contains(&rate), Value, "the rate of dropout must be from 0 to below 1, not {rate}");
        if rate == 0.0 {
            return Ok(self);
        }
        let (network, sizes) = (self.network(), self.sizes());
        let (seed, step) = (network.seed(), network.state.borrow().step);
        let mask = network.add::<D>("dropout", |graph| {
            let noise = Noise::Uniform.keyed(graph, sizes, seed, step)?;
            graph.map([noise], |[noise]| noise.ge(rate).cast(D::DATA_TYPE) * (1.0 - rate).recip())
        })?;
        network.state.borrow_mut().masks.push(mask.any.value);
        self * mask
    }
}
