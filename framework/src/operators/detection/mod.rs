//! The operators of object detectors, whose work depends on the boxes that they are given.

mod regions;
mod suppression;

use super::table::Domain;

pub use suppression::suppress_boxes;

pub(super) fn register(table: &mut Domain<'_>) {
    regions::register(table);
    suppression::register(table);
}
