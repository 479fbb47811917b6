//! Operators that read a tensor between its elements.

mod filter;
mod grid;
mod resize;

use super::table::Domain;

pub use filter::Filter;
pub(super) use grid::{Border, sample};
pub use resize::resize_to;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("AffineGrid", grid::affine_grid);
    table.add("GridSample", grid::grid_sample);
    table.add("Resize", |op| resize::resize(op, op.version() < 11));
    table.add("Upsample", |op| resize::resize(op, true));
}
