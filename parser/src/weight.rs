//! Constant tensors, whose bytes stay where they lie until they are needed.

use std::sync::Arc;

use saber::{Array, DataType, Result, Shape};

/// A place that a weight's elements can be read from.
pub trait Source: Send + Sync + std::fmt::Debug {
    /// Reads the elements, as an array of the given type and shape.
    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array>;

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

    /// Reads the elements.
    pub fn load(&self) -> Result<Array> {
        self.source.read(self.dtype, &self.shape)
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
