//! Where a value's elements lie, as expressions over sizes.
//!
//! Transposes, slices, broadcasts and most reshapes only change a layout, and move nothing.

use saber::{Geometry, Result};

use crate::graph::{Bindings, Dim, Span};

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) buffer: usize,
    pub(super) dims: Vec<Dim>,
    strides: Vec<Dim>,
    offset: Dim,
    /// The axes from the outermost in memory to the innermost.
    pub(super) order: Vec<usize>,
}

impl Layout {
    /// A whole buffer with no gaps, with its axes nested in `order`.
    pub(super) fn packed(buffer: usize, dims: &[Dim], order: Vec<usize>) -> Self {
        let (mut strides, mut stride) = (dims.to_vec(), Dim::from(1));
        for &axis in order.iter().rev() {
            strides[axis] = stride.clone();
            stride = stride * &dims[axis];
        }
        Self { buffer, dims: dims.to_vec(), strides, offset: 0.into(), order }
    }

    pub(super) fn row_major(buffer: usize, dims: &[Dim]) -> Self {
        Self::packed(buffer, dims, (0..dims.len()).collect())
    }

    /// Whether the elements are known to follow each other from the start of the buffer.
    pub(super) fn is_row_major(&self) -> bool {
        let dense = Self::row_major(self.buffer, &self.dims);
        self.offset.is(0)
            && (0..self.dims.len()).all(|axis| self.dims[axis].is(1) || self.strides[axis] == dense.strides[axis])
    }

    pub(super) fn transposed(&self, axes: &[usize]) -> Self {
        let permuted = |list: &[Dim]| axes.iter().map(|&axis| list[axis].clone()).collect();
        let order = self.order.iter().filter_map(|old| axes.iter().position(|axis| axis == old)).collect();
        Self { dims: permuted(&self.dims), strides: permuted(&self.strides), order, ..self.clone() }
    }

    pub(super) fn sliced(&self, spans: &[Span], dims: &[Dim]) -> Self {
        let offset = spans
            .iter()
            .zip(&self.strides)
            .fold(self.offset.clone(), |offset, (span, stride)| offset + &span.start * stride);
        let strides = spans.iter().zip(&self.strides).map(|(span, stride)| stride * span.step).collect();
        Self { dims: dims.to_vec(), strides, offset, ..self.clone() }
    }

    /// The part of sizes `dims` that starts at `starts`.
    pub(super) fn region(&self, starts: impl Iterator<Item = Dim>, dims: &[Dim]) -> Self {
        self.sliced(&starts.zip(dims).map(|(start, size)| Span::new(start, size)).collect::<Vec<_>>(), dims)
    }

    pub(super) fn expanded(&self, dims: &[Dim]) -> Self {
        let added = dims.len() - self.dims.len();
        let kept =
            self.dims.iter().zip(&self.strides).zip(&dims[added..]).map(|((old, stride), new)| match old == new {
                true => stride.clone(),
                false => stride * Dim::from(1).below(old),
            });
        let strides = std::iter::repeat_n(0.into(), added).chain(kept).collect();
        let order = (0..added).chain(self.order.iter().map(|axis| axis + added)).collect();
        Self { dims: dims.to_vec(), strides, order, ..self.clone() }
    }

    /// The same elements under other sizes, if strides can express that.
    ///
    /// Neighbouring axes that are nested with no gap form a run, and each new axis must fall inside one run.
    pub(super) fn reshaped(&self, dims: &[Dim]) -> Option<Self> {
        let old: Vec<_> = (0..self.dims.len()).filter(|&axis| !self.dims[axis].is(1)).collect();
        let mut runs = old.chunk_by(|&outer, &inner| self.strides[outer] == &self.strides[inner] * &self.dims[inner]);
        let (mut strides, mut depths) = (vec![Dim::from(1); dims.len()], vec![0; dims.len()]);
        let (mut run, mut covered) = (runs.next_back(), Dim::from(1));
        for axis in (0..dims.len()).rev() {
            let Some(mut axes) = run else { break };
            let is_full = covered == Dim::product(axes.iter().map(|&axis| &self.dims[axis]));
            if is_full
                && !dims[axis].is(1)
                && let Some(next) = runs.next_back()
            {
                (axes, run, covered) = (next, Some(next), 1.into());
            }
            let innermost = axes[axes.len() - 1];
            strides[axis] = &self.strides[innermost] * &covered;
            depths[axis] = self.order.iter().position(|&axis| axis == innermost)?;
            covered = covered * &dims[axis];
        }
        let mut order: Vec<_> = (0..dims.len()).collect();
        order.sort_by_key(|&axis| depths[axis]);
        runs.next().is_none().then(|| Self { dims: dims.to_vec(), strides, order, ..self.clone() })
    }

    pub(super) fn bind(&self, bindings: &Bindings) -> Result<Geometry> {
        let shape = bindings.shape(&self.dims)?;
        if shape.contains(&0) {
            return Ok(Geometry::dense(&shape));
        }
        let stride =
            |(stride, &size): (&Dim, &usize)| Ok(if size == 1 { 0 } else { stride.evaluate(bindings)? as isize });
        let strides = self.strides.iter().zip(&shape).map(stride).collect::<Result<_>>()?;
        Ok(Geometry { shape, strides, offset: bindings.size(&self.offset)? })
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Dim> {
        self.dims.iter().chain(&self.strides).chain([&self.offset])
    }
}
