//! Turns a segment on a device into steps that are ready to queue for one set of sizes.
//!
//! The arena is a list of blocks, not one: a driver may cap a buffer, and lets two queues work at once only on separate
//! ones.

use std::sync::Arc;

use saber::device::{self, Kernel};
use saber::{Context, DataType, Primitive, Result, Shape};

use super::Source;
use super::segment::{Listed, Segment, Step, Task};
use crate::graph::Bindings;

pub(crate) type DeviceSegment = Segment<DeviceKernel>;

/// A device's kernel, with what it computes.
#[derive(Clone)]
pub(crate) struct DeviceKernel {
    pub(super) kernel: Arc<dyn Kernel>,
    pub(super) primitive: Arc<Primitive>,
}

impl DeviceKernel {
    pub(super) fn has_packed(&self, operand: usize) -> bool {
        self.kernel.has_packed(operand)
    }
}

/// A segment with all sizes known.
#[derive(Default)]
pub(crate) struct DeviceBinding {
    /// The steps that read only sizes and constants. They run once.
    pub(crate) setup: Vec<DeviceStep>,
    pub(crate) steps: Vec<DeviceStep>,
    /// The blocks that steps name by their positions here.
    pub(crate) blocks: Vec<Home>,
}

pub(crate) struct DeviceStep {
    pub(crate) action: DeviceAction,
    /// Its position in the segment.
    pub(crate) number: usize,
    pub(crate) lane: usize,
    pub(crate) inputs: Vec<usize>,
    pub(crate) output: usize,
    pub(crate) origin: Arc<str>,
}

pub(crate) enum DeviceAction {
    Upload(Listed, DataType, Shape),
    Kernel(Box<dyn device::Step>),
}

/// Where a block comes from.
pub(crate) enum Home {
    /// The arena has one of this many bytes, for one value after another.
    Arena(usize),
    /// The setup writes this many bytes, and the binding keeps them if a later step reads them.
    Settled(usize),
    Read(Source),
    /// A slot, with the type and shape that it gets.
    Written(usize, DataType, Shape),
}

impl Home {
    /// The memory that it adds to that of the weights.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Arena(bytes) | Self::Settled(bytes) => *bytes,
            Self::Read(_) => 0,
            Self::Written(_, dtype, shape) => dtype.bytes_of(shape),
        }
    }
}

/// Gives each buffer its block as the steps are bound.
struct Placer<'a> {
    segment: &'a DeviceSegment,
    bindings: &'a Bindings,
    blocks: Vec<Home>,
    /// The block of each buffer that is alive.
    places: Vec<Option<usize>>,
    /// The blocks of the arena that hold nothing, by the lane that writes them. Another lane's would make a step wait.
    free: Vec<Vec<usize>>,
    /// That lane, for each buffer that has one of those blocks.
    lenders: Vec<Option<usize>>,
}

impl DeviceSegment {
    /// Evaluates every size, fits the kernels to them, spreads them over `lanes`, and places the values.
    pub(crate) fn bind(&self, bindings: &Bindings, lanes: usize) -> Result<DeviceBinding> {
        let [setup, steps] = self.stages(bindings, true)?;
        let (places, free) = (vec![None; self.buffers.len()], vec![Vec::new(); lanes]);
        let mut placer = Placer {
            segment: self,
            bindings,
            blocks: Vec::new(),
            places,
            free,
            lenders: vec![None; self.buffers.len()],
        };
        Ok(DeviceBinding {
            setup: placer.bind(&setup, true)?,
            steps: placer.bind(&steps, false)?,
            blocks: placer.blocks,
        })
    }

    /// A step follows the one that feeds it, unless another already has: it then opens a branch on the idlest lane.
    fn lanes(&self, steps: &[&Step<DeviceKernel>], lanes: usize) -> Vec<usize> {
        let mut tails: Vec<Option<(usize, usize)>> = vec![None; lanes];
        let choose = |(position, step): (usize, &&Step<_>)| {
            let feeds = |&lane: &usize| {
                let touches = |buffer| step.inputs.iter().chain([&step.output]).any(|layout| layout.buffer == buffer);
                tails[lane].is_some_and(|(_, written)| touches(written))
            };
            let lane = (0..lanes).find(feeds).or_else(|| (0..lanes).min_by_key(|&lane| tails[lane])).unwrap_or(0);
            tails[lane] = Some((position, step.output.buffer));
            lane
        };
        steps.iter().enumerate().map(choose).collect()
    }
}

impl Placer<'_> {
    fn bind(&mut self, steps: &[&Step<DeviceKernel>], is_setup: bool) -> Result<Vec<DeviceStep>> {
        let (last_use, mut bound) = (self.segment.last_uses(steps), Vec::with_capacity(steps.len()));
        for (position, (step, lane)) in steps.iter().zip(self.segment.lanes(steps, self.free.len())).enumerate() {
            bound.push(self.step(step, lane, is_setup).within(|| &step.origin)?);
            for layout in step.inputs.iter().chain([&step.output]).filter(|layout| last_use[layout.buffer] == position)
            {
                if let Some(lender) = self.lenders[layout.buffer].take() {
                    self.free[lender].extend(self.places[layout.buffer].take());
                }
            }
        }
        Ok(bound)
    }

    fn step(&mut self, step: &Step<DeviceKernel>, lane: usize, is_setup: bool) -> Result<DeviceStep> {
        let buffer = &self.segment.buffers[step.output.buffer];
        let (dtype, shape, mut inputs) = (buffer.dtype, self.bindings.shape(&buffer.dims)?, Vec::new());
        let action = match &step.task {
            Task::Table(table) => DeviceAction::Upload(table.evaluate(self.bindings)?, dtype, shape.clone()),
            Task::Kernel(kernel) => {
                for (_, input) in step.inputs.iter().enumerate().filter(|&(operand, _)| !kernel.has_packed(operand)) {
                    let source =
                        || Home::Read(self.segment.buffers[input.buffer].home.expect("it is not written here"));
                    inputs.push(*self.places[input.buffer].get_or_insert_with(|| push(&mut self.blocks, source())));
                }
                let operands: Vec<_> =
                    step.inputs.iter().map(|input| input.bind(self.bindings)).collect::<Result<_>>()?;
                DeviceAction::Kernel(kernel.kernel.bind(&operands, &step.output.bind(self.bindings)?)?)
            }
        };
        let bytes = dtype.bytes_of(&shape);
        let output = self.places[step.output.buffer].unwrap_or_else(|| match buffer.home {
            Some(Source::Slot(slot)) => push(&mut self.blocks, Home::Written(slot, dtype, shape)),
            _ if is_setup => push(&mut self.blocks, Home::Settled(bytes)),
            _ => {
                self.lenders[step.output.buffer] = Some(lane);
                self.take(bytes, lane)
            }
        });
        self.places[step.output.buffer] = Some(output);
        Ok(DeviceStep { action, number: step.number, lane, inputs, output, origin: step.origin.clone() })
    }

    /// A free block, which grows if it must.
    fn take(&mut self, bytes: usize, lane: usize) -> usize {
        let (free, blocks) = (&mut self.free[lane], &mut self.blocks);
        let Some(best) = best_fit(free.iter().map(|&block| blocks[block].bytes()), bytes) else {
            return push(blocks, Home::Arena(bytes));
        };
        let block = free.swap_remove(best);
        blocks[block] = Home::Arena(bytes.max(blocks[block].bytes()));
        block
    }
}

/// The position of the smallest size that holds `bytes`, or else of the largest.
pub(crate) fn best_fit(sizes: impl Iterator<Item = usize>, bytes: usize) -> Option<usize> {
    sizes.enumerate().min_by_key(|&(_, size)| (size < bytes, size.abs_diff(bytes))).map(|(position, _)| position)
}

fn push(blocks: &mut Vec<Home>, home: Home) -> usize {
    blocks.push(home);
    blocks.len() - 1
}
