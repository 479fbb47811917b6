//! The results of one call of a net.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use framework::execute::Slot;
use saber::device::DeviceArray;
use saber::{Array, Context, Datum, Element, Result, ensure};

use super::session::Session;
use crate::interface::Ports;
use crate::{Any, Cpu, Target, Tensor, TensorView};

/// The results of [`Net::run`](crate::Net::run). They borrow the net, and not the inputs.
pub struct Outputs<'a, T: Target = Cpu> {
    ports: Arc<Ports>,
    data: Data<'a>,
    target: PhantomData<T>,
}

enum Data<'a> {
    Borrowed(&'a Session),
    /// The error is one that a device found after the prediction had returned.
    Owned(Result<Vec<Slot>>),
}

/// Where a tensor of `D` is; on the device, if it is on both sides.
enum Found<'a> {
    Host(&'a Array),
    Device(&'a DeviceArray),
}

fn find<'a, D: Element>(name: &str, slot: &'a Slot) -> Result<Found<'a>> {
    let (found, dtype) = match slot.device_array() {
        Some(array) => (Found::Device(array), array.dtype),
        None => slot
            .on_host(None)?
            .tensor()
            .map(|array| (Found::Host(array), array.dtype()))
            .within(|| format!("output {name:?}"))?,
    };
    ensure!(dtype == D::DATA_TYPE, Type, "output {name:?} holds {dtype}, not {}", D::DATA_TYPE);
    Ok(found)
}

pub(super) fn view<'a, T: Target, D: Element>(name: &str, slot: &'a Slot) -> Result<TensorView<'a, T, D, Any>> {
    Ok(match find::<D>(name, slot)? {
        Found::Host(array) => TensorView::from_elements(array.shape(), array.elements()),
        Found::Device(array) => TensorView::from_device_array(array),
    })
}

impl<'a, T: Target> Outputs<'a, T> {
    pub(super) fn of(session: &'a Session) -> Self {
        Self { ports: session.outputs.clone(), data: Data::Borrowed(session), target: PhantomData }
    }

    /// Borrows an output that is a tensor of `D`. It waits for a device, and stays on it.
    pub fn get<D: Element>(&self, name: &str) -> Result<TensorView<'_, T, D, Any>> {
        view(name, self.named(name)?)
    }

    /// The same as a tensor of its own, with no copy. The net takes new memory for its next result.
    pub fn take<D: Element>(&self, name: &str) -> Result<Tensor<T, D, Any>> {
        Ok(match find::<D>(name, self.named(name)?)? {
            Found::Host(array) => Tensor::from_array(array.clone()),
            Found::Device(array) => Tensor::from_device_array(array),
        })
    }

    /// An output of any kind and element type, on the host.
    pub fn datum(&self, name: &str) -> Result<&Datum> {
        self.named(name)?.on_host(None)
    }

    /// Each output with its name, on the host, in the model's order. A cache that grows in place is copied for this.
    pub fn to_vec(&self) -> Result<Vec<(&str, &Datum)>> {
        let ports = self.wait().map(|()| self.ports.list.iter().enumerate())?;
        ports.map(|(position, port)| Ok((port.name.as_str(), self.at(position)?.on_host(None)?))).collect()
    }

    /// The same outputs, free of the net. Only a cache that grows in place is copied. It waits for a device.
    pub fn into_owned(self) -> Outputs<'static, T> {
        let slots =
            self.wait().and_then(|()| (0..self.ports.list.len()).map(|position| self.at(position).cloned()).collect());
        Outputs { ports: self.ports, data: Data::Owned(slots), target: PhantomData }
    }

    fn wait(&self) -> Result<()> {
        match &self.data {
            Data::Borrowed(session) => session.wait(),
            Data::Owned(slots) => slots.as_ref().map(drop).map_err(Clone::clone),
        }
    }

    fn named(&self, name: &str) -> Result<&Slot> {
        let position = self.ports.find(name)?;
        self.wait().and_then(|()| self.at(position))
    }

    /// It follows a [wait](Self::wait) that succeeded.
    fn at(&self, position: usize) -> Result<&Slot> {
        match &self.data {
            Data::Borrowed(session) => session.output_at(position),
            Data::Owned(slots) => Ok(&slots.as_deref().unwrap_or_default()[position]),
        }
    }
}

impl<T: Target> fmt::Debug for Outputs<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_vec() {
            Ok(outputs) => f.debug_map().entries(outputs).finish(),
            Err(error) => write!(f, "<{error}>"),
        }
    }
}
