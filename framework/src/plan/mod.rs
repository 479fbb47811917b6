//! Compiles a graph into a program: kernels with packed weights, and a place and strides for every value.
//!
//! A program holds for any input size. Binding turns its expressions into numbers for one size.

mod arena;
mod bind_device;
mod bind_host;
mod compile;
mod layout;
mod ops;
mod pack;
mod segment;

use std::sync::{Arc, Mutex, OnceLock};

use parser::Attributes;
use saber::cpu::{Ceilings, Isa, Team};
use saber::device::Device;
use saber::{Result, ensure};

pub(crate) use bind_device::{DeviceAction, DeviceBinding, DeviceSegment, DeviceStep, Home, best_fit};
pub(crate) use bind_host::{Action, Binding, BoundStep, HostSegment, Place};
pub(crate) use segment::Key;

use crate::execute::{Recent, Slot, Specialization};
use crate::graph::{Kernels, Op, Region, Symbol, Type};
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
    /// How many deferred regions lie around the program; 0 for a model's own.
    pub depth: usize,
    /// Measured when a step is first timed.
    pub ceilings: Arc<OnceLock<Result<Ceilings>>>,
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
            depth: 0,
            ceilings: Arc::default(),
        })
    }

    pub(crate) fn isa(&self) -> Isa {
        if let Kernels::Tuned(isa) = self.kernels { isa } else { Isa::detect() }
    }

    pub(crate) fn check_memory(&self, bytes: usize) -> Result<()> {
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
    /// Never a [`Source::Input`].
    pub(crate) outputs: Vec<Source>,
    /// Absent where only kernels read one, from their own packed copy.
    pub(crate) constants: Vec<Slot>,
    pub(crate) slots: usize,
    pub(crate) symbols: u32,
    pub(crate) weight_bytes: usize,
}

impl Program {
    /// Whether nothing but the device's kernels reads an input, so that the host needs no copy of it.
    pub fn reads_only_on_device(&self, input: usize) -> bool {
        self.device_inputs[input]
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

pub(crate) enum Callee {
    Copy,
    Op(Op),
    Measure(Vec<Symbol>),
    Host(HostFunction, Attributes),
    If([Arc<Program>; 2]),
    Loop { body: Arc<Program>, carried: usize },
    Deferred(Arc<Region>, Mutex<Recent<Arc<Specialization>>>),
}
