//! Runs a loop.

use saber::device::{Block, DeviceArray};
use saber::{DataType, Elements, Result, Shape, ensure, error};

use super::call::expect_outputs;
use super::{Argument, Data, Feed, Link, Runner, Slot};
use crate::graph::{Bindings, Type};
use crate::plan::{Call, Source};

/// The tensors that the iterations have given for one output. Numbers on the host go straight to its slot.
#[derive(Default)]
pub(super) struct Stack {
    dtype: Option<DataType>,
    /// The number of tensors, then the shape of each.
    shape: Shape,
    strings: Vec<String>,
    /// Holds the elements if the first tensor was on a device.
    block: Option<Block>,
}

impl Stack {
    fn clear(&mut self) {
        self.dtype = None;
        self.strings.clear();
    }

    fn size(&self) -> usize {
        self.dtype.map_or(0, |dtype| dtype.bytes_of(&self.shape))
    }

    fn push(&mut self, slot: &Slot, all: &mut Slot, link: Option<Link<'_>>) -> Result<()> {
        let argument = Argument::Slot(slot);
        let (dtype, shape) =
            argument.form().map_err(|datum| error!(Type, "expected a tensor, found {}", datum.kind()))?;
        if self.dtype.is_none() {
            (self.dtype, self.shape) = (Some(dtype), [0].iter().chain(shape).copied().collect());
            self.block = slot.device_array().map(|first| first.block.device().backend().allocate(0)).transpose()?;
        }
        let (known, start) = (&self.shape[1..], self.size());
        ensure!(
            self.dtype == Some(dtype) && known == shape,
            Shape,
            "iterations give the shapes {known:?} and {shape:?} for one output"
        );
        self.shape[0] += 1;
        if let Some((block, link)) = self.block.as_mut().zip(link) {
            let next = slot.on_device(link)?;
            if block.size() < start + next.size() {
                let old = std::mem::replace(block, link.device.backend().allocate(2 * start + next.size())?);
                block.paste(0, &old, 0..start, link.stream)?;
            }
            return block.paste(start, &next.block, 0..next.size(), link.stream);
        }
        match argument.on_host(link)?.tensor()?.2 {
            Elements::Bytes(bytes) => {
                if self.shape[0] == 1 {
                    all.recycle(dtype, &self.shape)?;
                }
                all.resize(&self.shape)?;
                all.array_mut().bytes_mut()?[start..].copy_from_slice(bytes);
            }
            Elements::Strings(strings) => self.strings.extend_from_slice(strings),
        }
        Ok(())
    }

    /// Completes the result in `slot`. With no iterations, it has those sizes of `expected` that are known, and 0 for the
    /// others.
    fn finish(&mut self, expected: &Type, bindings: &Bindings, slot: &mut Slot) -> Result<()> {
        if let Some((block, dtype)) = self.block.take().zip(self.dtype) {
            *slot = DeviceArray { dtype, shape: self.shape.clone(), block }.into();
            return Ok(());
        }
        let dtype = self.dtype.unwrap_or_else(|| {
            self.shape = [0]
                .into_iter()
                .chain(expected.dims().iter().skip(1).map(|dim| bindings.size(dim).unwrap_or(0)))
                .collect();
            expected.tensor().map_or(DataType::F32, |tensor| tensor.0)
        });
        match dtype {
            DataType::String => {
                Argument::Host(Feed::Tensor(dtype, &self.shape, Elements::Strings(&self.strings))).copy_to(slot)
            }
            _ if self.shape[0] == 0 => slot.recycle(dtype, &self.shape).map(drop),
            _ => Ok(()),
        }
    }
}

/// The carried values live in the slots of the loop's own outputs.
pub(super) fn start(call: &Call, carried: usize, stacks: &mut Vec<Stack>, data: &mut Data<'_, '_>) -> Result<()> {
    stacks.resize_with(call.outputs.len() - carried, Stack::default);
    stacks.iter_mut().for_each(Stack::clear);
    call.outputs[..carried]
        .iter()
        .zip(&call.inputs[2..])
        .try_for_each(|((slot, _), &initial)| data.copy(initial, *slot))
}

/// An input of the body.
#[inline]
pub(super) fn argument<'a>(
    call: &Call,
    carried: usize,
    iteration: &'a i64,
    data: &'a Data<'_, '_>,
    position: usize,
) -> Argument<'a> {
    match position {
        0 => Argument::Host(Feed::Tensor(DataType::I64, &[], Elements::Bytes(bytemuck::bytes_of(iteration)))),
        1 => Argument::Host(Feed::Tensor(DataType::Bool, &[], Elements::Bytes(&[1]))),
        _ if position - 2 < carried => data.get(Source::Slot(call.outputs[position - 2].0)),
        _ => data.get(call.inputs[position]),
    }
}

pub(super) fn run(
    call: &Call,
    carried: usize,
    body: &mut Runner,
    stacks: &mut Vec<Stack>,
    bindings: &Bindings,
    data: &mut Data<'_, '_>,
) -> Result<()> {
    expect_outputs(call, body.outputs().len().wrapping_sub(1))?;
    let ((kept, stacked), link) = (call.outputs.split_at(carried), data.conditions.link);
    let (count, mut goes_on) =
        (data.on_host(call.inputs[0])?.number()?.i64(), data.on_host(call.inputs[1])?.number()?.is_true());
    start(call, carried, stacks, data)?;
    let mut iteration = 0_i64;
    while goes_on && iteration < count {
        body.run(call.inputs.len(), &|position| argument(call, carried, &iteration, data, position), data.conditions)?;
        goes_on = Argument::Slot(body.output(0)).on_host(link)?.number()?.is_true();
        for ((slot, _), next) in kept.iter().zip(body.outputs().skip(1)) {
            Argument::Slot(next).copy_to(&mut data.slots[*slot])?;
        }
        for ((stack, (slot, _)), next) in stacks.iter_mut().zip(stacked).zip(body.outputs().skip(1 + carried)) {
            stack.push(next, &mut data.slots[*slot], link)?;
            data.program.machine.check_memory(stack.size())?;
        }
        iteration += 1;
    }
    stacked.iter().zip(stacks).try_for_each(|((slot, ty), stack)| stack.finish(ty, bindings, &mut data.slots[*slot]))
}
