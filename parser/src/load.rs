//! Opens a model and tells its format by its content.

use std::path::Path;

use saber::{Context, Result, ensure};

#[cfg(feature = "import")]
use crate::import::read as import;
use crate::onnx::External;
use crate::storage::Store;
use crate::{Bytes, Model, saved};

/// Gives the contents of an external data file, by the location that the model names.
pub type Resolver<'a> = dyn Fn(&str) -> std::io::Result<Bytes> + 'a;

const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// Reads an ONNX, Caffe, Paddle or saved model. Its large weights stay in their files, which it holds open.
pub fn load(path: &Path) -> Result<Model> {
    // TensorFlow's models are folders.
    let inner = path.join("saved_model.pb");
    let path = if inner.is_file() { &inner } else { path };
    Store::open(path).and_then(|store| read(store, External::Beside(path))).within(|| path.display())
}

/// Reads such a model from bytes of any alignment, which its large weights keep sharing.
///
/// No file is read: external data comes from `resolver`, and is an error without one. A Caffe model asks it for
/// `model.prototxt`, and a Paddle program for `model.pdiparams`.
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
    import(store, external)
}

#[cfg(not(feature = "import"))]
fn import(_: Store, _: External) -> Result<Model> {
    saber::bail!(
        Unsupported,
        "this is not a saved model, and the build lacks the feature `import`; convert it with `anakin pack`"
    )
}
