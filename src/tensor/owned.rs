//! Making tensors that own their storage, and changing their shapes.

use saber::{Array, Element, Elements, Result, ensure};

use super::layout::Ordered;
use super::{Any, DimensionOf, Layout, Memory, Owned, Placement, RegionOf, ShapeOf, Tensor, TensorView};
use crate::{Cpu, Target};

impl<T: Target, D: Element, L: Layout> Tensor<T, D, L> {
    /// A tensor with no elements.
    pub fn new() -> Self {
        let mut memory = Owned::new(D::store(Vec::new()));
        memory.filled = false;
        Self::assemble(memory, Placement::trusted(L::ORDER, L::ORDER.empty_shape()))
    }

    /// Zeros, or empty strings.
    pub fn zeroed(shape: impl ShapeOf<L>) -> Result<Self> {
        let placement = Placement::dense(L::ORDER, shape.as_ref())?;
        Ok(Self::assemble(Owned::zeroed(placement.size())?, placement))
    }

    /// Takes over `values`, which must fill `shape` in row-major order.
    pub fn from_vec(shape: impl ShapeOf<L>, values: Vec<D>) -> Result<Self> {
        let placement = Placement::filled_by(L::ORDER, shape.as_ref(), values.len())?;
        Ok(Self::assemble(Owned::new(D::store(values)), placement))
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
        self.memory.grow(placement.size())?;
        self.placement = placement;
        Ok(())
    }

    /// Replaces the storage with zeros of exactly this shape.
    pub fn re_alloc(&mut self, shape: impl ShapeOf<L>) -> Result<()> {
        *self = Self::zeroed(shape)?;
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
    pub(crate) fn from_array(array: Array) -> Result<Self> {
        ensure!(array.dtype() == D::DATA_TYPE, Type, "the tensor holds {}, not {}", array.dtype(), D::DATA_TYPE);
        let placement = Placement::trusted(Any::ORDER, array.shape());
        Ok(Self::assemble(Owned::new(array.into_storage()), placement))
    }

    /// Whether the tensor was made from data or a shape, or ever opened for writing. Reshaping does not fill it.
    pub(crate) fn is_filled(&self) -> bool {
        self.memory.filled
    }

    /// The valid shape and its elements; an error unless they are contiguous.
    pub(crate) fn contiguous(&self) -> Result<(&[usize], Elements<'_>)> {
        let values = self.memory.read().into_slice(&self.placement).ok_or_else(|| self.placement.not_contiguous())?;
        Ok((self.valid_shape(), D::erase(values)))
    }
}

#[cfg(test)]
mod tests {
    use saber::ErrorKind;

    use super::*;
    use crate::Region;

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

    #[test]
    fn only_a_contiguous_region_is_lent() -> Result<()> {
        let mut tensor = Bytes::from_vec([6], vec![1, 2, 3, 4, 5, 6])?;
        tensor.reshape([2, 2])?;
        let (shape, elements) = tensor.contiguous()?;
        assert_eq!((shape, elements.bytes()), (&[2, 2][..], &[1, 2, 3, 4][..]));

        tensor.reshape(Region { shape: [2, 3], valid_shape: [2, 2], offset: [0, 0] })?;
        assert_eq!(tensor.contiguous().unwrap_err().kind(), ErrorKind::Shape);
        Ok(())
    }

    #[test]
    fn an_array_of_the_same_type_shares_its_storage() -> Result<()> {
        let array = Array::vector(vec![1_u8, 2]);
        assert!(std::ptr::eq(Bytes::from_array(array.clone())?.data()?, array.bytes()));
        assert_eq!(Tensor::<Cpu, i8, Any>::from_array(array).unwrap_err().kind(), ErrorKind::Type);
        Ok(())
    }
}
