//! A value that one run gives and the next one takes. It changes hands, and is not copied.

use std::sync::OnceLock;

use saber::{Array, Buffer, DataType, Datum, Geometry, Result, Shape, Store, View, ViewMut};

use super::{Argument, Feed, Runner, Slot};
use crate::graph::axis_first;

/// The bytes of the smallest page.
const PAGE: usize = 4096;

/// The state between an output and an input. A clone shares the elements until one side goes on.
#[derive(Clone)]
pub struct Carry {
    /// The positions of the input and of the output.
    pub positions: [usize; 2],
    keeps_first: bool,
    /// The axis that is stored first, as the program takes and gives it.
    axis: usize,
    slot: Slot,
    /// Whether a run or the user has given it since it was reset.
    is_given: bool,
    /// The stored shape at the start of a run.
    before: Shape,
    /// A copy with the model's own order of axes, once somebody has asked for it.
    shown: OnceLock<Slot>,
}

impl Carry {
    /// One that is yet to be [reset](Self::reset).
    pub fn new(positions: [usize; 2], keeps_first: bool, axis: usize) -> Self {
        let (slot, before, shown) = Default::default();
        Self { positions, keeps_first, axis, slot, is_given: false, before, shown }
    }

    /// The input of a run, unless the runner has it on loan.
    pub fn stored(&self) -> &Slot {
        &self.slot
    }

    /// The element type and the shape, in the model's order.
    pub fn form(&self) -> Result<(DataType, Shape), &Datum> {
        let (dtype, stored) = Argument::Slot(&self.slot).form()?;
        let shown = || axis_first(stored.len(), self.axis)[1].iter().map(|&axis| stored[axis]).collect();
        Ok((dtype, if self.axis == 0 { stored.into() } else { shown() }))
    }

    /// A shape of the input, in the order in which it is stored.
    pub fn stored_shape(&self, shape: &[usize]) -> Shape {
        axis_first(shape.len(), self.axis)[0].iter().map(|&axis| shape[axis]).collect()
    }

    /// The value, in the model's order.
    pub fn get(&self) -> Result<&Slot> {
        if self.axis == 0 {
            return Ok(&self.slot);
        }
        if let Some(shown) = self.shown.get() {
            return Ok(shown);
        }
        let (array, mut shown) = (self.slot.on_host(None)?.tensor()?, Slot::default());
        transpose(array.view(), &axis_first(array.shape().len(), self.axis)[1], &mut shown)?;
        Ok(self.shown.get_or_init(|| shown))
    }

    /// Copies a tensor of the input's rank.
    pub fn set(&mut self, feed: Feed<'_>) -> Result<()> {
        let (dtype, shape, elements) = feed.tensor()?;
        if self.axis == 0 {
            Argument::Host(feed).copy_to(&mut self.slot)?;
        } else {
            let view = View { dtype, geometry: &Geometry::dense(shape), bytes: elements.bytes() };
            transpose(view, &axis_first(shape.len(), self.axis)[0], &mut self.slot)?;
        }
        (self.is_given, self.shown) = (true, OnceLock::new());
        Ok(())
    }

    /// Makes it zeros, in the memory that it has.
    pub fn reset(&mut self, dtype: DataType, shape: &[usize]) -> Result<()> {
        let stored = self.stored_shape(shape);
        self.slot.recycle(dtype, &stored)?.bytes_mut()?.fill(0);
        (self.is_given, self.shown) = (false, OnceLock::new());
        Ok(())
    }

    /// Makes position `order[i]` of `axis` its position `i`. All must lie inside that axis.
    pub fn reorder(&mut self, axis: usize, order: &[usize]) -> Result<()> {
        let old = self.slot.on_host(None)?.tensor()?;
        let (axis, mut shape) = (axis_first(old.shape().len(), self.axis)[1][axis], Shape::from(old.shape()));
        shape[axis] = order.len();
        let mut new = Array::zeroed(old.dtype(), &shape)?;
        for (to, &from) in order.iter().enumerate().filter(|_| !shape.contains(&0)) {
            let (source, target) = (old.view(), new.view_mut()?);
            let parts =
                [(source.geometry, from), (target.geometry, to)].map(|(all, at)| all.clone().narrowed(axis, at, 1));
            saber::copy(View { geometry: &parts[0], ..source }, ViewMut { geometry: &parts[1], ..target })?;
        }
        self.shown.take();
        // The old memory has room to grow in.
        Argument::Host(Feed::Datum(&new.into())).copy_to(&mut self.slot)
    }

    /// Comes before a run. A program that extends the state in place gets it on loan.
    pub fn lend(&mut self, runner: &mut Runner) {
        self.shown.take();
        if runner.program.loans[self.positions[0]].is_some() {
            self.before = Argument::Slot(&self.slot).form().map(|form| form.1.into()).unwrap_or_default();
            self.slot.is_lent = true;
            runner.swap_loan(self.positions[0], &mut self.slot);
        }
    }

    /// Comes after a run, however that ended. Unless the stream `advances`, the state is as it was before.
    pub fn settle(&mut self, runner: &mut Runner, advances: bool) {
        let [input, output] = self.positions;
        let has_moved = runner.swap_loan(input, &mut self.slot) && !std::mem::take(&mut self.slot.is_lent);
        let advances = advances && !(self.keeps_first && self.is_given);
        if has_moved || advances {
            runner.swap_output(output, &mut self.slot);
        }
        if has_moved && !advances {
            self.slot.resize(&self.before).expect("a shorter shape needs no memory");
        }
        (self.slot.is_lent, self.is_given) = (false, self.is_given || advances);
    }

    /// Makes its memory its own, with every page in place, as a run is going to write there.
    pub fn touch(&mut self) -> Result<()> {
        let bytes = self.slot.host_array().map(Array::bytes_mut).transpose()?.unwrap_or_default();
        bytes.iter_mut().step_by(PAGE).for_each(|byte| *byte = std::hint::black_box(*byte));
        Ok(())
    }

    /// Gives up the memory that the value does not fill, if there is memory to move it to.
    pub fn trim(&mut self) {
        self.shown.take();
        if let Some(array) = self.slot.host_array().filter(|array| array.capacity() > array.bytes().len())
            && let Ok(buffer) = Buffer::zeroed(array.bytes().len())
        {
            array.move_to(buffer);
        }
    }

    /// The bytes that it holds.
    pub fn bytes(&self) -> usize {
        self.slot.capacity() + self.shown.get().map_or(0, Slot::capacity)
    }

    /// Moves to `store`, between [`Runner::reserve`] and [`Runner::move_into`]. The state and the output trade places,
    /// so both get room for the larger of that output and an input of `bytes`.
    pub fn move_into(&mut self, runner: &mut Runner, store: &Store, bytes: usize) -> Result<()> {
        let output = &mut runner.slots[runner.program.outputs[self.positions[1]]];
        let bytes = bytes.max(output.capacity()).max(self.slot.capacity());
        output.array_mut().move_to(Buffer::zeroed(bytes)?);
        self.slot.move_into(store, bytes)
    }
}

fn transpose(from: View<'_>, order: &[usize], to: &mut Slot) -> Result<()> {
    let geometry = &from.geometry.permuted(order.iter().copied());
    saber::copy(View { geometry, ..from }, to.recycle(from.dtype, &geometry.shape)?.view_mut()?)
}
