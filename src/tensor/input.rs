//! A borrowed tensor of any element type, as one call of a net takes it.

use std::borrow::Cow;

use framework::execute::{Feed, Link, Slot};
use ndarray::{ArrayBase, ArrayView, Data};
use saber::device::{Block, DeviceArray};
use saber::{Array, DataType, Datum, Element, Elements, Result, Shape, Storage};

use super::store::Store;
use super::transfer::{packed_block, stream_of};
use super::{Any, Borrowed, DimensionOf, HostRef, Layout, Located, Memory, ShapeOf, Tensor, TensorBase, TensorView};
use crate::{Cpu, Target};

/// A tensor, a view, an `ndarray` array or a `(shape, slice)` pair, with its element type forgotten.
///
/// What is given by value is kept. Otherwise contiguous elements are borrowed, and others are gathered into a copy. A conversion never fails: the call that takes
/// the input reports what is wrong with it.
///
/// ```
/// use anakin::{Cpu, Input, Tensor};
///
/// let image = Tensor::<Cpu>::zeroed([1, 3, 8, 8])?;
/// let tokens = vec![101_i64, 2023, 102];
/// let inputs: [Input; 2] = [(&image).into(), ([1, 3], &tokens).into()];
/// # Ok::<(), anakin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input<'a>(Given<'a>);

#[derive(Clone, Debug)]
enum Given<'a> {
    Tensor(Result<(DataType, Shape, Contents<'a>)>),
    Datum(Cow<'a, Datum>),
}

#[derive(Clone, Debug)]
enum Contents<'a> {
    Borrowed(Elements<'a>),
    Gathered(Storage),
    Device(Block),
}

/// What the engine is given.
pub(crate) enum Supply<'a> {
    Host(Feed<'a>),
    Device(DeviceArray),
}

impl Supply<'_> {
    /// A copy on the host.
    pub fn to_datum(&self) -> Result<Datum> {
        match self {
            Self::Host(feed) => feed.to_datum(),
            Self::Device(array) => array.download(stream_of(&array.block)?).map(Datum::from),
        }
    }

    /// Puts it where it is copied between the host and a device at most once.
    pub fn stage(self, link: Option<Link<'_>>, is_for_device: bool) -> Result<Slot> {
        Ok(match (self, link) {
            (Self::Device(array), Some(link)) if array.block.device() == link.device => array.into(),
            (Self::Host(Feed::Tensor(dtype, shape, Elements::Bytes(bytes))), Some(link)) if is_for_device => {
                DeviceArray::written(dtype, shape, bytes, link.device, link.stream)?.into()
            }
            (supply, _) => supply.to_datum()?.into(),
        })
    }
}

impl<'a> Input<'a> {
    fn new<T: Target, D: Element, L: Layout>(view: Result<TensorView<'a, T, D, L>>) -> Self {
        Self(Given::Tensor(view.and_then(|view| {
            let contents = match view.memory.clone().locate()? {
                _ if L::ORDER.blocked => Contents::of(view.to_layout()?),
                Located::Device(block) => Contents::Device(packed_block::<D>(block, &view.placement)?),
                Located::Host(elements) => match elements.into_slice(&view.placement) {
                    Some(values) => Contents::Borrowed(D::erase(values)),
                    None => Contents::of(view.to_layout()?),
                },
            };
            Ok((D::DATA_TYPE, view.placement.unblocked_shape(), contents))
        })))
    }

    /// A copy on the host.
    pub(crate) fn to_array(&self) -> Result<Array> {
        self.supply()?.to_datum()?.tensor().cloned()
    }

    /// `elements` must fill `shape`.
    #[inline]
    pub(crate) fn borrowing<D: Element>(shape: &[usize], elements: &'a [D]) -> Self {
        Self(Given::Tensor(Ok((D::DATA_TYPE, Shape::from_slice(shape), Contents::Borrowed(D::erase(elements))))))
    }

    #[inline]
    pub(crate) fn supply(&self) -> Result<Supply<'_>> {
        let (dtype, shape, contents) = match &self.0 {
            Given::Tensor(tensor) => tensor.as_ref().map_err(Clone::clone)?,
            Given::Datum(datum) => return Ok(Supply::Host(Feed::Datum(datum))),
        };
        Ok(match contents {
            Contents::Borrowed(elements) => Supply::Host(Feed::Tensor(*dtype, shape, *elements)),
            Contents::Gathered(storage) => Supply::Host(Feed::Tensor(*dtype, shape, storage.elements())),
            Contents::Device(block) => {
                Supply::Device(DeviceArray { dtype: *dtype, shape: shape.clone(), block: block.clone() })
            }
        })
    }
}

impl Contents<'_> {
    fn of<T: Target, D: Element>(copy: Tensor<T, D, Any>) -> Self {
        match copy.memory.store {
            Store::Host(storage) => Self::Gathered(storage),
            Store::Device(block) => Self::Device(block),
            Store::Arriving(_) => unreachable!("a copy that is not queued has arrived"),
        }
    }
}

impl<T: Target, D: Element> Tensor<T, D, Any> {
    /// The region. On the host, it must be contiguous.
    pub(crate) fn supply(&self) -> Result<Supply<'_>> {
        let (dtype, shape) = (D::DATA_TYPE, self.valid_shape());
        Ok(match &self.memory.store {
            Store::Device(block) => Supply::Device(DeviceArray {
                dtype,
                shape: shape.into(),
                block: packed_block::<D>(block, &self.placement)?,
            }),
            _ => Supply::Host(Feed::Tensor(dtype, shape, D::erase(self.host_slice()?))),
        })
    }
}

/// Sequences, optionals, and the element types that Rust lacks are given as a [`Datum`].
impl<'a> From<&'a Datum> for Input<'a> {
    fn from(datum: &'a Datum) -> Self {
        Self(Given::Datum(Cow::Borrowed(datum)))
    }
}

impl From<Datum> for Input<'_> {
    fn from(datum: Datum) -> Self {
        Self(Given::Datum(Cow::Owned(datum)))
    }
}

/// A tensor that is given by value keeps its storage, so that the input borrows nothing.
impl<T: Target, D: Element, L: Layout> From<Tensor<T, D, L>> for Input<'_> {
    fn from(tensor: Tensor<T, D, L>) -> Self {
        let is_whole = !L::ORDER.blocked && tensor.placement.span() == Some(0..tensor.memory.capacity());
        let contents = match &tensor.memory.store {
            Store::Host(storage) if is_whole => Ok(Contents::Gathered(storage.clone())),
            _ => tensor.to_layout().map(Contents::of),
        };
        Self(Given::Tensor(contents.map(|contents| (D::DATA_TYPE, tensor.placement.unblocked_shape(), contents))))
    }
}

impl<S: ShapeOf<Any>, D: Element> From<(S, Vec<D>)> for Input<'_> {
    fn from((shape, values): (S, Vec<D>)) -> Self {
        Array::from_vec(shape.as_ref(), values)
            .map_or_else(|error| Self(Given::Tensor(Err(error))), |array| Datum::from(array).into())
    }
}

impl<'a, T: Target, D: Element, L: Layout> From<TensorView<'a, T, D, L>> for Input<'a> {
    fn from(view: TensorView<'a, T, D, L>) -> Self {
        Self::new(Ok(view))
    }
}

impl<'a, M: Memory, T: Target, L: Layout> From<&'a TensorBase<M, T, L>> for Input<'a> {
    #[inline]
    fn from(tensor: &'a TensorBase<M, T, L>) -> Self {
        match (tensor.memory.read(), tensor.placement.span()) {
            // The usual case needs no view, which costs a tiny tensor as much as its arithmetic.
            (Borrowed::There(Located::Host(HostRef::Run(run))), Some(span)) if !L::ORDER.blocked => {
                Self::borrowing(tensor.valid_shape(), &run[span])
            }
            _ => tensor.view().into(),
        }
    }
}

impl<'a, D: Element, Dimension: DimensionOf<Any>> From<ArrayView<'a, D, Dimension>> for Input<'a> {
    fn from(array: ArrayView<'a, D, Dimension>) -> Self {
        Self::new(TensorView::<Cpu, D, Any>::from_ndarray(array))
    }
}

impl<'a, S: Data<Elem: Element>, Dimension: DimensionOf<Any>> From<&'a ArrayBase<S, Dimension>> for Input<'a> {
    fn from(array: &'a ArrayBase<S, Dimension>) -> Self {
        array.view().into()
    }
}

impl<'a, S: ShapeOf<Any>, D: Element> From<(S, &'a [D])> for Input<'a> {
    fn from((shape, values): (S, &'a [D])) -> Self {
        Self::new(TensorView::<Cpu, D, Any>::from_slice(shape, values))
    }
}

impl<'a, S: ShapeOf<Any>, D: Element, const N: usize> From<(S, &'a [D; N])> for Input<'a> {
    fn from((shape, values): (S, &'a [D; N])) -> Self {
        (shape, values.as_slice()).into()
    }
}

impl<'a, S: ShapeOf<Any>, D: Element> From<(S, &'a Vec<D>)> for Input<'a> {
    fn from((shape, values): (S, &'a Vec<D>)) -> Self {
        (shape, values.as_slice()).into()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Axis, Slice, array};

    use super::*;
    use crate::{ErrorKind, NCHW_C4};

    impl Input<'_> {
        fn feed(&self) -> Result<Feed<'_>> {
            self.supply().map(|supply| if let Supply::Host(feed) = supply { feed } else { unreachable!() })
        }
    }

    #[test]
    fn contiguous_elements_are_borrowed() -> Result<()> {
        let array = array![[1_u8, 2], [3, 4]];
        let values = array.as_slice().unwrap();
        let view = TensorView::<Cpu, u8, Any>::from_slice([2, 2], values)?;
        let inputs: [Input; 6] = [
            (&view).into(),
            view.clone().into(),
            (&array).into(),
            array.view().into(),
            ([2, 2], values).into(),
            (array.shape(), values).into(),
        ];
        for input in inputs {
            let (dtype, shape, elements) = input.feed()?.tensor()?;
            assert_eq!((dtype, shape), (DataType::U8, &[2, 2][..]));
            assert!(std::ptr::eq(elements.bytes(), values));
        }
        Ok(())
    }

    #[test]
    fn other_elements_are_gathered_in_row_major_order() -> Result<()> {
        let array = array![[1_u8, 2, 3], [4, 5, 6]];
        let image = Tensor::<Cpu, u8>::from_vec([1, 2, 1, 2], vec![1, 2, 3, 4])?;
        let blocked = image.to_layout::<NCHW_C4>()?;
        let cases: [(Input, &[usize], &[u8]); 4] = [
            (array.t().into(), &[3, 2], &[1, 4, 2, 5, 3, 6]),
            (array.slice_axis(Axis(1), Slice::new(0, None, 2)).into(), &[2, 2], &[1, 3, 4, 6]),
            (image.share_sub_buffer([1, 2, 1, 1], [0, 0, 0, 1])?.into(), &[1, 2, 1, 1], &[2, 4]),
            ((&blocked).into(), &[1, 2, 1, 2], &[1, 2, 3, 4]),
        ];
        for (input, shape, values) in cases {
            let parts = input.feed()?.tensor()?;
            assert_eq!((parts.1, parts.2.bytes()), (shape, values));
        }
        Ok(())
    }

    #[test]
    fn a_slice_that_does_not_fill_its_shape_is_reported_on_use() {
        assert_eq!(Input::from(([2, 2], &[1.0_f32; 3])).feed().unwrap_err().kind(), ErrorKind::Shape);
    }
}
