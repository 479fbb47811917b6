//! A constant that is computed when it is read: whole, or a slab at a time from slabs of its inputs.

use std::ops::Range;

use parser::{Source, Weight};
use saber::cpu::Isa;
use saber::{Array, DataType, Primitive, Result, error};

use super::fold::SMALL;
use crate::graph::{Bindings, Kernels, Op, Span, Type, evaluate};

/// An input of up to this many elements, such as a scale for each filter, can be read whole for every slab.
const MOST_READ_AGAIN: usize = 1 << 13;

/// An op on constants.
#[derive(Debug)]
pub(super) struct Fold {
    pub op: Op,
    pub inputs: Vec<Weight>,
}

fn compute(op: &Op, inputs: &[Array], dtype: DataType, shape: &[usize]) -> Result<Array> {
    let large = inputs.iter().any(|input| input.count() > SMALL);
    let kernels = if large { Kernels::Tuned(Isa::detect()) } else { Kernels::Plain };
    evaluate(op, inputs, &Type::fixed(dtype, shape), &Bindings::default(), kernels)
}

/// The axis of a map's `input` that lines up with `axis` of a result of `rank`, unless it is broadcast along that.
fn aligned(input: &Weight, axis: usize, rank: usize) -> Option<usize> {
    (input.shape().len() + axis).checked_sub(rank).filter(|&own| input.shape()[own] > 1)
}

/// A range of any axis.
fn part(input: &Weight, axis: usize, range: Range<usize>) -> Result<Array> {
    if input.slab_axis() == Some(axis) {
        return input.load_slab(range);
    }
    let (mut shape, mut spans) =
        (input.shape().to_vec(), input.shape().iter().map(|&size| Span::new(0, size)).collect::<Vec<_>>());
    (shape[axis], spans[axis]) = (range.len(), Span::new(range.start, range.len()));
    compute(&Op::Slice(spans), &[input.load()?], input.dtype(), &shape)
}

impl Source for Fold {
    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array> {
        compute(&self.op, &self.inputs.iter().map(Weight::load).collect::<Result<Vec<_>>>()?, dtype, shape)
    }

    fn slab_axis(&self, shape: &[usize]) -> Option<usize> {
        let largest = self.inputs.iter().max_by_key(|input| input.count())?;
        let (axis, sizes) = (largest.slab_axis()?, largest.shape());
        match &self.op {
            Op::Transpose(order) => order.iter().position(|&old| old == axis),
            Op::Reshape(_) => {
                let is_same =
                    |new: usize| shape[..new].iter().product::<usize>() == sizes[..axis].iter().product::<usize>();
                (0..shape.len()).find(|&new| shape[new] == sizes[axis] && is_same(new))
            }
            Op::Slice(spans) => {
                let is_inside = spans[axis].check(&sizes[axis].into(), &Bindings::default()).is_ok();
                (spans[axis].step == 1 && is_inside).then_some(axis)
            }
            Op::Concat(_) => self.inputs.iter().all(|input| input.slab_axis() == Some(axis)).then_some(axis),
            Op::Compute(Primitive::Map(_)) => {
                let axis = axis + shape.len() - sizes.len();
                let is_cheap = |input: &Weight| {
                    let own = aligned(input, axis, shape.len());
                    input.count() <= MOST_READ_AGAIN || own.is_some() && own == input.slab_axis()
                };
                self.inputs.iter().all(is_cheap).then_some(axis)
            }
            _ => None,
        }
    }

    fn read_slab(&self, dtype: DataType, shape: &[usize], range: Range<usize>) -> Result<Array> {
        let axis = self.slab_axis(shape).ok_or_else(|| error!(Unsupported, "this constant cannot be read in parts"))?;
        let (mut op, mut shape, mut before) = (self.op.clone(), shape.to_vec(), 0);
        shape[axis] = range.len();
        let read = |input: &Weight| match &mut op {
            Op::Compute(_) => {
                aligned(input, axis, shape.len()).map_or_else(|| input.load(), |own| part(input, own, range.clone()))
            }
            Op::Slice(spans) => {
                let start = std::mem::replace(&mut spans[axis], Span::new(0, range.len())).start.fixed().unwrap_or(0);
                input.load_slab(start + range.start..start + range.end)
            }
            Op::Concat(joined) if *joined == axis => {
                let (first, size) = (before, input.shape()[axis]);
                before += size;
                input.load_slab(range.start.saturating_sub(first).min(size)..range.end.saturating_sub(first).min(size))
            }
            _ => input.load_slab(range.clone()),
        };
        let parts = self.inputs.iter().map(read).collect::<Result<Vec<_>>>()?;
        compute(&op, &parts, dtype, &shape)
    }
}
