//! One step of training as a graph: from a batch and the state, to the loss and the next state.

use std::collections::HashMap;

use framework::gradient::Slope;
use framework::graph::{Graph, Type};
use framework::passes;
use parser::Port;
use saber::{Array, DataType, Result, bail, ensure};

use super::optimizer::total;
use super::{AnyVar, Optimizer};

/// The outputs that come before the state: the loss, and a number that is finite only if all the gradients are.
pub(super) const FIGURES: usize = 2;

/// What an input of the graph is.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// An input of the network, by its position among the step's ports.
    Batch(usize),
    State(usize),
    /// The number of steps that are done.
    Step,
    /// An element of [`Optimizer::schedule`], in the loss's type.
    Schedule(usize),
}

pub(super) struct Step {
    pub graph: Graph,
    pub sources: Vec<Source>,
    pub ports: Vec<Port>,
    /// Each weight that is trained, followed by its moments, with their names and first values.
    pub state: Vec<(String, Array)>,
}

impl Step {
    pub fn new(loss: AnyVar<'_>, optimizer: &Optimizer) -> Result<Self> {
        let network = loss.network.state.borrow();
        let (mut graph, dtype) = (network.builder.clone(), loss.dtype());
        let dims = graph.dims(loss.value);
        ensure!(dims.iter().all(|dim| dim.is(1)), Shape, "a loss must be one number, not of shape {dims:?}");
        ensure!(matches!(dtype, DataType::F32 | DataType::F64), Type, "a loss must be f32 or f64, not {dtype}");
        let weights: Vec<_> = network.weights.values().map(|weight| weight.0).collect();
        let gradients = graph.gradients(loss.value, &weights)?;
        let mut trained = Vec::new();
        for (weight @ (name, _), slope) in network.weights.iter().zip(gradients) {
            match slope {
                Slope::Gradient(gradient) => trained.push((weight, gradient)),
                Slope::Steps(node) => bail!(Unsupported, "{node} passes no gradient back to weight {name:?}"),
                Slope::Flat => {}
            }
        }
        ensure!(!trained.is_empty(), State, "the loss varies with no weight of the network");

        graph.origin = "the optimizer".into();
        let gradients: Vec<_> = trained.iter().map(|&(_, gradient)| gradient).collect();
        let [rate, correction] = [(); 2].map(|()| graph.graph_input(Type::fixed(dtype, &[])));
        let factors = [optimizer.clipping(&mut graph, &gradients, dtype)?, rate, correction];
        let mut sources = HashMap::from([
            (network.step, Source::Step),
            (rate, Source::Schedule(0)),
            (correction, Source::Schedule(1)),
        ]);
        let (mut next, mut witnesses, mut state) = (Vec::new(), vec![factors[0]], Vec::new());
        for ((name, (weight, first)), gradient) in trained {
            let mut values = vec![*weight];
            sources.insert(*weight, Source::State(state.len()));
            state.push((name.clone(), first.clone()));
            for moment in optimizer.moments() {
                let value = graph.graph_input(graph.type_of(*weight).clone());
                values.push(value);
                sources.insert(value, Source::State(state.len()));
                state.push((format!("{name}/{moment}"), Array::zeroed(first.dtype(), first.shape())?));
            }
            let [clipping, rate, correction] = factors.map(|factor| graph.cast(factor, first.dtype()));
            next.extend(optimizer.update(&mut graph, &values, gradient, [clipping?, rate?, correction?])?);
            // The last moment, which is in cache, is finite only if the gradient is.
            witnesses.push(if values.len() > 1 { next[next.len() - 1] } else { gradient });
        }
        let outputs = [vec![loss.value, total(&mut graph, &witnesses, dtype)?], next].concat();

        let (graph, inputs) = graph.extract(&outputs, [])?;
        // An input that the loss does not need may still be given.
        sources
            .extend(network.inputs.iter().enumerate().map(|(position, (value, _))| (*value, Source::Batch(position))));
        Ok(Self {
            graph: passes::optimize(&graph)?,
            sources: inputs.iter().map(|input| sources[input]).collect(),
            ports: network.inputs.iter().map(|(_, port)| port.clone()).collect(),
            state,
        })
    }
}
