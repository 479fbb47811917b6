//! The operators of models, each a short lowering to primitives and one row in its family's table.

mod activations;
mod arguments;
mod attention;
mod casts;
mod constants;
mod control;
mod detection;
mod elementwise;
mod indexing;
mod linger;
mod losses;
mod microsoft;
mod movement;
mod normalization;
mod operands;
mod pools;
mod products;
mod quantization;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod selection;
mod sequences;
mod shapes;
mod signal;
mod strings;
mod table;
mod windows;

pub use arguments::{axes, axis};
pub use detection::suppress_boxes;
pub use normalization::{along_axis, log_softmax};
pub use products::numpy_matmul;
pub use random::Noise;
pub use resampling::{Filter, resize_to};
pub use selection::top_positions;
pub use table::{HostCall, HostFunction, Operators, Outputs};
#[cfg(feature = "train")]
pub(crate) use windows::Phases;

/// The families of the default domain.
const STANDARD: &[fn(&mut table::Domain<'_>)] = &[
    activations::register,
    attention::register,
    casts::register,
    constants::register,
    control::register,
    detection::register,
    elementwise::register,
    indexing::register,
    losses::register,
    movement::register,
    normalization::register,
    pools::register,
    products::register,
    quantization::register,
    random::register,
    recurrent::register,
    reductions::register,
    resampling::register,
    selection::register,
    sequences::register,
    shapes::register,
    signal::register,
    strings::register,
    windows::register,
];

impl Default for Operators {
    /// The built-in operators.
    fn default() -> Self {
        let mut operators = Self::empty();
        STANDARD.iter().for_each(|register| register(&mut operators.domain("")));
        linger::register(&mut operators);
        microsoft::register(&mut operators);
        operators
    }
}
