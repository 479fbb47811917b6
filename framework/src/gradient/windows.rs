//! The gradients of convolutions and pools, whose spatial sizes must be fixed.

use saber::{DataType, Padding, Pooling, Result, Window, error, for_each_index};

use super::Backward;
use super::movement::add_at;
use crate::build::Builder;
use crate::graph::{Dim, Op, Span, Value};
use crate::operators::Phases;

/// `f32` counts exactly up to this.
const EXACT_IN_F32: usize = 1 << 24;

fn fixed(size: &Dim) -> Result<usize> {
    size.fixed().ok_or_else(|| error!(Unsupported, "the gradient of a window needs an input of fixed spatial sizes"))
}

/// How a window met its input.
struct Sliding<'a> {
    window: &'a Window,
    sizes: Vec<usize>,
    /// The number of windows on each axis.
    counts: Vec<usize>,
}

impl Sliding<'_> {
    /// The padding that the windows reach on each axis.
    fn margins(&self) -> Vec<[usize; 2]> {
        let margin = |(axis, &size): (usize, &usize)| {
            let before = self.window.pads(axis, size)[0];
            [before, self.window.reach(axis, self.counts[axis]).saturating_sub(before + size)]
        };
        self.sizes.iter().enumerate().map(margin).collect()
    }

    /// Adds each of `gradient`, times the weights, to the elements of its window.
    fn spread(&self, graph: &mut Builder, gradient: Value, weights: Value, groups: usize) -> Result<Value> {
        let kept = self.margins().into_iter().zip(&self.sizes).map(|([before, _], &size)| Span::new(before, size));
        let phases = Phases::new(self.window, &graph.dims(gradient)[2..], kept.collect(), fixed)?;
        phases.apply(graph, [gradient, weights], None, groups)
    }

    /// The gradient of the weights is a convolution of the input by `gradient`, in which the batch and the channels
    /// trade places, as do the strides and the dilations.
    fn correlate(&self, graph: &mut Builder, x: Value, gradient: Value, groups: usize) -> Result<Value> {
        let (dims, Window { kernel, strides, dilations, .. }) = (graph.dims(x), self.window);
        let channels = &dims[1] / groups;
        let x = graph.reshape(x, [&[dims[0].clone(), groups.into(), channels.clone()], &dims[2..]].concat())?;
        let x = graph.transpose(x, [2, 1, 0].into_iter().chain(3..=dims.len()).collect::<Vec<_>>())?;
        let x = graph.reshape(x, [&[channels, &dims[0] * groups], &dims[2..]].concat())?;
        let (strides, dilations, padding) = (dilations.clone(), strides.clone(), Padding::Explicit(self.margins()));
        let window = Window { strides, dilations, padding, ..Window::new(&self.counts[..]) };
        let filters = graph.move_axis(gradient, 1, 0)?;
        let sums = graph.conv(x, filters, window, groups)?;
        let sums = graph.move_axis(sums, 1, 0)?;
        (2..).zip(kernel).try_fold(sums, |sums, (axis, &size)| graph.slice(sums, axis, Span::new(0, size)))
    }

    /// The position in its plane of the first tap of each window that equals `largest`.
    fn winners(&self, graph: &mut Builder, x: Value, largest: Value) -> Result<Value> {
        let (Window { kernel, strides, dilations, .. }, margins) = (self.window, self.margins());
        let pitch = |axis: usize| self.sizes[axis + 1..].iter().product::<usize>() as i64;
        let area = self.sizes.iter().product::<usize>();
        let reach = (0..kernel.len()).map(|axis| self.window.reach(axis, self.counts[axis]) * pitch(axis) as usize);
        let is_small = reach.sum::<usize>() <= EXACT_IN_F32;
        let [float, index] = if is_small { [DataType::F32, DataType::I32] } else { [DataType::F64, DataType::I64] };
        let amounts = [[0; 2]; 2].iter().chain(&margins).map(|margin| margin.map(Dim::from)).collect();
        // NaN equals nothing, so the padding never wins.
        let nan = graph.scalar(graph.dtype(x), f64::NAN)?;
        let (padded, planes) = (graph.pad(x, amounts, nan)?, graph.dims(x));
        let mut found = graph.scalar(float, 0)?;
        for_each_index(kernel, |from_end| {
            let start = |axis: usize| (kernel[axis] - 1 - from_end[axis]) * dilations[axis];
            let span = |axis: usize| Span { step: strides[axis] as i64, ..Span::new(start(axis), self.counts[axis]) };
            let spans = planes[..2].iter().map(|size| Span::new(0, size)).chain((0..kernel.len()).map(span));
            let tap = graph.add(Op::Slice(spans.collect()), &[padded])?;
            let offset = (0..kernel.len()).map(|axis| (start(axis) as i64 - margins[axis][0] as i64) * pitch(axis));
            let offset = offset.sum::<i64>();
            let choice =
                graph.map([tap, largest, found], |[tap, y, later]| tap.eq(y).select(later.constant(offset), later));
            choice.map(|choice| found = choice)
        })?;
        let mut corners = graph.scalar(float, 0)?;
        for (axis, &count) in self.counts.iter().enumerate() {
            let (steps, step) = (graph.iota(count, kernel.len() - 1 - axis)?, strides[axis] as i64 * pitch(axis));
            corners = graph.map([corners, steps], |[corner, steps]| corner + steps.cast(float) * step)?;
        }
        graph.map([found, corners], |[found, corner]| (found + corner).min(area.max(1) - 1).cast(index))
    }
}

impl Backward<'_> {
    fn sliding<'a>(self, graph: &Builder, window: &'a Window) -> Result<Sliding<'a>> {
        let spatial = |x: Value| graph.dims(x)[2..].iter().map(fixed).collect::<Result<_>>();
        Ok(Sliding { window, sizes: spatial(self.inputs[0])?, counts: spatial(self.result)? })
    }

    pub(super) fn conv(self, graph: &mut Builder, window: &Window, groups: usize) -> Result<Value> {
        let sliding = self.sliding(graph, window)?;
        match self.wanted {
            0 => sliding.spread(graph, self.gradient, self.inputs[1], groups),
            _ => sliding.correlate(graph, self.inputs[0], self.gradient, groups),
        }
    }

    pub(super) fn pool(self, graph: &mut Builder, window: &Window, pooling: Pooling) -> Result<Value> {
        let (sliding, x) = (self.sliding(graph, window)?, self.input());
        let (dtype, dims) = (graph.dtype(x), graph.dims(x));
        if pooling == Pooling::Max {
            // With the channels last, as convolutions lay them out.
            let rows = |spatial: &[usize]| [dims[0].clone(), spatial.iter().product::<usize>().into(), dims[1].clone()];
            let [winners, gradient] = [sliding.winners(graph, x, self.result)?, self.gradient]
                .map(|x| graph.move_axis(x, 1, dims.len() - 1).and_then(|x| graph.reshape(x, rows(&sliding.counts))));
            let sums = add_at(graph, rows(&sliding.sizes).into(), &[1], gradient?, &[winners?])?;
            let sums = graph.reshape(sums, [&dims[..1], &dims[2..], &dims[1..2]].concat())?;
            return graph.move_axis(sums, dims.len() - 1, 1);
        }
        // A pool of ones tells what each window divides by.
        let ones = graph.full(dtype, [&[1.into(), 1.into()], &dims[2..]].concat(), 1)?;
        let (pooled, taps) =
            (graph.pool(ones, window.clone(), pooling)?, graph.pool(ones, window.clone(), Pooling::Sum)?);
        let factors = graph.map([pooled, taps], |[pooled, taps]| taps.gt(0).select(pooled / taps, 0))?;
        let shares = graph.map([self.gradient, factors], |[g, factor]| g * factor)?;
        let filters = [dims[1].clone(), 1.into()].into_iter().chain(window.kernel.iter().map(|&size| size.into()));
        let filters = graph.full(dtype, filters.collect::<Vec<_>>(), 1)?;
        sliding.spread(graph, shares, filters, fixed(&dims[1])?)
    }
}
