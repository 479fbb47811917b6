//! Turns a segment on the host into steps that are ready to run for one set of sizes.

use std::ops::Range;
use std::sync::Arc;

use saber::cpu::chain::{self, Link, Plan};
use saber::cpu::{self, Job, Kernel};
use saber::{Context, DataType, Result, Shape, ensure};

use super::Source;
use super::arena::Arena;
use super::layout::Layout;
use super::segment::{self, Listed, Segment, Task};
use crate::graph::Bindings;

pub(crate) type HostSegment = Segment<Arc<Kernel>>;
type Step = segment::Step<Arc<Kernel>>;

/// A segment with all sizes known.
pub(crate) struct Binding {
    /// The steps that read only sizes and constants. They run once, and write to `Place::Settled`.
    pub(crate) setup: Vec<BoundStep>,
    pub(crate) steps: Vec<BoundStep>,
    pub(crate) slots: Vec<Written>,
    pub(crate) arena_bytes: usize,
    pub(crate) settled_bytes: usize,
    pub(crate) scratch_bytes: usize,
}

/// A slot that a segment writes.
pub(crate) struct Written {
    pub(crate) slot: usize,
    pub(crate) dtype: DataType,
    pub(crate) shape: Shape,
    /// The slot whose tensor it takes over as its own start.
    pub(crate) extends: Option<usize>,
}

/// What a binding may count on.
#[derive(Clone, Copy)]
pub(crate) enum Sizing<'a> {
    /// Any memory that it asks for.
    Free,
    /// The same, but smaller sizes must be able to follow its plan.
    Largest,
    /// Only the places of such a binding.
    Within(&'a Binding),
}

pub(crate) struct BoundStep {
    plan: Plan,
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
    pub(crate) fn bind(&self, bindings: &Bindings, threads: usize, sizing: Sizing<'_>) -> Result<Binding> {
        let [setup, steps] = self.stages(bindings, matches!(sizing, Sizing::Free))?;
        let places = self.buffers.iter().map(|buffer| buffer.home.map(Place::Source)).collect();
        let mut placer =
            Placer { segment: self, bindings, threads, sizing, places, slots: Vec::new(), scratch_bytes: 0 };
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
    sizing: Sizing<'a>,
    places: Vec<Option<Place>>,
    slots: Vec<Written>,
    scratch_bytes: usize,
}

impl Placer<'_> {
    /// Binds `steps`, whose results lie in one block of memory, and gives the size of that.
    fn bind(&mut self, steps: &[&Step], is_setup: bool) -> Result<(Vec<BoundStep>, usize)> {
        let (links, last_use) = self.links(steps, is_setup)?;
        let place = if is_setup { Place::Settled } else { Place::Arena };
        let (mut arena, mut bound) = (Arena::default(), Vec::with_capacity(steps.len()));
        let plans: Vec<_> = match self.sizing {
            Sizing::Within(largest) if !is_setup => {
                largest.steps.iter().map(|step| (step.plan.clone(), Some(&step.output))).collect()
            }
            _ => chain::plan(&links, self.threads).into_iter().map(|plan| (plan, None)).collect(),
        };
        for (plan, planned) in plans {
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
            if let Some(Place::Arena(room)) = planned {
                let more = "more than for the largest inputs";
                ensure!(bytes <= room.len(), Limit, "{origin}: its result takes {bytes} bytes, {more}");
                self.places[last.output.buffer] = Some(Place::Arena(room.start..room.start + bytes));
            }
            let output = self.places[last.output.buffer].get_or_insert_with(|| place(arena.take(bytes))).clone();
            if let Place::Source(Source::Slot(slot)) = output {
                self.slots.push(Written { slot, dtype: buffer.dtype, shape, extends: buffer.extends });
            }
            bound.push(BoundStep { plan: plan.clone(), action, inputs, output, origin });
            for touched in read().chain([last.output.buffer]).filter(|&buffer| last_use[buffer] < plan.links.end) {
                if let Some(Place::Arena(range)) =
                    self.places[touched].take_if(|place| matches!(place, Place::Arena(_)))
                    && planned.is_none()
                {
                    arena.give_back(&range);
                }
            }
        }
        self.slots.sort_unstable_by_key(|written| written.slot);
        self.slots.dedup_by_key(|written| written.slot);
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
            // A chain that is planned for one size holds for fewer images, but not for smaller ones.
            let has_fixed_images = |layout: &Layout| layout.dims.iter().skip(1).all(|dim| dim.known().is_some());
            let can_chain =
                matches!(self.sizing, Sizing::Free) || step.inputs.iter().chain([&step.output]).all(has_fixed_images);
            Ok(Some(Link {
                job: Job::new(kernel.clone(), operands, step.output.bind(self.bindings)?)?,
                sources: step.inputs.iter().map(|input| only_writer(input.buffer)).collect(),
                last_reader: if is_private && can_chain { last_use[written] } else { usize::MAX },
            }))
        };
        let links = steps
            .iter()
            .map(|step| link(step).map_err(|error: saber::Error| error.within(&step.origin)))
            .collect::<Result<_>>()?;
        Ok((links, last_use))
    }
}
