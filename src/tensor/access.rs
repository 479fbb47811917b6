//! What every tensor and view tells of its shapes, and lends of its elements.

use std::ops::RangeBounds;

use saber::device::Device;
use saber::{DataType, Element, Elements, Result};

use super::placement::count_axes;
use super::transfer::{byte_span, stream_of};
use super::{Any, Borrowed, BorrowedMut, Layout, Located, Memory, MemoryMut, NCHW_C4, Named, TensorBase};
use crate::{Host, Target};

impl<M: Memory, T: Target, L: Layout> TensorBase<M, T, L> {
    /// The element type.
    pub fn dtype(&self) -> DataType {
        M::Element::DATA_TYPE
    }

    /// The device that holds the elements; `None` if the host does, as it holds all strings.
    pub fn device(&self) -> Option<Device> {
        if let Borrowed::There(Located::Device(block)) = self.memory.read() { Some(block.device()) } else { None }
    }

    /// The shape of the storage. A view has that of its parent.
    pub fn shape(&self) -> &[usize] {
        &self.placement.shape
    }

    /// The shape of the region in use.
    pub fn valid_shape(&self) -> &[usize] {
        &self.placement.region.shape
    }

    /// Where the region starts within [`shape`](Self::shape).
    pub fn offset(&self) -> &[usize] {
        &self.placement.offset
    }

    /// The number of elements in [`shape`](Self::shape).
    pub fn size(&self) -> usize {
        self.placement.size()
    }

    /// The number of elements in the region.
    pub fn valid_size(&self) -> usize {
        self.placement.region.count()
    }

    /// The product of these axes of [`shape`](Self::shape).
    pub fn count(&self, axes: impl RangeBounds<usize>) -> Result<usize> {
        count_axes(self.shape(), (axes.start_bound().cloned(), axes.end_bound().cloned()))
    }

    /// The product of these axes of [`valid_shape`](Self::valid_shape).
    pub fn count_valid(&self, axes: impl RangeBounds<usize>) -> Result<usize> {
        count_axes(self.valid_shape(), (axes.start_bound().cloned(), axes.end_bound().cloned()))
    }

    /// The shape of the region as arithmetic and nets see it, in which `NCHW_C4` has four axes.
    pub(crate) fn unblocked_shape(&self) -> saber::Shape {
        self.placement.unblocked_shape()
    }

    /// The only element of the region.
    pub fn item(&self) -> Result<M::Element> {
        saber::ensure!(self.valid_size() == 1, Shape, "a tensor of shape {:?} is not one element", self.valid_shape());
        Ok(self.to_vec()?.remove(0))
    }

    /// The same elements under a layout that fits their shapes.
    pub(super) fn relabeled<To: Layout>(mut self) -> Result<TensorBase<M, T, To>> {
        To::ORDER.check(self.shape())?;
        To::ORDER.check(self.valid_shape())?;
        self.placement.order = To::ORDER;
        Ok(TensorBase::assemble(self.memory, self.placement))
    }
}

impl<M: Memory, T: Target> TensorBase<M, T, Any> {
    /// Names the axes, with no copy; an error if the layout has another rank.
    pub fn cast_layout<To: Named>(self) -> Result<TensorBase<M, T, To>> {
        self.relabeled()
    }
}

impl<M: Memory, T: Target> TensorBase<M, T, NCHW_C4> {
    /// The number of channels in the region, without the zeros that fill the last block.
    pub fn channels(&self) -> usize {
        self.placement.unblocked_shape()[1]
    }
}

impl<M: Memory, T: Target, L: Layout> TensorBase<M, T, L> {
    /// Lends the region to `read` as a slice, on any target; an error unless it is contiguous in row-major order.
    /// A device maps it, which copies nothing if it [shares the host's memory](crate::DeviceInfo::shares_host_memory).
    pub fn with_data<R>(&self, read: impl FnOnce(&[M::Element]) -> R) -> Result<R> {
        let Located::Device(block) = self.memory.read().locate()? else { return self.host_slice().map(read) };
        let span = byte_span::<M::Element>(&self.placement).ok_or_else(|| self.placement.not_contiguous())?;
        let (mut read, mut result) = (Some(read), None);
        stream_of(block)?.map(block, span, &mut |bytes| {
            result = read.take().map(|read| read(Element::read(Elements::Bytes(bytes))))
        })?;
        Ok(result.expect("a mapping is lent once"))
    }

    pub(super) fn host_slice(&self) -> Result<&[M::Element]> {
        let Located::Host(elements) = self.memory.read().locate()? else { unreachable!("it is on the host") };
        elements.into_slice(&self.placement).ok_or_else(|| self.placement.not_contiguous())
    }
}

impl<M: MemoryMut, T: Target, L: Layout> TensorBase<M, T, L> {
    /// [`with_data`](Self::with_data) for writing. Storage that is shared with a clone is copied first.
    pub fn with_mutable_data<R>(&mut self, write: impl FnOnce(&mut [M::Element]) -> R) -> Result<R> {
        let refusal = || self.placement.not_contiguous();
        let block = match self.memory.write()? {
            BorrowedMut::Host(elements) => return elements.into_slice(&self.placement).map(write).ok_or_else(refusal),
            BorrowedMut::Device(block) => block,
        };
        let (span, mut write, mut result) =
            (byte_span::<M::Element>(&self.placement).ok_or_else(refusal)?, Some(write), None);
        stream_of(block)?
            .map_mut(block, span, &mut |bytes| result = write.take().map(|write| write(Element::read_mut(bytes))))?;
        Ok(result.expect("a mapping is lent once"))
    }
}

impl<M: Memory, T: Host, L: Layout> TensorBase<M, T, L> {
    /// The region as a slice; an error unless it is contiguous in row-major order.
    pub fn data(&self) -> Result<&[M::Element]> {
        self.host_slice()
    }
}

impl<M: MemoryMut, T: Host, L: Layout> TensorBase<M, T, L> {
    /// [`data`](Self::data) for writing. Storage that is shared with a clone is copied first.
    pub fn mutable_data(&mut self) -> Result<&mut [M::Element]> {
        let BorrowedMut::Host(elements) = self.memory.write()? else { unreachable!("it is on the host") };
        elements.into_slice(&self.placement).ok_or_else(|| self.placement.not_contiguous())
    }
}
