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
use saber::{Error, ErrorKind, Result, ensure, error};

use crate::Model;
use crate::storage::Store;

/// How deep subgraphs may nest. Each level is three messages, of the 100 that `prost` follows.
const MAX_NESTING: usize = 30;

/// Older files name no operator set, and mean the first.
const FIRST_IR_WITH_OPSETS: i64 = 3;

fn nested_too_deep() -> Error {
    error!(Limit, "subgraphs or types are nested more than {MAX_NESTING} deep")
}

/// Whether a file starts with an IR version, as exporters write it. Protobuf also allows other orders.
pub(crate) fn recognizes(start: &[u8]) -> bool {
    start.first() == Some(&0x08)
}

/// Reads an ONNX file. Unless it was `recognized`, a failure to decode means another format rather than damage.
pub(crate) fn read(store: Store, recognized: bool, external: External) -> Result<Model> {
    let end = store.len();
    let proto: proto::ModelProto = wire::decode(&store, 0..end).map_err(|error| match error.kind() {
        ErrorKind::Format if recognized => error.within("the ONNX file is cut off or damaged"),
        ErrorKind::Format => error!(Format, "this is not an ONNX file or a saved .anakin model"),
        _ => error,
    })?;
    let predates_opsets = proto.ir_version < FIRST_IR_WITH_OPSETS;
    let mut model = Reader::new(store, end, external).model(proto)?;
    if model.opsets.is_empty() {
        ensure!(predates_opsets, Format, "the model imports no operator set; the file may be cut off");
        model.opsets.insert(String::new(), 1);
    }
    Ok(model)
}

pub use types::element_type;
