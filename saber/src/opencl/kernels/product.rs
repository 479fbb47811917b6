//! Matrix products and convolutions, which share one kernel.

use super::pack::{Order, Packer};
use super::source::Request;
use super::walk::{Axis, Frame, Places, axes_of, count, starts};
use super::window::Image;
use super::{Entry, Launch, Routine};
use crate::opencl::tuning::{Tile, Tuning};
use crate::{Arithmetic, DataType, Expr, Geometry, Padding, Primitive, Quantized, Result, Window};

/// The most columns of a panel, and so of a tile.
const WIDEST_PANEL: usize = 64;
/// A tile is large enough when it gives each compute unit this many groups, which hide each other's waits.
const GROUPS_PER_UNIT: usize = 2;

/// The rows up to which the thin tile is used. Each further one of its tiles reads all the weights again.
pub(super) fn most_thin_rows(thin: &Tile) -> usize {
    4 * thin.rows
}

pub(super) struct Product {
    /// As [`Tuning::products`], then the thin one.
    tiles: Vec<(Tile, Entry)>,
    frame: Frame,
    packer: Packer,
    tuning: Tuning,
    panel: usize,
    compute_units: usize,
    /// The window and the groups of a convolution.
    conv: Option<(Window, usize)>,
}

/// A product's axes. The second operand has strides only along the matrices, and counts them in whole matrices.
struct Axes {
    matrices: Vec<Axis>,
    rows: Vec<Axis>,
    column: Axis,
    taps: Vec<Axis>,
    channel: Axis,
    start: Places,
    ends: Places,
}

impl Product {
    pub fn new(request: &Request<'_>, epilogue: &Expr, arithmetic: Arithmetic) -> Result<Self> {
        let (context, sizes) = (request.context, &request.operands[1].sizes);
        let (conv, columns) = match request.primitive {
            Primitive::Conv { window, groups, .. } => {
                (Some((window.clone(), *groups)), sizes[0].and_then(|filters| filters.checked_div(*groups)))
            }
            _ => (None, sizes[sizes.len() - 1]),
        };
        let (vector, depth_run) = (context.tuning.vector, context.tuning.depth_run());
        let panel = columns.map_or(WIDEST_PANEL, |columns| columns.next_power_of_two().clamp(16, WIDEST_PANEL));
        let is_padded = |window: &Window| window.padding != Padding::Explicit(vec![[0, 0]; window.kernel.len()]);
        let image_axes =
            conv.as_ref().filter(|(window, _)| is_padded(window)).map_or(0, |(window, _)| window.kernel.len());
        let mut draft = request.draft(2 + image_axes).weights(request.stored());
        // No walk of a convolution has the axis of the channels.
        draft.frame.axes -= usize::from(conv.is_some());
        let grid = request.weights.and_then(|weights| weights.grid.as_ref());
        if let Some(grid) = grid {
            draft = grid.describe(draft);
        }
        let has_halves =
            arithmetic == Arithmetic::Halves && context.abilities.has_halves && request.stored() == DataType::F16;
        let draft = draft
            .epilogue(epilogue)
            .flag("HAS_TAPS", conv.is_some())
            .define("PANEL", panel)
            .define("LEAST_TRUSTED", format!("{:e}f", Arithmetic::LEAST_IN_HALVES))
            .define("DEPTH_RUN", depth_run)
            .include(include_str!("cl/tiles.cl"))
            .include(include_str!("cl/panels.cl"))
            .include(if has_halves { include_str!("cl/halves.cl") } else { "" });
        let tiles = |tuning: &Tuning| -> Vec<_> {
            tuning
                .products
                .iter()
                .chain([&tuning.thin_product])
                .map(|tile| tile.limited(panel / vector, tuning.group))
                .collect()
        };
        let (entries, tuning) = context.compile(|tuning| {
            tiles(tuning).iter().enumerate().fold(draft.clone(), |draft, (number, tile)| {
                // The thin tile waits for its weights, so it would lose accuracy for no speed.
                let in_halves = has_halves && number < tuning.products.len();
                let burst = if in_halves {
                    Arithmetic::HALVES_IN_BURST
                } else {
                    grid.map_or(depth_run, |_| Quantized::ROWS_IN_STEP)
                };
                draft
                    .flag("IN_HALVES", in_halves)
                    .define("FACTOR", if in_halves { "half" } else { "WIDE" })
                    .define("BURST", burst / depth_run)
                    .tiled_entry(include_str!("cl/product.cl"), tile)
            })
        })?;
        let order = conv.as_ref().map_or(Order::Matrix { panel, depth_run }, |&(_, groups)| Order::Filters {
            panel,
            depth_run,
            groups,
        });
        Ok(Self {
            tiles: tiles(&tuning).into_iter().zip(entries).collect(),
            frame: draft.frame,
            packer: Packer::new(request, order)?,
            tuning,
            panel,
            compute_units: context.info.compute_units,
            conv,
        })
    }

    fn of_matmul(&self, operands: &[Geometry], result: &Geometry) -> Axes {
        let (left, rank) = (&operands[0], operands[0].rank());
        let matrices = Geometry::dense(&[&operands[1].shape[..operands[1].rank() - 2], &[1, 1]].concat());
        let all = [left, &matrices].into_iter().chain(&operands[2..]).chain([result]);
        let mut axes = axes_of(&result.shape, all.clone());
        let column = axes.remove(axes.len() - 1).with(0, 0);
        // Matrices that share their second operand are more rows of one product.
        let (matrices, rows) = axes.into_iter().partition(|axis| axis.stride(1) != 0);
        let channel = Axis::still(left.shape[rank - 1]).with(0, left.strides[rank - 1]);
        Axes { matrices, rows, column, taps: Vec::new(), channel, start: starts(all), ends: Places::new() }
    }

    fn of_conv(&self, window: &Window, groups: usize, operands: &[Geometry], result: &Geometry) -> Axes {
        let (x, nothing) = (&operands[0], Geometry::default());
        let all = [x, &nothing].into_iter().chain(&operands[2..]).chain([result]);
        let mut rows = axes_of(&result.shape, all.clone());
        let image = Image::new(window, x, self.frame, 2, &mut rows[2..], starts(all));
        let column = Axis { size: result.shape[1] / groups, ..rows.remove(1).with(0, 0) };
        let channel = Axis::still(x.shape[1] / groups).with(0, x.strides[1]);
        let group = Axis { size: groups, ..column.in_pieces(column.size) };
        let matrices = vec![group.with(0, x.strides[1] * channel.size as isize).with(1, 1)];
        Axes { matrices, rows, column, taps: image.taps, channel, start: image.start, ends: image.ends }
    }

    /// The largest tile that fills the device, and wastes less than half of itself.
    fn choose(&self, matrices: usize, rows: usize, columns: usize) -> &(Tile, Entry) {
        let (thin, others) = self.tiles.split_last().expect("there is a thin tile");
        let groups = |tile: &Tile| matrices * rows.div_ceil(tile.height()) * columns.div_ceil(self.width(tile));
        let fills = |(tile, _): &&(Tile, Entry)| {
            tile.height() <= 2 * rows && groups(tile) >= GROUPS_PER_UNIT * self.compute_units
        };
        if rows <= most_thin_rows(&thin.0) {
            thin
        } else {
            others.iter().find(fills).unwrap_or(&others[others.len() - 1])
        }
    }

    fn width(&self, tile: &Tile) -> usize {
        tile.across * tile.runs * self.tuning.vector
    }
}

impl Routine for Product {
    fn packer(&self) -> Option<&Packer> {
        Some(&self.packer)
    }

    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let Axes { matrices, rows, column, taps, channel, start, ends } = match &self.conv {
            Some((window, groups)) => self.of_conv(window, *groups, operands, result),
            None => self.of_matmul(operands, result),
        };
        let (frame, depth_run) = (self.frame, self.tuning.depth_run());
        let (line, steps) = (column.with(frame.coordinate(0), 1), Axis::still(channel.size.div_ceil(depth_run)));
        let matrix = (count(&taps) * steps.size * depth_run * line.size.next_multiple_of(self.panel)) as isize;
        let (tile, entry) = self.choose(count(&matrices), count(&rows), line.size);
        let down = Axis::still(count(&rows)).with(frame.coordinate(1), 1).in_pieces(tile.height());
        let across = line.in_pieces(self.width(tile));
        // Neighbouring groups share the larger operand, so that it is read from memory once.
        let plane = if count(&rows) > line.size { [down, across] } else { [across, down] };
        let tiles: Vec<_> =
            matrices.into_iter().map(|axis| axis.clone().with(1, axis.stride(1) * matrix)).chain(plane).collect();
        let groups = count(&tiles);
        let mut arguments = vec![
            frame.places(&start),
            frame.places(&ends),
            frame.walk(tiles)?,
            frame.walk(rows)?,
            frame.axis(&line)?,
            frame.axis(&channel)?,
            frame.axis(&steps)?,
        ];
        // Without them, a matrix product has room for the operands of a quantized layer in 1,024 bytes.
        if self.conv.is_some() {
            arguments.push(frame.walk(taps)?);
        }
        Ok(vec![Launch::of_groups(entry, groups, arguments)?])
    }
}
