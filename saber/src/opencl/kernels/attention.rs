//! Attention.

use super::product::most_thin_rows;
use super::source::Request;
use super::walk::{Axis, Frame, axes_of, count, starts};
use super::{Entry, Launch, Routine};
use crate::opencl::tuning::{Tile, Tuning};
use crate::{Expr, Geometry, Result};

/// A group sums this many columns of the values, or fewer. Wider values have their scores computed more than once.
const WIDEST_VALUES: usize = 128;

pub(super) struct Attention {
    /// For many queries and for very few, each with the columns of the values that it sums.
    tiles: Vec<((Tile, usize), Entry)>,
    frame: Frame,
}

impl Attention {
    pub fn new(request: &Request<'_>, scores: &Expr, zero_nan: bool) -> Result<Self> {
        let width = request.operands[2].sizes.last().copied().flatten().unwrap_or(WIDEST_VALUES / 2);
        let draft = request.draft(3).epilogue(scores).flag("ZEROES_NAN", zero_nan).include(include_str!("cl/tiles.cl"));
        let tiles = |tuning: &Tuning| {
            let tiles = tuning.attention.map(|tile| tile.limited(tile.across * tile.runs, tuning.group));
            tiles.map(|tile| (tile, width.clamp(1, WIDEST_VALUES).next_multiple_of(tile.across * tuning.vector)))
        };
        let (entries, tuning) = request.context.compile(|tuning| {
            tiles(tuning).iter().fold(draft.clone(), |draft, (tile, columns)| {
                let draft = draft.define("VALUE_RUNS", columns / (tile.across * tuning.vector));
                draft.tiled_entry(include_str!("cl/attention.cl"), tile)
            })
        })?;
        Ok(Self { tiles: tiles(&tuning).into_iter().zip(entries).collect(), frame: draft.frame })
    }
}

impl Routine for Attention {
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>> {
        let (frame, all, rank) = (self.frame, operands.iter().chain([result]), result.rank());
        let matrix = |operand: usize, axis: usize| {
            let geometry: &Geometry = &operands[operand];
            (geometry.shape[geometry.rank() - 2 + axis], geometry.strides[geometry.rank() - 2 + axis])
        };
        let mut axes = axes_of(&[&result.shape[..rank - 1], &[matrix(1, 1).0]].concat(), all.clone());
        let line = axes
            .remove(rank - 1)
            .with(0, 0)
            .with(2, matrix(2, 0).1)
            .with(frame.result(), 0)
            .with(frame.coordinate(0), 1);
        axes[rank - 2] = axes[rank - 2].clone().with(1, 0).with(2, 0);
        let depth = Axis::still(matrix(0, 1).0).with(0, matrix(0, 1).1).with(1, matrix(1, 0).1);
        let width = Axis::still(matrix(2, 1).0).with(2, matrix(2, 1).1).with(frame.result(), result.strides[rank - 1]);
        let width = width.with(frame.coordinate(2), 1);
        // Heads that share their keys and values are more rows of one tile.
        let (rows, mut tiles): (Vec<_>, Vec<_>) =
            axes.into_iter().partition(|axis| axis.stride(1) == 0 && axis.stride(2) == 0);
        let is_thin = count(&rows) <= 2 * most_thin_rows(&self.tiles[1].0.0);
        let ((tile, columns), entry) = &self.tiles[usize::from(is_thin)];
        tiles.extend([
            width.in_pieces(*columns),
            Axis::still(count(&rows)).with(frame.coordinate(1), 1).in_pieces(tile.height()),
        ]);
        let groups = count(&tiles);
        let arguments = vec![
            frame.places(&starts(all)),
            frame.walk(tiles)?,
            frame.walk(rows)?,
            frame.axis(&line)?,
            frame.axis(&depth)?,
            frame.axis(&width)?,
        ];
        Ok(vec![Launch::of_groups(entry, groups, arguments)?])
    }
}
