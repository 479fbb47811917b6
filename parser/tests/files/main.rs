//! Reads and writes files that the tests build themselves.

mod external;
mod message;
#[cfg(feature = "numpy")]
mod numpy;
mod onnx;
mod protobuf;
mod saved;
mod tensors;

use std::fmt::Debug;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};
use saber::{Array, DataType, Result};

/// A temporary folder.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}

/// Varied values of any type.
fn sample(dtype: DataType, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product()).map(|index: usize| (index % 23) as f64 * 0.7 - 4.2);
    match dtype {
        DataType::String => Array::from_vec(shape, values.map(|value| format!("é{value}")).collect()),
        _ => Array::from_numbers(dtype, shape, values),
    }
    .unwrap()
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
