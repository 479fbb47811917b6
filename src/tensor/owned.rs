//! Making tensors that own their storage, and changing their shapes.

use saber::device::{Device, DeviceArray};
use saber::{Array, Element, Result, ensure};

use super::layout::Ordered;
use super::store::Store;
use super::{Any, DimensionOf, Home, Layout, Owned, Placement, RegionOf, ShapeOf, Tensor, TensorView};
use crate::{Cpu, Host, OnDevice, Target};

impl<T: OnDevice, D: Element, L: Layout> Tensor<T, D, L> {
    /// [`new`](Self::new) for a given device.
    pub fn new_on(device: Device) -> Self {
        Self::empty_at(Some(Home::Device(device)))
    }

    /// [`zeroed`](Self::zeroed) on a given device.
    pub fn zeroed_on(device: Device, shape: impl ShapeOf<L>) -> Result<Self> {
        Self::zeroed_at(Home::Device(device), shape.as_ref())
    }

    /// [`from_vec`](Self::from_vec) on a given device.
    pub fn from_vec_on(device: Device, shape: impl ShapeOf<L>, values: Vec<D>) -> Result<Self> {
        Self::from_vec_at(Home::Device(device), shape.as_ref(), values)
    }
}

impl<T: Host, D: Element, L: Layout> Tensor<T, D, L> {
    /// Zeros in host memory that `device` copies to and from at its full speed, and without the CPU.
    /// The tensor stays pinned when it grows.
    pub fn pinned(device: Device, shape: impl ShapeOf<L>) -> Result<Self> {
        Self::zeroed_at(Home::Pinned(device), shape.as_ref())
    }
}

impl<T: Target, D: Element, L: Layout> Tensor<T, D, L> {
    /// A tensor with no elements. It takes the device of the first tensor that is copied into it, or else the default.
    pub fn new() -> Self {
        Self::empty_at(None)
    }

    /// Zeros, or empty strings.
    pub fn zeroed(shape: impl ShapeOf<L>) -> Result<Self> {
        Self::zeroed_at(Home::default_of::<T>()?, shape.as_ref())
    }

    /// Takes over `values`, which must fill `shape` in row-major order. A device gets a copy.
    pub fn from_vec(shape: impl ShapeOf<L>, values: Vec<D>) -> Result<Self> {
        Self::from_vec_at(Home::default_of::<T>()?, shape.as_ref(), values)
    }

    pub(crate) fn empty_at(home: Option<Home>) -> Self {
        Self::assemble(Owned::empty(home), Placement::trusted(L::ORDER, L::ORDER.empty_shape()))
    }

    fn zeroed_at(home: Home, shape: &[usize]) -> Result<Self> {
        let placement = Placement::dense(L::ORDER, shape)?;
        Ok(Self::assemble(Owned::zeroed(home, placement.size())?, placement))
    }

    fn from_vec_at(home: Home, shape: &[usize], values: Vec<D>) -> Result<Self> {
        let placement = Placement::filled_by(L::ORDER, shape, values.len())?;
        Ok(Self::assemble(Owned::from_vec(home, values)?, placement))
    }

    /// Takes over an array that is in row-major order, and copies any other.
    pub fn from_ndarray(array: ndarray::Array<D, impl DimensionOf<L>>) -> Result<Self> {
        let (shape, count) = (array.shape().to_vec(), array.len());
        if !array.is_standard_layout() {
            return Self::from_vec(shape, TensorView::<Cpu, D, L>::from_ndarray(array.view())?.to_vec()?);
        }
        // An array that was sliced in place still holds the elements that it dropped.
        let (mut values, start) = array.into_raw_vec_and_offset();
        values.drain(..start.unwrap_or(0));
        values.truncate(count);
        Self::from_vec(shape, values)
    }

    /// Changes the three shapes and moves no element; an error if the storage is too small for them.
    ///
    /// ```
    /// use anakin::{Cpu, HW, Region, Tensor};
    ///
    /// let mut tensor = Tensor::<Cpu, i32, HW>::from_vec([1, 6], vec![1, 2, 3, 4, 5, 6])?;
    /// tensor.set_shape(Region { shape: [2, 3], valid_shape: [2, 2], offset: [0, 1] })?;
    /// assert_eq!(tensor.to_vec()?, [2, 3, 5, 6]);
    /// assert!(tensor.set_shape([2, 4]).is_err());
    /// # Ok::<(), anakin::Error>(())
    /// ```
    pub fn set_shape(&mut self, shapes: impl RegionOf<L>) -> Result<()> {
        let (placement, capacity) = (Self::place(shapes)?, self.memory.capacity());
        ensure!(
            placement.size() <= capacity,
            Shape,
            "the shape {:?} does not fit in the {capacity} elements of a tensor of shape {:?}; reshape grows it",
            placement.shape,
            self.shape()
        );
        self.placement = placement;
        Ok(())
    }

    /// [`set_shape`](Self::set_shape), but storage that is too small grows, with zeros at its end. It never shrinks.
    pub fn reshape(&mut self, shapes: impl RegionOf<L>) -> Result<()> {
        let placement = Self::place(shapes)?;
        self.memory.grow::<T>(placement.size())?;
        self.placement = placement;
        Ok(())
    }

    /// Replaces the storage with zeros of exactly this shape.
    pub fn re_alloc(&mut self, shape: impl ShapeOf<L>) -> Result<()> {
        *self = Self::zeroed_at(self.memory.home::<T>()?, shape.as_ref())?;
        Ok(())
    }

    fn place(shapes: impl RegionOf<L>) -> Result<Placement> {
        let whole = Placement::dense(L::ORDER, shapes.shape())?;
        match shapes.part() {
            Some((valid_shape, offset)) => whole.narrowed(valid_shape, offset),
            None => Ok(whole),
        }
    }
}

impl<T: Target, D: Element, L: Layout> Default for Tensor<T, D, L> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Target, D: Element> Tensor<T, D, Any> {
    /// Takes over the storage of `array`, which must hold `D`.
    #[inline]
    pub(crate) fn from_array(array: Array) -> Self {
        let placement = Placement::trusted(Any::ORDER, array.shape());
        Self::assemble(Owned::new(Store::Host(array.into_storage()), Home::Host), placement)
    }

    /// The same for an array on a device. The tensor's storage is just the array's elements.
    pub(crate) fn from_device_array(array: &DeviceArray) -> Self {
        let (block, home) = (array.block.clone().shortened(array.size()), Home::Device(array.block.device()));
        Self::assemble(Owned::new(Store::Device(block), home), Placement::trusted(Any::ORDER, &array.shape))
    }

    /// The same storage with no elements, as room for those that are yet to come.
    pub(crate) fn unfilled(mut self) -> Self {
        (self.memory.filled, self.placement) = (false, Placement::trusted(Any::ORDER, Any::ORDER.empty_shape()));
        self
    }

    /// Whether the tensor was made from data or a shape, or ever opened for writing. Reshaping does not fill it.
    pub(crate) fn is_filled(&self) -> bool {
        self.memory.filled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Bytes = Tensor<Cpu, u8, Any>;

    #[test]
    fn only_data_a_shape_or_a_write_fills_a_tensor() {
        type Step = fn(&mut Bytes) -> Result<()>;
        let cases: [(Step, bool); 8] = [
            (|_| Ok(()), false),
            (|tensor| tensor.reshape([2]), false),
            (|tensor| tensor.share_sub_buffer_mut([9], [0]).map(drop).or(Ok(())), false),
            (|tensor| tensor.reshape([2]).and_then(|()| tensor.mutable_data().map(drop)), true),
            (|tensor| tensor.copy_from(&Bytes::zeroed([0])?), true),
            (|tensor| tensor.re_alloc([2]), true),
            (|tensor| tensor.re_alloc([2]).and_then(|()| tensor.reshape([9])), true),
            (|tensor| Bytes::from_vec([1], vec![1]).map(|whole| *tensor = whole), true),
        ];
        for (case, (step, filled)) in cases.into_iter().enumerate() {
            let mut tensor = Bytes::new();
            step(&mut tensor).unwrap();
            assert_eq!(tensor.is_filled(), filled, "case {case}");
        }
    }
}
