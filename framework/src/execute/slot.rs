//! A datum on the host, on a device, or on both. It is copied to a side once, when that side first reads it.

use std::sync::OnceLock;

use saber::device::{Device, DeviceArray, Stream};
use saber::{Array, DataType, Datum, Elements, Result, Store, bail};

use super::Feed;
use crate::graph::{Bindings, Type};

/// A device, with the stream that a run queues its work on.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    /// The device.
    pub device: Device,
    /// A stream of it.
    pub stream: &'a dyn Stream,
}

/// A datum that is on at least one side, or else absent. A clone shares the elements.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    host: OnceLock<Datum>,
    device: OnceLock<DeviceArray>,
    /// Marks a state while a run has it, so that it is found again wherever the run has moved it.
    pub(super) is_lent: bool,
}

impl From<Datum> for Slot {
    fn from(datum: Datum) -> Self {
        Self { host: datum.into(), ..Self::default() }
    }
}

impl From<DeviceArray> for Slot {
    fn from(array: DeviceArray) -> Self {
        Self { device: array.into(), ..Self::default() }
    }
}

impl Slot {
    /// The copy on a device, if there is one.
    pub fn device_array(&self) -> Option<&DeviceArray> {
        self.device.get()
    }

    /// The datum on the host. Before it is fetched, `link` reports the bad values that may have spoiled it.
    #[inline]
    pub fn on_host(&self, link: Option<Link<'_>>) -> Result<&Datum> {
        match (self.host.get(), self.device.get()) {
            (Some(datum), _) => Ok(datum),
            (None, None) => Ok(&Datum::Absent),
            (None, Some(array)) => {
                let stream =
                    link.map_or_else(|| array.block.device().backend().shared_stream(), |link| Ok(link.stream))?;
                let array = stream.check().and_then(|()| array.download(stream))?;
                Ok(self.host.get_or_init(|| array.into()))
            }
        }
    }

    /// Gives up the datum on the host.
    #[inline]
    pub fn into_host(self) -> Option<Datum> {
        self.host.into_inner()
    }

    /// The tensor on the device.
    pub fn on_device(&self, link: Link<'_>) -> Result<&DeviceArray> {
        if let Some(array) = self.device.get() {
            return Ok(array);
        }
        let array = DeviceArray::upload(self.on_host(None)?.tensor()?, link.device, link.stream)?;
        Ok(self.device.get_or_init(|| array))
    }

    /// Makes it a tensor on the host that is about to be overwritten, in its old memory where it can be.
    #[inline]
    pub(super) fn recycle(&mut self, dtype: DataType, shape: &[usize]) -> Result<&mut Array> {
        self.device.take();
        if !matches!(self.host.get(), Some(Datum::Tensor(_))) {
            self.host = Datum::from(Array::zeroed(dtype, shape)?).into();
            return Ok(self.array_mut());
        }
        let array = self.array_mut();
        array.recycle(dtype, shape).map(|()| array)
    }

    /// The tensor that [`Slot::recycle`] made.
    #[inline]
    pub(super) fn array_mut(&mut self) -> &mut Array {
        self.host_array().expect("the slot was made a tensor")
    }

    #[inline]
    pub(super) fn host_array(&mut self) -> Option<&mut Array> {
        if let Some(Datum::Tensor(array)) = self.host.get_mut() { Some(array) } else { None }
    }

    /// Gives its tensor on the host another length, as [`Array::resize`] does.
    pub(super) fn resize(&mut self, shape: &[usize]) -> Result<()> {
        self.array_mut().resize(shape)
    }

    /// The bytes of its memory, on both sides.
    pub(crate) fn capacity(&self) -> usize {
        let on_host = match self.host.get() {
            Some(Datum::Tensor(array)) => array.capacity(),
            Some(Datum::Sequence(arrays)) => arrays.iter().map(Array::capacity).sum(),
            _ => 0,
        };
        on_host + self.device.get().map_or(0, |array| array.block.size())
    }

    /// Moves its tensor on the host to `bytes` of `store`.
    pub(super) fn move_into(&mut self, store: &Store, bytes: usize) -> Result<()> {
        self.host_array().map_or(Ok(()), |array| store.take(bytes).map(|buffer| array.move_to(buffer)))
    }

    /// Empties it, and gives the memory that it had on a device.
    pub(super) fn take_device_array(&mut self) -> Option<DeviceArray> {
        std::mem::take(self).device.into_inner()
    }
}

/// An input of a run, or of one of its stages.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// In the host's memory. A device copies it whenever a segment reads it.
    Host(Feed<'a>),
    /// On either side.
    Slot(&'a Slot),
}

impl<'a> Argument<'a> {
    /// What is on the host already, or else the tensor on the device.
    #[inline]
    fn nearest(self) -> Result<Feed<'a>, &'a DeviceArray> {
        match self {
            Self::Host(feed) => Ok(feed),
            Self::Slot(slot) => match (slot.host.get(), slot.device.get()) {
                (None, Some(array)) => Err(array),
                (datum, _) => Ok(Feed::Datum(datum.unwrap_or(&Datum::Absent))),
            },
        }
    }

    /// The element type and shape of a tensor, or else the datum, with no transfer.
    #[inline]
    pub fn form(self) -> Result<(DataType, &'a [usize]), &'a Datum> {
        match self.nearest() {
            Err(array) => Ok((array.dtype, &array.shape)),
            Ok(Feed::Tensor(dtype, shape, _)) => Ok((dtype, shape)),
            Ok(Feed::Datum(Datum::Tensor(array))) => Ok((array.dtype(), array.shape())),
            Ok(Feed::Datum(other)) => Err(other),
        }
    }

    pub(super) fn type_of(self) -> Type {
        self.form().map_or_else(Type::of, |(dtype, shape)| Type::fixed(dtype, shape))
    }

    /// Holds it against a type, and learns the sizes that this leaves open.
    #[inline]
    pub(super) fn teach(self, bindings: &mut Bindings, expected: &Type) -> Result<()> {
        match self.form() {
            Ok((dtype, shape)) => bindings.learn_tensor(expected, dtype, shape),
            Err(datum) => bindings.learn(expected, datum),
        }
    }

    /// The bytes of a tensor of numbers that is on the host; none for anything else.
    #[inline]
    pub(super) fn bytes(self) -> &'a [u8] {
        match self.nearest() {
            Ok(Feed::Tensor(.., elements)) => elements.bytes(),
            Ok(Feed::Datum(Datum::Tensor(array))) => array.bytes(),
            _ => &[],
        }
    }

    #[inline]
    pub(super) fn on_host(self, link: Option<Link<'_>>) -> Result<Feed<'a>> {
        match self {
            Self::Host(feed) => Ok(feed),
            Self::Slot(slot) => slot.on_host(link).map(Feed::Datum),
        }
    }

    pub(super) fn on_device(self, link: Link<'_>) -> Result<DeviceArray> {
        match (self, self.form()) {
            (_, Ok((DataType::String, _))) => bail!(Type, "strings stay on the host"),
            (Self::Host(feed), _) => Slot::from(feed.to_datum()?).on_device(link).cloned(),
            (Self::Slot(slot), _) => slot.on_device(link).cloned(),
        }
    }

    /// Copies into `slot`, reusing its memory. What is on a device is shared instead.
    pub(super) fn copy_to(self, slot: &mut Slot) -> Result<()> {
        match self {
            Self::Slot(own) if own.device.get().is_some() => *slot = own.clone(),
            _ => match self.on_host(None).map(|feed| (feed, feed.tensor()))? {
                (_, Ok((dtype, shape, Elements::Bytes(bytes)))) => {
                    slot.recycle(dtype, shape)?.bytes_mut()?.copy_from_slice(bytes)
                }
                (feed, _) => *slot = feed.to_datum()?.into(),
            },
        }
        Ok(())
    }
}
