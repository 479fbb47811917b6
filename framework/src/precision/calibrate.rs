//! Watches a graph run on samples, and chooses for each layer the fastest form that stays close to its floats.

use std::collections::BTreeMap;

use saber::{Datum, Reduction, Result, ensure};

use super::layer::{Form, Layer};
use super::narrow::{extends_a_cache, keys};
use super::ranges::{Calibration, Histogram};
use super::{Precision, Recipe};
use crate::build::Builder;
use crate::execute::{Argument, Feed, Runner};
use crate::graph::{Graph, Value};
use crate::passes::improve;
use crate::plan::{Machine, Program};

/// Errors are measured on the first samples, up to this many, which are kept until then.
const MEASURED_SAMPLES: usize = 8;
/// The relative error of its sums beyond which a layer takes a slower form.
const MOST_ERROR: f64 = 0.05;
/// The same for a product on a fixed grid, which is hardly faster than one on the fly.
const MOST_STATIC_PRODUCT_ERROR: f64 = 0.01;

/// What calibration chose for one layer.
#[derive(Clone, Debug)]
pub struct LayerReport {
    /// The model's node.
    pub node: String,
    /// The form that it takes.
    pub form: Form,
    /// The relative L2 error of its sums in that form, given the float model's input to it.
    pub error: f64,
    /// The error of the fastest form, if that lost too much.
    pub refused_error: Option<f64>,
}

/// A calibration under way.
pub struct Calibrator<'a> {
    graph: &'a Graph,
    layers: Vec<Layer<'a>>,
    /// For the input of each layer, in the order in which the runner gives them.
    histograms: BTreeMap<Value, Histogram>,
    runner: Runner,
    kept: Vec<Vec<Datum>>,
}

impl<'a> Calibrator<'a> {
    /// For an optimized graph of floats.
    pub fn new(graph: &'a Graph, machine: &Machine) -> Result<Self> {
        let layers = Layer::all(graph);
        let inputs = layers.iter().filter(|layer| !layer.is_table()).map(|layer| layer.node.inputs[0]);
        let histograms: BTreeMap<_, _> = inputs.map(|input| (input, Histogram::new())).collect();
        let watched = Graph { outputs: histograms.keys().copied().collect(), ..graph.clone() };
        Ok(Self {
            graph,
            layers,
            histograms,
            runner: Runner::new(Program::compile(&watched, machine)?),
            kept: Vec::new(),
        })
    }

    /// Runs one sample: a datum for each input.
    pub fn add(&mut self, sample: Vec<Datum>) -> Result<()> {
        run(&mut self.runner, &sample)?;
        for (histogram, values) in self.histograms.values_mut().zip(self.runner.outputs()) {
            histogram.add(values.on_host(None)?.tensor()?.as_slice()?);
        }
        self.kept.extend((self.kept.len() < MEASURED_SAMPLES).then_some(sample));
        Ok(())
    }

    /// Writes the choices into `recipe`, and gives them.
    pub fn finish(self, calibration: Calibration, recipe: &mut Recipe) -> Result<Vec<LayerReport>> {
        ensure!(!self.kept.is_empty(), Value, "calibration needs at least one sample");
        let steps = extends_a_cache(self.graph);
        let candidates = |layer: &Layer<'_>| {
            let fixed = self.histograms.get(&layer.node.inputs[0]).and_then(|histogram| histogram.form(calibration));
            let in_integers = fixed.into_iter().chain(layer.is_product().then_some(Form::Dynamic));
            let all = in_integers.filter(|_| !steps && !layer.is_table()).chain([Form::Bytes]);
            all.filter(|_| recipe.precision_of(layer) == Precision::Int8).collect()
        };
        let candidates: Vec<Vec<Form>> = self.layers.iter().map(candidates).collect();
        let mut errors = self.errors(&candidates)?.into_iter();
        let mut reports = Vec::new();
        recipe.measured.clear();
        for ((layer, key), forms) in
            self.layers.iter().zip(keys(&self.layers)).zip(candidates).filter(|(_, forms)| !forms.is_empty())
        {
            let tried: Vec<_> = forms.into_iter().zip(&mut errors).collect();
            let is_static_product = |form: &Form| layer.is_product() && matches!(form, Form::Static { .. });
            let is_close = |(form, error): &&(Form, f64)| {
                *error <= if is_static_product(form) { MOST_STATIC_PRODUCT_ERROR } else { MOST_ERROR }
            };
            let (form, error) = tried.iter().find(is_close).copied().unwrap_or((Form::Floats, 0.0));
            recipe.measured.insert(key, form);
            let refused_error = (form != tried[0].0).then_some(tried[0].1);
            reports.push(LayerReport { node: layer.node.origin.to_string(), form, error, refused_error });
        }
        Ok(reports)
    }

    /// The relative error of each candidate of each layer, from one graph that computes them all beside the floats.
    fn errors(&self, candidates: &[Vec<Form>]) -> Result<Vec<f64>> {
        let (graph, machine) = (self.graph, &self.runner.program().machine);
        let bytes = machine.team.try_map(&self.layers, |layer, _| layer.rounded(Form::Bytes))?;
        let mut layers = self.layers.iter().zip(candidates).zip(bytes).peekable();
        let mut squares = Vec::new();
        let (builder, _) = Builder::rebuild(graph, |builder, (position, node), inputs| {
            if let Some(((layer, forms), bytes)) = layers.next_if(|((layer, _), _)| layer.position == position) {
                let exact = layer.sums(builder, Form::Floats, inputs, layer.weights.clone())?;
                for &form in forms {
                    let near = layer.sums(builder, form, inputs, bytes.clone())?;
                    let difference = builder.map([near, exact], |[near, exact]| near - exact)?;
                    squares.extend([sum_of_squares(builder, difference)?, sum_of_squares(builder, exact)?]);
                }
            }
            builder.replay_unchanged(node.work.clone(), inputs, graph.output_types(node))
        })?;
        let mut totals = vec![0.0; squares.len()];
        let mut runner = Runner::new(Program::compile(&improve(builder.finish(squares))?, machine)?);
        for sample in &self.kept {
            run(&mut runner, sample)?;
            for (total, square) in totals.iter_mut().zip(runner.outputs()) {
                *total += square.on_host(None)?.tensor()?.numbers().map(saber::Number::float).sum::<f64>();
            }
        }
        Ok(totals
            .as_chunks()
            .0
            .iter()
            .map(|&[error, size]| if error == 0.0 { 0.0 } else { f64::sqrt(error / size) })
            .collect())
    }
}

fn run(runner: &mut Runner, sample: &[Datum]) -> Result<()> {
    runner.run(sample.len(), &|position| Argument::Host(Feed::Datum(&sample[position])), None)
}

fn sum_of_squares(graph: &mut Builder, x: Value) -> Result<Value> {
    let squares = graph.map([x], |[x]| x * x)?;
    graph.reduce(squares, Reduction::Sum, &(0..graph.rank(x)).collect::<Vec<_>>())
}
