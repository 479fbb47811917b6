//! The owned, dense, untyped host tensor.

use std::sync::Arc;

use super::{Buffer, DataType, Element, Elements, Geometry, Number, Storage, View, ViewMut, element_count};
use crate::{Result, ensure};

/// A row-major tensor in host memory. A clone shares the elements until one side writes.
#[derive(Clone, Debug)]
pub struct Array {
    dtype: DataType,
    geometry: Geometry,
    /// May hold more elements than the shape uses.
    storage: Storage,
}

impl Array {
    /// A smaller array is zeroed in less time than [`Array::spare`] would look for memory.
    pub const LEAST_SPARE_BYTES: usize = 16 << 10;

    /// Zeros, or empty strings.
    #[inline]
    pub fn zeroed(dtype: DataType, shape: &[usize]) -> Result<Self> {
        let storage = Storage::zeroed(dtype, element_count(shape)?)?;
        Ok(Self { dtype, geometry: Geometry::dense(shape), storage })
    }

    /// Room for elements that are about to be overwritten. A large one reuses the memory of an earlier one, of which
    /// the process keeps up to 128 MiB.
    pub fn spare(dtype: DataType, shape: &[usize]) -> Result<Self> {
        // Not every pattern of bytes is a boolean.
        if matches!(dtype, DataType::String | DataType::Bool) {
            return Self::zeroed(dtype, shape);
        }
        let buffer = Buffer::spare(element_count(shape)?.saturating_mul(dtype.size()))?;
        Ok(Self { dtype, geometry: Geometry::dense(shape), storage: Storage::Bytes(Arc::new(buffer)) })
    }

    /// Takes over `values`, which must fill `shape`.
    pub fn from_vec<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self> {
        ensure!(element_count(shape)? == values.len(), Shape, "{} values do not fill {shape:?}", values.len());
        Ok(Self { dtype: T::DATA_TYPE, geometry: Geometry::dense(shape), storage: T::store(values) })
    }

    /// An array with no axes.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self { dtype: T::DATA_TYPE, geometry: Geometry::default(), storage: T::store(vec![value]) }
    }

    /// An array with one axis.
    pub fn vector<T: Element>(values: Vec<T>) -> Self {
        Self { dtype: T::DATA_TYPE, geometry: Geometry::dense(&[values.len()]), storage: T::store(values) }
    }

    /// Casts `values` to `dtype`. Elements that they do not reach are zero.
    pub fn from_numbers<N: Into<Number>>(
        dtype: DataType,
        shape: &[usize],
        values: impl IntoIterator<Item = N>,
    ) -> Result<Self> {
        ensure!(dtype != DataType::String, Type, "numbers cannot fill a tensor of strings");
        let mut array = Self::zeroed(dtype, shape)?;
        let (count, bytes) = (array.count(), array.bytes_mut()?);
        values.into_iter().take(count).enumerate().for_each(|(i, value)| dtype.store(bytes, i, value.into()));
        Ok(array)
    }

    /// Copies `elements`, which must be of `dtype` and fill `shape`.
    pub fn from_elements(dtype: DataType, shape: &[usize], elements: Elements<'_>) -> Result<Self> {
        match elements {
            Elements::Strings(strings) => Self::from_vec(shape, strings.to_vec()),
            Elements::Bytes(bytes) => {
                let fills = element_count(shape)? * dtype.size() == bytes.len();
                ensure!(fills, Shape, "{} bytes do not fill {dtype} {shape:?}", bytes.len());
                let mut array = Self::zeroed(dtype, shape)?;
                array.bytes_mut()?.copy_from_slice(bytes);
                Ok(array)
            }
        }
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DataType {
        self.dtype
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.geometry.shape
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.geometry.count()
    }

    /// The elements, in order.
    #[inline]
    pub fn elements(&self) -> Elements<'_> {
        match self.storage.elements() {
            Elements::Bytes(bytes) => Elements::Bytes(&bytes[..self.count() * self.dtype.size()]),
            Elements::Strings(strings) => Elements::Strings(&strings[..self.count()]),
        }
    }

    /// The bytes of the elements; none for strings.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.elements().bytes()
    }

    /// The bytes of the elements, for writing; none for strings.
    #[inline]
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let len = self.count() * self.dtype.size();
        Ok(&mut self.storage.bytes_mut()?[..len])
    }

    /// The elements, which must be of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect(T::DATA_TYPE)?;
        Ok(T::read(self.elements()))
    }

    /// The elements for writing, which must be of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect(T::DATA_TYPE)?;
        let count = self.count();
        Ok(&mut T::write(&mut self.storage)?[..count])
    }

    fn expect(&self, dtype: DataType) -> Result<()> {
        ensure!(self.dtype == dtype, Type, "the tensor holds {}, not {dtype}", self.dtype);
        Ok(())
    }

    /// The elements of any numeric type, in order; none for strings.
    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> + Clone + '_ {
        let bytes = self.bytes();
        (0..bytes.len() / self.dtype.size().max(1)).map(move |i| self.dtype.load(bytes, i))
    }

    /// The same elements under another shape.
    pub fn reshaped(mut self, shape: &[usize]) -> Result<Self> {
        ensure!(element_count(shape)? == self.count(), Shape, "{:?} cannot be reshaped to {shape:?}", self.shape());
        self.geometry = Geometry::dense(shape);
        Ok(self)
    }

    /// Takes a new type and shape for elements that are about to be overwritten, in the same memory where it can.
    pub fn recycle(&mut self, dtype: DataType, shape: &[usize]) -> Result<()> {
        let len = element_count(shape)? * dtype.size();
        if dtype != self.dtype || !self.has_room(len) {
            *self = Self::zeroed(dtype, shape)?;
        } else if shape != self.shape() {
            self.geometry = Geometry::dense(shape);
        }
        Ok(())
    }

    /// Takes a new shape for numbers, and keeps those that it still has room for, in order. The rest are arbitrary.
    /// Memory that must be replaced gets room to spare, so that steady growth takes linear time.
    pub fn resize(&mut self, shape: &[usize]) -> Result<()> {
        let len = element_count(shape)? * self.dtype.size();
        if len > self.bytes().len() && !self.has_room(len) {
            self.move_to(Buffer::zeroed(len + len / 2)?);
        }
        self.geometry = Geometry::dense(shape);
        Ok(())
    }

    /// Moves the numbers to `buffer`, which must have room for them.
    pub fn move_to(&mut self, mut buffer: Buffer) {
        if self.dtype != DataType::String {
            buffer[..self.bytes().len()].copy_from_slice(self.bytes());
            self.storage = Storage::Bytes(Arc::new(buffer));
        }
    }

    /// The bytes of its memory, which may be more than the numbers take.
    pub fn capacity(&self) -> usize {
        self.storage.elements().bytes().len()
    }

    #[inline]
    fn has_room(&self, len: usize) -> bool {
        matches!(&self.storage, Storage::Bytes(buffer) if Arc::strong_count(buffer) == 1 && buffer.len() >= len)
    }

    /// Gives up the storage, whose first [`Array::count`] elements are the array's.
    pub fn into_storage(self) -> Storage {
        self.storage
    }

    /// Borrows the numbers for a kernel to read.
    pub fn view(&self) -> View<'_> {
        View { dtype: self.dtype, geometry: &self.geometry, bytes: self.bytes() }
    }

    /// Borrows the numbers for a kernel to write.
    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        Ok(ViewMut { dtype: self.dtype, geometry: &self.geometry, bytes: self.storage.bytes_mut()? })
    }
}

/// Arrays are equal when their types, shapes and bits are.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, self.shape(), self.elements()) == (other.dtype, other.shape(), other.elements())
    }
}
