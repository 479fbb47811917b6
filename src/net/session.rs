//! What a [`Net`](super::Net) holds, whatever its target: a runner, the inputs that stay set, and the state.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use framework::execute::{Argument, Conditions, Interrupt, Link, Runner, Slot, Stopwatch};
use framework::plan::{Machine, Program};
use saber::device::{Device, Stream};
use saber::{Context, DataType, Result, Shape, Store, ensure, error};

use super::stream::State;
use super::{MemoryUse, Options};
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

    /// Unless it `shares` the storage, it is a copy where there is memory for that.
    fn duplicate(&self, shares: bool) -> Box<dyn Held>;
}

/// Why a net runs.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Predict(Option<&'a Interrupt>),
    /// To do all that a prediction does, but leave the state alone.
    Rehearse(Option<&'a Stopwatch>),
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
    pub held: Vec<Option<Box<dyn Held>>>,
    pub states: Vec<State>,
    /// For each input and each output, the number of its state.
    pub tied: [Vec<Option<usize>>; 2],
    /// For each input, if the net lies in a block.
    pub largest: Vec<Shape>,
    /// For each input, its position among those of the current call.
    given: Vec<Option<usize>>,
    /// The inputs that are not read where they lie, for the length of a call.
    staged: Vec<Option<Slot>>,
    has_outputs: bool,
    /// How the last prediction ended on the device, once somebody has waited for that.
    end: OnceLock<Result<()>>,
}

impl Session {
    /// With a `store`, the weights are packed there.
    pub fn new(
        document: &Document,
        options: &Options,
        device: Option<Device>,
        waits: bool,
        store: Option<Arc<Store>>,
    ) -> Result<Self> {
        let host = options.machine(document.operators.clone(), device)?;
        let mut graph = document.primitives(!options.plain, Some(&host.team))?;
        let grows_in_place = device.is_none() && store.is_none() && !options.plain;
        let machine = Machine { precision: document.precision(), lanes: lanes(waits), store, ..host };
        let (inputs, outputs) = (document.inputs(), document.outputs());
        let states = State::all(document.ties.values(), [&inputs, &outputs], &mut graph, grows_in_place)?;
        let pairs: Vec<_> = states.iter().map(|state| state.carry.positions).collect();
        let program = Program::compile_extending(&graph, &machine, if grows_in_place { &pairs } else { &[] })?;
        let tied = [(0, &inputs), (1, &outputs)].map(|(end, ports)| {
            (0..ports.list.len()).map(|position| pairs.iter().position(|pair| pair[end] == position)).collect()
        });
        let count = inputs.list.len();
        let mut session = Self {
            inputs: inputs.into(),
            outputs: outputs.into(),
            runner: Runner::new(program),
            device,
            waits,
            stream: None,
            held: (0..count).map(|_| None).collect(),
            states,
            tied,
            largest: Vec::new(),
            given: vec![None; count],
            staged: vec![None; count],
            has_outputs: false,
            end: OnceLock::new(),
        };
        session.reset_state(1).map(|()| session)
    }

    /// The position of an input that the caller fills.
    fn find_untied(&self, name: &str) -> Result<usize> {
        let position = self.inputs.find(name)?;
        ensure!(self.tied[0][position].is_none(), State, "input {name:?} is tied to an output; use set_state");
        Ok(position)
    }

    /// The tensor of an input, which `make` gives if there is none of this type yet.
    pub fn held(
        &mut self,
        name: &str,
        dtype: DataType,
        make: fn(Option<Device>) -> Box<dyn Held>,
    ) -> Result<&mut dyn Held> {
        let position = self.find_untied(name)?;
        self.inputs.check_type(position, dtype)?;
        self.held[position].take_if(|held| held.dtype() != dtype);
        Ok(self.held[position].get_or_insert_with(|| make(self.device)).as_mut())
    }

    pub fn predict(&mut self, inputs: &[(&str, Input<'_>)], purpose: Purpose<'_>) -> Result<()> {
        (self.has_outputs, self.end) = (false, OnceLock::new());
        self.given.fill(None);
        for (number, (name, _)) in inputs.iter().enumerate() {
            let position = self.find_untied(name)?;
            ensure!(self.given[position].replace(number).is_none(), Name, "input {name:?} is given twice");
        }
        if let (Some(device), None) = (self.device, &self.stream) {
            self.stream = Some(device.backend().stream(lanes(self.waits))?);
        }
        self.stream.iter().try_for_each(|stream| stream.forget_failures())?;
        let (conditions, is_prediction) = match purpose {
            Purpose::Predict(interrupt) => (Conditions { interrupt, ..Conditions::default() }, true),
            Purpose::Rehearse(stopwatch) => (Conditions { stopwatch, ..Conditions::default() }, false),
        };
        self.check_states()?;
        let _seat = self.runner.program().machine().team.take_seat();
        self.states.iter_mut().for_each(|state| state.carry.lend(&mut self.runner));
        let queued = self.run(inputs, conditions);
        self.staged.fill(None);
        let result = match (&self.stream, queued) {
            (None, queued) => queued,
            // A bad value on the device came first, and may be the cause of what followed.
            (Some(stream), Err(error)) => stream.finish().and(Err(error)),
            // The state goes on only once the device is known not to have failed.
            (Some(stream), Ok(())) if self.waits || !self.states.is_empty() => stream.finish(),
            (Some(stream), Ok(())) => stream.flush(),
        };
        self.has_outputs = result.is_ok() && is_prediction;
        self.states.iter_mut().for_each(|state| state.carry.settle(&mut self.runner, self.has_outputs));
        result
    }

    /// A model may give a state that it does not take.
    fn check_states(&self) -> Result<()> {
        self.states.iter().try_for_each(|State { carry, .. }| {
            let ([input, output], form) = (carry.positions, carry.form());
            let form = form.as_ref().map(|(dtype, shape)| (*dtype, &shape[..])).map_err(|datum| *datum);
            self.check(input, form).within(|| format!("the state from output {:?}", self.outputs.list[output].name))
        })
    }

    #[inline]
    pub fn check(&self, position: usize, form: Result<(DataType, &[usize]), &saber::Datum>) -> Result<()> {
        self.inputs.check(position, form)?;
        form.map_or(Ok(()), |(_, shape)| self.check_largest(position, shape))
    }

    fn run(&mut self, inputs: &[(&str, Input<'_>)], conditions: Conditions<'_>) -> Result<()> {
        let link = self.device.zip(self.stream.as_deref()).map(|(device, stream)| Link { device, stream });
        let supply = |position: usize| match (self.given[position], &self.held[position]) {
            (Some(number), _) => inputs[number].1.supply().map(Some),
            (None, held) => held.as_ref().map_or(Ok(None), |held| held.supply()),
        };
        for (position, port) in
            self.inputs.list.iter().enumerate().filter(|&(position, _)| self.tied[0][position].is_none())
        {
            let place = || format!("input {:?}", port.name);
            let found = supply(position).within(place)?.ok_or_else(|| error!(State, "{} was never filled", place()))?;
            let argument = match (found, link) {
                (Supply::Host(feed), None) => Argument::Host(feed),
                (found, _) => {
                    let slot = found.stage(link, self.runner.program().reads_only_on_device(position)).within(place)?;
                    self.staged[position] = Some(slot);
                    Argument::Slot(self.staged[position].as_ref().expect("it was just staged"))
                }
            };
            self.check(position, argument.form())?;
        }
        let state = |position: usize| self.tied[0][position].map(|state| self.states[state].carry.stored());
        let argument = |position: usize| match self.staged[position]
            .as_ref()
            .or(state(position))
            .ok_or_else(|| supply(position))
        {
            Ok(slot) => Argument::Slot(slot),
            Err(Ok(Some(Supply::Host(feed)))) => Argument::Host(feed),
            Err(_) => unreachable!("every input was checked"),
        };
        self.runner.run(self.given.len(), &argument, Conditions { link, ..conditions })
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
        self.wait().and_then(|()| self.output_at(position))
    }

    /// A tied output is its state.
    pub fn output_at(&self, position: usize) -> Result<&Slot> {
        self.tied[1][position].map_or(Ok(self.runner.output(position)), |state| self.states[state].carry.get())
    }

    pub fn memory(&self) -> MemoryUse {
        let state = self.states.iter().map(|state| state.carry.bytes()).sum();
        MemoryUse { weights: self.runner.program().held_bytes(), values: self.runner.bytes(), state }
    }

    pub fn trim(&mut self) {
        if self.largest.is_empty() {
            self.has_outputs = false;
            self.runner.trim();
            self.states.iter_mut().for_each(|state| state.carry.trim());
        }
    }
}

fn lanes(waits: bool) -> usize {
    if waits { 1 } else { LANES }
}

impl Clone for Session {
    fn clone(&self) -> Self {
        // A write to shared memory would move it out of a block.
        let (shares, mut states) = (self.largest.is_empty(), self.states.clone());
        states.iter_mut().filter(|_| !shares).for_each(|state| _ = state.carry.touch());
        Self {
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            runner: Runner::new(self.runner.program().clone()),
            device: self.device,
            waits: self.waits,
            stream: None,
            held: self.held.iter().map(|held| held.as_ref().map(|held| held.duplicate(shares))).collect(),
            states,
            tied: self.tied.clone(),
            largest: Vec::new(),
            given: self.given.clone(),
            staged: self.staged.clone(),
            has_outputs: false,
            end: OnceLock::new(),
        }
    }
}
