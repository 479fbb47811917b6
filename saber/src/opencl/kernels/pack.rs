//! Puts the second operand of a product or a convolution into the order in which its kernel reads it.

use super::source::{Draft, Request};
use super::step::countable;
use super::walk::{Axis, Frame, axes_of, count, most_axes, starts};
use super::{Entry, Launch};
use crate::{DataType, Geometry, Result};

/// `[matrix, panel, tap, channel, column]`, with zeros to fill the last panel and the last run of channels.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// From `[.., channel, column]`.
    Matrix { panel: usize, depth_run: usize },
    /// From `[column, channel, tap..]`, with a matrix for each group of the columns.
    Filters { panel: usize, depth_run: usize, groups: usize },
    /// From `[column, 1, tap..]`, as one panel.
    Depthwise,
}

pub(super) struct Packer {
    entry: Entry,
    frame: Frame,
    vector: usize,
    order: Order,
}

impl Packer {
    pub fn new(request: &Request<'_>, order: Order) -> Result<Self> {
        let (context, weights) = (request.context, &request.operands[1..2]);
        let draft = Draft::new("packing", vec![weights[0].dtype], DataType::F32, most_axes(weights) + 2, 2);
        let entry = context.compile_plain(&draft, include_str!("cl/pack.cl"))?;
        Ok(Self { entry, frame: draft.frame, vector: context.tuning.vector, order })
    }

    /// The launch, and the bytes that it writes.
    pub fn launch(&self, weights: &Geometry) -> Result<(Launch, usize)> {
        let (frame, mut axes) = (self.frame, axes_of(&weights.shape, [weights]));
        let (matrices, taps, channel, column, panel, depth_run) = match self.order {
            Order::Matrix { panel, depth_run } => {
                let (column, channel) = (axes.remove(axes.len() - 1), axes.remove(axes.len() - 1));
                (axes, Vec::new(), channel, column, panel, depth_run)
            }
            Order::Filters { panel, depth_run, groups } => {
                let column = Axis { size: axes[0].size / groups, ..axes[0].clone() };
                let matrices = vec![Axis::still(groups).with(0, column.stride(0) * column.size as isize)];
                (matrices, axes.split_off(2), axes.remove(1), column, panel, depth_run)
            }
            Order::Depthwise => {
                let panel = axes[0].size.next_multiple_of(self.vector);
                (Vec::new(), axes.split_off(2), axes.remove(1), axes.remove(0), panel, 1)
            }
        };
        let (line, ends) = (
            column.with(frame.coordinate(0), 1),
            frame.with_coordinates([].into_iter().collect(), 1, [channel.size as isize]),
        );
        let channels = Axis { size: channel.size.next_multiple_of(depth_run), ..channel.with(frame.coordinate(1), 1) };
        let vectors = Axis { size: panel / self.vector, ..line.in_pieces(self.vector) };
        let runs = [matrices, vec![line.in_pieces(panel)], taps, vec![channels, vectors]].concat();
        let items = count(&runs);
        let floats = countable(items.saturating_mul(self.vector))? as usize;
        let arguments =
            vec![frame.places(&starts([weights])), frame.places(&ends), frame.walk(runs)?, frame.axis(&line)?];
        Ok((Launch::of_items(&self.entry, items, arguments)?, floats.saturating_mul(size_of::<f32>())))
    }
}
