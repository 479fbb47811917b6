//! How a region of one layout maps onto a region of another, as strided copies.

use saber::{Geometry, Result, Shape, ensure};

use super::Placement;
use super::layout::{LANES, Order};

/// Where the axes of a source go in a target of some layout.
pub(super) struct Route {
    source: Order,
    target: Order,
    /// For each axis of the target, the source's axis. Blocked channels are one axis on both sides.
    axes: Shape,
    /// The shape that the source has in that order.
    shape: Shape,
}

impl Route {
    /// The layouts must have the same letters, unless one has none; the order of the axes then stays.
    pub fn new(source: &Placement, target: Order) -> Result<Self> {
        let shape = source.unblocked_shape();
        let axes: Shape = match (source.order.letters, target.letters) {
            (Some(from), Some(to)) => to.chars().filter_map(|letter| from.find(letter)).collect(),
            _ => (0..shape.len()).collect(),
        };
        let shape: Shape = axes.iter().map(|&axis| shape[axis]).collect();
        Order { blocked: false, ..target }.check(&shape)?;
        Ok(Self { source: source.order, target, axes, shape })
    }

    /// The placement of a whole tensor that holds just the source.
    pub fn destination(&self) -> Result<Placement> {
        match self.shape[..] {
            [n, channels, h, w] if self.target.blocked => {
                let blocks = Placement::dense(self.target, &[n, channels.div_ceil(LANES), h, w, LANES])?;
                Ok(Placement { padding: channels.next_multiple_of(LANES) - channels, ..blocks })
            }
            ref shape => Placement::dense(self.target, shape),
        }
    }

    /// Refuses a region that does not have the source's shape.
    pub fn check(&self, target: &Placement) -> Result<()> {
        let (from, to) = (&self.shape, target.unblocked_shape());
        ensure!(*from == to, Shape, "cannot copy a tensor of shape {from:?} into a region of shape {to:?}");
        Ok(())
    }

    /// Whether every element keeps its index.
    pub fn is_direct(&self) -> bool {
        self.source.blocked == self.target.blocked && self.axes.is_sorted()
    }

    /// Calls `copy` with pairs of geometries, of the source and of the target, that together cover the elements.
    pub fn for_each_piece(
        &self,
        from: &Geometry,
        to: &Geometry,
        copy: &mut dyn FnMut(&Geometry, &Geometry) -> Result<()>,
    ) -> Result<()> {
        let reordered = || from.permuted(self.axes.iter().copied());
        let (from, to, channels) = match (self.source.blocked, self.target.blocked) {
            (true, true) => return copy(from, to),
            (false, false) => return copy(&reordered(), to),
            (false, true) => (in_blocks(reordered()), to.clone(), self.shape[1]),
            (true, false) => {
                let mut as_source: Shape = (0..self.axes.len()).collect();
                as_source.sort_unstable_by_key(|&axis| self.axes[axis]);
                let to = to.permuted(as_source);
                let channels = to.shape[1];
                (from.clone(), in_blocks(to), channels)
            }
        };
        let full_blocks = |blocks: &Geometry| blocks.clone().narrowed(1, 0, channels / LANES);
        let remainder = |blocks: Geometry| blocks.narrowed(1, channels / LANES, 1).narrowed(4, 0, channels % LANES);
        copy(&full_blocks(&from), &full_blocks(&to))?;
        copy(&remainder(from), &remainder(to))
    }
}

/// The lanes of a blocked region that hold no channel, if there are any.
pub(super) fn padding_lanes(placement: &Placement) -> Option<Geometry> {
    let Placement { region, padding, .. } = placement;
    (*padding > 0).then(|| region.clone().narrowed(1, region.shape[1] - 1, 1).narrowed(4, LANES - padding, *padding))
}

/// Splits the channels of `[N, C, H, W]` into blocks. The last block may hang over the end.
fn in_blocks(mut images: Geometry) -> Geometry {
    images.shape[1] = images.shape[1].div_ceil(LANES);
    images.shape.push(LANES);
    images.strides.push(images.strides[1]);
    images.strides[1] *= LANES as isize;
    images
}
