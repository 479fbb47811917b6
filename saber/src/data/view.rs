//! Borrowed, strided, untyped tensors: what kernels read and write.

use super::{DataType, Geometry, Number};

/// Numbers to read.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// The element type.
    pub dtype: DataType,
    /// Where the elements lie in `bytes`.
    pub geometry: &'a Geometry,
    /// The run that holds them.
    pub bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        &self.geometry.shape
    }

    /// The element at `index`, by the rules of broadcasting.
    #[inline]
    pub fn get(&self, index: &[usize]) -> Number {
        self.dtype.load(self.bytes, self.geometry.position(index))
    }
}

/// Numbers to write.
#[derive(Debug)]
pub struct ViewMut<'a> {
    /// The element type.
    pub dtype: DataType,
    /// Where the elements lie in `bytes`.
    pub geometry: &'a Geometry,
    /// The run that holds them.
    pub bytes: &'a mut [u8],
}

impl<'a> ViewMut<'a> {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        &self.geometry.shape
    }

    /// The element at `index`.
    #[inline]
    pub fn get(&self, index: &[usize]) -> Number {
        self.dtype.load(self.bytes, self.geometry.position(index))
    }

    /// Casts `value` to the element type and writes it at `index`.
    #[inline]
    pub fn set(&mut self, index: &[usize], value: Number) {
        self.dtype.store(self.bytes, self.geometry.position(index), value);
    }
}
