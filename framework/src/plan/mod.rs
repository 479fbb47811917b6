//! Compiles a graph into a program: kernels with packed weights, and a place and strides for every value.
//!
//! A program holds for any input size. Binding turns its expressions into numbers for one size.

mod arena;
mod bind_device;
mod bind_host;
mod compile;
mod fit;
mod layout;
mod ops;
mod pack;
mod report;
mod segment;
mod survey;

use std::sync::{Arc, Mutex, PoisonError};

use parser::Attributes;
use saber::cpu::{Isa, Kernel, Team};
use saber::device::Device;
use saber::{Result, Store, ensure};

pub(crate) use bind_device::{DeviceAction, DeviceBinding, DeviceSegment, DeviceStep, Home, best_fit};
pub(crate) use bind_host::{Binding, BoundStep, HostSegment, Place, Sizing, Written};
pub(crate) use fit::Action;
pub use report::StepReport;
pub(crate) use segment::Key;
pub use survey::{Lifetime, PlannedStep, Survey};

use crate::execute::{Recent, Slot, Specialization};
use crate::graph::{Bindings, Dim, Kernels, Op, Region, Symbol, Type};
use crate::operators::{HostFunction, Operators};
use crate::precision::Precision;

/// What a program is compiled for.
#[derive(Clone)]
pub struct Machine {
    /// With plain kernels nothing is planned or optimized, and the program is the plain interpreter.
    pub kernels: Kernels,
    /// What deferred regions are brought to, once they are lowered.
    pub precision: Precision,
    /// The threads.
    pub team: Team,
    /// Runs every step that it has a kernel for.
    pub device: Option<Device>,
    /// How many of its queues independent steps are spread over.
    pub lanes: usize,
    /// The host functions, and the lowerings for deferred regions.
    pub operators: Arc<Operators>,
    /// The most bytes that the weights and values of one graph may take.
    pub memory_cap: usize,
    /// The caller's block, which takes the weights in place of the heap.
    pub store: Option<Arc<Store>>,
    /// How many deferred regions lie around the program; 0 for a model's own.
    pub depth: usize,
}

impl Machine {
    /// The CPU with its tuned kernels and no memory cap, on some threads or else on all cores.
    pub fn host(operators: Arc<Operators>, threads: Option<usize>) -> Result<Self> {
        Ok(Self {
            kernels: Kernels::Tuned(Isa::detect()),
            precision: Precision::Fp32,
            team: Team::new(threads.unwrap_or_else(Team::cores))?,
            device: None,
            lanes: 1,
            operators,
            memory_cap: usize::MAX,
            store: None,
            depth: 0,
        })
    }

    pub(crate) fn isa(&self) -> Isa {
        if let Kernels::Tuned(isa) = self.kernels { isa } else { Isa::detect() }
    }

    /// Refuses `bytes` if they pass the memory cap.
    pub fn check_memory(&self, bytes: usize) -> Result<()> {
        ensure!(
            bytes <= self.memory_cap,
            Limit,
            "the net needs {bytes} bytes, and its memory cap is {}",
            self.memory_cap
        );
        Ok(())
    }
}

/// A compiled graph. It never changes, so any number of runners can share it.
pub struct Program {
    pub(crate) machine: Machine,
    pub(crate) inputs: Vec<Type>,
    device_inputs: Vec<bool>,
    pub(crate) stages: Vec<Stage>,
    /// For each input that becomes a part of an output, the slot that the caller lends it to.
    pub(crate) loans: Vec<Option<usize>>,
    /// The slot of each output, which it has to itself.
    pub(crate) outputs: Vec<usize>,
    kernels: Vec<Arc<Kernel>>,
    /// Absent where only kernels read one, from their own packed copy.
    pub(crate) constants: Vec<Slot>,
    pub(crate) slots: usize,
    pub(crate) symbols: u32,
    pub(crate) weight_bytes: usize,
}

impl Program {
    /// What it is compiled for.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Whether nothing but the device's kernels reads an input, so that the host needs no copy of it.
    pub fn reads_only_on_device(&self, input: usize) -> bool {
        self.device_inputs[input]
    }

    /// The bytes of the weights as they are held, with those of its subgraphs. A device's count as the model gives them.
    pub fn held_bytes(&self) -> usize {
        let inner = self.stages.iter().map(|stage| match stage {
            Stage::Call(Call { callee: Callee::Deferred(_, lowered), .. }) => lowered
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .iter()
                .map(|each| each.program.held_bytes())
                .sum(),
            Stage::Call(call) => call.subgraphs().iter().map(|inner| inner.held_bytes()).sum(),
            _ => 0,
        });
        let own =
            self.kernels.iter().map(|kernel| kernel.weight_bytes()).chain(self.constants.iter().map(Slot::capacity));
        inner.sum::<usize>() + if self.machine.device.is_some() { self.weight_bytes } else { own.sum() }
    }
}

/// A whole datum outside the arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Input(usize),
    Constant(usize),
    /// One of a runner's own data, which keep their memory from run to run.
    Slot(usize),
}

pub(crate) enum Stage {
    Host(HostSegment),
    Device(DeviceSegment),
    Call(Call),
}

/// A node that works on whole data, and whose results may define symbols.
pub(crate) struct Call {
    pub(crate) callee: Callee,
    pub(crate) inputs: Vec<Source>,
    pub(crate) input_types: Vec<Type>,
    /// The slot and type of each result.
    pub(crate) outputs: Vec<(usize, Type)>,
    pub(crate) origin: Arc<str>,
}

impl Call {
    /// The branches, or the body.
    pub(crate) fn subgraphs(&self) -> &[Arc<Program>] {
        match &self.callee {
            Callee::If(branches) => branches,
            Callee::Loop { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// The most iterations of a loop, if that is known before the run. An endless count is one that only the
    /// loop's condition ends.
    pub(crate) fn trip_count(&self, program: &Program, bindings: &Bindings) -> Option<usize> {
        const ENDLESS: i64 = i32::MAX as i64;
        let count = match (&self.callee, self.inputs.first()?) {
            (_, Source::Constant(constant)) => {
                program.constants[*constant].on_host(None).ok()?.tensor().ok()?.numbers().next()?.i64()
            }
            (Callee::Loop { count, .. }, _) => count.as_ref()?.evaluate(bindings).ok()?,
            _ => return None,
        };
        (count < ENDLESS).then_some(count.max(0) as usize)
    }
}

pub(crate) enum Callee {
    Copy,
    /// Hands a lent input on as an output.
    Move,
    Op(Op),
    Measure(Vec<Symbol>),
    Host(HostFunction, Attributes),
    If([Arc<Program>; 2]),
    /// `count` is the trip count, if that follows from sizes.
    Loop {
        body: Arc<Program>,
        carried: usize,
        count: Option<Dim>,
    },
    Deferred(Arc<Region>, Mutex<Recent<Arc<Specialization>>>),
}
