//! Runs the steps of a segment on the host, in the arena.

use std::ops::Range;

use saber::{Buffer, Context, Result, Store};
use smallvec::SmallVec;

use super::Data;
use super::recent::Recent;
use crate::graph::Bindings;
use crate::plan::{Action, Binding, BoundStep, HostSegment, Key, Place, Sizing, Source, Written};

/// How many further tokens a decoder is bound for at once. Each token's weights push all that binding reads out of the
/// caches, and a second binding takes a fraction of the time of the first.
const TOKENS_AHEAD: i64 = 11;
/// Kernels have routines of their own for sizes up to this.
const SMALL: i64 = 64;

/// A binding whose setup has run.
struct Ready {
    key: Key,
    binding: Binding,
    settled: Buffer,
}

/// The bindings of one segment.
#[derive(Default)]
pub(super) struct Bound {
    recent: Recent<Ready>,
    /// The one whose places all others reuse, if the memory was reserved.
    largest: Option<Binding>,
}

impl Bound {
    pub(super) fn bytes(&self) -> usize {
        self.recent.iter().map(|ready| ready.settled.len()).sum()
    }
}

/// The memory that all segments of a runner take turns in.
#[derive(Default)]
pub(super) struct Memory {
    arena: Buffer,
    scratch: Buffer,
}

impl Memory {
    pub(super) fn bytes(&self) -> usize {
        self.arena.len() + self.scratch.len()
    }

    pub(super) fn move_into(&mut self, store: &Store) -> Result<()> {
        (self.arena, self.scratch) = (store.take(self.arena.len())?, store.take(self.scratch.len())?);
        Ok(())
    }

    /// Takes the memory for sizes that no run will pass.
    pub(super) fn reserve(
        &mut self,
        segment: &HostSegment,
        bound: &mut Bound,
        bindings: &Bindings,
        data: &mut Data<'_, '_>,
    ) -> Result<()> {
        let threads = data.program.machine.team.threads();
        let largest = segment.bind(bindings, threads, Sizing::Largest, None)?;
        self.make_room(&largest)?;
        // A smaller size may take another routine, which needs more scratch.
        for most in std::iter::successors(Some(1), |&most| Some(most + 1 + most / 4)).take_while(|&most| most <= SMALL)
        {
            let smaller = segment.bind(&bindings.capped(most), threads, Sizing::Within(&largest), Some(&largest));
            smaller.map_or(Ok(()), |smaller| self.make_room(&smaller))?;
        }
        bound.largest = Some(largest);
        self.open(segment, bound, bindings, data).map(drop)
    }

    /// Memory that must be replaced grows by an eighth at least, as a decoder needs a little more at each token.
    fn make_room(&mut self, binding: &Binding) -> Result<()> {
        for (buffer, bytes) in [(&mut self.arena, binding.arena_bytes), (&mut self.scratch, binding.scratch_bytes)] {
            if buffer.len() < bytes {
                *buffer = Buffer::zeroed(bytes.max(buffer.len() + buffer.len() / 8))?;
            }
        }
        Ok(())
    }

    /// Finds or makes the binding, and shapes the slots that it writes.
    #[inline]
    fn open<'b>(
        &mut self,
        segment: &HostSegment,
        bound: &'b mut Bound,
        bindings: &Bindings,
        data: &mut Data<'_, '_>,
    ) -> Result<&'b Ready> {
        let sizing = bound.largest.as_ref().map_or(Sizing::Free, Sizing::Within);
        let is_current = |ready: &Ready| segment.has_key(&ready.key, bindings);
        let mut prepare = |sizes: &Bindings, last: Option<&Ready>| {
            self.prepare(segment, (sizing, last.map(|last| &last.binding)), sizes, data)
        };
        if !bound.recent.iter().any(is_current) {
            for sizes in tokens_ahead(&bound.recent, bindings) {
                // The model may refuse a size that is never asked for.
                _ = bound.recent.find_or(|ready| segment.has_key(&ready.key, &sizes), |last| prepare(&sizes, last));
            }
        }
        let ready = bound.recent.find_or(is_current, |last| prepare(bindings, last))?;
        for Written { slot, dtype, shape, extends } in &ready.binding.slots {
            match extends {
                Some(loan) => {
                    data.slots.swap(*loan, *slot);
                    data.slots[*slot].resize(shape)?;
                }
                None => _ = data.slots[*slot].recycle(*dtype, shape)?,
            }
        }
        Ok(ready)
    }

    pub(super) fn run(
        &mut self,
        segment: &HostSegment,
        bound: &mut Bound,
        bindings: &Bindings,
        data: &mut Data<'_, '_>,
    ) -> Result<()> {
        if data.conditions.link.is_some() {
            segment.sources.iter().try_for_each(|&source| data.on_host(source).map(drop))?;
        }
        let Ready { binding, settled, .. } = self.open(segment, bound, bindings, data)?;
        let (conditions, machine) = (data.conditions, &data.program.machine);
        binding.steps.iter().try_for_each(|step| {
            let (numbers, run) =
                (&step.work.numbers, || run_step(step, &mut self.arena, settled, &mut self.scratch, data));
            conditions.step((segment, numbers[0]), || Some(segment.report(numbers, bindings, machine)), run)
        })
    }

    fn prepare(
        &mut self,
        segment: &HostSegment,
        (sizing, earlier): (Sizing<'_>, Option<&Binding>),
        bindings: &Bindings,
        data: &mut Data<'_, '_>,
    ) -> Result<(Ready, usize)> {
        let machine = &data.program.machine;
        let binding = segment.bind(bindings, machine.team.threads(), sizing, earlier)?;
        let slots = binding.slots.iter().map(|written| written.dtype.bytes_of(&written.shape));
        let parts = [data.program.weight_bytes, binding.arena_bytes, binding.settled_bytes, binding.scratch_bytes];
        machine.check_memory(slots.chain(parts).fold(0, usize::saturating_add))?;
        if matches!(sizing, Sizing::Within(_)) && binding.scratch_bytes > self.scratch.len() {
            log::warn!("these sizes need more scratch than the net's block has, so it is moved to the heap");
        }
        self.make_room(&binding)?;
        let mut settled = Buffer::zeroed(binding.settled_bytes)?;
        for step in &binding.setup {
            run_step(step, &mut settled, &[], &mut self.scratch, data)?;
        }
        let bytes = settled.len();
        Ok((Ready { key: segment.key(bindings), binding, settled }, bytes))
    }
}

/// The sizes that come after `now`, the farthest first, if a cache has grown by one at a time up to there.
fn tokens_ahead(recent: &Recent<Ready>, now: &Bindings) -> Vec<Bindings> {
    let last = recent.iter().next().map(|ready| &ready.binding);
    let last = last.filter(|last| last.slots.iter().any(|written| written.extends.is_some()));
    (1..=TOKENS_AHEAD).rev().map_while(|tokens| now.counted_on(&last?.sizes, tokens)).collect()
}

/// `block` is the arena or, for a step of the setup, the settled memory.
fn run_step(
    step: &BoundStep,
    block: &mut [u8],
    settled: &[u8],
    scratch: &mut [u8],
    data: &mut Data<'_, '_>,
) -> Result<()> {
    let Place::Source(Source::Slot(slot)) = step.output else {
        let (Place::Arena(range) | Place::Settled(range)) = &step.output else {
            unreachable!("only slots can be written")
        };
        let (before, rest) = block.split_at_mut(range.start);
        let (output, after) = rest.split_at_mut(range.len());
        let around = |read: &Range<usize>| match read.start.checked_sub(range.end) {
            _ if read.is_empty() => &[],
            Some(start) => &after[start..start + read.len()],
            None => &before[read.clone()],
        };
        let is_setup = matches!(step.output, Place::Settled(_));
        let place = |place: &Place| match place {
            Place::Settled(read) if !is_setup => &settled[read.clone()],
            Place::Arena(read) | Place::Settled(read) => around(read),
            Place::Source(_) => &[],
        };
        return act(step, place, output, scratch, data);
    };
    let place = |place: &Place| match place {
        Place::Arena(read) => &block[read.clone()],
        Place::Settled(read) => &settled[read.clone()],
        Place::Source(_) => &[],
    };
    let mut held = std::mem::take(&mut data.slots[slot]);
    let result = held.array_mut().bytes_mut().and_then(|output| act(step, place, output, scratch, data));
    data.slots[slot] = held;
    result
}

fn act<'a>(
    step: &BoundStep,
    place: impl Fn(&Place) -> &'a [u8],
    output: &mut [u8],
    scratch: &mut [u8],
    data: &'a Data<'_, '_>,
) -> Result<()> {
    match &step.work.action {
        Action::Nothing => {}
        Action::Write(dtype, table) => table.write(*dtype, output),
        Action::Kernel(kernel) => {
            let bytes = |input: &Place| match input {
                Place::Source(source) => data.get(*source).bytes(),
                _ => place(input),
            };
            let mut inputs = SmallVec::<[_; saber::cpu::MOST_OPERANDS]>::new();
            step.inputs.iter().for_each(|input| inputs.push(bytes(input)));
            kernel.run(&inputs, output, scratch, &data.program.machine.team).within(|| &step.work.origin)?;
        }
    }
    Ok(())
}
