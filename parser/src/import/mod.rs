//! Models of other frameworks. Caffe's layers and Paddle's operators are translated to ONNX's.

mod assembly;
mod caffe;
mod companion;
mod foreign;
mod onnx;
mod paddle;
mod settings;
mod table;
mod value;
mod vocabulary;

use saber::Result;

use crate::Model;
use crate::onnx::External;
use crate::storage::Store;

/// Enough of a file's start to tell its format.
const TELLING_BYTES: u64 = 64;

/// What is known of a file before it is decoded.
struct Clues {
    /// In lower case. Empty for bytes in memory.
    name: String,
    start: Vec<u8>,
}

impl Clues {
    /// The start of the first field's contents, if the file is a protobuf message that opens with its field 1.
    fn first_message(&self) -> Option<&[u8]> {
        let mut rest = self.start.strip_prefix(b"\x0a")?;
        prost::encoding::decode_varint(&mut rest).ok().map(|_| rest)
    }
}

pub(crate) fn read(store: Store, external: External) -> Result<Model> {
    let name = if let External::Beside(path) = external { path.file_name() } else { None };
    let name = name.unwrap_or_default().to_string_lossy().to_lowercase();
    let clues = Clues { name, start: store.read(0..store.len().min(TELLING_BYTES))? };
    if clues.name.ends_with(".prototxt") {
        return caffe::read(&store, &companion::open(&external, "caffemodel")?);
    }
    if caffe::recognizes(&clues, &store) {
        return caffe::read(&companion::open(&external, "prototxt")?, &store);
    }
    foreign::refuse(&clues)?;
    match paddle::recognize(&clues) {
        Some(form) => paddle::read(form, &store, || companion::open(&external, "pdiparams")),
        None => onnx::read(store, onnx::recognizes(&clues.start), external),
    }
}
