//! A graph that is being written, with its inputs and its named weights.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use framework::build::Builder;
use framework::graph::{Dim, Type, Value};
use framework::operators::Operators;
use parser::{Declared, Port, Size};
use saber::{Array, Context, DataType, Element, MAX_RANK, Result, ensure, error};

use super::{AnyVar, Var};
use crate::{Input, Math};

/// A model that is being written in code. Arithmetic and layers on its [`Var`]s add to it.
///
/// A layer makes its weights when its name is first used, and shares them wherever the name comes again.
/// A free size means something only in its own network.
pub struct Network {
    pub(super) state: RefCell<State>,
}

pub(super) struct State {
    pub builder: Builder,
    pub inputs: Vec<(Value, Port)>,
    /// Each is an input of the builder's graph, and has its first elements.
    pub weights: BTreeMap<String, (Value, Array)>,
    /// The imported initializers that stay constant.
    pub frozen: Vec<String>,
    /// The factors of dropout, which are one unless the network is being trained.
    pub masks: Vec<Value>,
    /// The number of the training step, as an input.
    pub step: Value,
    /// The host functions of the models that it has imported.
    pub operators: Arc<Operators>,
    free_sizes: HashMap<String, Dim>,
    seeds: fastrand::Rng,
    nodes: usize,
}

impl Network {
    /// The first weights and the dropout follow from `seed`.
    pub fn new(seed: u64) -> Self {
        let mut builder = Builder::default();
        let step = builder.graph_input(Type::fixed(DataType::I64, &[]));
        let (inputs, weights, frozen, masks, operators, free_sizes, nodes) = Default::default();
        let seeds = fastrand::Rng::with_seed(seed);
        Self {
            state: State { builder, inputs, weights, frozen, masks, step, operators, free_sizes, seeds, nodes }.into(),
        }
    }

    /// Adds an input. A size is a number or a name, and sizes of one name are equal: `&["batch".into(), 784.into()]`.
    pub fn input<D: Element>(&self, name: &str, sizes: &[Size]) -> Result<Var<'_, D>> {
        let value = {
            let State { builder, inputs, free_sizes, .. } = &mut *self.state.borrow_mut();
            ensure!(
                inputs.iter().all(|(_, port)| port.name != name),
                Name,
                "the network has an input {name:?} already"
            );
            ensure!(sizes.len() <= MAX_RANK, Limit, "input {name:?} has more than {MAX_RANK} axes");
            let dim = |size: &Size| match size {
                Size::Fixed(size) => Dim::from(*size),
                Size::Free(name) if name.is_empty() => builder.unknown_size(),
                Size::Free(name) => free_sizes.entry(name.clone()).or_insert_with(|| builder.unknown_size()).clone(),
            };
            let ty = Type::Tensor(D::DATA_TYPE, sizes.iter().map(dim).collect());
            let (value, declared) = (builder.graph_input(ty), Declared::Tensor(D::DATA_TYPE, Some(sizes.to_vec())));
            inputs.push((value, Port { name: name.to_owned(), declared }));
            value
        };
        AnyVar { network: self, value }.typed()
    }

    /// Adds a weight of `f32` or `f64` that starts as `first`. A layer that comes later uses it if it has its name.
    pub fn add_weight<'a, D: Element>(&self, name: &str, first: impl Into<Input<'a>>) -> Result<Var<'_, D>> {
        let first = first.into().to_array()?;
        ensure!(first.dtype() == D::DATA_TYPE, Type, "weight {name:?} holds {}, not {}", first.dtype(), D::DATA_TYPE);
        let value = self.state.borrow_mut().add_weight(name, first)?;
        AnyVar { network: self, value }.typed()
    }

    /// The weight of this name.
    pub fn weight<D: Element>(&self, name: &str) -> Result<Var<'_, D>> {
        let value = self.state.borrow().weights.get(name).map(|weight| weight.0);
        let value = value.ok_or_else(|| error!(Name, "the network has no weight {name:?}"))?;
        AnyVar { network: self, value }.typed().within(|| format!("weight {name:?}"))
    }

    /// The names of its weights, sorted.
    pub fn weight_names(&self) -> Vec<String> {
        self.state.borrow().weights.keys().cloned().collect()
    }

    /// A tensor that is never trained.
    pub fn constant<'a, D: Element>(&self, value: impl Into<Input<'a>>) -> Result<Var<'_, D>> {
        let value = value.into().to_array()?;
        self.add("constant", |graph| Ok(graph.weight(value)))
    }

    /// `0, 1, .. count - 1`
    pub fn arange(&self, count: impl Into<Dim>) -> Result<Var<'_, i64>> {
        self.add("arange", |graph| graph.iota(count, 0))
    }

    /// `[length, length]`: whether the position of the row may look at that of the column, which is no later.
    pub fn causal_mask(&self, length: impl Into<Dim>) -> Result<Var<'_, bool>> {
        let positions = self.arange(length)?;
        positions.less_equal(positions.unsqueeze(1)?)
    }

    /// Adds what `build` does, as one node of this kind.
    pub(super) fn add<D: Element>(
        &self,
        kind: &str,
        build: impl FnOnce(&mut Builder) -> Result<Value>,
    ) -> Result<Var<'_, D>> {
        let value = {
            let State { builder, nodes, .. } = &mut *self.state.borrow_mut();
            *nodes += 1;
            builder.origin = format!("node \"{kind}_{nodes}\" ({kind})").into();
            build(builder)?
        };
        AnyVar { network: self, value }.typed()
    }

    /// A seed that it has not given before.
    pub(super) fn seed(&self) -> u64 {
        self.state.borrow_mut().seeds.u64(..)
    }
}

impl State {
    pub fn add_weight(&mut self, name: &str, first: Array) -> Result<Value> {
        ensure!(!self.weights.contains_key(name), Name, "the network has a weight {name:?} already");
        let dtype = first.dtype();
        ensure!(
            matches!(dtype, DataType::F32 | DataType::F64),
            Type,
            "weight {name:?} must hold f32 or f64, not {dtype}"
        );
        let value = self.builder.graph_input(Type::fixed(dtype, first.shape()));
        self.weights.insert(name.to_owned(), (value, first));
        Ok(value)
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.state.borrow().inputs.iter().map(|(_, port)| port.clone()).collect();
        f.debug_struct("Network").field("inputs", &inputs).field("weights", &self.weight_names()).finish()
    }
}
