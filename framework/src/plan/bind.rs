//! Turns a segment into steps that are ready to run for one set of sizes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use saber::cpu::{self, Kernel};
use saber::{Context, DataType, Result, Shape, ensure};

use super::arena::Arena;
use super::{Buffer, Check, Layout, Segment, Source, Step, Task};
use crate::graph::{Bindings, Dim};

/// A segment with all sizes known.
pub(crate) struct Binding {
    /// The values of the segment's symbols.
    pub(crate) key: Vec<Option<i64>>,
    /// The steps that read only sizes and constants. They run once, and write to `Place::Settled`.
    pub(crate) setup: Vec<BoundStep>,
    pub(crate) steps: Vec<BoundStep>,
    /// The type and shape of each slot that is written.
    pub(crate) slots: Vec<(usize, DataType, Shape)>,
    pub(crate) arena_bytes: usize,
    pub(crate) settled_bytes: usize,
    pub(crate) scratch_bytes: usize,
}

pub(crate) struct BoundStep {
    pub(crate) action: Action,
    pub(crate) inputs: Vec<Place>,
    pub(crate) output: Place,
    pub(crate) origin: Arc<str>,
}

pub(crate) enum Action {
    Write(DataType, Vec<i64>),
    Iota,
    Kernel(Box<cpu::Step>),
}

/// Where a buffer's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Arena(Range<usize>),
    /// In memory that belongs to one binding.
    Settled(Range<usize>),
    Source(Source),
}

impl Segment {
    /// Gives the steps their kernels, and a list of only those buffers that they touch.
    pub(super) fn new(
        drafts: Vec<Step<usize>>,
        checks: Vec<Check>,
        buffers: &[Buffer],
        kernels: &[Arc<Kernel>],
    ) -> Self {
        let (mut segment, mut numbers) = (Self { checks, ..Self::default() }, HashMap::new());
        for Step { task, mut inputs, mut output, origin } in drafts {
            for layout in inputs.iter_mut().chain([&mut output]) {
                layout.expressions().for_each(|dim| dim.collect_symbols(&mut segment.symbols));
                layout.buffer = *numbers.entry(layout.buffer).or_insert_with(|| {
                    segment.buffers.push(buffers[layout.buffer].clone());
                    segment.buffers.len() - 1
                });
            }
            let task = match task {
                Task::Sizes(elements) => {
                    elements.iter().for_each(|dim| dim.collect_symbols(&mut segment.symbols));
                    Task::Sizes(elements)
                }
                Task::Iota => Task::Iota,
                Task::Kernel(number) => Task::Kernel(kernels[number].clone()),
            };
            segment.steps.push(Step { task, inputs, output, origin });
        }
        let sizes = segment.buffers.iter().flat_map(|buffer| &buffer.dims);
        sizes
            .chain(segment.checks.iter().map(|check| &check.difference))
            .for_each(|dim| dim.collect_symbols(&mut segment.symbols));
        segment
    }

    /// The data outside the arena that the steps read.
    pub(super) fn sources(&self) -> Vec<Source> {
        let read = self.steps.iter().flat_map(|step| {
            let is_packed = |operand: usize| matches!(&step.task, Task::Kernel(kernel) if kernel.has_packed(operand));
            step.inputs.iter().enumerate().filter(move |&(operand, _)| !is_packed(operand))
        });
        read.filter_map(|(_, layout)| self.buffers[layout.buffer].home).collect()
    }

    /// Evaluates every size, places the values, and fits the kernels to them.
    pub(crate) fn bind(&self, bindings: &Bindings, threads: usize) -> Result<Binding> {
        let mut binding = Binding {
            key: self.symbols.iter().map(|&symbol| bindings.get(symbol)).collect(),
            setup: Vec::new(),
            steps: Vec::with_capacity(self.steps.len()),
            slots: Vec::new(),
            arena_bytes: 0,
            settled_bytes: 0,
            scratch_bytes: 0,
        };
        let (settled, last_use) = self.lifetimes();
        let (mut arena, mut settled_arena) = (Arena::default(), Arena::default());
        let mut places: Vec<_> = self.buffers.iter().map(|buffer| buffer.home.map(Place::Source)).collect();
        for (position, step) in self.steps.iter().enumerate() {
            let action = step.bind(&self.buffers, bindings, threads).within(|| &step.origin)?;
            let (written, buffer) = (step.output.buffer, &self.buffers[step.output.buffer]);
            let shape = bindings.shape(&buffer.dims).within(|| &step.origin)?;
            let bytes = shape.iter().product::<usize>() * buffer.dtype.size();
            let output = places[written]
                .get_or_insert_with(|| match settled[written] {
                    true => Place::Settled(settled_arena.take(bytes)),
                    false => Place::Arena(arena.take(bytes)),
                })
                .clone();
            if let Place::Source(Source::Slot(slot)) = output
                && binding.slots.last().is_none_or(|last| last.0 != slot)
            {
                binding.slots.push((slot, buffer.dtype, shape));
            }
            if let Action::Kernel(kernel) = &action {
                binding.scratch_bytes = binding.scratch_bytes.max(kernel.scratch_bytes());
            }
            let inputs = step.inputs.iter().filter_map(|input| places[input.buffer].clone()).collect();
            let bound = BoundStep { action, inputs, output, origin: step.origin.clone() };
            if settled[written] { &mut binding.setup } else { &mut binding.steps }.push(bound);
            for touched in step.inputs.iter().chain([&step.output]).map(|layout| layout.buffer) {
                if let Some(Place::Arena(range)) = places[touched].take_if(|_| last_use[touched] == position) {
                    arena.give_back(&range);
                }
            }
        }
        for check in &self.checks {
            check.verify(bindings).within(|| &check.origin)?;
        }
        Ok(Binding { arena_bytes: arena.size, settled_bytes: settled_arena.size, ..binding })
    }

    /// For each buffer, whether sizes and constants alone decide its contents, and the last step that touches it.
    fn lifetimes(&self) -> (Vec<bool>, Vec<usize>) {
        let mut settled: Vec<_> =
            self.buffers.iter().map(|buffer| matches!(buffer.home, None | Some(Source::Constant(_)))).collect();
        let mut last_use = vec![0; self.buffers.len()];
        for (position, step) in self.steps.iter().enumerate() {
            settled[step.output.buffer] &= step.inputs.iter().all(|input| settled[input.buffer]);
            step.inputs.iter().chain([&step.output]).for_each(|layout| last_use[layout.buffer] = position);
        }
        (settled, last_use)
    }
}

impl Step {
    fn bind(&self, buffers: &[Buffer], bindings: &Bindings, threads: usize) -> Result<Action> {
        Ok(match &self.task {
            Task::Sizes(elements) => {
                let elements = elements.iter().map(|element| element.evaluate(bindings)).collect::<Result<_>>()?;
                Action::Write(buffers[self.output.buffer].dtype, elements)
            }
            Task::Iota => Action::Iota,
            Task::Kernel(kernel) => {
                let operands = self.inputs.iter().map(|input| Layout::bind(input, bindings)).collect::<Result<_>>()?;
                Action::Kernel(kernel.bind(operands, self.output.bind(bindings)?, threads)?.into())
            }
        })
    }
}

impl Check {
    fn verify(&self, bindings: &Bindings) -> Result<()> {
        let shape = |dims: &[Dim]| bindings.shape(dims);
        let holds = self.difference.evaluate(bindings)? == 0;
        ensure!(holds, Shape, "the shape {:?} does not fit {:?}", shape(&self.shapes[0])?, shape(&self.shapes[1])?);
        Ok(())
    }
}
