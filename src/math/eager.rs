//! Arithmetic on tensors, which runs at once where they are.

use std::cell::OnceCell;

use framework::execute::{Argument, Formula, Slot};
use framework::graph::Dim;
use saber::device::Device;
use saber::{Datum, Element, Result, ensure};
use smallvec::SmallVec;

use super::{Family, Math};
use crate::tensor::Supply;
use crate::{Any, Input, Layout, Memory, Target, Tensor, TensorBase};

impl<M: Memory, T: Target, L: Layout> Math for TensorBase<M, T, L> {
    type Family = T;
    type Element = M::Element;

    fn sizes(&self) -> Vec<Dim> {
        self.unblocked_shape().iter().map(|&size| size.into()).collect()
    }

    #[inline]
    fn term(&self) -> Input<'_> {
        self.into()
    }
}

impl<T: Target> Family for T {
    type Of<E: Element> = Tensor<T, E, Any>;
    type Term<'a> = Input<'a>;

    #[inline]
    fn number<D: Element>(number: &D) -> Input<'_> {
        Input::borrowing(&[], std::slice::from_ref(number))
    }

    #[inline]
    fn apply<E: Element>(mut formula: Formula<'_>, terms: &[Input<'_>]) -> Result<Tensor<T, E, Any>> {
        let mut result = Slot::default();
        let device = run(&mut formula, terms, &mut result)?;
        if let (Some(array), Some(_)) = (result.device_array(), device) {
            return Ok(Tensor::from_device_array(array));
        }
        let Some(Datum::Tensor(array)) = result.into_host() else { unreachable!("a formula gives a tensor") };
        // Operands that are empty, or on their way, may have no device yet.
        match T::IS_DEVICE {
            true => Tensor::<T, E, Any>::from_vec(array.shape(), array.as_slice()?.to_vec()),
            false => Ok(Tensor::from_array(array)),
        }
    }
}

/// Gives the device of those operands that are on one.
fn run(formula: &mut Formula<'_>, inputs: &[Input<'_>], result: &mut Slot) -> Result<Option<Device>> {
    let (mut device, slots) = (None, OnceCell::new());
    let mut arguments = SmallVec::<[_; 4]>::new();
    for (position, input) in inputs.iter().enumerate() {
        arguments.push(match input.supply()? {
            Supply::Host(feed) => Argument::Host(feed),
            Supply::Device(array) => {
                let own = array.block.device();
                ensure!(*device.get_or_insert(own) == own, Device, "{}: the operands are on two devices", formula.name);
                let slots = slots.get_or_init(|| vec![OnceCell::new(); inputs.len()]);
                Argument::Slot(slots[position].get_or_init(|| Slot::from(array)))
            }
        });
    }
    formula.run(&arguments, device, result).map(|()| device)
}
