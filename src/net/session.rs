//! What a [`Net`](super::Net) holds, whatever its target: a runner, and the inputs that stay set.

use std::any::Any;
use std::sync::Arc;

use framework::execute::{Feed, Runner};
use framework::graph::Kernels;
use framework::plan::{Machine, Program};
use saber::cpu::{Isa, Team};
use saber::{Context, DataType, Datum, Result, ensure, error};

use super::Options;
use crate::Input;
use crate::graph::Document;
use crate::interface::Ports;

/// A tensor of any element type that `get_in` has handed out.
pub(super) trait Held: Any + Send + Sync {
    fn dtype(&self) -> DataType;

    /// `None` until it is filled.
    fn feed(&self) -> Result<Option<Feed<'_>>>;

    fn duplicate(&self) -> Box<dyn Held>;
}

pub(super) struct Session {
    pub inputs: Arc<Ports>,
    pub outputs: Arc<Ports>,
    pub runner: Runner,
    held: Vec<Option<Box<dyn Held>>>,
    /// For each input, its position among those of the current call.
    given: Vec<Option<usize>>,
    has_outputs: bool,
}

impl Session {
    pub fn new(document: &Document, options: &Options) -> Result<Self> {
        let graph = document.primitives(!options.plain)?;
        let threads = options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let machine = Machine {
            kernels: if options.plain { Kernels::Plain } else { Kernels::Tuned(Isa::detect()) },
            team: Team::new(threads)?,
            operators: document.operators.clone(),
            memory_cap: options.memory_cap.unwrap_or(usize::MAX),
            depth: 0,
        };
        let (runner, inputs) = (Runner::new(Program::compile(&graph, &machine)?), document.inputs());
        let (held, given) = (inputs.list.iter().map(|_| None).collect(), vec![None; inputs.list.len()]);
        Ok(Self { inputs: inputs.into(), outputs: document.outputs().into(), runner, held, given, has_outputs: false })
    }

    /// The tensor of an input, which `make` gives if there is none of this type yet.
    pub fn held(&mut self, name: &str, dtype: DataType, make: fn() -> Box<dyn Held>) -> Result<&mut dyn Held> {
        let position = self.inputs.find(name)?;
        self.inputs.check_type(position, dtype)?;
        self.held[position].take_if(|held| held.dtype() != dtype);
        Ok(self.held[position].get_or_insert_with(make).as_mut())
    }

    pub fn predict(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<()> {
        self.has_outputs = false;
        self.given.fill(None);
        for (number, (name, _)) in inputs.iter().enumerate() {
            ensure!(
                self.given[self.inputs.find(name)?].replace(number).is_none(),
                Name,
                "input {name:?} is given twice"
            );
        }
        let feed = |position: usize| match (self.given[position], &self.held[position]) {
            (Some(number), _) => inputs[number].1.feed().map(Some),
            (None, held) => held.as_ref().map_or(Ok(None), |held| held.feed()),
        };
        for (position, port) in self.inputs.list.iter().enumerate() {
            let found = feed(position).within(|| format!("input {:?}", port.name))?;
            self.inputs
                .check(position, found.ok_or_else(|| error!(State, "input {:?} was never filled", port.name))?)?;
        }
        self.runner
            .run(self.given.len(), &|position| feed(position).ok().flatten().expect("every input was checked"))?;
        self.has_outputs = true;
        Ok(())
    }

    pub fn output(&self, name: &str) -> Result<&Datum> {
        let position = self.outputs.find(name)?;
        ensure!(self.has_outputs, State, "output {name:?} is only there after a prediction that succeeded");
        Ok(self.runner.output(position))
    }
}

impl Clone for Session {
    fn clone(&self) -> Self {
        Self {
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            runner: Runner::new(self.runner.program().clone()),
            held: self.held.iter().map(|held| held.as_ref().map(|held| held.duplicate())).collect(),
            given: self.given.clone(),
            has_outputs: false,
        }
    }
}
