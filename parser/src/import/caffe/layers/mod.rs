//! The translation of each layer, by family.

mod detection;
mod elementwise;
mod movement;
mod normalization;
mod windows;

use super::layer::Layer;

type Table = crate::import::table::Table<Layer>;

pub(super) fn table() -> Table {
    Table::new(&[
        detection::register,
        elementwise::register,
        movement::register,
        normalization::register,
        windows::register,
    ])
}
