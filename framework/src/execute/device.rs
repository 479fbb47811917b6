//! Queues the steps of a segment on a device.

use saber::device::{Block, DeviceArray};
use saber::{Context, Result};
use smallvec::SmallVec;

use super::recent::Recent;
use super::{Data, Link};
use crate::graph::Bindings;
use crate::plan::{DeviceAction, DeviceBinding, DeviceSegment, DeviceStep, Home, Key, best_fit};

/// The blocks of a binding, by position. Those that are not needed at the moment are missing.
type Blocks = Vec<Option<Block>>;

/// A binding whose setup has run.
pub(super) struct Ready {
    key: Key,
    binding: DeviceBinding,
    settled: Blocks,
}

/// The blocks that all segments of a runner take turns in.
#[derive(Default)]
pub(super) struct Arena(Vec<Block>);

impl Arena {
    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(Block::size).sum()
    }

    fn take(&mut self, bytes: usize) -> Option<Block> {
        best_fit(self.0.iter().map(Block::size), bytes).map(|position| self.0.swap_remove(position))
    }

    pub(super) fn run(
        &mut self,
        segment: &DeviceSegment,
        cache: &mut Recent<Ready>,
        bindings: &Bindings,
        data: &mut Data<'_, '_>,
    ) -> Result<()> {
        let link = data.conditions.link.expect("a program for a device is run with a link to it");
        let matches = |ready: &Ready| segment.has_key(&ready.key, bindings);
        let Ready { binding, settled, .. } = cache.find_or(matches, |_| prepare(segment, bindings, data, link))?;
        let mut blocks = settled.clone();
        for (block, home) in blocks.iter_mut().zip(&binding.blocks) {
            *block = match home {
                Home::Settled(_) => continue,
                Home::Arena(bytes) => Some(Block::recycled(self.take(*bytes), link.device, *bytes)?),
                Home::Read(source) => Some(data.get(*source).on_device(link)?.block),
                Home::Written(slot, dtype, shape) => Some(
                    DeviceArray::recycled(data.slots[*slot].take_device_array(), link.device, *dtype, shape)?.block,
                ),
            };
        }
        for step in &binding.steps {
            let describe = || Some(segment.report(&[step.number], bindings, &data.program.machine));
            data.conditions
                .step((segment, step.number), describe, || queue(step, &mut blocks, link).within(|| &step.origin))?;
        }
        for (block, home) in blocks.into_iter().zip(&binding.blocks) {
            match (block, home) {
                (Some(block), Home::Arena(_)) => self.0.push(block),
                (Some(block), Home::Written(slot, dtype, shape)) => {
                    data.slots[*slot] = DeviceArray { dtype: *dtype, shape: shape.clone(), block }.into();
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn prepare(
    segment: &DeviceSegment,
    bindings: &Bindings,
    data: &Data<'_, '_>,
    link: Link<'_>,
) -> Result<(Ready, usize)> {
    let machine = &data.program.machine;
    let binding = segment.bind(bindings, machine.lanes)?;
    machine
        .check_memory(binding.blocks.iter().map(Home::bytes).fold(data.program.weight_bytes, usize::saturating_add))?;
    let mut blocks = vec![None; binding.blocks.len()];
    for step in &binding.setup {
        for &block in step.inputs.iter().chain([&step.output]) {
            blocks[block] = match (blocks[block].take(), &binding.blocks[block]) {
                (None, Home::Read(source)) => Some(data.get(*source).on_device(link)?.block),
                (None, home) => Some(link.device.backend().allocate(home.bytes())?),
                (known, _) => known,
            };
        }
        queue(step, &mut blocks, link).within(|| &step.origin)?;
    }
    // The results are kept, so a failure must not go unseen.
    if !binding.setup.is_empty() {
        link.stream.check()?;
    }
    let (mut settled, mut bytes) = (vec![None; blocks.len()], 0);
    for &read in binding.steps.iter().flat_map(|step| &step.inputs) {
        if let (Home::Settled(size), Some(block)) = (&binding.blocks[read], blocks[read].take()) {
            (settled[read], bytes) = (Some(block), bytes + size);
        }
    }
    Ok((Ready { key: segment.key(bindings), binding, settled }, bytes))
}

fn queue(step: &DeviceStep, blocks: &mut Blocks, Link { stream, .. }: Link<'_>) -> Result<()> {
    const PRESENT: &str = "a step's blocks are gathered before it is queued";
    let mut output = blocks[step.output].take().expect(PRESENT);
    match &step.action {
        DeviceAction::Upload(table, dtype, shape) => {
            let array = table.to_array(*dtype, shape)?;
            stream.upload(&array.clone().into_storage(), 0..array.bytes().len(), &mut output, 0)?;
        }
        DeviceAction::Kernel(kernel) => {
            let inputs: SmallVec<[_; 16]> =
                step.inputs.iter().map(|&input| blocks[input].as_ref().expect(PRESENT)).collect();
            stream.run(&**kernel, step.lane, &inputs, &mut output, &step.origin)?;
        }
    }
    blocks[step.output] = Some(output);
    Ok(())
}
