//! Nets that live in one block of the caller's memory.

use std::sync::Arc;

use framework::execute::{Argument, Feed};
use half::{bf16, f16};
use parser::{Declared, Port, Size};
use saber::{Array, DataType, Result, Shape, Store, bail, ensure, error};

use super::session::{Held, Session};
use super::{Net, Options};
use crate::graph::Document;
use crate::interface::Ports;
use crate::{Any, Graph, Host, Precision, RunType, Tensor};

/// `largest` has the largest shape of each input that has a free size, tied ones too.
impl<T: Host, P: Precision, R: RunType> Net<T, P, R> {
    /// The size of the block that [`Net::in_block`] needs for these arguments, on this kind of CPU.
    pub fn block_bytes(graph: &Graph<T, P>, options: &Options, largest: &[(&str, &[usize])]) -> Result<usize> {
        options.device_for::<T>(graph.precision())?;
        Session::in_block(&graph.document, options, largest, &mut [], tensor::<T>).map(|(_, bytes)| bytes)
    }

    /// A net whose weights, inputs, outputs, state and arena all lie in `block`, which may have any alignment.
    ///
    /// It allocates nothing for the largest sizes. For smaller ones it keeps their places, and allocates only a
    /// description of the steps, once: call [`Net::prepare`] for them as a part of the set-up.
    pub fn in_block(
        graph: &Graph<T, P>,
        options: &Options,
        largest: &[(&str, &[usize])],
        block: &'static mut [u8],
    ) -> Result<Self> {
        options.device_for::<T>(graph.precision())?;
        let (given, (session, needed)) =
            (block.len(), Session::in_block(&graph.document, options, largest, block, tensor::<T>)?);
        ensure!(needed <= given, Limit, "the net needs a block of {needed} bytes, and was given {given}");
        Ok(Self::of(session))
    }
}

/// An input that is not filled yet, with the storage of `array`.
fn tensor<T: Host>(array: Array) -> Option<Box<dyn Held>> {
    macro_rules! typed {
        ($($type:ty),+) => {$(
            if array.dtype() == <$type as saber::Element>::DATA_TYPE {
                return Some(Box::new(Tensor::<T, $type, Any>::from_array(array).unfilled()));
            }
        )+};
    }
    typed!(f64, f32, f16, bf16, bool, i64, i32, i16, i8, u64, u32, u16, u8);
    None
}

impl Session {
    /// The session, and the size of the block that it needs. What does not fit in `block` is on the heap.
    fn in_block(
        document: &Document,
        options: &Options,
        largest: &[(&str, &[usize])],
        block: &'static mut [u8],
        tensor: fn(Array) -> Option<Box<dyn Held>>,
    ) -> Result<(Self, usize)> {
        let (store, forms) = (Arc::new(Store::lent(block)), largest_forms(&document.inputs(), largest)?);
        let mut session = Self::new(document, options, None, true, Some(store.clone()))?;
        session.largest = forms.iter().map(|(_, shape)| shape.clone()).collect();
        let zeros = forms.iter().map(|(dtype, shape)| Array::zeroed(*dtype, shape)).collect::<Result<Vec<_>>>()?;
        let feed = |position: usize| Feed::Tensor(forms[position].0, &forms[position].1, zeros[position].elements());
        session.runner.reserve(zeros.len(), &|position| Argument::Host(feed(position)))?;
        for (position, mut array) in zeros.into_iter().enumerate() {
            match session.tied[0][position] {
                Some(state) => session.states[state].carry.move_into(&mut session.runner, &store, array.capacity())?,
                None => {
                    array.move_to(store.take(array.capacity())?);
                    session.held[position] = tensor(array);
                }
            }
        }
        session.runner.move_into(&store)?;
        session.reset_state(1)?;
        Ok((session, store.needed_bytes()))
    }

    /// Refuses a shape of an input that the block has no room for.
    #[inline]
    pub fn check_largest(&self, position: usize, shape: &[usize]) -> Result<()> {
        match self.largest.get(position).filter(|largest| shape.iter().zip(*largest).any(|(size, most)| size > most)) {
            Some(largest) => {
                let name = &self.inputs.list[position].name;
                bail!(
                    Limit,
                    "input {name:?} has shape {shape:?}, but the net's block is planned for {largest:?} at most"
                )
            }
            None => Ok(()),
        }
    }
}

/// The element type and the largest shape of each input.
fn largest_forms(inputs: &Ports, stated: &[(&str, &[usize])]) -> Result<Vec<(DataType, Shape)>> {
    let mut shapes = vec![None; inputs.list.len()];
    stated
        .iter()
        .try_for_each(|&(name, shape)| inputs.find(name).map(|position| shapes[position] = Some(shape.into())))?;
    let form = |(position, Port { name, declared }): (usize, &Port)| {
        let (dtype, sizes) = match declared {
            Declared::Tensor(dtype, sizes) if *dtype != DataType::String => (*dtype, sizes),
            _ => bail!(Unsupported, "input {name:?} is not a tensor of numbers, which static memory needs"),
        };
        let fixed = |size: &Size| if let Size::Fixed(size) = size { Some(*size) } else { None };
        let shape: Shape = (shapes[position].take().or_else(|| sizes.as_ref()?.iter().map(fixed).collect()))
            .ok_or_else(|| error!(Shape, "input {name:?} has a free size; state its largest shape"))?;
        inputs.check(position, Ok((dtype, &shape))).map(|()| (dtype, shape.clone()))
    };
    inputs.list.iter().enumerate().map(form).collect()
}
