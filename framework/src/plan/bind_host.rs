//! Turns a segment on the host into steps that are ready to run for one set of sizes.

use std::ops::Range;
use std::sync::Arc;

use saber::cpu::Kernel;
use saber::{DataType, Result, Shape, ensure};
use smallvec::SmallVec;

use super::Source;
use super::arena::Arena;
use super::fit::{Action, Chains, Fitter, Work};
use super::segment::{self, Segment};
use crate::graph::Bindings;

pub(crate) type HostSegment = Segment<Arc<Kernel>>;
pub(super) type Step = segment::Step<Arc<Kernel>>;

/// A segment with all sizes known.
pub(crate) struct Binding {
    pub(crate) sizes: Bindings,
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
    pub(crate) work: Arc<Work>,
    pub(crate) inputs: SmallVec<[Place; 4]>,
    pub(crate) output: Place,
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
    /// Evaluates every size, fits the kernels to them, and places the values. What `earlier` has fitted is reused.
    pub(crate) fn bind(
        &self,
        sizes: &Bindings,
        threads: usize,
        sizing: Sizing<'_>,
        earlier: Option<&Binding>,
    ) -> Result<Binding> {
        let bindings = &sizes.remembering();
        let [setup, steps] = self.stages(bindings, matches!(sizing, Sizing::Free))?;
        let (chains, planned) = match sizing {
            Sizing::Free => (Chains::Any, &[][..]),
            Sizing::Largest => (Chains::OfFixedImages, &[][..]),
            Sizing::Within(largest) => (Chains::Like(&largest.steps), &largest.steps[..]),
        };
        let places = self.buffers.iter().map(|buffer| buffer.home.map(Place::Source)).collect();
        let mut placer = Placer { segment: self, places, slots: Vec::new(), scratch_bytes: 0 };
        let mut bind = |steps: &[&Step], is_setup: bool| {
            let (last_use, chains) = (&self.last_uses(steps), if is_setup { Chains::None } else { chains });
            let earlier = earlier.map(|old| (&old.sizes, if is_setup { &old.setup[..] } else { &old.steps[..] }));
            let work = Fitter { segment: self, steps, last_use, bindings, threads, chains }.fit(earlier)?;
            placer.place(work, (steps, last_use), if is_setup { Place::Settled } else { Place::Arena }, planned)
        };
        let ((setup, settled_bytes), (steps, arena_bytes)) = (bind(&setup, true)?, bind(&steps, false)?);
        let Placer { mut slots, scratch_bytes, .. } = placer;
        slots.sort_unstable_by_key(|written| written.slot);
        slots.dedup_by_key(|written| written.slot);
        Ok(Binding { sizes: sizes.clone(), setup, steps, slots, arena_bytes, settled_bytes, scratch_bytes })
    }
}

/// Gives each buffer its place.
struct Placer<'a> {
    segment: &'a HostSegment,
    places: Vec<Option<Place>>,
    slots: Vec<Written>,
    scratch_bytes: usize,
}

impl Placer<'_> {
    /// Places the results of `all` in one block of memory, and gives the size of that.
    /// If the steps are `planned` already, each result starts where it does there.
    fn place(
        &mut self,
        all: Vec<Arc<Work>>,
        (steps, last_use): (&[&Step], &[usize]),
        place: fn(Range<usize>) -> Place,
        planned: &[BoundStep],
    ) -> Result<(Vec<BoundStep>, usize)> {
        let (mut arena, mut bound) = (Arena::default(), Vec::with_capacity(all.len()));
        for (number, work) in all.into_iter().enumerate() {
            let (parts, written) = (&steps[work.parts.clone()], steps[work.parts.end - 1].output.buffer);
            let buffer = &self.segment.buffers[written];
            if let Action::Kernel(kernel) = &work.action {
                self.scratch_bytes = self.scratch_bytes.max(kernel.scratch_bytes());
            }
            // What lies between the links of a chain never gets a place.
            let read = || parts.iter().flat_map(|step| &step.inputs).map(|layout| layout.buffer);
            let inputs = read().filter_map(|buffer| self.places[buffer].clone()).collect();
            let bytes = buffer.dtype.bytes_of(&work.shape);
            if let Some(BoundStep { output: Place::Arena(room), .. }) = planned.get(number) {
                let origin = &work.origin;
                ensure!(bytes <= room.len(), Limit, "{origin}: it needs more memory than for the largest inputs");
                self.places[written] = Some(Place::Arena(room.start..room.start + bytes));
            }
            let output = self.places[written].get_or_insert_with(|| place(arena.take(bytes))).clone();
            if let Place::Source(Source::Slot(slot)) = output {
                self.slots.push(Written {
                    slot,
                    dtype: buffer.dtype,
                    shape: work.shape.clone(),
                    extends: buffer.extends,
                });
            }
            let is_dead = |&buffer: &usize| planned.is_empty() && last_use[buffer] < work.parts.end;
            for dead in read().chain([written]).filter(is_dead) {
                if let Some(Place::Arena(range)) = self.places[dead].take_if(|place| matches!(place, Place::Arena(_))) {
                    arena.give_back(&range);
                }
            }
            bound.push(BoundStep { work, inputs, output });
        }
        Ok((bound, arena.size))
    }
}
