//! One layer, as its translation sees it.

use saber::{Result, error};

use super::weights::Blob;
use crate::import::settings::Settings;
use crate::import::value::Value;
use crate::import::vocabulary::axis_among;

pub(super) struct Layer {
    pub fields: Settings,
    pub inputs: Vec<Value>,
    ranks: Vec<i64>,
    blobs: Vec<Blob>,
    pub top_count: usize,
    /// That of the first bottom, unless the translation sets another.
    pub top_rank: i64,
}

impl Layer {
    pub fn new(fields: Settings, inputs: Vec<Value>, ranks: Vec<i64>, top_count: usize, blobs: Vec<Blob>) -> Self {
        Self { top_rank: ranks.first().copied().unwrap_or(4), fields, inputs, ranks, blobs, top_count }
    }

    /// The group of settings named `<name>_param`.
    pub fn settings(&self, name: &str) -> Result<Settings> {
        self.fields.group(&format!("{name}_param"))
    }

    pub fn input(&self, position: usize) -> Result<Value> {
        self.inputs.get(position).cloned().ok_or_else(|| error!(Model, "it needs {} bottoms", position + 1))
    }

    /// The first bottom.
    pub fn x(&self) -> Result<Value> {
        self.input(0)
    }

    pub fn rank_of(&self, position: usize) -> i64 {
        self.ranks.get(position).copied().unwrap_or_default()
    }

    /// The rank of the first bottom.
    pub fn rank(&self) -> i64 {
        self.rank_of(0)
    }

    /// A setting that names an axis of the first bottom.
    pub fn axis(&self, settings: &Settings, names: &str, default: i64) -> Result<i64> {
        axis_among(settings.get_or(names, default)?, self.rank())
    }

    pub fn blob_count(&self) -> usize {
        self.blobs.len()
    }

    pub fn blob(&self, position: usize) -> Result<&Blob> {
        let missing = || error!(Model, "the caffemodel lacks its blob {position}: it is cut off, or of another net");
        self.blobs.get(position).ok_or_else(missing)
    }

    /// The second blob as a vector of `len`, unless the settings turn the bias off.
    pub fn bias(&self, settings: &Settings, len: i64) -> Result<Value> {
        if settings.get_or("bias_term", true)? { self.blob(1)?.shaped([len]) } else { Ok(Value::Absent) }
    }

    /// A blob of one number, or of one for each channel, in a shape that broadcasts over the first bottom.
    pub fn per_channel(&self, position: usize) -> Result<Value> {
        self.blob(position)?.shaped([-1].into_iter().chain((2..self.rank()).map(|_| 1)))
    }
}
