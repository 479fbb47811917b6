//! Opens a model and tells its format by its content.

use std::path::Path;

use saber::{Context, Result, ensure};

use crate::onnx::{self, External};
use crate::storage::Store;
use crate::{Bytes, Model, saved};

/// Gives the contents of an external data file, by the location that the model names.
pub type Resolver<'a> = dyn Fn(&str) -> std::io::Result<Bytes> + 'a;

const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Reads an ONNX or saved model. Its large weights stay in their files, which it holds open.
pub fn load(path: &Path) -> Result<Model> {
    Store::open(path).and_then(|store| read(store, External::Beside(path))).within(|| path.display())
}

/// Reads an ONNX or saved model from bytes of any alignment, which its large weights keep sharing.
///
/// No file is read: external data comes from `resolver`, and is an error without one.
pub fn load_bytes(bytes: Bytes, resolver: Option<&Resolver<'_>>) -> Result<Model> {
    read(Store::Memory(bytes), resolver.map_or(External::Unavailable, External::Resolved))
}

fn read(store: Store, external: External) -> Result<Model> {
    let start = store.read(0..store.len().min(LFS_POINTER.len() as u64))?;
    ensure!(!start.is_empty(), Format, "the file is empty");
    ensure!(
        start != LFS_POINTER,
        Format,
        "this is a Git LFS pointer, not the model; fetch the model with `git lfs install` and `git lfs pull`"
    );
    if saved::recognizes(&start) {
        return saved::read(store);
    }
    ensure!(
        cfg!(feature = "import"),
        Unsupported,
        "this is not a saved model, and the build lacks the feature `import`; convert it with `anakin pack`"
    );
    // Baidu's format has no magic number, so only its name can give it away.
    let named_as_baidus =
        matches!(external, External::Beside(path) if path.to_string_lossy().to_lowercase().ends_with(".anakin.bin"));
    ensure!(
        !named_as_baidus || onnx::recognizes(&start),
        Unsupported,
        "Baidu's .anakin.bin is another format than this engine's .anakin; export the original model to ONNX"
    );
    onnx::read(store, onnx::recognizes(&start), external)
}
