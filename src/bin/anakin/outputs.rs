//! Where the results of `run` go.

use std::path::{Path, PathBuf};

use anakin::{Array, Datum, Port, Result};
use parser::tensors::{self, Format};
use saber::{Context, ensure, error};

use crate::arguments;

/// A summary shows this many elements.
const SHOWN: usize = 6;

enum Place {
    Summary,
    File(PathBuf, Format),
    Folder(PathBuf, Format),
}

/// A place that suits the model's outputs.
pub struct Destination {
    place: Place,
    ports: Vec<Port>,
}

impl Destination {
    pub fn new(path: Option<&Path>, format: Option<arguments::Format>, ports: Vec<Port>) -> Result<Self> {
        let format = format.map(|format| match format {
            arguments::Format::Npy => Format::Npy,
            arguments::Format::Pb => Format::Pb,
            arguments::Format::Bin => Format::Raw,
        });
        let place = match path {
            None => Place::Summary,
            Some(path) if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) => {
                Place::Folder(path.into(), format.unwrap_or(Format::Npy))
            }
            Some(path) => {
                let (name, by_ending) = (path.display(), Format::of(path));
                ensure!(
                    format.zip(by_ending).is_none_or(|(a, b)| a == b),
                    Name,
                    "--format does not match the ending of {name}"
                );
                let format = by_ending
                    .or(format)
                    .ok_or_else(|| error!(Name, "{name} must end in .npy, .npz, .pb or .bin, or in / for a folder"))?;
                let count = ports.len();
                ensure!(
                    count == 1 || format == Format::Npz,
                    Name,
                    "the model has {count} outputs; give --output a FOLDER/ or a .npz file"
                );
                Place::File(path.into(), format)
            }
        };
        Ok(Self { place, ports })
    }

    /// Writes the files, or gives the lines of the summary.
    pub fn write(&self, outputs: &[(&str, &Datum)]) -> Result<Vec<String>> {
        let values: Vec<_> = self.ports.iter().zip(outputs.iter().map(|&(_, datum)| datum)).collect();
        match &self.place {
            Place::Summary => {
                return Ok(values
                    .iter()
                    .map(|(port, datum)| format!("{}: {}", port.name.escape_debug(), summary(datum)))
                    .collect());
            }
            Place::File(path, format) => tensors::write(path, *format, &values)?,
            Place::Folder(folder, format) => {
                std::fs::create_dir_all(folder).within(|| folder.display())?;
                for (position, value) in values.into_iter().enumerate() {
                    tensors::write(
                        &folder.join(format!("output_{position}.{}", format.extension())),
                        *format,
                        &[value],
                    )?;
                }
            }
        }
        Ok(Vec::new())
    }
}

fn summary(datum: &Datum) -> String {
    match datum {
        Datum::Tensor(array) => tensor_summary(array),
        Datum::Sequence(arrays) => format!("a sequence of {} tensors", arrays.len()),
        Datum::Absent => datum.kind().into(),
    }
}

fn tensor_summary(array: &Array) -> String {
    let show = |number: saber::Number| {
        if array.dtype().is_float() { format!("{:?}", number.float() as f32) } else { number.to_string() }
    };
    let mut first: Vec<_> = match array.as_slice::<String>() {
        Ok(strings) => strings.iter().take(SHOWN).map(|text| format!("{text:?}")).collect(),
        Err(_) => array.numbers().take(SHOWN).map(show).collect(),
    };
    first.extend((array.count() > SHOWN).then(|| "..".to_owned()));
    let order = |a: &saber::Number, b: &saber::Number| a.float().total_cmp(&b.float());
    let range = array.numbers().min_by(order).zip(array.numbers().max_by(order)).filter(|_| array.count() > SHOWN);
    let range = range.map(|(low, high)| format!(", from {} to {}", show(low), show(high))).unwrap_or_default();
    format!("{} {:?} = [{}]{range}", array.dtype(), array.shape(), first.join(", "))
}
