//! Tensors that lie in a [`Store`] until they are read.

use std::fmt::Debug;
use std::ops::Range;

use saber::{Array, DataType, MAX_RANK, Result, Shape, element_count, ensure, error};

use super::{Store, narrow, packing};
use crate::{Source, Weight};

/// Up to this size a tensor is read at once. Such tensors are mostly shapes and axes, which lowering needs anyway.
const RESIDENT_BYTES: usize = 1024;

/// A shape from a file, once its rank and element count are known to be usable.
pub(crate) fn checked_shape<T: Copy + Debug + TryInto<usize>>(sizes: &[T]) -> Result<Shape> {
    ensure!(sizes.len() <= MAX_RANK, Limit, "a tensor has {} axes, and the limit is {MAX_RANK}", sizes.len());
    let shape: Option<Shape> = sizes.iter().map(|&size| size.try_into().ok()).collect();
    let shape = shape.ok_or_else(|| error!(Format, "the shape {sizes:?} has an impossible size"))?;
    element_count(&shape)?;
    Ok(shape)
}

pub(crate) fn resident_if_small(weight: Weight) -> Result<Weight> {
    let small = weight.count() * weight.dtype().size().max(1) <= RESIDENT_BYTES;
    if small { weight.load().map(Weight::from) } else { Ok(weight) }
}

/// Little-endian elements at an offset.
#[derive(Debug)]
pub(crate) struct Stored {
    pub store: Store,
    pub offset: u64,
    /// The type of the elements as they lie: the tensor's own, or one that [`narrow::narrowest`] chose.
    pub encoding: DataType,
}

impl Stored {
    /// Checks that the elements are all there, and that they take `stated_len` bytes if the file states a length.
    pub fn into_weight(self, dtype: DataType, shape: &[usize], stated_len: Option<u64>) -> Result<Weight> {
        ensure!(dtype != DataType::String, Type, "strings cannot be stored as raw bytes");
        let known = self.encoding == dtype || narrow::widens(self.encoding, dtype);
        ensure!(known, Format, "{dtype} cannot be stored as {}", self.encoding);
        let len = packing::packed_len(self.encoding, element_count(shape)?) as u64;
        let stated_len = stated_len.unwrap_or(len);
        ensure!(stated_len == len, Format, "there are {stated_len} bytes, but {dtype} {shape:?} takes {len}");
        self.store.check_holds(self.offset, len)?;
        resident_if_small(Weight::lazy(dtype, shape, self))
    }
}

impl Source for Stored {
    fn slab_axis(&self, shape: &[usize]) -> Option<usize> {
        shape.iter().position(|&size| size > 1).filter(|_| self.encoding.bits().is_multiple_of(8))
    }

    fn read_slab(&self, dtype: DataType, shape: &[usize], range: Range<usize>) -> Result<Array> {
        let (axis, mut shape) = (self.slab_axis(shape).unwrap_or(0), Shape::from(shape));
        let skipped = range.start * self.encoding.bytes_of(&shape[axis + 1..]);
        shape[axis] = range.len();
        Self { store: self.store.clone(), offset: self.offset + skipped as u64, encoding: self.encoding }
            .read(dtype, &shape)
    }

    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array> {
        if self.encoding == dtype {
            return packing::unpack(dtype, shape, |bytes| self.store.read_into(self.offset, bytes));
        }
        let mut array = Array::zeroed(dtype, shape)?;
        let end = self.offset + packing::packed_len(self.encoding, array.count()) as u64;
        let (values, mut filled) = (array.as_mut_slice()?, 0);
        self.store.stream(self.offset..end, |piece| {
            let codes: &[u16] = bytemuck::cast_slice(piece);
            narrow::widen(self.encoding, codes, &mut values[filled..][..codes.len()]);
            filled += codes.len();
        })?;
        Ok(array)
    }
}
