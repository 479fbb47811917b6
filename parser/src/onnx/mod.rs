//! The ONNX format, whose messages the saved format and `.pb` tensor files use too.

mod external;
pub(crate) mod proto;
mod read_graph;
mod read_tensor;
mod sparse;
mod types;
pub(crate) mod wire;
pub(crate) mod write;

pub(crate) use external::{External, saved_place};
pub(crate) use read_tensor::Reader;
use saber::{Error, error};

/// How deep subgraphs may nest. Each level is three messages, of the 100 that `prost` follows.
const MAX_NESTING: usize = 30;

fn nested_too_deep() -> Error {
    error!(Limit, "subgraphs or types are nested more than {MAX_NESTING} deep")
}

#[cfg(feature = "import")]
pub(crate) use types::code as type_code;
pub use types::element_type;
