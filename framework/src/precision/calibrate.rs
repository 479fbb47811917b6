//! Watches a graph run on samples, and chooses for each layer the fastest form that stays close to its floats.

use std::collections::BTreeMap;

use saber::{Datum, Result, ensure};

use super::deviation::{self, Deviation};
use super::layer::{Form, Layer};
use super::narrow::{extends_a_cache, keys};
use super::ranges::{Calibration, Histogram};
use super::{Precision, Recipe};
use crate::execute::Runner;
use crate::graph::{Graph, Value};
use crate::plan::{Machine, Program};

/// Errors are measured on up to this many samples, evenly spaced, which are kept until then.
const MEASURED_SAMPLES: usize = 32;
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
    /// Of `count` samples, one in every `spacing`.
    kept: Vec<Vec<Datum>>,
    count: usize,
    spacing: usize,
}

impl<'a> Calibrator<'a> {
    /// For an optimized graph of floats.
    pub fn new(graph: &'a Graph, machine: &Machine) -> Result<Self> {
        let layers = Layer::all(graph);
        let hint = "if the rank of an input is unknown, give its shape";
        ensure!(
            !layers.is_empty(),
            Model,
            "the model has no product or convolution with weights of f32 to calibrate; {hint}"
        );
        let inputs = layers.iter().filter(|layer| !layer.is_table()).map(|layer| layer.node.inputs[0]);
        let histograms: BTreeMap<_, _> = inputs.map(|input| (input, Histogram::new())).collect();
        let watched = Graph { outputs: histograms.keys().copied().collect(), ..graph.clone() };
        Ok(Self {
            graph,
            layers,
            histograms,
            runner: Runner::new(Program::compile(&watched, machine)?),
            kept: Vec::new(),
            count: 0,
            spacing: 1,
        })
    }

    /// Runs one sample: a datum for each input.
    pub fn add(&mut self, sample: Vec<Datum>) -> Result<()> {
        deviation::run(&mut self.runner, &sample)?;
        for (histogram, values) in self.histograms.values_mut().zip(self.runner.outputs()) {
            histogram.add(values.on_host(None)?.tensor()?.as_slice()?);
        }
        if self.count.is_multiple_of(self.spacing) {
            self.kept.push(sample);
        }
        if self.kept.len() > MEASURED_SAMPLES {
            (self.kept, self.spacing) = (self.kept.drain(..).step_by(2).collect(), 2 * self.spacing);
        }
        self.count += 1;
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
        let machine = &self.runner.program().machine;
        let mut deviations =
            deviation::measure(self.graph, &self.layers, &candidates, &self.kept, machine)?.into_iter();
        let mut reports = Vec::new();
        recipe.measured.clear();
        let layers = self.layers.iter().zip(keys(&self.layers)).zip(candidates);
        for ((layer, key), forms) in layers.filter(|(_, forms)| !forms.is_empty()) {
            let tried: Vec<_> = forms.into_iter().zip(&mut deviations).collect();
            let is_close = |(form, deviation): &&(Form, Deviation)| {
                let is_static_product = layer.is_product() && matches!(form, Form::Static { .. });
                deviation.error <= if is_static_product { MOST_STATIC_PRODUCT_ERROR } else { MOST_ERROR }
            };
            let (form, Deviation { error, shifts }) =
                tried.iter().find(is_close).cloned().unwrap_or((Form::Floats, Deviation::default()));
            recipe.measured.insert(key, (form, shifts));
            let refused_error = (form != tried[0].0).then_some(tried[0].1.error);
            reports.push(LayerReport { node: layer.node.origin.to_string(), form, error, refused_error });
        }
        Ok(reports)
    }
}
