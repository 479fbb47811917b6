//! `pack --calibrate`: feeds a folder of samples, and reports what became of the layers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anakin::{Auto, Calibration, Graph, Input, Int8, LayerReport, Port, Result, Samples};
use indicatif::{ProgressBar, ProgressFinish, ProgressIterator};
use parser::tensors::Format;
use saber::{Context, ensure, error};

use crate::{arguments, inputs};

/// Gives the lines of the report.
pub fn calibrate(graph: &mut Graph<Auto, Int8>, folder: &Path, method: arguments::Calibration) -> Result<Vec<String>> {
    let (files, ports) = (samples_in(folder).within(|| folder.display())?, graph.inputs());
    let method = match method {
        arguments::Calibration::MinMax => Calibration::MinMax,
        arguments::Calibration::Clipped => Calibration::Clipped,
    };
    let progress = ProgressBar::new(files.len() as u64).with_finish(ProgressFinish::AndClear);
    let layers = graph.calibrate(method, |samples| {
        files.iter().progress_with(progress).try_for_each(|file| add(samples, file, &ports))
    })?;
    Ok(report(&layers, files.len()))
}

/// The tensor files, in the order of their names. Hidden ones are what file managers leave behind.
fn samples_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| {
        Format::of(file).is_some() && !file.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
    });
    ensure!(!files.is_empty(), Io, "the folder has no .npy, .npz, .pb or .bin file to calibrate with");
    files.sort();
    Ok(files)
}

fn add(samples: &mut Samples<'_>, file: &Path, ports: &[Port]) -> Result<()> {
    let first = ports.first().ok_or_else(|| error!(Model, "the model has no input to calibrate with"))?;
    let arrays = inputs::read(file, first)?;
    let inputs = arrays.iter().map(|(own, datum)| {
        let name = own.as_deref().filter(|_| ports.len() > 1 || arrays.len() > 1).unwrap_or(&first.name);
        (name, Input::from(datum))
    });
    samples.add(&inputs.collect::<Vec<_>>()).within(|| file.display())
}

fn report(layers: &[LayerReport], samples: usize) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    layers.iter().for_each(|layer| *counts.entry(layer.form.to_string()).or_default() += 1);
    let refused = layers.iter().filter_map(|LayerReport { node, form, error, refused_error }| {
        Some(format!("{node}: {form}, off by {:.1}% in place of {:.1}%", 100.0 * error, 100.0 * (*refused_error)?))
    });
    let counts = counts.iter().map(|(form, count)| format!("{count} as {form}")).collect::<Vec<_>>().join("; ");
    refused.chain([format!("samples: {samples}; layers: {counts}")]).collect()
}
