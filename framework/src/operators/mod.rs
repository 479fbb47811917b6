//! The operators of models, each a short lowering to primitives and one row in its family's table.

mod arguments;
mod control;
mod elementwise;
mod indexing;
mod movement;
mod normalization;
mod products;
mod reductions;
mod shapes;
mod table;
mod windows;

pub use table::{HostCall, HostFunction, Operators, Outputs};

/// The families of the default domain.
const STANDARD: &[fn(&mut table::Domain<'_>)] = &[
    control::register,
    elementwise::register,
    indexing::register,
    movement::register,
    normalization::register,
    products::register,
    reductions::register,
    shapes::register,
    windows::register,
];

impl Default for Operators {
    /// The built-in operators.
    fn default() -> Self {
        let mut operators = Self::empty();
        STANDARD.iter().for_each(|register| register(&mut operators.domain("")));
        operators
    }
}
