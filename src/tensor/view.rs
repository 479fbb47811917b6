//! Making views: of tensors, of other views, of slices and of `ndarray` arrays.

use ndarray::{ArrayView, ArrayViewMut};
use saber::device::DeviceArray;
use saber::{Element, Elements, Result};

use super::layout::Ordered;
use super::{
    Any, Borrowed, BorrowedMut, DimensionOf, HostMut, HostRef, Layout, Located, Memory, MemoryMut, Placement, ShapeOf,
    TensorBase, TensorView, TensorViewMut,
};
use crate::{Host, Target};

impl<M: Memory, T: Target, L: Layout> TensorBase<M, T, L> {
    /// A view of the region.
    pub fn view(&self) -> TensorView<'_, T, M::Element, L> {
        TensorBase::assemble(self.memory.read(), self.placement.clone())
    }

    /// A view of the part of the region that has `valid_shape` and starts at `offset` within it.
    ///
    /// ```
    /// use anakin::{Cpu, Tensor, W};
    ///
    /// let digits = Tensor::<Cpu, u8, W>::from_vec([10], (0..10).collect())?;
    /// let tail = digits.share_sub_buffer([6], [4])?;
    /// let pair = tail.share_sub_buffer([2], [1])?;
    /// assert_eq!(pair.data()?, [5, 6]);
    /// assert_eq!(pair.offset(), [5]);
    /// # Ok::<(), anakin::Error>(())
    /// ```
    pub fn share_sub_buffer(
        &self,
        valid_shape: impl ShapeOf<L>,
        offset: impl ShapeOf<L>,
    ) -> Result<TensorView<'_, T, M::Element, L>> {
        self.view().into_sub_buffer(valid_shape, offset)
    }

    /// Narrows the region as [`share_sub_buffer`](Self::share_sub_buffer) does. The result borrows what this did.
    pub fn into_sub_buffer(self, valid_shape: impl ShapeOf<L>, offset: impl ShapeOf<L>) -> Result<Self> {
        Ok(Self::assemble(self.memory, self.placement.narrowed(valid_shape.as_ref(), offset.as_ref())?))
    }
}

impl<M: MemoryMut, T: Target, L: Layout> TensorBase<M, T, L> {
    /// A view of the region, for writing. Storage that is shared with a clone is copied first.
    pub fn view_mut(&mut self) -> Result<TensorViewMut<'_, T, M::Element, L>> {
        Ok(TensorBase::assemble(self.memory.write()?, self.placement.clone()))
    }

    /// [`share_sub_buffer`](Self::share_sub_buffer) for writing. Storage that is shared with a clone is copied first.
    pub fn share_sub_buffer_mut(
        &mut self,
        valid_shape: impl ShapeOf<L>,
        offset: impl ShapeOf<L>,
    ) -> Result<TensorViewMut<'_, T, M::Element, L>> {
        let placement = self.placement.narrowed(valid_shape.as_ref(), offset.as_ref())?;
        Ok(TensorBase::assemble(self.memory.write()?, placement))
    }
}

impl<'a, T: Host, D: Element, L: Layout> TensorView<'a, T, D, L> {
    /// Borrows `values`, which must fill `shape` in row-major order.
    pub fn from_slice(shape: impl ShapeOf<L>, values: &'a [D]) -> Result<Self> {
        let placement = Placement::filled_by(L::ORDER, shape.as_ref(), values.len())?;
        Ok(Self::assemble(Borrowed::host(HostRef::Run(values)), placement))
    }

    /// Borrows an `ndarray` view of any strides, with no copy.
    pub fn from_ndarray(array: ArrayView<'a, D, impl DimensionOf<L>>) -> Result<Self> {
        let placement = Placement::dense(L::ORDER, array.shape())?;
        Ok(match array.to_slice_memory_order() {
            Some(run) => Self::assemble(Borrowed::host(HostRef::Run(run)), placement.strided(array.strides())),
            None => Self::assemble(Borrowed::host(HostRef::Scattered(array.into_dyn())), placement),
        })
    }
}

impl<'a, T: Host, D: Element, L: Layout> TensorViewMut<'a, T, D, L> {
    /// Borrows `values` for writing, which must fill `shape` in row-major order.
    pub fn from_slice(shape: impl ShapeOf<L>, values: &'a mut [D]) -> Result<Self> {
        let placement = Placement::filled_by(L::ORDER, shape.as_ref(), values.len())?;
        Ok(Self::assemble(BorrowedMut::Host(HostMut::Run(values)), placement))
    }

    /// Borrows an `ndarray` view of any strides for writing, with no copy.
    pub fn from_ndarray(array: ArrayViewMut<'a, D, impl DimensionOf<L>>) -> Result<Self> {
        let reader = TensorView::<T, D, L>::from_ndarray(array.view())?;
        let (is_run, placement) = (array.as_slice_memory_order().is_some(), reader.placement);
        let memory = if is_run {
            HostMut::Run(array.into_slice_memory_order().expect("it was one run when read"))
        } else {
            HostMut::Scattered(array.into_dyn())
        };
        Ok(Self::assemble(BorrowedMut::Host(memory), placement))
    }
}

impl<'a, T: Target, D: Element> TensorView<'a, T, D, Any> {
    /// Borrows elements that are of type `D` and fill `shape`. It allocates nothing up to eight axes.
    pub(crate) fn from_elements(shape: &[usize], elements: Elements<'a>) -> Self {
        Self::assemble(Borrowed::host(HostRef::Run(D::read(elements))), Placement::trusted(Any::ORDER, shape))
    }

    /// Borrows an array that holds `D`.
    pub(crate) fn from_device_array(array: &'a DeviceArray) -> Self {
        Self::assemble(Borrowed::There(Located::Device(&array.block)), Placement::trusted(Any::ORDER, &array.shape))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cpu;

    #[test]
    fn untyped_elements_are_viewed_in_place() -> Result<()> {
        let values = [1.0, 2.0, 3.0, 4.0];
        let view = TensorView::<Cpu, f32, Any>::from_elements(&[2, 2], f32::erase(&values));
        assert_eq!(view.shape(), [2, 2]);
        assert!(std::ptr::eq(view.data()?, &values));
        Ok(())
    }
}
