//! Tables of the elements that a sliding window reads, for operators that no windowed primitive covers.

use saber::{DataType, Padding, Pooling, Primitive, Result, Window};

use crate::build::Builder;
use crate::graph::{Dim, Op, Type, Value};

/// Every tap of every window.
pub struct Taps {
    /// The number of taps of a window, then the number of windows along each spatial axis.
    pub dims: Vec<Dim>,
    /// For each spatial axis, where along it the taps fall. The tables broadcast to `dims`.
    pub coordinates: Vec<Value>,
    sizes: Vec<Dim>,
}

impl Taps {
    /// The taps of `window` on an input of these spatial sizes.
    pub fn new(graph: &mut Builder, window: &Window, sizes: &[Dim]) -> Result<Self> {
        let plane = Type::Tensor(DataType::F32, [&[1.into(), 1.into()], sizes].concat());
        let pooled = Op::Compute(Primitive::Pool { window: window.clone(), pooling: Pooling::Max }).infer(&[&plane])?;
        let kernel: Vec<Dim> = window.kernel.iter().map(|&size| size.into()).collect();
        let dims = [&[Dim::product(&kernel)], &pooled.dims()[2..]].concat();
        let numbers = graph.iota(&dims[0], sizes.len())?;
        let coordinates = sizes.iter().enumerate().map(|(axis, size)| {
            let (count, stride, dilation) = (&dims[1 + axis], window.strides[axis], window.dilations[axis]);
            let needed = ((count - 1) * stride + window.span(axis) - size).at_least(0);
            let before = graph.size(match &window.padding {
                Padding::Explicit(amounts) => amounts[axis][0].into(),
                Padding::SameUpper => needed / 2,
                Padding::SameLower => needed.div_ceil(2),
            })?;
            let (windows, inner) =
                (graph.iota(count, sizes.len() - 1 - axis)?, graph.size(Dim::product(&kernel[axis + 1..]))?);
            let reach =
                graph.map([numbers, inner], |[number, inner]| number / inner % window.kernel[axis] * dilation)?;
            graph.map([windows, reach, before], |[window, reach, before]| window * stride + reach - before)
        });
        Ok(Self { coordinates: coordinates.collect::<Result<_>>()?, dims, sizes: sizes.to_vec() })
    }

    /// The position of each tap in the flattened spatial axes, or -1 if it falls outside them.
    pub fn positions(&self, graph: &mut Builder, column_major: bool) -> Result<Value> {
        let mut axes: Vec<_> = self.coordinates.iter().zip(&self.sizes).collect();
        if column_major {
            axes.reverse();
        }
        let start = graph.size(0)?;
        let positions = axes.into_iter().try_fold(start, |outer, (&coordinates, size)| {
            let size = graph.size(size)?;
            graph.map([outer, coordinates, size], |[outer, at, size]| {
                (outer.ge(0) & at.ge(0) & at.lt(size)).select(outer * size + at, -1)
            })
        })?;
        graph.expand(positions, &self.dims[..])
    }
}
