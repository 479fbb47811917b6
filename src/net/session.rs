//! What a [`Net`](super::Net) holds, whatever its target: a runner, and the inputs that stay set.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use framework::execute::{Argument, Feed, Link, Runner, Slot};
use framework::graph::Kernels;
use framework::plan::{Machine, Program};
use saber::device::{Device, DeviceArray, Stream};
use saber::{Context, DataType, Elements, Result, ensure, error};

use super::Options;
use crate::Input;
use crate::graph::Document;
use crate::interface::Ports;
use crate::tensor::Supply;

/// The queues for kernels of a net that does not wait. More let more branches overlap, and each needs its own arena.
const LANES: usize = 3;

/// A tensor of any element type that `get_in` has handed out.
pub(super) trait Held: Any + Send + Sync {
    fn dtype(&self) -> DataType;

    /// `None` until it is filled.
    fn supply(&self) -> Result<Option<Supply<'_>>>;

    fn duplicate(&self) -> Box<dyn Held>;
}

pub(super) struct Session {
    pub inputs: Arc<Ports>,
    pub outputs: Arc<Ports>,
    pub runner: Runner,
    pub device: Option<Device>,
    /// Whether a prediction waits for the device.
    waits: bool,
    /// Made by the first prediction.
    stream: Option<Box<dyn Stream>>,
    held: Vec<Option<Box<dyn Held>>>,
    /// For each input, its position among those of the current call.
    given: Vec<Option<usize>>,
    /// The inputs that are not read where they lie, for the length of a call.
    staged: Vec<Option<Slot>>,
    has_outputs: bool,
    /// How the last prediction ended on the device, once somebody has waited for that.
    end: OnceLock<Result<()>>,
}

impl Session {
    pub fn new(document: &Document, options: &Options, device: Option<Device>, waits: bool) -> Result<Self> {
        let (host, precision) = (Machine::host(document.operators.clone(), options.threads)?, document.precision());
        let graph = document.primitives(!options.plain, Some(&host.team))?;
        let machine = Machine {
            kernels: if options.plain { Kernels::Plain } else { host.kernels },
            precision,
            device: device.filter(|_| !options.plain),
            lanes: lanes(waits),
            memory_cap: options.memory_cap.unwrap_or(usize::MAX),
            ..host
        };
        let (runner, inputs) = (Runner::new(Program::compile(&graph, &machine)?), document.inputs());
        let count = inputs.list.len();
        Ok(Self {
            inputs: inputs.into(),
            outputs: document.outputs().into(),
            runner,
            device,
            waits,
            stream: None,
            held: (0..count).map(|_| None).collect(),
            given: vec![None; count],
            staged: vec![None; count],
            has_outputs: false,
            end: OnceLock::new(),
        })
    }

    /// The tensor of an input, which `make` gives if there is none of this type yet.
    pub fn held(
        &mut self,
        name: &str,
        dtype: DataType,
        make: fn(Option<Device>) -> Box<dyn Held>,
    ) -> Result<&mut dyn Held> {
        let position = self.inputs.find(name)?;
        self.inputs.check_type(position, dtype)?;
        self.held[position].take_if(|held| held.dtype() != dtype);
        Ok(self.held[position].get_or_insert_with(|| make(self.device)).as_mut())
    }

    pub fn predict(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<()> {
        (self.has_outputs, self.end) = (false, OnceLock::new());
        self.given.fill(None);
        for (number, (name, _)) in inputs.iter().enumerate() {
            ensure!(
                self.given[self.inputs.find(name)?].replace(number).is_none(),
                Name,
                "input {name:?} is given twice"
            );
        }
        if let (Some(device), None) = (self.device, &self.stream) {
            self.stream = Some(device.backend().stream(lanes(self.waits))?);
        }
        self.stream.iter().try_for_each(|stream| stream.forget_failures())?;
        let queued = self.run(inputs);
        self.staged.fill(None);
        match (&self.stream, queued) {
            (None, queued) => queued,
            // A bad value on the device came first, and may be the cause of what followed.
            (Some(stream), Err(error)) => stream.finish().and(Err(error)),
            (Some(stream), Ok(())) if self.waits => stream.finish(),
            (Some(stream), Ok(())) => stream.flush(),
        }?;
        self.has_outputs = true;
        Ok(())
    }

    fn run(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<()> {
        let link = self.device.zip(self.stream.as_deref()).map(|(device, stream)| Link { device, stream });
        let supply = |position: usize| match (self.given[position], &self.held[position]) {
            (Some(number), _) => inputs[number].1.supply().map(Some),
            (None, held) => held.as_ref().map_or(Ok(None), |held| held.supply()),
        };
        for (position, port) in self.inputs.list.iter().enumerate() {
            let place = || format!("input {:?}", port.name);
            let found = supply(position).within(place)?.ok_or_else(|| error!(State, "{} was never filled", place()))?;
            let argument = match (found, link) {
                (Supply::Host(feed), None) => Argument::Host(feed),
                (found, _) => {
                    let slot =
                        stage(found, link, self.runner.program().reads_only_on_device(position)).within(place)?;
                    Argument::Slot(self.staged[position].insert(slot))
                }
            };
            self.inputs.check(position, argument)?;
        }
        let argument = |position: usize| match self.staged[position].as_ref().ok_or_else(|| supply(position)) {
            Ok(slot) => Argument::Slot(slot),
            Err(Ok(Some(Supply::Host(feed)))) => Argument::Host(feed),
            Err(_) => unreachable!("every input was checked"),
        };
        self.runner.run(self.given.len(), &argument, link)
    }

    /// Waits for the last prediction.
    pub fn wait(&self) -> Result<()> {
        self.stream
            .as_ref()
            .filter(|_| !self.waits)
            .map_or(Ok(()), |stream| self.end.get_or_init(|| stream.finish()).clone())
    }

    pub fn output(&self, name: &str) -> Result<&Slot> {
        let position = self.outputs.find(name)?;
        ensure!(self.has_outputs, State, "output {name:?} is only there after a prediction that succeeded");
        self.wait().map(|()| self.runner.output(position))
    }
}

fn lanes(waits: bool) -> usize {
    if waits { 1 } else { LANES }
}

/// Puts an input where it is copied between the host and a device at most once.
fn stage(supply: Supply<'_>, link: Option<Link<'_>>, is_for_device: bool) -> Result<Slot> {
    Ok(match (supply, link) {
        (Supply::Device(array), Some(link)) if array.block.device() == link.device => array.into(),
        (Supply::Host(Feed::Tensor(dtype, shape, Elements::Bytes(bytes))), Some(link)) if is_for_device => {
            DeviceArray::written(dtype, shape, bytes, link.device, link.stream)?.into()
        }
        (supply, _) => supply.to_datum()?.into(),
    })
}

impl Clone for Session {
    fn clone(&self) -> Self {
        Self {
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            runner: Runner::new(self.runner.program().clone()),
            device: self.device,
            waits: self.waits,
            stream: None,
            held: self.held.iter().map(|held| held.as_ref().map(|held| held.duplicate())).collect(),
            given: self.given.clone(),
            staged: self.staged.clone(),
            has_outputs: false,
            end: OnceLock::new(),
        }
    }
}
