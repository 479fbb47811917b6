//! The three ways in which a tensor holds its elements: owned, borrowed, and borrowed for writing.

use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use saber::{Element, Elements, Result, Storage};

use super::Placement;

mod sealed {
    pub trait Sealed {}
}

/// The memory of a [`Tensor`](super::Tensor) or of a view.
pub trait Memory: sealed::Sealed {
    /// The type of the elements.
    type Element: Element;

    /// Lends the elements for reading.
    #[doc(hidden)]
    fn read(&self) -> Borrowed<'_, Self::Element>;
}

/// The memory of a [`Tensor`](super::Tensor) or of a [`TensorViewMut`](super::TensorViewMut).
pub trait MemoryMut: Memory {
    /// Lends the elements for writing, after copying them if they are shared.
    #[doc(hidden)]
    fn write(&mut self) -> Result<BorrowedMut<'_, Self::Element>>;

    /// The memory, if it is owned and so can be replaced.
    #[doc(hidden)]
    fn owned(&mut self) -> Option<&mut Owned<Self::Element>>;
}

/// Storage of `D`, shared until it is written.
#[derive(Clone)]
pub struct Owned<D> {
    storage: Storage,
    /// Whether the elements were ever given or opened for writing, and not merely made room for.
    pub(super) filled: bool,
    element: PhantomData<D>,
}

/// Elements to read.
#[derive(Clone)]
pub enum Borrowed<'a, D> {
    /// One run, addressed by a placement's geometry.
    Run(&'a [D]),
    /// An `ndarray` view with gaps, addressed by a placement's offset. No slice may cover the gaps: they can be
    /// someone else's to write.
    Scattered(ArrayViewD<'a, D>),
}

/// Elements to write, held as in [`Borrowed`].
pub enum BorrowedMut<'a, D> {
    /// One run.
    Run(&'a mut [D]),
    /// An `ndarray` view with gaps.
    Scattered(ArrayViewMutD<'a, D>),
}

impl<D: Element> Owned<D> {
    /// `storage` must hold `D`.
    pub(super) fn new(storage: Storage) -> Self {
        Self { storage, filled: true, element: PhantomData }
    }

    pub(super) fn zeroed(count: usize) -> Result<Self> {
        Storage::zeroed(D::DATA_TYPE, count).map(Self::new)
    }

    pub(super) fn into_storage(self) -> Storage {
        self.storage
    }

    pub(super) fn capacity(&self) -> usize {
        match self.storage.elements() {
            Elements::Bytes(bytes) => bytes.len() / size_of::<D>(),
            Elements::Strings(strings) => strings.len(),
        }
    }

    /// Makes room for `count` elements, and keeps those that are there.
    pub(super) fn grow(&mut self, count: usize) -> Result<()> {
        if count > self.capacity() {
            let mut grown = Storage::zeroed(D::DATA_TYPE, count)?;
            D::write(&mut grown)?[..self.capacity()].clone_from_slice(D::read(self.storage.elements()));
            self.storage = grown;
        }
        Ok(())
    }

    /// Makes room for `count` elements that are about to be overwritten, so that no old one is copied for nothing.
    pub(super) fn recycle(&mut self, count: usize) -> Result<()> {
        let owners = match &self.storage {
            Storage::Bytes(buffer) => Arc::strong_count(buffer),
            Storage::Strings(strings) => Arc::strong_count(strings),
        };
        if owners > 1 || count > self.capacity() {
            self.storage = Storage::zeroed(D::DATA_TYPE, count)?;
        }
        Ok(())
    }
}

const WITHIN_MEMORY: &str = "a placement lies within its memory";

/// The region as `ndarray` describes one, and the position of its lowest element.
fn stride_shape(placement: &Placement) -> (StrideShape<IxDyn>, usize) {
    let region = &placement.region;
    let shape = IxDyn(&region.shape);
    if region.count() == 0 {
        return (shape.into(), 0);
    }
    let strides: saber::Shape = region.strides.iter().map(|stride| stride.cast_unsigned()).collect();
    (shape.strides(IxDyn(&strides)), region.offset - placement.backward_reach())
}

impl<'a, D> Borrowed<'a, D> {
    /// The region, if it is contiguous.
    pub(super) fn into_slice(self, placement: &Placement) -> Option<&'a [D]> {
        match self {
            Self::Run(run) => placement.span().map(|span| &run[span]),
            Self::Scattered(_) => self.into_array(placement).to_slice(),
        }
    }

    /// The region.
    pub(super) fn into_array(self, placement: &Placement) -> ArrayViewD<'a, D> {
        match self {
            Self::Run(run) => {
                let (shape, lowest) = stride_shape(placement);
                ArrayViewD::from_shape(shape, &run[lowest..]).expect(WITHIN_MEMORY)
            }
            Self::Scattered(mut array) => {
                array.slice_each_axis_inplace(|axis| placement.range(axis.axis.index()).into());
                array
            }
        }
    }
}

impl<'a, D> BorrowedMut<'a, D> {
    /// The region, if it is contiguous.
    pub(super) fn into_slice(self, placement: &Placement) -> Option<&'a mut [D]> {
        match self {
            Self::Run(run) => placement.span().map(|span| &mut run[span]),
            Self::Scattered(_) => self.into_array(placement).into_slice(),
        }
    }

    /// The region.
    pub(super) fn into_array(self, placement: &Placement) -> ArrayViewMutD<'a, D> {
        match self {
            Self::Run(run) => {
                let (shape, lowest) = stride_shape(placement);
                ArrayViewMutD::from_shape(shape, &mut run[lowest..]).expect(WITHIN_MEMORY)
            }
            Self::Scattered(mut array) => {
                array.slice_each_axis_inplace(|axis| placement.range(axis.axis.index()).into());
                array
            }
        }
    }
}

impl<D> sealed::Sealed for Owned<D> {}
impl<D> sealed::Sealed for Borrowed<'_, D> {}
impl<D> sealed::Sealed for BorrowedMut<'_, D> {}

impl<D: Element> Memory for Owned<D> {
    type Element = D;

    fn read(&self) -> Borrowed<'_, D> {
        Borrowed::Run(D::read(self.storage.elements()))
    }
}

impl<D: Element> MemoryMut for Owned<D> {
    fn write(&mut self) -> Result<BorrowedMut<'_, D>> {
        let run = D::write(&mut self.storage)?;
        self.filled = true;
        Ok(BorrowedMut::Run(run))
    }

    fn owned(&mut self) -> Option<&mut Self> {
        Some(self)
    }
}

impl<D: Element> Memory for Borrowed<'_, D> {
    type Element = D;

    fn read(&self) -> Borrowed<'_, D> {
        match self {
            Self::Run(run) => Borrowed::Run(run),
            Self::Scattered(array) => Borrowed::Scattered(array.view()),
        }
    }
}

impl<D: Element> Memory for BorrowedMut<'_, D> {
    type Element = D;

    fn read(&self) -> Borrowed<'_, D> {
        match self {
            Self::Run(run) => Borrowed::Run(run),
            Self::Scattered(array) => Borrowed::Scattered(array.view()),
        }
    }
}

impl<D: Element> MemoryMut for BorrowedMut<'_, D> {
    fn write(&mut self) -> Result<BorrowedMut<'_, D>> {
        Ok(match self {
            Self::Run(run) => BorrowedMut::Run(run),
            Self::Scattered(array) => BorrowedMut::Scattered(array.view_mut()),
        })
    }

    fn owned(&mut self) -> Option<&mut Owned<D>> {
        None
    }
}
