//! Checkpoints: files of the saved format with tensors and no nodes.

use std::collections::HashMap;
use std::path::Path;

use framework::graph::Type;
use parser::Model;
use saber::{Array, Context, Result, bail, ensure, error};

/// The key in the metadata that holds the number of steps.
const STEPS: &str = "anakin.checkpoint.steps";

pub(super) fn save(path: &Path, steps: u64, state: Vec<(&str, Array)>) -> Result<()> {
    let initializers = state.into_iter().map(|(name, array)| (name.to_owned(), array.into())).collect();
    let graph = parser::Graph { initializers, ..Default::default() };
    parser::saved::save(
        &Model { graph, metadata: [(STEPS.into(), steps.to_string())].into(), ..Model::default() },
        path,
    )
}

/// The number of steps, and a tensor of the same name and type for each of `state`.
pub(super) fn load(path: &Path, state: Vec<(&str, Array)>) -> Result<(u64, Vec<Array>)> {
    read(parser::load(path)?, state).within(|| format!("cannot resume from {}", path.display()))
}

fn read(model: Model, state: Vec<(&str, Array)>) -> Result<(u64, Vec<Array>)> {
    let steps = model.metadata.get(STEPS).and_then(|steps| steps.parse::<i64>().ok()?.try_into().ok());
    let steps = steps.ok_or_else(|| error!(Format, "this is a model, not a checkpoint"))?;
    let mut stored: HashMap<_, _> = model.graph.initializers.into_iter().collect();
    let arrays = state.into_iter().map(|(name, own)| {
        let weight = stored.remove(name).ok_or_else(|| error!(Name, "it has no {name:?}"))?;
        let (found, wanted) = (Type::fixed(weight.dtype(), weight.shape()), Type::fixed(own.dtype(), own.shape()));
        ensure!(found == wanted, Shape, "its {name:?} is {found}, but the trainer's is {wanted}");
        weight.load()
    });
    let arrays = arrays.collect::<Result<_>>()?;
    if let Some(name) = stored.keys().min() {
        bail!(Name, "the trainer has no {name:?}");
    }
    Ok((steps, arrays))
}
