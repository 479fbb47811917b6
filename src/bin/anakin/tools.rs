//! `inspect`, `profile` and `validate`.

use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anakin::tools::{Ceilings, CheckedValue, Profile, Reference, Validation};
use anakin::{Auto, Datum, Declared, ErrorKind, Graph, Net, Port, Precision, Result, Size, SyncRun};
use parser::tensors::{self, Format};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use saber::{Context, bail, ensure, error};
use serde::Serialize;

use crate::arguments::{self, Inspect, Trial, Validate};
use crate::{benchmark, inputs, load, options, print, set_node_precisions, tell};

/// What is escaped where a value's name becomes a file's.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

fn show(report: &(impl Display + Serialize), as_json: bool) -> Result<()> {
    let json = || serde_json::to_string(report).map_err(|cause| error!(Format, "{cause}"));
    print(&[if as_json { json()? } else { report.to_string() }])
}

fn write(path: Option<&Path>, contents: impl FnOnce() -> String) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let written = parser::replace_file(path, |mut file| Ok(file.write_all(contents().as_bytes())?));
    written.within(|| format!("cannot write {}", path.display()))
}

/// Refuses to write over the model, an input or the `reference`.
fn keep_apart<const N: usize>(written: [&Option<PathBuf>; N], trial: &Trial, reference: Option<&Path>) -> Result<()> {
    let read = trial.inputs.iter().map(|input| inputs::split(input).1).chain([&*trial.model.model]).chain(reference);
    let read: Vec<_> = read.flat_map(fs::canonicalize).collect();
    for path in written.into_iter().flatten() {
        let is_read = fs::canonicalize(path).is_ok_and(|path| read.contains(&path));
        ensure!(!is_read, Name, "{} is read by this command, and so is not written", path.display());
    }
    Ok(())
}

/// The model, with the values for its inputs unless they are not `needed` and no file is given.
fn open<P: Precision>(trial: &Trial, needed: bool) -> Result<(Graph<Auto, P>, inputs::Data)> {
    let mut graph = load(&trial.model)?;
    let data = if needed || !trial.inputs.is_empty() { inputs::gather(&mut graph, &trial.inputs)? } else { Vec::new() };
    set_node_precisions(&mut graph, &trial.model).map(|()| (graph, data))
}

fn measure<P: Precision>(graph: &Graph<Auto, P>, data: &inputs::Data, trial: &Trial, runs: usize) -> Result<Profile> {
    let mut net =
        Net::<Auto, P, SyncRun>::with_options(graph, &options(trial)?).within(|| trial.model.model.display())?;
    let inputs = inputs::start(graph, &mut net, data)?;
    net.profile(&inputs, runs)
}

pub fn inspect<P: Precision>(arguments: &Inspect) -> Result<()> {
    let trial = &arguments.trial;
    keep_apart([&arguments.html], trial, None)?;
    let (graph, data) = open::<P>(trial, arguments.profile)?;
    let ceilings = Ceilings { multiply_adds: arguments.gmacs * 1e9, bytes: arguments.gigabytes * 1e9 };
    let shapes = data.iter().filter_map(|(name, datum)| Some((name.as_str(), datum.tensor().ok()?.shape())));
    let inspection = graph.inspect(&shapes.collect::<Vec<_>>(), &options(trial)?, ceilings)?;
    let is_free = |port: &Port| matches!(&port.declared, Declared::Tensor(_, Some(sizes)) if sizes.iter().any(|size| matches!(size, Size::Free(_))));
    if trial.inputs.is_empty() && graph.inputs().iter().any(is_free) {
        tell(format_args!("the free sizes of the inputs are guessed; choose them with --shape or --input"));
    }
    inspection.refusal.iter().filter(|_| arguments.html.is_some()).for_each(|why| tell(format_args!("no plan: {why}")));
    let profile = (arguments.profile && inspection.refusal.is_none())
        .then(|| measure(&graph, &data, trial, benchmark::ITERATIONS))
        .transpose()?;
    let title = trial.model.model.file_name().unwrap_or_default().to_string_lossy();
    write(arguments.html.as_deref(), || inspection.to_html(&title, profile.as_ref()))?;
    if arguments.html.is_some() && !trial.json { Ok(()) } else { show(&inspection, trial.json) }
}

pub fn profile<P: Precision>(arguments: &arguments::Profile) -> Result<()> {
    keep_apart([&arguments.csv, &arguments.trace], &arguments.trial, None)?;
    let (graph, data) = open::<P>(&arguments.trial, true)?;
    let profile = measure(&graph, &data, &arguments.trial, arguments.iterations.into())?;
    write(arguments.csv.as_deref(), || profile.to_csv())?;
    write(arguments.trace.as_deref(), || profile.to_trace())?;
    show(&profile, arguments.trial.json)
}

pub fn validate<P: Precision>(arguments: &Validate) -> Result<()> {
    keep_apart([&arguments.dump], &arguments.trial, arguments.reference.as_deref())?;
    let (trial, tensors) = (&arguments.trial, arguments.reference.as_deref().map(read_reference).transpose()?);
    let reference = match &tensors {
        Some(tensors) => Reference::Tensors(tensors),
        None if arguments.no_reference => Reference::Nothing,
        None => Reference::Interpreter,
    };
    let (graph, data) = open::<P>(trial, true)?;
    let inputs: Vec<_> = data.iter().map(|(name, datum)| (name.as_str(), datum.into())).collect();
    let validation = graph
        .validate(&inputs, reference, arguments.tolerance, &options(trial)?)
        .within(|| trial.model.model.display())?;
    if arguments.crc && !trial.json {
        let line = |value: &CheckedValue| format!("{:08x}  {}", value.crc32, value.name.escape_debug());
        print(&Vec::from_iter(validation.values.iter().map(line)))?;
    }
    show(&validation, trial.json)?;
    arguments.dump.iter().try_for_each(|folder| dump(&validation, &arguments.values, folder))?;
    validation.first_difference.map_or(Ok(()), |first| bail!(Value, "{:?} differs from its reference", first.name))
}

/// The arrays of a file, or of a folder's `.npy` and `.pb` files, which are named for their values.
fn read_reference(path: &Path) -> Result<Vec<(String, Datum)>> {
    if path.is_dir() {
        let files =
            fs::read_dir(path).and_then(|files| files.map(|file| Ok(file?.path())).collect::<Result<Vec<_>, _>>());
        let files = files.within(|| path.display())?.into_iter();
        let arrays =
            files.filter(|file| file.is_file() && Format::of(file).is_some_and(|format| format != Format::Raw));
        return arrays.map(|file| read_reference(&file)).collect::<Result<Vec<_>>>().map(|all| all.concat());
    }
    let stem = percent_decode(path.file_stem().unwrap_or_default().as_encoded_bytes()).decode_utf8_lossy();
    let named = |(name, datum): (Option<String>, _)| (name.unwrap_or_else(|| stem.to_string()), datum);
    Ok(tensors::read(path, &Declared::Unknown)?.into_iter().map(named).collect())
}

/// Writes the values of these `names`, or else all tensors.
fn dump(validation: &Validation, names: &[String], folder: &Path) -> Result<()> {
    for name in names {
        ensure!(
            validation.values.iter().any(|value| value.name == *name),
            Name,
            "the model computes no value {name:?}"
        );
    }
    fs::create_dir_all(folder).within(|| folder.display())?;
    let write = |value: &CheckedValue| {
        let port = Port { name: value.name.clone(), declared: Declared::Unknown };
        let write_as = |format: Format| {
            let file = format!("{}.{}", utf8_percent_encode(&value.name, ESCAPED), format.extension());
            tensors::write(&folder.join(file), format, &[(&port, &value.datum)])
        };
        // NumPy lacks some element types.
        write_as(Format::Npy)
            .or_else(|error| if error.kind() == ErrorKind::Io { Err(error) } else { write_as(Format::Pb) })
    };
    let is_wanted =
        |value: &&CheckedValue| names.contains(&value.name) || names.is_empty() && value.datum.tensor().is_ok();
    // One that fails does not keep the others from being written.
    Vec::from_iter(validation.values.iter().filter(is_wanted).map(write)).into_iter().collect()
}
