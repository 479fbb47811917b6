//! The translation of each operator, by family. A row has the operator's names in Paddle 2 and in Paddle 3.

mod activations;
mod arithmetic;
mod creation;
mod indexing;
mod movement;
mod normalization;
mod quantization;
mod recurrent;
mod reductions;
mod resampling;
mod windows;

use super::Form;
use super::operation::{Operation, Slot, X, Y, constant};

type Table = crate::import::table::Table<Operation>;

pub(super) fn table() -> Table {
    Table::new(&[
        activations::register,
        arithmetic::register,
        creation::register,
        indexing::register,
        movement::register,
        normalization::register,
        quantization::register,
        recurrent::register,
        reductions::register,
        resampling::register,
        windows::register,
    ])
}
