//! Compiles a graph into a program: kernels with packed weights, and a place and strides for every value.
//!
//! A program holds for any input size. Binding turns its expressions into numbers for one size.

mod arena;
mod bind;
mod compile;
mod layout;
mod pack;

use std::sync::{Arc, Mutex};

use parser::Attributes;
use saber::cpu::{Kernel, Team};
use saber::{DataType, Datum, Result, ensure};

pub(crate) use bind::{Action, Binding, BoundStep, Place};
use layout::Layout;

use crate::execute::{Recent, Specialization};
use crate::graph::{Dim, Kernels, Op, Region, Span, Symbol, Type};
use crate::operators::{HostFunction, Operators};

/// What a program is compiled for.
#[derive(Clone)]
pub struct Machine {
    /// With plain kernels nothing is planned or optimized, and the program is the plain interpreter.
    pub kernels: Kernels,
    /// The threads.
    pub team: Team,
    /// The host functions, and the lowerings for deferred regions.
    pub operators: Arc<Operators>,
    /// The most bytes that the weights and values of one graph may take.
    pub memory_cap: usize,
    /// How many deferred regions lie around the program; 0 for a model's own.
    pub depth: usize,
}

impl Machine {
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
    pub(crate) stages: Vec<Stage>,
    /// Never a [`Source::Input`].
    pub(crate) outputs: Vec<Source>,
    /// Absent where only kernels read one, from their own packed copy.
    pub(crate) constants: Vec<Datum>,
    pub(crate) slots: usize,
    pub(crate) symbols: u32,
    pub(crate) weight_bytes: usize,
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
    Segment(Segment),
    Call(Call),
}

/// Steps whose sizes are all known before the first of them runs. Values that stay inside lie in the arena.
#[derive(Default)]
pub(crate) struct Segment {
    steps: Vec<Step>,
    /// The memory that the steps read and write.
    buffers: Vec<Buffer>,
    checks: Vec<Check>,
    /// The symbols that the sizes depend on.
    pub(crate) symbols: Vec<Symbol>,
}

#[derive(Clone)]
struct Buffer {
    dtype: DataType,
    dims: Vec<Dim>,
    /// `None` in the arena.
    home: Option<Source>,
}

struct Step<K = Arc<Kernel>> {
    task: Task<K>,
    inputs: Vec<Layout>,
    output: Layout,
    origin: Arc<str>,
}

enum Task<K> {
    Sizes(Vec<Dim>),
    Iota,
    Kernel(K),
}

/// A condition on sizes that no kernel would notice.
enum Condition {
    /// That an expression is zero, without which the first shape does not fit the second.
    Fits(Dim, [Vec<Dim>; 2]),
    /// That a span lies inside an axis of this size.
    Inside(Span, Dim),
}

struct Check {
    condition: Condition,
    origin: Arc<str>,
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
