//! The values that `run` feeds: from files, or made up.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anakin::{Array, Auto, DataType, Datum, Declared, Graph, Input, Net, Port, Precision, Result, RunType, Size};
use parser::tensors::{self, Format};
use saber::{Context, Number, bail, ensure, error};

/// Each input's name and value.
pub type Data = Vec<(String, Datum)>;

/// A named initializer is made an input.
pub fn gather<P: Precision>(graph: &mut Graph<Auto, P>, files: &[OsString]) -> Result<Data> {
    if files.is_empty() {
        return random(graph);
    }
    let (positional, mut data) = (graph.inputs(), Vec::new());
    let (named, unnamed): (Vec<_>, Vec<_>) = files.iter().map(|file| split(file)).partition(|(name, _)| name.is_some());
    for (name, path) in named.into_iter().chain(unnamed) {
        let next = positional.iter().find(|port| data.iter().all(|(filled, _)| *filled != port.name));
        let port = match name {
            Some(name) => find(graph, name)?,
            None => next.cloned().ok_or_else(|| {
                error!(Name, "{} has no input left to fill; the model has {}", path.display(), positional.len())
            })?,
        };
        match &read(path, &port).within(|| format!("input {:?}", port.name))?[..] {
            [(None, datum)] => data.push((port.name, datum.clone())),
            // One array whose own name means nothing to the model, such as NumPy's `arr_0`, fills this input.
            [(Some(own), datum)] if name.is_some() || graph.input(own).is_err() => {
                data.push((port.name, datum.clone()))
            }
            members if name.is_some() => {
                let member = members.iter().find(|(own, _)| own.as_deref() == Some(&port.name));
                data.push((
                    port.name.clone(),
                    member.ok_or_else(|| error!(Name, "{} has no array {:?}", path.display(), port.name))?.1.clone(),
                ));
            }
            members => {
                for (own, datum) in members {
                    data.push((
                        find(graph, own.as_deref().unwrap_or_default()).within(|| path.display())?.name,
                        datum.clone(),
                    ));
                }
            }
        }
    }
    let missing: Vec<_> = positional
        .iter()
        .map(|port| &port.name)
        .filter(|name| !is_tied(graph, name) && data.iter().all(|(filled, _)| filled != *name))
        .collect();
    ensure!(missing.is_empty(), Name, "no --input fills {missing:?}");
    Ok(data)
}

/// Such an input needs no value, and takes one as the start of its state.
fn is_tied<P: Precision>(graph: &Graph<Auto, P>, input: &str) -> bool {
    graph.ties().iter().any(|tie| tie.input == input)
}

/// Sets the states that `data` has, and gives the other inputs.
pub fn start<'a, P: Precision, R: RunType>(
    graph: &Graph<Auto, P>,
    net: &mut Net<Auto, P, R>,
    data: &'a Data,
) -> Result<Vec<(&'a str, Input<'a>)>> {
    let (states, others): (Vec<_>, Vec<_>) = data.iter().partition(|(name, _)| is_tied(graph, name));
    states.iter().try_for_each(|(name, datum)| net.set_state(name, datum))?;
    Ok(others.into_iter().map(|(name, datum)| (name.as_str(), datum.into())).collect())
}

/// `NAME=FILE`, unless the whole argument names a file.
pub fn split(argument: &OsStr) -> (Option<&str>, &Path) {
    let parts = argument.to_str().filter(|text| !Path::new(text).exists()).and_then(|text| text.split_once('='));
    parts.map_or((None, argument.as_ref()), |(name, file)| (Some(name), file.as_ref()))
}

fn find<P: Precision>(graph: &mut Graph<Auto, P>, name: &str) -> Result<Port> {
    let hint =
        if graph.is_optimized() { "; the initializers of a packed model are folded, and cannot be fed" } else { "" };
    graph.input(name).or_else(|unknown| {
        graph.make_input(name).map_err(|_| error!(Name, "{unknown}{hint}")).and_then(|()| graph.input(name))
    })
}

pub fn read(path: &Path, port: &Port) -> Result<Vec<(Option<String>, Datum)>> {
    if Format::of(path).is_some_and(|format| format != Format::Raw) {
        return tensors::read(path, &port.declared);
    }
    let Declared::Tensor(dtype, Some(sizes)) = &port.declared else {
        bail!(Shape, "a raw file needs a known shape; give --shape")
    };
    let shape: Vec<_> =
        sizes.iter().map(|size| if let Size::Fixed(size) = size { Some(*size) } else { None }).collect();
    Ok(vec![(None, tensors::read_raw(path, *dtype, &shape)?.into())])
}

/// Floats from -1 to 1, and zeros and ones for the rest, which are valid as tokens and as masks.
fn random<P: Precision>(graph: &Graph<Auto, P>) -> Result<Data> {
    let ports: Vec<_> = graph.inputs().into_iter().filter(|port| !is_tied(graph, &port.name)).collect();
    if !ports.is_empty() {
        crate::tell(format_args!("no --input is given, so the inputs get seeded random values"));
    }
    let mut generator = fastrand::Rng::with_seed(0);
    let mut fill = |Port { name, declared }: &Port| {
        let (Declared::Tensor(dtype, _), Some(shape)) = (declared, graph.sample_shape(name)?) else {
            bail!(Shape, "input {name:?} has no known shape; give --shape or --input")
        };
        let numbers = std::iter::repeat_with(|| {
            if dtype.is_float() { Number::from(2.0 * generator.f64() - 1.0) } else { generator.bool().into() }
        });
        let array = if *dtype == DataType::String {
            Array::zeroed(*dtype, &shape)
        } else {
            Array::from_numbers(*dtype, &shape, numbers)
        };
        Ok((name.clone(), array?.into()))
    };
    ports.iter().map(&mut fill).collect()
}
