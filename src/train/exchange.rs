//! From a [`Graph`] into a network, and from a network to a [`Graph`].

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use framework::graph::Type;
use framework::lower::{Lowering, inline_functions};
use framework::passes;
use framework::precision::Precision as Kind;
use parser::{Declared, Model, Port, Size, Weight};
use saber::{Array, Context, DataType, Element, Result, bail, ensure, error};

use super::{AnyVar, Network, Var};
use crate::interface::Ports;
use crate::{Graph, Precision, Target};

/// The outputs of a model that was made a part of a network.
#[derive(Debug)]
pub struct Imported<'n> {
    ports: Ports,
    outputs: Vec<AnyVar<'n>>,
}

impl<'n> Imported<'n> {
    /// The output of this name.
    pub fn get<D: Element>(&self, name: &str) -> Result<Var<'n, D>> {
        self.outputs[self.ports.find(name)?].typed().within(|| format!("output {name:?}"))
    }
}

impl Network {
    /// Applies a model that is not optimized yet to `inputs`. Those of its float initializers for whose names
    /// `is_trained` holds become weights of the network, and the others stay constant, as the statistics of batch norms
    /// always do. A model that is applied again shares its weights.
    pub fn import<'n>(
        &'n self,
        graph: &Graph<impl Target, impl Precision>,
        inputs: &[(&str, AnyVar<'n>)],
        is_trained: impl Fn(&str) -> bool,
    ) -> Result<Imported<'n>> {
        let document = &graph.document;
        document.expect_named("Network::import")?;
        let (ports, body) = (document.inputs(), inline_functions(&document.model, &document.operators)?);
        let lowering = Lowering { operators: &document.operators, opsets: &document.model.opsets };
        lowering.check_support(&body)?;

        let mut fed = vec![None; ports.list.len()];
        for &(name, var) in inputs {
            let position = ports.find(name)?;
            ports.check_type(position, var.dtype())?;
            ensure!(fed[position].replace(var.within(self)?).is_none(), Name, "input {name:?} is given twice");
        }
        let fed = ports.list.iter().zip(fed).map(|(Port { name, .. }, value)| {
            Ok((name.as_str(), value.ok_or_else(|| error!(Name, "input {name:?} of the model is not given"))?))
        });
        let mut given = fed.collect::<Result<Vec<_>>>()?;
        let norms = body.nodes.iter().filter(|node| node.operator == "BatchNormalization");
        let statistics: HashSet<_> = norms.flat_map(|norm| norm.inputs.iter().skip(3)).collect();
        let (trained, frozen): (Vec<_>, Vec<_>) = (body.initializers.iter())
            .partition(|(name, weight)| weight.dtype().is_float() && !statistics.contains(name) && is_trained(name));

        let state = &mut *self.state.borrow_mut();
        for (name, weight) in trained {
            let first = trainable(weight)?;
            let value = match state.weights.get(name) {
                Some((shared, known)) if *known == first => *shared,
                _ => state.add_weight(name, first)?,
            };
            given.push((name, state.builder.cast(value, weight.dtype())?));
        }
        state.frozen.extend(frozen.into_iter().map(|(name, _)| name.clone()));
        Arc::make_mut(&mut state.operators).adopt(&document.operators);
        let outputs = lowering.lower(&mut state.builder, &body, given)?;
        let outputs = outputs.into_iter().map(|value| AnyVar { network: self, value }).collect();
        Ok(Imported { ports: document.outputs(), outputs })
    }

    /// The optimized model that computes `outputs` with the first weights, with no dropout. It has only the inputs that
    /// those need.
    pub fn graph<T: Target>(&self, outputs: &[(&str, AnyVar<'_>)]) -> Result<Graph<T>> {
        let state = self.state.borrow();
        self.graph_with(
            outputs,
            state.weights.iter().map(|(name, (_, first))| (name.as_str(), first.clone())).collect(),
        )
    }

    /// The same with `trained`, which must have every weight that the outputs need.
    pub(super) fn graph_with<T: Target>(
        &self,
        outputs: &[(&str, AnyVar<'_>)],
        mut trained: HashMap<&str, Array>,
    ) -> Result<Graph<T>> {
        let state = self.state.borrow();
        let mut constants = Vec::new();
        for (name, (value, first)) in &state.weights {
            let Some(weight) = trained.remove(name.as_str()) else { continue };
            let [found, wanted] = [&weight, first].map(|array| Type::fixed(array.dtype(), array.shape()));
            ensure!(found == wanted, Shape, "weight {name:?} was trained as {found}, but the network has {wanted}");
            constants.push((*value, Weight::from(weight)));
        }
        for &mask in &state.masks {
            constants.push((mask, Array::from_numbers(state.builder.dtype(mask), &[], [1])?.into()));
        }
        let values = outputs.iter().map(|(_, var)| var.within(self)).collect::<Result<Vec<_>>>()?;
        let (primitives, sources) = state.builder.extract(&values, constants)?;
        if let Some((name, _)) = state.weights.iter().find(|(_, (value, _))| sources.contains(value)) {
            bail!(Name, "the outputs need the weight {name:?}, which is not trained");
        } else if let Some(name) = state.frozen.iter().find(|name| trained.contains_key(name.as_str())) {
            bail!(Name, "weight {name:?} is trained, but this network has imported it as a constant");
        }

        let inputs = state.inputs.iter().filter(|(value, _)| sources.contains(value)).map(|(_, port)| port.clone());
        let outputs = outputs.iter().zip(values).map(|(&(name, _), value)| {
            let (dtype, dims) = state.builder.type_of(value).tensor()?;
            let sizes = dims.iter().map(|dim| dim.fixed().map_or_else(|| "".into(), Size::Fixed)).collect();
            Ok(Port { name: name.to_owned(), declared: Declared::Tensor(dtype, Some(sizes)) })
        });
        let (inputs, outputs) = (inputs.collect(), outputs.collect::<Result<_>>()?);
        let mut graph = Graph::new();
        graph.document.model =
            Model { graph: parser::Graph { inputs, outputs, ..Default::default() }, ..Model::default() };
        graph.document.operators = state.operators.clone();
        (graph.document.optimized, graph.document.packed) =
            (Some(passes::optimize(&primitives)?.into()), Some(Kind::Fp32));
        Ok(graph)
    }
}

/// Small updates would vanish in narrower floats than `f32`.
fn trainable(weight: &Weight) -> Result<Array> {
    let array = weight.load()?;
    if array.dtype().size() < 4 {
        Array::from_numbers(DataType::F32, array.shape(), array.numbers())
    } else {
        Ok(array)
    }
}
