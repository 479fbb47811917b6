//! Constant tensors, whose bytes stay where they lie until they are needed.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use saber::{Array, DataType, Result, Shape, bail};

/// A place that a weight's elements can be read from.
pub trait Source: Any + Send + Sync + std::fmt::Debug {
    /// Reads the elements, as an array of the given type and shape.
    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array>;

    /// The axis along which [`Source::read_slab`] reads a part for the cost of that part, if there is one.
    fn slab_axis(&self, _shape: &[usize]) -> Option<usize> {
        None
    }

    /// Reads the part of a tensor of that type and shape which lies in `range` of that axis.
    fn read_slab(&self, dtype: DataType, shape: &[usize], range: Range<usize>) -> Result<Array> {
        bail!(Unsupported, "{dtype} {shape:?} cannot be read in parts such as {range:?}")
    }

    /// The array, if it is in memory already.
    fn resident(&self) -> Option<&Array> {
        None
    }
}

impl Source for Array {
    fn read(&self, _: DataType, _: &[usize]) -> Result<Array> {
        Ok(self.clone())
    }

    fn resident(&self) -> Option<&Array> {
        Some(self)
    }
}

/// A handle on a constant tensor: in memory, in a file, or yet to be computed. Clones share the source.
#[derive(Clone, Debug)]
pub struct Weight {
    dtype: DataType,
    shape: Shape,
    source: Arc<dyn Source>,
}

impl Weight {
    /// A weight that is read from `source` whenever it is loaded. Its shape must have passed [`saber::element_count`].
    pub fn lazy(dtype: DataType, shape: &[usize], source: impl Source + 'static) -> Self {
        Self { dtype, shape: shape.into(), source: Arc::new(source) }
    }

    /// The element type.
    pub fn dtype(&self) -> DataType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The elements, if they are in memory already.
    pub fn resident(&self) -> Option<&Array> {
        self.source.resident()
    }

    /// The source, if it is of this type.
    pub fn source<S: Source>(&self) -> Option<&S> {
        (&*self.source as &dyn Any).downcast_ref()
    }

    /// Reads the elements.
    pub fn load(&self) -> Result<Array> {
        self.source.read(self.dtype, &self.shape)
    }

    /// The axis along which a part can be loaded for the cost of that part, if there is one.
    pub fn slab_axis(&self) -> Option<usize> {
        self.source.slab_axis(&self.shape).filter(|&axis| axis < self.shape.len())
    }

    /// Reads a range of that axis.
    pub fn load_slab(&self, range: Range<usize>) -> Result<Array> {
        self.source.read_slab(self.dtype, &self.shape, range)
    }

    /// A number that clones share, and no other living weight has.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.source).addr()
    }
}

impl From<Array> for Weight {
    fn from(array: Array) -> Self {
        let shape = Shape::from(array.shape());
        Self::lazy(array.dtype(), &shape, array)
    }
}
