//! Puts the second operand of a product or a convolution into the order in which its kernel reads it.

use super::source::{Draft, Request, bits_of};
use super::step::countable;
use super::walk::{Axis, Frame, axes_of, count, most_axes, starts};
use super::weights::Weights;
use super::{Entry, Launch};
use crate::device::{Backend, Block, Device, DeviceArray, Stream};
use crate::opencl::Context;
use crate::{Array, DataType, Geometry, Result};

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
    stored: DataType,
}

impl Packer {
    pub fn new(request: &Request<'_>, order: Order) -> Result<Self> {
        let (context, weights) = (request.context, &request.operands[1..2]);
        let (given, stored) =
            (request.weights.map_or(weights[0].dtype, |weights| weights.values.dtype()), request.stored());
        let [from, to] = if given.size() == stored.size() { [bits_of(stored.size()); 2] } else { [given, stored] };
        let draft = Draft::new("packing", vec![from], to, most_axes(weights) + 2, 2);
        let entry = context.compile_plain(&draft, include_str!("cl/pack.cl"))?;
        Ok(Self { entry, frame: draft.frame, vector: context.tuning.vector, order, stored })
    }

    /// Puts constant weights on the device, with their grid after them.
    pub fn pack(&self, context: &'static Context, weights: &Weights) -> Result<Block> {
        let (stream, (launch, bytes)) = (context.shared()?, self.launch(weights.values.view().geometry)?);
        let grid = match (&weights.grid, self.order) {
            (Some(grid), Order::Matrix { panel, .. }) => Some(grid.packed(panel)?),
            _ => None,
        };
        let grid = grid.as_ref().map_or(&[][..], Array::bytes);
        let plain = DeviceArray::upload(&weights.values, Device(context), stream)?;
        let mut packed = context.allocate(bytes + grid.len())?;
        if bytes > 0 {
            let buffers = (&[context.readable(&plain.block, plain.size())?][..], context.writable(&mut packed, bytes)?);
            // Waiting keeps few weights on the host and the device at once, and reports a lack of memory now.
            stream.launch(&launch, 0, buffers, None)?.started()?.wait()?;
        }
        stream.write(grid, &mut packed, bytes).map(|()| packed)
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
        let elements = countable(items.saturating_mul(self.vector))? as usize;
        let arguments =
            vec![frame.places(&starts([weights])), frame.places(&ends), frame.walk(runs)?, frame.axis(&line)?];
        Ok((Launch::of_items(&self.entry, items, arguments)?, elements.saturating_mul(self.stored.size())))
    }
}
