//! Chooses a form for each layer of an optimized graph, and builds the graph again with those.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use saber::cpu::Team;
use saber::{Context, Primitive, Result, ensure};

use super::Precision;
use super::layer::{Form, Layer, Rounded, on_grid};
use crate::build::Builder;
use crate::graph::{Graph, Op, Work};
use crate::passes::improve;

/// Quantizing an element on the fly costs about as much as this many multiply-adds save in integers.
const LEAST_USES: usize = 48;
/// A product with this many columns gives logits over a vocabulary, which 4 bits blur more than any other layer.
const VOCABULARY: usize = 1 << 13;
/// A table of shorter rows may well hold the sines of a rotary embedding, which must be close.
const LEAST_EMBEDDING: usize = 256;

/// A layer by its origin, and by how many layers before it have the same. That outlasts a change of sizes.
pub(super) type LayerKey = (Arc<str>, usize);

/// The precision that a graph is brought to.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// That of the whole graph.
    pub precision: Precision,
    by_node: BTreeMap<String, Precision>,
    /// The forms that calibration chose, and the shifts that it measured in them.
    pub(super) measured: HashMap<LayerKey, (Form, Vec<f32>)>,
}

impl Recipe {
    /// The same precision for every node, with no calibration.
    pub fn new(precision: Precision) -> Self {
        Self { precision, ..Self::default() }
    }

    /// Sets the precision of the layers that come from the node of this name, of which `graph` must have one.
    pub fn set_node(&mut self, graph: &Graph, name: &str, precision: Precision) -> Result<()> {
        fn origins(graph: &Graph) -> Vec<Arc<str>> {
            let inner = graph.nodes.iter().flat_map(|node| node.work.subgraphs()).flat_map(origins);
            Layer::all(graph).iter().map(|layer| layer.node.origin.clone()).chain(inner).collect()
        }
        let own: Vec<_> = origins(graph).into_iter().filter(|origin| comes_from(origin, name)).collect();
        ensure!(
            !own.is_empty(),
            Name,
            "no product, convolution or embedding with weights of f32 comes from a node {name:?}"
        );
        for (other, theirs) in self.by_node.iter().filter(|&(other, &theirs)| other != name && theirs != precision) {
            let is_merged = own.iter().any(|origin| comes_from(origin, other));
            ensure!(
                !is_merged,
                Value,
                "{name:?} is one product with {other:?}, so it cannot be {precision} while that is {theirs}"
            );
        }
        self.by_node.insert(name.to_owned(), precision);
        Ok(())
    }

    /// Whether it changes anything.
    pub fn narrows(&self) -> bool {
        !matches!(self.precision, Precision::Fp32 | Precision::Fp64) || !self.by_node.is_empty()
    }

    /// An optimized graph, narrowed and optimized again.
    pub fn apply(&self, graph: Graph, team: &Team) -> Result<Graph> {
        if self.narrows() { improve(self.narrow(&graph, team, false)?) } else { Ok(graph) }
    }

    fn own_precision(&self, layer: &Layer<'_>) -> Option<Precision> {
        self.by_node.iter().find(|(name, _)| comes_from(&layer.node.origin, name)).map(|(_, &precision)| precision)
    }

    pub(super) fn precision_of(&self, layer: &Layer<'_>) -> Precision {
        let is_slim = layer.is_table() && layer.sizes().1 < LEAST_EMBEDDING;
        let is_coarse = matches!(self.precision, Precision::Int8 | Precision::Int4);
        self.own_precision(layer).unwrap_or(if is_slim && is_coarse { Precision::Fp16 } else { self.precision })
    }

    /// The form of a layer that was not measured. One that `steps` through a sequence waits for its weights, so
    /// quantizing its input would cost accuracy for no speed.
    fn unmeasured(&self, layer: &Layer<'_>, steps: bool) -> Form {
        let groups = if let Primitive::Conv { groups, .. } = layer.primitive { *groups } else { 1 };
        match self.precision_of(layer) {
            Precision::Fp32 => Form::Floats,
            Precision::Fp64 => Form::Doubles,
            Precision::Fp16 => Form::Halves,
            Precision::Int4
                if layer.is_product() && layer.sizes().0 >= VOCABULARY && self.own_precision(layer).is_none() =>
            {
                Form::Bytes
            }
            Precision::Int4 => Form::Nibbles,
            Precision::Int8 if steps || layer.is_table() || layer.sizes().0 / groups < LEAST_USES => Form::Bytes,
            Precision::Int8 => Form::Dynamic,
        }
    }

    fn narrow(&self, graph: &Graph, team: &Team, is_repeated: bool) -> Result<Graph> {
        let (layers, steps) = (Layer::all(graph), is_repeated || extends_a_cache(graph));
        let choose =
            |(layer, key)| match self.measured.get(&key).filter(|_| self.precision_of(layer) == Precision::Int8) {
                Some((form, shifts)) => ((layer, *form), &shifts[..]),
                None => ((layer, self.unmeasured(layer, steps)), &[][..]),
            };
        let (layers, shifts): (Vec<_>, Vec<_>) = layers.iter().zip(keys(&layers)).map(choose).unzip();
        let grids: HashMap<_, _> = layers
            .iter()
            .map(|(layer, form)| (layer.node.inputs[0], *form))
            .filter(|(_, form)| matches!(form, Form::Static { .. }))
            .collect();
        let mut rounded = layers.iter().zip(round_all(&layers, team)?.into_iter().zip(shifts)).peekable();

        let (builder, outputs) = Builder::rebuild(graph, |builder, (position, node), inputs| {
            let Some((&(layer, form), (weights, shifts))) =
                rounded.next_if(|((layer, _), _)| layer.position == position)
            else {
                let (mut work, is_repeated) = (node.work.clone(), steps || matches!(node.work, Work::Loop { .. }));
                for inner in work.subgraphs_mut() {
                    *inner = Self { measured: HashMap::default(), ..self.clone() }.narrow(inner, team, is_repeated)?;
                }
                return builder.replay_unchanged(work, inputs, graph.output_types(node));
            };
            let mut operands = vec![layer.sums(builder, form, inputs, weights)?];
            let Some(epilogue) = layer.primitive.epilogue() else { return Ok(operands) };
            // A residual that is quantized for another layer is read as its codes, so that no floats are stored.
            for (&input, old) in inputs.iter().zip(&node.inputs).skip(2) {
                let is_residual = matches!(form, Form::Static { .. }) && layer.only_adds(operands.len());
                operands.push(match grids.get(old).filter(|_| is_residual) {
                    Some(&Form::Static { scale, zero }) => on_grid(builder, input, scale, zero)?,
                    _ => input,
                });
            }
            if !shifts.is_empty() {
                layer.take_back(builder, shifts, &mut operands)?;
            }
            Ok(vec![builder.compute(Primitive::Map(epilogue.clone()), &operands)?])
        })?;
        Ok(builder.finish(outputs))
    }
}

/// The weights of each layer in its form. Layers that share weights and form go on sharing them.
fn round_all(layers: &[(&Layer<'_>, Form)], team: &Team) -> Result<Vec<Rounded>> {
    let key = |(layer, form): &(&Layer<'_>, Form)| {
        (layer.weights.identity(), layer.primitive.name(), std::mem::discriminant(form))
    };
    let mut distinct: Vec<_> =
        layers.iter().map(|each| (key(each), each)).collect::<HashMap<_, _>>().into_iter().collect();
    distinct.sort_by_key(|(_, (layer, _))| (std::cmp::Reverse(layer.weights.count()), layer.position));
    let rounded = team.try_map(&distinct, |(key, (layer, form)), _| {
        Ok((*key, layer.rounded(*form).within(|| &layer.node.origin)?))
    })?;
    let rounded: HashMap<_, _> = rounded.into_iter().collect();
    Ok(layers.iter().map(|each| rounded[&key(each)].clone()).collect())
}

fn comes_from(origin: &str, name: &str) -> bool {
    origin.contains(&format!("node {name:?} ("))
}

pub(super) fn keys(layers: &[Layer<'_>]) -> Vec<LayerKey> {
    let mut seen = HashMap::<&Arc<str>, usize>::default();
    layers
        .iter()
        .map(|layer: &Layer<'_>| {
            (layer.node.origin.clone(), *seen.entry(&layer.node.origin).and_modify(|count| *count += 1).or_default())
        })
        .collect()
}

/// Whether an output is an input with more appended, as the keys and values of a decoder are.
pub(super) fn extends_a_cache(graph: &Graph) -> bool {
    let mut joins = graph.nodes.iter().filter(|node| matches!(node.work, Work::Op(Op::Concat(_))));
    joins.any(|join| graph.inputs.contains(&join.inputs[0]) && graph.outputs.contains(&join.outputs[0]))
}
