//! The typed tensor and its views: one generic front, over three kinds of memory.

mod access;
mod copy;
mod host;
mod input;
mod layout;
mod memory;
mod owned;
mod placement;
mod print;
mod route;
mod shape;
mod store;
mod transfer;
mod view;

use std::marker::PhantomData;

pub use copy::Event;
use host::{HostMut, HostRef};
pub use input::Input;
pub(crate) use input::Supply;
pub use layout::{Accepts, Any, HW, Layout, NCHW, NCHW_C4, NHW, NHWC, NW, Named, Rank, W, WH};
use memory::{Borrowed, BorrowedMut, Located};
pub use memory::{Memory, MemoryMut};
use placement::Placement;
pub use shape::{DimensionOf, Region, RegionOf, ShapeOf};
pub(crate) use store::Home;
use store::Owned;

/// What [`Tensor`], [`TensorView`] and [`TensorViewMut`] are: a region of the memory `M`, on the target `T`, in the
/// layout `L`. Name it to write a function that takes all three.
#[derive(Clone)]
pub struct TensorBase<M, T, L> {
    memory: M,
    /// Lies within `memory`, and has the order of `L`.
    placement: Placement,
    marker: PhantomData<(T, L)>,
}

/// A tensor that owns its elements. A clone shares them until one side writes.
///
/// ```
/// use anakin::{Cpu, Tensor};
///
/// let mut image = Tensor::<Cpu>::zeroed([1, 3, 2, 2])?;
/// let before = image.clone();
/// image.mutable_data()?.fill(0.5);
/// assert_eq!((before.data()?[0], image.data()?[0]), (0.0, 0.5));
/// # Ok::<(), anakin::Error>(())
/// ```
///
/// A shape of the wrong rank for the layout does not compile:
///
/// ```compile_fail,E0277
/// let image = anakin::Tensor::<anakin::Cpu>::zeroed([3, 2, 2]);
/// ```
pub type Tensor<T, D = f32, L = NCHW> = TensorBase<Owned<D>, T, L>;

/// A region of a tensor, a slice or an `ndarray` array, borrowed for reading.
pub type TensorView<'a, T, D = f32, L = NCHW> = TensorBase<Borrowed<'a, D>, T, L>;

/// A region of a tensor, a slice or an `ndarray` array, borrowed for writing. Writes reach the parent.
pub type TensorViewMut<'a, T, D = f32, L = NCHW> = TensorBase<BorrowedMut<'a, D>, T, L>;

impl<M, T, L> TensorBase<M, T, L> {
    fn assemble(memory: M, placement: Placement) -> Self {
        Self { memory, placement, marker: PhantomData }
    }
}
