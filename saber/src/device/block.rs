//! Memory on a device, and the dense tensor that lies in it.

use std::any::Any;
use std::sync::Arc;

use super::{Device, Stream};
use crate::{Array, DataType, Geometry, Result, Shape, element_count};

/// Bytes on a device. A clone shares them.
#[derive(Clone, Debug)]
pub struct Block {
    pub(crate) device: Device,
    pub(crate) len: usize,
    /// The backend's own handle.
    pub(crate) memory: Arc<dyn Any + Send + Sync>,
}

impl Block {
    /// The device that holds it.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Its first `bytes`.
    pub fn shortened(self, bytes: usize) -> Self {
        Self { len: self.len.min(bytes), ..self }
    }

    /// Whether a clone is alive.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.memory) > 1
    }

    /// `kept`, if `bytes` can be written to it, and else a new block.
    pub fn recycled(kept: Option<Self>, device: Device, bytes: usize) -> Result<Self> {
        let fits = |block: &Self| block.device == device && block.len >= bytes && !block.is_shared();
        kept.filter(fits).map_or_else(|| device.0.allocate(bytes), Ok)
    }

    /// Queues a copy of a range of `source` to the bytes from `start` on.
    pub fn paste(
        &mut self,
        start: usize,
        source: &Self,
        range: std::ops::Range<usize>,
        stream: &dyn Stream,
    ) -> Result<()> {
        let run = |offset| Geometry { offset, ..Geometry::dense(&[range.len()]) };
        stream.copy(1, (source, &run(range.start)), (self, &run(start))).map(drop)
    }
}

/// A row-major tensor of numbers on a device. A clone shares the elements.
#[derive(Clone, Debug)]
pub struct DeviceArray {
    /// The element type.
    pub dtype: DataType,
    /// The size of each axis.
    pub shape: Shape,
    /// The elements, from its first byte on.
    pub block: Block,
}

impl DeviceArray {
    /// Room for elements that are about to be written, in the memory of `kept` where it can be.
    pub fn recycled(kept: Option<Self>, device: Device, dtype: DataType, shape: &[usize]) -> Result<Self> {
        let block = Block::recycled(kept.map(|kept| kept.block), device, element_count(shape)? * dtype.size())?;
        Ok(Self { dtype, shape: shape.into(), block })
    }

    /// Queues a copy of an array of numbers.
    pub fn upload(array: &Array, device: Device, stream: &dyn Stream) -> Result<Self> {
        let mut copy = Self::recycled(None, device, array.dtype(), array.shape())?;
        stream.upload(&array.clone().into_storage(), 0..array.bytes().len(), &mut copy.block, 0)?;
        Ok(copy)
    }

    /// A copy of `bytes`, which must fill the shape.
    pub fn written(
        dtype: DataType,
        shape: &[usize],
        bytes: &[u8],
        device: Device,
        stream: &dyn Stream,
    ) -> Result<Self> {
        let mut copy = Self::recycled(None, device, dtype, shape)?;
        stream.write(bytes, &mut copy.block, 0).map(|()| copy)
    }

    /// Waits for the elements, and copies them to the host.
    pub fn download(&self, stream: &dyn Stream) -> Result<Array> {
        let mut array = Array::zeroed(self.dtype, &self.shape)?;
        stream.read(&self.block, 0, array.bytes_mut()?).map(|()| array)
    }

    /// The bytes of the elements.
    pub fn size(&self) -> usize {
        self.dtype.bytes_of(&self.shape)
    }
}
