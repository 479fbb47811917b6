//! Copies between tensors, views, vectors and layouts.

use std::sync::Arc;

use ndarray::ArrayD;
use saber::{Element, Result, device};

use super::route::Route;
use super::store::Store;
use super::transfer::{byte_span, gather, stream_of, transfer};
use super::{Accepts, Any, BorrowedMut, Home, Layout, Memory, MemoryMut, Owned, Placement, Tensor, TensorBase};
use crate::Target;

/// The end of a queued copy. Any access to the tensor waits for it, so it may be dropped.
#[derive(Clone, Debug)]
pub struct Event(Option<device::Event>);

impl Event {
    /// Whether the copy has ended. On a CPU it has when the call that queued it returns.
    pub fn is_done(&self) -> bool {
        self.0.as_ref().is_none_or(|event| event.is_done())
    }

    /// Blocks until the copy has ended.
    pub fn wait(&self) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |event| event.wait())
    }
}

impl<D: Element, M: Memory<Element = D>, T: Target, L: Layout> TensorBase<M, T, L> {
    /// The elements of the region, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<D>> {
        gather(self.memory.read().locate()?, &self.placement)
    }

    /// The region, as an array of the valid shape.
    pub fn to_ndarray(&self) -> Result<ArrayD<D>> {
        Ok(ArrayD::from_shape_vec(self.valid_shape(), self.to_vec()?).expect("the region fills its shape"))
    }

    /// A copy of the region with its axes in the order of another layout.
    ///
    /// ```
    /// use anakin::{Cpu, HW, Tensor, WH};
    ///
    /// let rows = Tensor::<Cpu, i32, HW>::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?;
    /// assert_eq!(rows.to_layout::<WH>()?.data()?, [1, 4, 2, 5, 3, 6]);
    /// # Ok::<(), anakin::Error>(())
    /// ```
    ///
    /// Layouts of other axes do not compile:
    ///
    /// ```compile_fail,E0277
    /// use anakin::{Cpu, HW, NW, Tensor};
    ///
    /// let batch = Tensor::<Cpu, i32, HW>::new().to_layout::<NW>();
    /// ```
    pub fn to_layout<To: Accepts<L>>(&self) -> Result<Tensor<T, D, To>> {
        let mut tensor = Tensor::empty_at(Some(Home::on(self.device())));
        tensor.copy_from(self)?;
        Ok(tensor)
    }
}

impl<D: Element, M: MemoryMut<Element = D>, T: Target, L: Layout> TensorBase<M, T, L> {
    /// Copies the source's region into this region, reordering the axes if the layouts differ.
    ///
    /// A whole tensor takes the source's shape, and allocates only if its storage is too small or shared. A view, or a
    /// tensor that uses only part of its shape, must have the source's shape already.
    ///
    /// ```
    /// use anakin::{Cpu, HW, Tensor, TensorView};
    ///
    /// let column = TensorView::<Cpu, u8, HW>::from_slice([2, 1], &[7, 8])?;
    /// let mut matrix = Tensor::<Cpu, u8, HW>::zeroed([2, 2])?;
    /// matrix.share_sub_buffer_mut([2, 1], [0, 1])?.copy_from(&column)?;
    /// assert_eq!(matrix.data()?, [0, 7, 0, 8]);
    ///
    /// matrix.copy_from(&column)?;
    /// assert_eq!(matrix.shape(), [2, 1]);
    /// # Ok::<(), anakin::Error>(())
    /// ```
    pub fn copy_from<Source: Layout>(
        &mut self,
        source: &TensorBase<impl Memory<Element = D>, impl Target, Source>,
    ) -> Result<()>
    where
        L: Accepts<Source>,
    {
        let route = self.make_room_for(source)?;
        self.receive(&route, source)?.wait()
    }

    /// Queues [`copy_from`](Self::copy_from). The source owns its storage, so a device can go on reading it.
    ///
    /// A copy to or from the host returns before its end if both regions are contiguous in one layout, and a target on
    /// the host owns its storage.
    pub fn async_copy_from<Source: Layout>(&mut self, source: &Tensor<impl Target, D, Source>) -> Result<Event>
    where
        L: Accepts<Source>,
    {
        let route = self.make_room_for(source)?;
        let spans = byte_span::<D>(&source.placement).zip(byte_span::<D>(&self.placement));
        let Some((from, to)) = spans.filter(|_| route.is_direct()) else { return self.receive(&route, source) };
        match (&source.memory.store, self.memory.write()?) {
            (Store::Host(storage), BorrowedMut::Device(block)) => {
                return stream_of(block)?.upload(storage, from, block, to.start).map(|event| Event(Some(event)));
            }
            (Store::Device(block), BorrowedMut::Host(_)) => {
                if let Some(Store::Host(storage)) = self.memory.owned().map(|owned| &mut owned.store) {
                    let download = Arc::new(stream_of(block)?.download(block, from, storage, to.start)?);
                    let event = Event(Some(download.event().clone()));
                    self.memory.owned().into_iter().for_each(|owned| owned.store = Store::Arriving(download.clone()));
                    return Ok(event);
                }
            }
            _ => {}
        }
        self.receive(&route, source)
    }

    /// Takes the source's shape if this is a whole tensor, and else checks it.
    fn make_room_for(
        &mut self,
        source: &TensorBase<impl Memory<Element = D>, impl Target, impl Layout>,
    ) -> Result<Route> {
        let route = Route::new(&source.placement, L::ORDER)?;
        match self.memory.owned() {
            Some(owned) if self.placement.is_whole() => {
                let placement = route.destination()?;
                owned.home = owned.home.or(source.device().filter(|_| !T::IS_HOST).map(Home::Device));
                owned.recycle::<T>(placement.size())?;
                self.placement = placement;
            }
            _ => route.check(&self.placement)?,
        }
        Ok(route)
    }

    fn receive(
        &mut self,
        route: &Route,
        source: &TensorBase<impl Memory<Element = D>, impl Target, impl Layout>,
    ) -> Result<Event> {
        let copied = source.memory.read().locate().and_then(|elements| {
            transfer(route, (elements, &source.placement), (self.memory.write()?, &self.placement))
        });
        // A whole tensor may have new memory of a device by now, with anything in it.
        if let Some(owned) = self.memory.owned().filter(|_| copied.is_err() && self.placement.is_whole()) {
            (*owned, self.placement) = (Owned::empty(owned.home), Placement::trusted(L::ORDER, L::ORDER.empty_shape()));
        }
        copied.map(Event)
    }
}

impl<T: Target, D: Element, L: Layout> Tensor<T, D, L> {
    /// Forgets the layout, with no copy unless [`NCHW_C4`](super::NCHW_C4) has to be unblocked.
    pub fn into_any(self) -> Result<Tensor<T, D, Any>> {
        if L::ORDER.blocked { self.to_layout() } else { self.relabeled() }
    }
}
