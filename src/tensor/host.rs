//! Borrowed elements in the host's memory.

use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};

use super::Placement;

/// Elements to read.
#[derive(Clone)]
pub enum HostRef<'a, D> {
    /// One run, addressed by a placement's geometry.
    Run(&'a [D]),
    /// An `ndarray` view with gaps, addressed by a placement's offset. No slice may cover the gaps: they can be
    /// someone else's to write.
    Scattered(ArrayViewD<'a, D>),
}

/// Elements to write, held as in [`HostRef`].
pub enum HostMut<'a, D> {
    /// One run.
    Run(&'a mut [D]),
    /// An `ndarray` view with gaps.
    Scattered(ArrayViewMutD<'a, D>),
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

impl<'a, D> HostRef<'a, D> {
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

impl<'a, D> HostMut<'a, D> {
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

impl<D> HostRef<'_, D> {
    pub(super) fn reborrow(&self) -> HostRef<'_, D> {
        match self {
            Self::Run(run) => HostRef::Run(run),
            Self::Scattered(array) => HostRef::Scattered(array.view()),
        }
    }
}

impl<D> HostMut<'_, D> {
    pub(super) fn as_ref(&self) -> HostRef<'_, D> {
        match self {
            Self::Run(run) => HostRef::Run(run),
            Self::Scattered(array) => HostRef::Scattered(array.view()),
        }
    }

    pub(super) fn reborrow(&mut self) -> HostMut<'_, D> {
        match self {
            Self::Run(run) => HostMut::Run(run),
            Self::Scattered(array) => HostMut::Scattered(array.view_mut()),
        }
    }
}
