//! Turns a segment on the host into steps that are ready to run for one set of sizes.

use std::ops::Range;
use std::sync::Arc;

use saber::cpu::chain::{self, Link};
use saber::cpu::{self, Job, Kernel};
use saber::{Context, DataType, Result, Shape};

use super::Source;
use super::arena::Arena;
use super::segment::{self, Listed, Segment, Task};
use crate::graph::Bindings;

pub(crate) type HostSegment = Segment<Arc<Kernel>>;
type Step = segment::Step<Arc<Kernel>>;

/// A segment with all sizes known.
pub(crate) struct Binding {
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
    Write(DataType, Listed),
    Kernel(cpu::Step),
}

/// Where a buffer's bytes are.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Arena(Range<usize>),
    /// In memory that belongs to one binding.
    Settled(Range<usize>),
    Source(Source),
}

impl HostSegment {
    /// Evaluates every size, fits the kernels to them, and places the values.
    pub(crate) fn bind(&self, bindings: &Bindings, threads: usize) -> Result<Binding> {
        let [setup, steps] = self.stages(bindings)?;
        let places = self.buffers.iter().map(|buffer| buffer.home.map(Place::Source)).collect();
        let mut placer = Placer { segment: self, bindings, threads, places, slots: Vec::new(), scratch_bytes: 0 };
        let ((setup, settled_bytes), (steps, arena_bytes)) = (placer.bind(&setup, true)?, placer.bind(&steps, false)?);
        let Placer { slots, scratch_bytes, .. } = placer;
        Ok(Binding { setup, steps, slots, arena_bytes, settled_bytes, scratch_bytes })
    }
}

/// Gives each buffer its place as the steps are bound.
struct Placer<'a> {
    segment: &'a HostSegment,
    bindings: &'a Bindings,
    threads: usize,
    places: Vec<Option<Place>>,
    slots: Vec<(usize, DataType, Shape)>,
    scratch_bytes: usize,
}

impl Placer<'_> {
    /// Binds `steps`, whose results lie in one block of memory, and gives the size of that.
    fn bind(&mut self, steps: &[&Step], is_setup: bool) -> Result<(Vec<BoundStep>, usize)> {
        let (links, last_use) = self.links(steps, is_setup)?;
        let place = if is_setup { Place::Settled } else { Place::Arena };
        let (mut arena, mut bound) = (Arena::default(), Vec::with_capacity(steps.len()));
        for plan in chain::plan(&links, self.threads) {
            let (parts, last) = (&steps[plan.links.clone()], steps[plan.links.end - 1]);
            let (buffer, origin) = (&self.segment.buffers[last.output.buffer], parts[0].origin.clone());
            let action = match &last.task {
                Task::Table(table) => table.evaluate(self.bindings).map(|table| Action::Write(buffer.dtype, table)),
                Task::Kernel(_) => plan.bind(&links, self.threads).map(Action::Kernel),
            };
            let (action, shape) = (action.within(|| &origin)?, self.bindings.shape(&buffer.dims).within(|| &origin)?);
            if let Action::Kernel(kernel) = &action {
                self.scratch_bytes = self.scratch_bytes.max(kernel.scratch_bytes());
            }
            // What lies between the links of a chain never gets a place.
            let read = || parts.iter().flat_map(|step| &step.inputs).map(|layout| layout.buffer);
            let inputs = read().filter_map(|buffer| self.places[buffer].clone()).collect();
            let bytes = buffer.dtype.bytes_of(&shape);
            let output = self.places[last.output.buffer].get_or_insert_with(|| place(arena.take(bytes))).clone();
            if let Place::Source(Source::Slot(slot)) = output {
                self.slots.push((slot, buffer.dtype, shape));
            }
            bound.push(BoundStep { action, inputs, output, origin });
            for touched in read().chain([last.output.buffer]).filter(|&buffer| last_use[buffer] < plan.links.end) {
                if let Some(Place::Arena(range)) =
                    self.places[touched].take_if(|place| matches!(place, Place::Arena(_)))
                {
                    arena.give_back(&range);
                }
            }
        }
        self.slots.dedup_by_key(|slot| slot.0);
        Ok((bound, arena.size))
    }

    /// The job of each step that has a kernel, and for each buffer the last step that touches it.
    fn links(&self, steps: &[&Step], is_setup: bool) -> Result<(Vec<Option<Link>>, Vec<usize>)> {
        let buffers = &self.segment.buffers;
        let (last_use, mut writers) = (self.segment.last_uses(steps), vec![(0, 0); buffers.len()]);
        for (position, step) in steps.iter().enumerate() {
            writers[step.output.buffer] = (writers[step.output.buffer].0 + 1, position);
        }
        let only_writer = |buffer: usize| (writers[buffer].0 == 1).then_some(writers[buffer].1);
        let link = |step: &&Step| {
            let Task::Kernel(kernel) = &step.task else { return Ok(None) };
            let operands = step.inputs.iter().map(|input| input.bind(self.bindings)).collect::<Result<_>>()?;
            let written = step.output.buffer;
            let is_private = !is_setup && buffers[written].home.is_none() && only_writer(written).is_some();
            Ok(Some(Link {
                job: Job::new(kernel.clone(), operands, step.output.bind(self.bindings)?)?,
                sources: step.inputs.iter().map(|input| only_writer(input.buffer)).collect(),
                last_reader: if is_private { last_use[written] } else { usize::MAX },
            }))
        };
        let links = steps
            .iter()
            .map(|step| link(step).map_err(|error: saber::Error| error.within(&step.origin)))
            .collect::<Result<_>>()?;
        Ok((links, last_use))
    }
}
