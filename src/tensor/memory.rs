//! The three ways in which a tensor holds its elements: owned, borrowed, and borrowed for writing.

use saber::device::{Block, Download};
use saber::{Element, Result};

use super::{HostMut, HostRef, Owned};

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

/// Elements to read.
#[derive(Clone)]
pub enum Borrowed<'a, D> {
    /// They can be read now.
    There(Located<'a, D>),
    /// A device is still writing them to the host.
    Arriving(&'a Download),
}

/// Elements that can be read now.
#[derive(Clone)]
pub enum Located<'a, D> {
    /// In the host's memory.
    Host(HostRef<'a, D>),
    /// On a device, addressed by a placement's geometry.
    Device(&'a Block),
}

/// Elements to write.
pub enum BorrowedMut<'a, D> {
    /// In the host's memory.
    Host(HostMut<'a, D>),
    /// On a device, in a block that is not shared.
    Device(&'a mut Block),
}

impl<'a, D: Element> Borrowed<'a, D> {
    pub(super) fn host(elements: HostRef<'a, D>) -> Self {
        Self::There(Located::Host(elements))
    }

    /// Waits for elements that are on their way.
    pub(super) fn locate(self) -> Result<Located<'a, D>> {
        match self {
            Self::There(located) => Ok(located),
            Self::Arriving(download) => Ok(Located::Host(HostRef::Run(D::read(download.wait()?.elements())))),
        }
    }
}

impl<D> sealed::Sealed for Owned<D> {}
impl<D> sealed::Sealed for Borrowed<'_, D> {}
impl<D> sealed::Sealed for BorrowedMut<'_, D> {}

impl<D: Element> Memory for Borrowed<'_, D> {
    type Element = D;

    fn read(&self) -> Borrowed<'_, D> {
        match self {
            Self::There(Located::Host(elements)) => Borrowed::host(elements.reborrow()),
            Self::There(Located::Device(block)) => Borrowed::There(Located::Device(block)),
            Self::Arriving(download) => Borrowed::Arriving(download),
        }
    }
}

impl<D: Element> Memory for BorrowedMut<'_, D> {
    type Element = D;

    fn read(&self) -> Borrowed<'_, D> {
        Borrowed::There(match self {
            Self::Host(elements) => Located::Host(elements.as_ref()),
            Self::Device(block) => Located::Device(block),
        })
    }
}

impl<D: Element> MemoryMut for BorrowedMut<'_, D> {
    fn write(&mut self) -> Result<BorrowedMut<'_, D>> {
        Ok(match self {
            Self::Host(elements) => BorrowedMut::Host(elements.reborrow()),
            Self::Device(block) => BorrowedMut::Device(block),
        })
    }

    fn owned(&mut self) -> Option<&mut Owned<D>> {
        None
    }
}
