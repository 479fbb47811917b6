//! Finds the bytes of tensors that lie outside the protobuf.

use std::collections::HashMap;
use std::path::{self, Component, Path, PathBuf};
use std::str::FromStr;

use saber::{Context, DataType, Result, bail, ensure, error};

use super::proto::EntryProto;
use super::types;
use crate::storage::{Store, Stored};
use crate::{Resolver, Weight};

/// Where external data comes from.
pub(crate) enum External<'a> {
    /// Files in the folder of this model file.
    Beside(&'a Path),
    /// The caller.
    Resolved(&'a Resolver<'a>),
    /// The saved file that holds the protobuf too.
    Saved(Store),
    Unavailable,
}

/// The entries that place a tensor in a saved file.
pub(crate) fn saved_place(offset: u64, encoding: DataType) -> Vec<EntryProto> {
    vec![EntryProto::new("offset", offset), EntryProto::new("encoding", types::code(encoding))]
}

/// The external data of one model.
pub(super) struct DataFiles<'a> {
    external: External<'a>,
    by_location: HashMap<String, Store>,
    by_real_path: HashMap<PathBuf, Store>,
    /// Tensors that lie at one place of a saved file are one weight again.
    shared: HashMap<(u64, DataType, Vec<usize>), Weight>,
}

impl<'a> DataFiles<'a> {
    pub fn new(external: External<'a>) -> Self {
        Self { external, by_location: HashMap::new(), by_real_path: HashMap::new(), shared: HashMap::new() }
    }

    /// The tensor that `entries` point to.
    pub fn weight(&mut self, entries: &[EntryProto], dtype: DataType, shape: &[usize]) -> Result<Weight> {
        let (offset, len) = (entry(entries, "offset")?.unwrap_or(0), entry(entries, "length")?);
        if let External::Saved(store) = &self.external {
            let encoding = entry(entries, "encoding")?.map_or(Ok(dtype), types::element_type)?;
            let weight = Stored { store: store.clone(), offset, encoding }.into_weight(dtype, shape, len)?;
            return Ok(self.shared.entry((offset, dtype, shape.into())).or_insert(weight).clone());
        }
        let location: String = entry(entries, "location")?.unwrap_or_default();
        ensure!(!location.is_empty(), Model, "its external data has no location");
        let stored = self.store(&location).map(|store| Stored { store, offset, encoding: dtype });
        stored.and_then(|stored| stored.into_weight(dtype, shape, len)).within(|| format!("external data {location:?}"))
    }

    fn store(&mut self, location: &str) -> Result<Store> {
        if let Some(store) = self.by_location.get(location) {
            return Ok(store.clone());
        }
        let descends =
            Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(descends, Model, "the location must be relative to the model's folder, with no \"..\"");
        let store = match self.external {
            External::Beside(model) => self.open(real_path(model, location)?)?,
            External::Resolved(resolver) => Store::Memory(resolver(location)?),
            _ => bail!(Io, "a model from bytes reads no file; load it from its path, or give a resolver"),
        };
        self.by_location.insert(location.into(), store.clone());
        Ok(store)
    }

    fn open(&mut self, path: PathBuf) -> Result<Store> {
        if !self.by_real_path.contains_key(&path) {
            self.by_real_path.insert(path.clone(), Store::open(&path)?);
        }
        Ok(self.by_real_path[&path].clone())
    }
}

fn entry<T: FromStr>(entries: &[EntryProto], key: &str) -> Result<Option<T>> {
    let parse = |entry: &EntryProto| {
        let text = String::from_utf8_lossy(&entry.value);
        text.parse().map_err(|_| error!(Model, "the {key} of its external data is {text:?}, not a whole number"))
    };
    entries.iter().rfind(|entry| entry.key == key.as_bytes()).map(parse).transpose()
}

/// Follows `location` to its file. A download cache links the model and its data into one folder of blobs, so the
/// folder that the model really lies in counts as its folder too.
fn real_path(model: &Path, location: &str) -> Result<PathBuf> {
    let given = path::absolute(model)?.with_file_name("").canonicalize()?;
    let real = model.canonicalize()?.with_file_name("");
    let path = given.join(location).canonicalize().or_else(|error| real.join(location).canonicalize().or(Err(error)));
    let path = path.within(|| format!("cannot open {}", model.with_file_name(location).display()))?;
    let inside = path.starts_with(given) || path.starts_with(real);
    ensure!(inside, Model, "it links to {}, outside the model's folder", path.display());
    Ok(path)
}
