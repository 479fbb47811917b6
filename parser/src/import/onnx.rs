//! ONNX files.

use saber::{ErrorKind, Result, ensure, error};

use crate::Model;
use crate::onnx::{External, Reader, proto, wire};
use crate::storage::Store;

/// Older files name no operator set, and mean the first.
const FIRST_IR_WITH_OPSETS: i64 = 3;

/// Whether a file starts with an IR version, as exporters write it. Protobuf also allows other orders.
pub(super) fn recognizes(start: &[u8]) -> bool {
    start.first() == Some(&0x08)
}

/// Reads an ONNX file. Unless it was `recognized`, a failure to decode means another format rather than damage.
pub(super) fn read(store: Store, recognized: bool, external: External) -> Result<Model> {
    let end = store.len();
    let proto: proto::ModelProto = wire::decode(&store, 0..end).map_err(|error| match error.kind() {
        ErrorKind::Format if recognized => error.within("the ONNX file is cut off or damaged"),
        ErrorKind::Format => error!(Format, "this is not an ONNX file, nor a Caffe, Paddle or saved .anakin model"),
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
