//! Files that hold a model's inputs and outputs. NumPy's formats need the feature `numpy`.

#[cfg(feature = "numpy")]
mod npy;
#[cfg(feature = "numpy")]
mod npz;
mod pb;
mod raw;

use std::io::Write;
use std::path::Path;

use saber::{Array, Context, DataType, Datum, Result, bail};

use crate::storage::Store;
use crate::{Declared, Port, replace_file};

/// A format of tensor files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One NumPy array.
    Npy,
    /// Named NumPy arrays in a zip archive.
    Npz,
    /// An ONNX tensor, sequence or optional.
    Pb,
    /// Little-endian values with no header. Elements narrower than a byte are packed as in ONNX.
    Raw,
}

impl Format {
    /// The format that the ending of `path` names, in any letter case.
    pub fn of(path: &Path) -> Option<Self> {
        let ending = path.extension()?;
        [Self::Npy, Self::Npz, Self::Pb, Self::Raw]
            .into_iter()
            .find(|format| ending.eq_ignore_ascii_case(format.extension()))
    }

    /// The ending of its files, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Pb => "pb",
            Self::Raw => "bin",
        }
    }
}

/// Reads the values of a `.npy`, `.npz` or `.pb` file. Only `.npz` gives names.
///
/// `declared` says which message a `.pb` file holds; an unknown type means a tensor.
pub fn read(path: &Path, declared: &Declared) -> Result<Vec<(Option<String>, Datum)>> {
    let values = Store::open(path).and_then(|store| match Format::of(path) {
        Some(Format::Pb) => Ok(vec![(None, pb::read(store, path, declared)?)]),
        #[cfg(feature = "numpy")]
        Some(Format::Npy) => Ok(vec![(None, npy::decode(&store.read(0..store.len())?)?.into())]),
        #[cfg(feature = "numpy")]
        Some(Format::Npz) => npz::decode(&store.read(0..store.len())?),
        #[cfg(not(feature = "numpy"))]
        Some(Format::Npy | Format::Npz) => bail!(Unsupported, "reading NumPy files needs the feature `numpy`"),
        Some(Format::Raw) | None => bail!(Format, "only .npy, .npz and .pb files state their type and shape"),
    });
    values.within(|| path.display())
}

/// Reads a file of [raw](Format::Raw) values. At most one size may be `None`, and follows from the file's length.
pub fn read_raw(path: &Path, dtype: DataType, shape: &[Option<usize>]) -> Result<Array> {
    Store::open(path).and_then(|store| raw::read(store, dtype, shape)).within(|| path.display())
}

/// Writes `values`, of which only [`Format::Npz`] takes several. The file appears whole or not at all.
pub fn write(path: &Path, format: Format, values: &[(&Port, &Datum)]) -> Result<()> {
    encode(format, values)
        .and_then(|bytes| replace_file(path, |mut file| Ok(file.write_all(&bytes)?)))
        .within(|| format!("cannot write {}", path.display()))
}

fn encode(format: Format, values: &[(&Port, &Datum)]) -> Result<Vec<u8>> {
    match (format, values) {
        #[cfg(feature = "numpy")]
        (Format::Npz, _) => npz::encode(values),
        #[cfg(feature = "numpy")]
        (Format::Npy, [(port, datum)]) => npy::encode(tensor(port, datum)?),
        #[cfg(not(feature = "numpy"))]
        (Format::Npy | Format::Npz, _) => bail!(Unsupported, "writing NumPy files needs the feature `numpy`"),
        (Format::Pb, [(port, datum)]) => pb::encode(port, datum),
        (Format::Raw, [(port, datum)]) => raw::encode(tensor(port, datum)?),
        _ => bail!(Unsupported, "a .{} file holds one value, not {}; use .npz", format.extension(), values.len()),
    }
}

fn tensor<'a>(port: &Port, datum: &'a Datum) -> Result<&'a Array> {
    match datum {
        Datum::Tensor(array) => Ok(array),
        other => bail!(Type, "{:?} is {}, which only a .pb file can hold", port.name, other.kind()),
    }
}
