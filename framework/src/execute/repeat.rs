//! Runs a loop.

use saber::{Array, DataType, Datum, Elements, Result, Shape, ensure, error};

use super::call::expect_outputs;
use super::{Data, Feed, Runner};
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
}

impl Stack {
    fn clear(&mut self) {
        self.dtype = None;
        self.bytes.clear();
        self.strings.clear();
    }

    fn push(&mut self, array: &Array) -> Result<()> {
        if self.dtype.is_none() {
            (self.dtype, self.shape) = (Some(array.dtype()), [0].iter().chain(array.shape()).copied().collect());
        }
        let fits = self.dtype == Some(array.dtype()) && self.shape[1..] == *array.shape();
        ensure!(
            fits,
            Shape,
            "iterations give the shapes {:?} and {:?} for one output",
            &self.shape[1..],
            array.shape()
        );
        self.shape[0] += 1;
        self.bytes
            .try_reserve(array.bytes().len())
            .map_err(|_| error!(Limit, "a loop's output does not fit in memory"))?;
        match array.elements() {
            Elements::Bytes(bytes) => self.bytes.extend_from_slice(bytes),
            Elements::Strings(strings) => self.strings.extend_from_slice(strings),
        }
        Ok(())
    }

    /// With no iterations, the result has those sizes of `expected` that are known, and 0 for the others.
    fn copy_to(&mut self, expected: &Type, bindings: &Bindings, slot: &mut Datum) -> Result<()> {
        let dtype = self.dtype.unwrap_or_else(|| {
            self.shape = [0]
                .into_iter()
                .chain(expected.dims().iter().skip(1).map(|dim| bindings.size(dim).unwrap_or(0)))
                .collect();
            expected.tensor().map_or(DataType::F32, |tensor| tensor.0)
        });
        let elements =
            if dtype == DataType::String { Elements::Strings(&self.strings) } else { Elements::Bytes(&self.bytes) };
        Feed::Tensor(dtype, &self.shape, elements).copy_to(slot)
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
    let (count, mut goes_on) = (data.get(call.inputs[0]).number()?.i64(), data.get(call.inputs[1]).number()?.is_true());
    kept.iter().zip(&call.inputs[2..]).try_for_each(|((slot, _), &initial)| data.copy(initial, *slot))?;
    stacks.resize_with(stacked.len(), Stack::default);
    stacks.iter_mut().for_each(Stack::clear);
    let mut iteration = 0_i64;
    while goes_on && iteration < count {
        body.run(call.inputs.len(), &|position| match position {
            0 => Feed::Tensor(DataType::I64, &[], Elements::Bytes(bytemuck::bytes_of(&iteration))),
            1 => Feed::Tensor(DataType::Bool, &[], Elements::Bytes(&[1])),
            _ => data.get(kept.get(position - 2).map_or(call.inputs[position], |(slot, _)| Source::Slot(*slot))),
        })?;
        goes_on = Feed::Datum(body.output(0)).number()?.is_true();
        for ((slot, _), next) in kept.iter().zip(body.outputs().skip(1)) {
            Feed::Datum(next).copy_to(&mut data.slots[*slot])?;
        }
        for (stack, next) in stacks.iter_mut().zip(body.outputs().skip(1 + carried)) {
            stack.push(next.tensor()?)?;
            data.program.machine.check_memory(stack.bytes.len())?;
        }
        iteration += 1;
    }
    stacked.iter().zip(stacks).try_for_each(|((slot, ty), stack)| stack.copy_to(ty, bindings, &mut data.slots[*slot]))
}
