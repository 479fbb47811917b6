//! NumPy's zip archives of named arrays.

use std::fmt::Display;
use std::io::{Cursor, Read, Write};

use saber::{Context, Datum, Error, Result, error};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{npy, tensor};
use crate::Port;

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<(Option<String>, Datum)>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
    let count = archive.len();
    let member = |index| {
        let mut member = archive.by_index(index).map_err(unreadable)?;
        // The buffer grows with what really is there, whatever size the archive states.
        let mut bytes = Vec::new();
        member.read_to_end(&mut bytes).map_err(unreadable)?;
        let file_name = member.name().map_err(unreadable)?;
        let name = file_name.strip_suffix(".npy").unwrap_or(&file_name);
        Ok((Some(name.into()), npy::decode(&bytes).within(|| format!("array {name:?}"))?.into()))
    };
    (0..count).map(member).collect()
}

fn unreadable(cause: impl Display) -> Error {
    error!(Format, "this is not a readable .npz archive: {cause}")
}

pub(super) fn encode(values: &[(&Port, &Datum)]) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (port, datum) in values {
        let place = || format!("array {:?}", port.name);
        let bytes = npy::encode(tensor(port, datum)?).within(place)?;
        archive.start_file(format!("{}.npy", port.name), options).map_err(std::io::Error::from).within(place)?;
        archive.write_all(&bytes)?;
    }
    Ok(archive.finish().map_err(std::io::Error::from)?.into_inner())
}
