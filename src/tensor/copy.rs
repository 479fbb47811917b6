//! Copies between tensors, views, vectors and layouts.

use ndarray::ArrayD;
use saber::{Element, Geometry, Result, copy_elements, error};

use super::route::{Route, padding_lanes};
use super::{Accepts, Any, Borrowed, BorrowedMut, Layout, Memory, MemoryMut, Placement, Tensor, TensorBase};
use crate::Target;

/// The end of a queued copy. Any access to the tensor waits for it, so it may be dropped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {}

impl Event {
    /// Whether the copy has ended. On a CPU it has when the call that queued it returns.
    pub fn is_done(&self) -> bool {
        true
    }

    /// Blocks until the copy has ended.
    pub fn wait(&self) -> Result<()> {
        Ok(())
    }
}

impl<D: Element, M: Memory<Element = D>, T: Target, L: Layout> TensorBase<M, T, L> {
    /// The elements of the region, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<D>> {
        gather(self.memory.read(), &self.placement)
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
        let mut tensor = Tensor::new();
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
        let route = Route::new(&source.placement, L::ORDER)?;
        match self.memory.owned() {
            Some(owned) if self.placement.is_whole() => {
                let placement = route.destination()?;
                owned.recycle(placement.size())?;
                self.placement = placement;
            }
            _ => route.check(&self.placement)?,
        }
        transfer(&route, source.memory.read(), &source.placement, self.memory.write()?, &self.placement)
    }

    /// Queues [`copy_from`](Self::copy_from). The source owns its storage, so a device can go on reading it.
    pub fn async_copy_from<Source: Layout>(&mut self, source: &Tensor<impl Target, D, Source>) -> Result<Event>
    where
        L: Accepts<Source>,
    {
        self.copy_from(source).map(|()| Event {})
    }
}

impl<T: Target, D: Element, L: Layout> Tensor<T, D, L> {
    /// Forgets the layout, with no copy unless [`NCHW_C4`](super::NCHW_C4) has to be unblocked.
    pub fn into_any(self) -> Result<Tensor<T, D, Any>> {
        if L::ORDER.blocked { self.to_layout() } else { self.relabeled() }
    }
}

fn transfer<D: Element>(
    route: &Route,
    source: Borrowed<'_, D>,
    from: &Placement,
    target: BorrowedMut<'_, D>,
    to: &Placement,
) -> Result<()> {
    match (source, target) {
        (source, target) if route.is_direct() => assign(source, from, target, to),
        (Borrowed::Run(source), BorrowedMut::Run(target)) => {
            route.for_each_piece(&from.region, &to.region, &mut |from, to| copy_elements(source, from, target, to))?;
            let Some(lanes) = padding_lanes(to) else { return Ok(()) };
            copy_elements(&[D::default()], &Geometry::default().broadcast(&lanes.shape)?, target, &lanes)
        }
        // A geometry cannot address scattered elements, so they change layout by way of packed copies.
        (source, target) => {
            let (gathered, mut staged) = (gather(source, from)?, defaults(to.region.count())?);
            transfer(route, Borrowed::Run(&gathered), &from.packed(), BorrowedMut::Run(&mut staged), &to.packed())?;
            assign(Borrowed::Run(&staged), &to.packed(), target, to)
        }
    }
}

/// Copies between two regions of one shape.
fn assign<D: Element>(
    source: Borrowed<'_, D>,
    from: &Placement,
    target: BorrowedMut<'_, D>,
    to: &Placement,
) -> Result<()> {
    match (source, target) {
        (Borrowed::Run(source), BorrowedMut::Run(target)) => copy_elements(source, &from.region, target, &to.region)?,
        (source, target) => target.into_array(to).assign(&source.into_array(from)),
    }
    Ok(())
}

fn gather<D: Element>(source: Borrowed<'_, D>, from: &Placement) -> Result<Vec<D>> {
    let mut values = defaults(from.region.count())?;
    assign(source, from, BorrowedMut::Run(&mut values), &from.packed())?;
    Ok(values)
}

fn defaults<D: Element>(count: usize) -> Result<Vec<D>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| error!(Limit, "cannot allocate {count} of {}", D::DATA_TYPE))?;
    values.resize(count, D::default());
    Ok(values)
}
