//! Runs programs. Once a runner has seen a size, running it again on the host allocates nothing, unless a host function
//! does.

mod call;
mod carry;
mod deferred;
mod device;
mod eager;
mod host;
mod interrupt;
mod recent;
mod repeat;
mod reserve;
mod slot;
mod stopwatch;

use std::sync::Arc;

use saber::{Array, Context, DataType, Datum, Elements, Number, Result, ensure};

pub use carry::Carry;
pub(crate) use deferred::Specialization;
pub use eager::{Formula, Key};
pub use interrupt::Interrupt;
pub(crate) use recent::Recent;
pub use slot::{Argument, Link, Slot};
pub use stopwatch::{Lap, Stopwatch};

use crate::graph::Bindings;
use crate::plan::{Call, Callee, Program, Source, Stage};

/// A borrowed datum on the host.
#[derive(Clone, Copy, Debug)]
pub enum Feed<'a> {
    /// A row-major tensor: its element type, its shape, and elements that fill it.
    Tensor(DataType, &'a [usize], Elements<'a>),
    /// Anything.
    Datum(&'a Datum),
}

impl<'a> Feed<'a> {
    /// The parts of a tensor, or an error if this is something else.
    #[inline]
    pub fn tensor(self) -> Result<(DataType, &'a [usize], Elements<'a>)> {
        match self {
            Self::Tensor(dtype, shape, elements) => Ok((dtype, shape, elements)),
            Self::Datum(datum) => datum.tensor().map(|array| (array.dtype(), array.shape(), array.elements())),
        }
    }

    /// The only element of a tensor, such as a condition.
    fn number(self) -> Result<Number> {
        let (dtype, shape, elements) = self.tensor()?;
        let is_one_number = dtype != DataType::String && shape.iter().all(|&size| size == 1);
        ensure!(is_one_number, Shape, "expected one number, found {dtype} {shape:?}");
        Ok(dtype.load(elements.bytes(), 0))
    }

    /// A copy of its own; a datum is shared.
    pub fn to_datum(self) -> Result<Datum> {
        match self {
            Self::Tensor(dtype, shape, elements) => Array::from_elements(dtype, shape, elements).map(Datum::from),
            Self::Datum(datum) => Ok(datum.clone()),
        }
    }
}

/// The inputs of a run, by position.
pub type Arguments<'f, 'a> = &'f dyn Fn(usize) -> Argument<'a>;

/// What one run has beside its inputs.
#[derive(Clone, Copy, Default)]
pub struct Conditions<'a> {
    /// A program for a device needs this, and may leave work in its queues.
    pub link: Option<Link<'a>>,
    /// What may stop it.
    pub interrupt: Option<&'a Interrupt>,
    /// What times its steps.
    pub stopwatch: Option<&'a Stopwatch>,
}

impl Conditions<'_> {
    #[inline]
    fn check(self) -> Result<()> {
        self.interrupt.map_or(Ok(()), Interrupt::check)
    }
}

/// A program with the memory to run it.
pub struct Runner {
    program: Arc<Program>,
    slots: Vec<Slot>,
    bindings: Bindings,
    /// One for each stage.
    states: Vec<State>,
    memory: host::Memory,
    device_arena: device::Arena,
}

/// What a stage keeps from run to run.
#[derive(Default)]
struct State {
    host: host::Bound,
    device: Recent<device::Ready>,
    call: call::State,
}

/// Everything outside the arena that a stage can read or write.
struct Data<'r, 'a> {
    program: &'r Program,
    inputs: Arguments<'r, 'a>,
    slots: &'r mut [Slot],
    conditions: Conditions<'r>,
}

impl Data<'_, '_> {
    #[inline]
    fn get(&self, source: Source) -> Argument<'_> {
        match source {
            Source::Input(position) => (self.inputs)(position),
            Source::Constant(constant) => Argument::Slot(&self.program.constants[constant]),
            Source::Slot(slot) => Argument::Slot(&self.slots[slot]),
        }
    }

    #[inline]
    fn on_host(&self, source: Source) -> Result<Feed<'_>> {
        self.get(source).on_host(self.conditions.link)
    }

    fn copy(&mut self, source: Source, slot: usize) -> Result<()> {
        let mut held = std::mem::take(&mut self.slots[slot]);
        self.get(source).copy_to(&mut held).map(|()| self.slots[slot] = held)
    }
}

impl Runner {
    /// A runner that has not run yet.
    pub fn new(program: Arc<Program>) -> Self {
        let slots = vec![Slot::default(); program.slots];
        let state = |stage: &Stage| match stage {
            Stage::Call(call) => State { call: call::State::new(call), ..State::default() },
            _ => State::default(),
        };
        let states = program.stages.iter().map(state).collect();
        let (bindings, memory, device_arena) = Default::default();
        Self { program, slots, bindings, states, memory, device_arena }
    }

    /// The program, to share with another runner.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Runs the program on `count` inputs. It does not ask for those that it has on loan.
    pub fn run(&mut self, count: usize, inputs: Arguments<'_, '_>, conditions: Conditions<'_>) -> Result<()> {
        conditions.check()?;
        self.learn_sizes(count, inputs)?;
        let Self { program, slots, bindings, states, memory, device_arena } = self;
        let mut data = Data { program, inputs, slots, conditions };
        for (stage, state) in program.stages.iter().zip(states) {
            match stage {
                Stage::Host(segment) => memory.run(segment, &mut state.host, bindings, &mut data)?,
                Stage::Device(segment) => device_arena.run(segment, &mut state.device, bindings, &mut data)?,
                // A region's own steps name and time themselves.
                Stage::Call(call @ Call { callee: Callee::Deferred(..), .. }) => {
                    state.call.run(call, bindings, &mut data)?
                }
                Stage::Call(call) => {
                    let run = || state.call.run(call, bindings, &mut data);
                    conditions.step((call, 0), || call.report(), run).within(|| &call.origin)?
                }
            }
        }
        Ok(())
    }

    fn learn_sizes(&mut self, count: usize, inputs: Arguments<'_, '_>) -> Result<()> {
        let Self { program, slots, bindings, .. } = self;
        ensure!(count == program.inputs.len(), Model, "a graph takes {} inputs, not {count}", program.inputs.len());
        bindings.reset(program.symbols);
        for (position, (ty, loan)) in program.inputs.iter().zip(&program.loans).enumerate() {
            let argument = loan.map_or_else(|| inputs(position), |slot| Argument::Slot(&slots[slot]));
            argument.teach(bindings, ty).within(|| format!("input {position}"))?;
        }
        Ok(())
    }

    /// The outputs of the last run that succeeded.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &Slot> {
        (0..self.program.outputs.len()).map(|position| self.output(position))
    }

    /// One of them.
    pub fn output(&self, position: usize) -> &Slot {
        &self.slots[self.program.outputs[position]]
    }

    /// Exchanges the slot that an output is written to.
    #[inline]
    pub fn swap_output(&mut self, position: usize, slot: &mut Slot) {
        std::mem::swap(&mut self.slots[self.program.outputs[position]], slot);
    }

    /// The same for an input, if the program takes it on loan. A run may move it on to its output's slot.
    #[inline]
    fn swap_loan(&mut self, position: usize, slot: &mut Slot) -> bool {
        self.program.loans[position].map(|own| std::mem::swap(&mut self.slots[own], slot)).is_some()
    }

    /// Frees its outputs, and all that it keeps for the sizes that it has met.
    pub fn trim(&mut self) {
        (self.memory, self.device_arena) = Default::default();
        self.slots.fill(Slot::default());
        for state in &mut self.states {
            (state.host, state.device) = Default::default();
            state.call.trim();
        }
    }

    /// The bytes that it holds for values, with those of its subgraphs.
    pub fn bytes(&self) -> usize {
        let stages = self.states.iter().map(|state| state.host.bytes() + state.call.bytes());
        self.memory.bytes()
            + self.device_arena.bytes()
            + stages.chain(self.slots.iter().map(Slot::capacity)).sum::<usize>()
    }
}
