//! Runs a loop.

use saber::device::{Block, DeviceArray};
use saber::{DataType, Elements, Result, Shape, ensure, error};

use super::call::expect_outputs;
use super::{Argument, Data, Feed, Link, Runner, Slot};
use crate::graph::{Bindings, Type};
use crate::plan::{Call, Source};

/// The tensors that the iterations have given for one output.
#[derive(Default)]
pub(super) struct Stack {
    dtype: Option<DataType>,
    /// The number of tensors, then the shape of each.
    shape: Shape,
    bytes: Vec<u8>,
    strings: Vec<String>,
    /// Holds the elements if the first tensor was on a device.
    block: Option<Block>,
}

impl Stack {
    fn clear(&mut self) {
        self.dtype = None;
        self.bytes.clear();
        self.strings.clear();
    }

    fn size(&self) -> usize {
        self.dtype.map_or(0, |dtype| dtype.bytes_of(&self.shape))
    }

    fn push(&mut self, slot: &Slot, link: Option<Link<'_>>) -> Result<()> {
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
                self.bytes
                    .try_reserve(bytes.len())
                    .map_err(|_| error!(Limit, "a loop's output does not fit in memory"))?;
                self.bytes.extend_from_slice(bytes);
            }
            Elements::Strings(strings) => self.strings.extend_from_slice(strings),
        }
        Ok(())
    }

    /// With no iterations, the result has those sizes of `expected` that are known, and 0 for the others.
    fn copy_to(&mut self, expected: &Type, bindings: &Bindings, slot: &mut Slot) -> Result<()> {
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
        let elements =
            if dtype == DataType::String { Elements::Strings(&self.strings) } else { Elements::Bytes(&self.bytes) };
        Argument::Host(Feed::Tensor(dtype, &self.shape, elements)).copy_to(slot)
    }
}

/// The carried values live in the slots of the loop's own outputs.
pub(super) fn run(
    call: &Call,
    carried: usize,
    body: &mut Runner,
    stacks: &mut Vec<Stack>,
    bindings: &Bindings,
    data: &mut Data<'_, '_>,
) -> Result<()> {
    expect_outputs(call, body.outputs().len().wrapping_sub(1))?;
    let (kept, stacked) = call.outputs.split_at(carried);
    let (count, mut goes_on) =
        (data.on_host(call.inputs[0])?.number()?.i64(), data.on_host(call.inputs[1])?.number()?.is_true());
    kept.iter().zip(&call.inputs[2..]).try_for_each(|((slot, _), &initial)| data.copy(initial, *slot))?;
    stacks.resize_with(stacked.len(), Stack::default);
    stacks.iter_mut().for_each(Stack::clear);
    let mut iteration = 0_i64;
    while goes_on && iteration < count {
        let argument = |position| match position {
            0 => Argument::Host(Feed::Tensor(DataType::I64, &[], Elements::Bytes(bytemuck::bytes_of(&iteration)))),
            1 => Argument::Host(Feed::Tensor(DataType::Bool, &[], Elements::Bytes(&[1]))),
            _ => data.get(kept.get(position - 2).map_or(call.inputs[position], |(slot, _)| Source::Slot(*slot))),
        };
        body.run(call.inputs.len(), &argument, data.link)?;
        goes_on = Argument::Slot(body.output(0)).on_host(data.link)?.number()?.is_true();
        for ((slot, _), next) in kept.iter().zip(body.outputs().skip(1)) {
            Argument::Slot(next).copy_to(&mut data.slots[*slot])?;
        }
        for (stack, next) in stacks.iter_mut().zip(body.outputs().skip(1 + carried)) {
            stack.push(next, data.link)?;
            data.program.machine.check_memory(stack.size())?;
        }
        iteration += 1;
    }
    stacked.iter().zip(stacks).try_for_each(|((slot, ty), stack)| stack.copy_to(ty, bindings, &mut data.slots[*slot]))
}
