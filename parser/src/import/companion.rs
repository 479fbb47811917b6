//! Finds the second file of a format that keeps the graph and the weights apart.

use saber::{Context, Result, bail};

use crate::onnx::External;
use crate::storage::Store;

/// Opens the file that has the model's name and this ending.
pub(super) fn open(external: &External, ending: &str) -> Result<Store> {
    let needs = |name: &str| format!("the model needs its companion file {name}");
    let unnamed = format!("model.{ending}");
    match external {
        External::Beside(model) => {
            let path = model.with_extension(ending);
            // Caffe's own examples give this name to every net that is meant for inference.
            let deployed = model.with_file_name(format!("deploy.{ending}"));
            let path = if !path.exists() && deployed.exists() { deployed } else { path };
            Store::open(&path).within(|| needs(&path.to_string_lossy()))
        }
        External::Resolved(resolver) => resolver(&unnamed).map(Store::Memory).within(|| needs(&unnamed)),
        _ => bail!(Io, "{}; load it from its path, or give a resolver", needs(&unnamed)),
    }
}
