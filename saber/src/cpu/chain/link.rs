//! One layer of a chain: which rows of its operands a band of its result depends on.

use std::ops::Range;

use crate::cpu::{Job, Kernel};
use crate::{DataType, Geometry, Padding, Primitive, Reduction, Window};

/// A job among those before and after it. Positions count in one list of links.
pub struct Link {
    /// The work.
    pub job: Job,
    /// For each operand, the link that writes the memory which it lies in, if no other link does.
    pub sources: Vec<Option<usize>>,
    /// The last link that reads the result; `usize::MAX` if anything else needs it.
    pub last_reader: usize,
}

/// Whether a kernel with a result of this rank is tuned work on a batch of images, each by itself.
pub fn can_link(kernel: &Kernel, rank: usize) -> bool {
    let is_local = match &kernel.primitive {
        Primitive::Conv { .. } => kernel.weights.is_some(),
        Primitive::Pool { .. } | Primitive::Map(_) => true,
        Primitive::Reduce { reduction, axes } => !axes.contains(&0) && *reduction != Reduction::Product,
        _ => false,
    };
    let is_tuned = kernel.is_float && matches!(kernel.result_type, DataType::F32 | DataType::U8 | DataType::I8);
    is_local && is_tuned && rank == 4
}

impl Link {
    /// Whether the job can be in a chain, which an empty one cannot.
    pub(super) fn is_per_image(&self) -> bool {
        let Job { kernel, operands, result } = &self.job;
        can_link(kernel, result.rank()) && operands.iter().chain([result]).all(|geometry| geometry.count() > 0)
    }

    /// The position in a chain from `first` on of the link that gives an operand.
    pub(super) fn inner_source(&self, operand: usize, first: usize) -> Option<usize> {
        self.sources.get(operand).copied()??.checked_sub(first)
    }

    fn window(&self) -> Option<&Window> {
        match &self.job.kernel.primitive {
            Primitive::Conv { window, .. } | Primitive::Pool { window, .. } => Some(window),
            _ => None,
        }
    }

    /// The operand's axis that lines up with the result's `axis`, unless it is broadcast along that.
    fn axis(&self, operand: usize, axis: usize) -> Option<usize> {
        let geometry = &self.job.operands[operand];
        (geometry.rank() + axis)
            .checked_sub(4)
            .filter(|&own| geometry.shape[own] > 1 && !self.job.kernel.has_packed(operand))
    }

    /// The operand's rows, or 1 if it is the same for each.
    pub(super) fn height(&self, operand: usize) -> usize {
        self.axis(operand, 2).map_or(1, |axis| self.job.operands[operand].shape[axis])
    }

    pub(super) fn image_stride(&self, operand: usize) -> isize {
        self.axis(operand, 0).map_or(0, |axis| self.job.operands[operand].strides[axis])
    }

    /// The rows that the windows of `rows` reach, counted from the start of the padding, and that padding.
    fn reach(&self, window: &Window, rows: &Range<usize>) -> (Range<usize>, [usize; 2]) {
        (rows.start * window.strides[0]..window.reach(0, rows.end), window.pads(0, self.height(0)))
    }

    /// The rows of an operand that `rows` of the result depend on.
    pub(super) fn rows_read(&self, operand: usize, rows: &Range<usize>) -> Range<usize> {
        let height = self.height(operand);
        match self.window().filter(|_| operand == 0) {
            Some(window) => {
                let (reach, [before, _]) = self.reach(window, rows);
                reach.start.saturating_sub(before)..reach.end.saturating_sub(before).min(height)
            }
            None if height == self.job.result.shape[2] => rows.clone(),
            None => 0..height,
        }
    }

    /// Those rows of the operand's first image.
    pub(super) fn band_of(&self, operand: usize, rows: Range<usize>) -> Geometry {
        let parts =
            [(0, 0..1), (2, rows)].into_iter().filter_map(|(axis, part)| Some((self.axis(operand, axis)?, part)));
        parts.fold(self.job.operands[operand].clone(), |band, (axis, part)| band.narrowed(axis, part.start, part.len()))
    }

    /// The primitive that gives `rows` from the rows that they depend on: only the image's own edges are padded.
    pub(super) fn primitive_for(&self, rows: &Range<usize>) -> Primitive {
        let mut primitive = self.job.kernel.primitive.clone();
        if let Primitive::Conv { window, .. } | Primitive::Pool { window, .. } = &mut primitive {
            let (reach, [before, after]) = self.reach(window, rows);
            let own =
                [before.saturating_sub(reach.start), reach.end.saturating_sub(before + self.height(0)).min(after)];
            window.padding = Padding::Explicit(vec![own, window.pads(1, self.job.operands[0].shape[3])]);
        }
        primitive
    }
}

/// The rows that each link of a chain must give for `rows` of the last one; `None` if the links are no chain.
/// Each works per image, and the first is at position `first` of its list.
pub(super) fn rows_of_each(chain: &[&Link], first: usize, rows: Range<usize>) -> Option<Vec<Range<usize>>> {
    let mut needed = vec![None; chain.len()];
    needed[chain.len() - 1] = Some(rows);
    for (number, link) in chain.iter().enumerate().rev() {
        let stays_inside = number + 1 == chain.len() || link.last_reader < first + chain.len();
        let rows = needed[number].clone().filter(|_| stays_inside)?;
        (link.job.result.shape[0] == chain[0].job.result.shape[0]).then_some(())?;
        for operand in 0..link.job.operands.len() {
            let read = Some(link.rows_read(operand, &rows)).filter(|read| !read.is_empty())?;
            if let Some(source) = link.inner_source(operand, first) {
                (source < number
                    && link.job.dtype(operand) == chain[source].job.kernel.result_type
                    && chain[source].job.result == link.job.operands[operand])
                    .then_some(())?;
                let known: &mut Range<usize> = needed[source].get_or_insert(read.clone());
                *known = known.start.min(read.start)..known.end.max(read.end);
            }
        }
    }
    needed.into_iter().collect()
}
