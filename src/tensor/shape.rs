//! The arguments that state a shape, with their rank checked by the compiler where it is known.

use ndarray::{Dim, Dimension, IxDyn};

use super::{Layout, Rank};

/// A shape or an offset for the layout `L`: an array of the right length, or a slice or `Vec`, whose length is checked
/// at run time.
pub trait ShapeOf<L: Layout>: AsRef<[usize]> {}

impl<L: Rank<N>, const N: usize> ShapeOf<L> for [usize; N] {}
impl<L: Layout> ShapeOf<L> for [usize] {}
impl<L: Layout> ShapeOf<L> for Vec<usize> {}
impl<L: Layout, S: ShapeOf<L> + ?Sized> ShapeOf<L> for &S {}

/// An `ndarray` dimension for the layout `L`: one of the right rank, or `IxDyn`, which is checked at run time.
///
/// ```compile_fail,E0277
/// let matrix = anakin::ndarray::Array2::<f32>::zeros((2, 2));
/// let image = anakin::Tensor::<anakin::Cpu>::from_ndarray(matrix);
/// ```
pub trait DimensionOf<L: Layout>: Dimension {}

impl<L: Rank<N>, const N: usize> DimensionOf<L> for Dim<[usize; N]> where Self: Dimension {}
impl<L: Layout> DimensionOf<L> for IxDyn {}

/// All three shapes of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<S> {
    /// The shape of the storage.
    pub shape: S,
    /// The shape of the part in use.
    pub valid_shape: S,
    /// Where that part starts.
    pub offset: S,
}

/// A [`Region`] for the layout `L`, or one shape, all of which is then in use.
pub trait RegionOf<L: Layout> {
    /// The shape of the storage.
    fn shape(&self) -> &[usize];

    /// The shape and the offset of the part in use, unless that is the whole.
    fn part(&self) -> Option<(&[usize], &[usize])>;
}

// The second bound follows from the first, but only it tells the compiler that a `Region` is no `S`.
impl<L: Layout, S: ShapeOf<L> + AsRef<[usize]>> RegionOf<L> for S {
    fn shape(&self) -> &[usize] {
        self.as_ref()
    }

    fn part(&self) -> Option<(&[usize], &[usize])> {
        None
    }
}

impl<L: Layout, S: ShapeOf<L>> RegionOf<L> for Region<S> {
    fn shape(&self) -> &[usize] {
        self.shape.as_ref()
    }

    fn part(&self) -> Option<(&[usize], &[usize])> {
        Some((self.valid_shape.as_ref(), self.offset.as_ref()))
    }
}
