//! Chooses the integer form of each layer of a graph from samples of its inputs.

use framework::execute::{Argument, Feed};
use framework::plan::Machine;
use framework::precision::{Calibration, Calibrator, LayerReport};
use saber::{Context, Result, ensure, error};

use super::Graph;
use crate::interface::Ports;
use crate::{Input, Int8, Target};

/// Takes the samples of [`Graph::calibrate`].
pub struct Samples<'a> {
    calibrator: Calibrator<'a>,
    inputs: Ports,
}

impl Samples<'_> {
    /// Runs the float model on one sample, which fills every input and may be a batch. A sample that is refused
    /// counts for nothing.
    pub fn add(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<()> {
        let mut sample = vec![None; self.inputs.list.len()];
        for (name, input) in inputs {
            let (position, datum) = (self.inputs.find(name)?, input.supply()?.to_datum()?);
            self.inputs.check(position, Argument::Host(Feed::Datum(&datum)).form())?;
            let is_finite =
                datum.tensor().map_or(true, |array| array.numbers().all(|number| number.float().is_finite()));
            ensure!(is_finite, Value, "input {name:?} holds a value that is not finite");
            ensure!(sample[position].replace(datum).is_none(), Name, "input {name:?} is given twice");
        }
        let filled = sample.into_iter().zip(&self.inputs.list);
        let filled =
            filled.map(|(datum, port)| datum.ok_or_else(|| error!(Name, "the sample lacks input {:?}", port.name)));
        self.calibrator.add(filled.collect::<Result<_>>()?)
    }
}

impl<T: Target> Graph<T, Int8> {
    /// Optimizes the graph, with the ranges of its activations taken from the samples that `feed` adds. A layer that
    /// loses too much in integers stays in floats. After an error the graph is as it was.
    ///
    /// ```
    /// use anakin::{Calibration, Cpu, Graph, Int8};
    ///
    /// let mut graph = Graph::<Cpu, Int8>::new();
    /// graph.load("examples/classify/model.onnx")?;
    /// # let images = [[0.5_f32; 28 * 28]];
    /// let layers = graph.calibrate(Calibration::Clipped, |samples| {
    ///     images.iter().try_for_each(|image| samples.add(&[("image", ([1, 1, 28, 28], image).into())]))
    /// })?;
    /// layers.iter().for_each(|layer| println!("{}: {}", layer.node, layer.form));
    /// # Ok::<(), anakin::Error>(())
    /// ```
    pub fn calibrate(
        &mut self,
        calibration: Calibration,
        feed: impl FnOnce(&mut Samples<'_>) -> Result<()>,
    ) -> Result<Vec<LayerReport>> {
        let mut document = self.document.clone();
        let refusal = "the model was packed in integers or at another precision already; calibrate the original one";
        ensure!(document.can_be_narrowed(), State, "{refusal}");
        let (floats, machine) = (document.floats(true)?, Machine::host(document.operators.clone(), None)?);
        let mut samples = Samples { calibrator: Calibrator::new(&floats, &machine)?, inputs: document.inputs() };
        feed(&mut samples)?;
        let reports = samples.calibrator.finish(calibration, &mut document.recipe).within(|| "cannot calibrate")?;
        (document.optimized, document.narrowed) = (Some(floats), None);
        document.optimize()?;
        self.document = document;
        Ok(reports)
    }
}
