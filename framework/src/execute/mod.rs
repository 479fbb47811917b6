//! Runs programs. Once a runner has seen a size, running it again allocates nothing, unless a host function does.

mod call;
mod deferred;
mod recent;
mod repeat;
mod segment;

use std::sync::Arc;

use saber::{Array, Context, DataType, Datum, Elements, Number, Result, ensure};

pub(crate) use deferred::Specialization;
pub(crate) use recent::Recent;

use crate::graph::Bindings;
use crate::plan::{Call, Callee, Program, Source, Stage};

/// A borrowed input.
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

    /// The bytes of a tensor of numbers; none for anything else.
    #[inline]
    fn bytes(self) -> &'a [u8] {
        match self {
            Self::Tensor(.., elements) => elements.bytes(),
            Self::Datum(Datum::Tensor(array)) => array.bytes(),
            Self::Datum(_) => &[],
        }
    }

    /// The only element of a tensor, such as a condition.
    fn number(self) -> Result<Number> {
        let (dtype, shape, elements) = self.tensor()?;
        let is_one_number = dtype != DataType::String && shape.iter().all(|&size| size == 1);
        ensure!(is_one_number, Shape, "expected one number, found {dtype} {shape:?}");
        Ok(dtype.load(elements.bytes(), 0))
    }

    fn to_datum(self) -> Result<Datum> {
        match self {
            Self::Tensor(dtype, shape, elements) => Array::from_elements(dtype, shape, elements).map(Datum::from),
            Self::Datum(datum) => Ok(datum.clone()),
        }
    }

    /// Copies into `slot`, reusing its memory.
    fn copy_to(self, slot: &mut Datum) -> Result<()> {
        match self.tensor() {
            Ok((dtype, shape, Elements::Bytes(bytes))) => {
                recycle(slot, dtype, shape)?.bytes_mut()?.copy_from_slice(bytes)
            }
            _ => *slot = self.to_datum()?,
        }
        Ok(())
    }
}

/// Makes `slot` a tensor that is about to be overwritten.
fn recycle<'a>(slot: &'a mut Datum, dtype: DataType, shape: &[usize]) -> Result<&'a mut Array> {
    if !matches!(slot, Datum::Tensor(_)) {
        *slot = Array::zeroed(dtype, shape)?.into();
    }
    let Datum::Tensor(array) = slot else { unreachable!("it was just made one") };
    array.recycle(dtype, shape).map(|()| array)
}

/// The inputs of a run, by position.
pub type Feeds<'f, 'a> = &'f dyn Fn(usize) -> Feed<'a>;

/// A program with the memory to run it.
pub struct Runner {
    program: Arc<Program>,
    slots: Vec<Datum>,
    bindings: Bindings,
    /// One for each stage.
    states: Vec<State>,
    memory: segment::Memory,
}

/// What a stage keeps from run to run.
#[derive(Default)]
struct State {
    bindings: recent::Recent<segment::Ready>,
    call: call::State,
}

/// Everything outside the arena that a stage can read or write.
struct Data<'r, 'a> {
    program: &'r Program,
    inputs: Feeds<'r, 'a>,
    slots: &'r mut [Datum],
}

impl Data<'_, '_> {
    #[inline]
    fn get(&self, source: Source) -> Feed<'_> {
        match source {
            Source::Input(position) => (self.inputs)(position),
            Source::Constant(constant) => Feed::Datum(&self.program.constants[constant]),
            Source::Slot(slot) => Feed::Datum(&self.slots[slot]),
        }
    }

    fn copy(&mut self, source: Source, slot: usize) -> Result<()> {
        let mut held = std::mem::take(&mut self.slots[slot]);
        self.get(source).copy_to(&mut held).map(|()| self.slots[slot] = held)
    }
}

impl Runner {
    /// A runner that has not run yet.
    pub fn new(program: Arc<Program>) -> Self {
        let slots = vec![Datum::Absent; program.slots];
        let states = program.stages.iter().map(|_| State::default()).collect();
        Self { program, slots, bindings: Bindings::default(), states, memory: Default::default() }
    }

    /// The program, to share with another runner.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Runs the program on `count` inputs.
    pub fn run(&mut self, count: usize, inputs: Feeds<'_, '_>) -> Result<()> {
        let Self { program, slots, bindings, states, memory } = self;
        ensure!(count == program.inputs.len(), Model, "a graph takes {} inputs, not {count}", program.inputs.len());
        bindings.reset(program.symbols);
        for (position, ty) in program.inputs.iter().enumerate() {
            match inputs(position) {
                Feed::Tensor(dtype, shape, _) => bindings.learn_tensor(ty, dtype, shape),
                Feed::Datum(datum) => bindings.learn(ty, datum),
            }
            .within(|| format!("input {position}"))?;
        }
        let mut data = Data { program, inputs, slots };
        for (stage, state) in program.stages.iter().zip(states) {
            match stage {
                Stage::Segment(segment) => memory.run(segment, &mut state.bindings, bindings, &mut data)?,
                // A region's own nodes name themselves.
                Stage::Call(call @ Call { callee: Callee::Deferred(..), .. }) => {
                    state.call.run(call, bindings, &mut data)?
                }
                Stage::Call(call) => state.call.run(call, bindings, &mut data).within(|| &call.origin)?,
            }
        }
        Ok(())
    }

    /// The outputs of the last run that succeeded.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &Datum> {
        (0..self.program.outputs.len()).map(|position| self.output(position))
    }

    /// One of them.
    pub fn output(&self, position: usize) -> &Datum {
        match self.program.outputs[position] {
            Source::Constant(constant) => &self.program.constants[constant],
            Source::Slot(slot) => &self.slots[slot],
            Source::Input(_) => unreachable!("an input that is an output is copied"),
        }
    }
}
