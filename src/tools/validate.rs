//! Holds every value of the optimized model against the plain interpreter, or against another framework's.

use std::collections::{HashMap, HashSet};

use framework::graph::Type;
use framework::lower::needed_nodes;
use framework::precision::Recipe;
use parser::{Declared, Port};
use saber::{Array, Context, DataType, Datum, Result, ensure};
use serde::Serialize;

use super::outline::{name_of, reads};
use crate::graph::Document;
use crate::net::predict_once;
use crate::{Device, Graph, Input, Options, Precision, PrecisionKind, Target};

/// Equal numbers from this size on, as masks have them, would hide any error beside them.
const MASK: f64 = 1e4;

/// What a model's values are held against.
#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// The plain interpreter, on the model as it is written.
    Interpreter,
    /// Values by their names in the model, or as `output_0`, `output_1`, ... Any of them will do.
    Tensors(&'a [(String, Datum)]),
    /// Nothing, for the checksums and the values alone.
    Nothing,
}

/// What [`Graph::validate`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Validation {
    /// The relative L2 error that a value may have.
    pub tolerance: f64,
    /// The first value that has more.
    pub first_difference: Option<CheckedValue>,
    /// The values of the main graph that depend on an input, in the order in which they are computed.
    /// A packed file has only its outputs.
    pub values: Vec<CheckedValue>,
    /// The given tensors that are none of those, and no inputs.
    pub unmatched: Vec<String>,
    /// The outputs that have no reference.
    pub unchecked_outputs: Vec<String>,
    /// Whether the interpreter ran a packed file, which checks the kernels but not the packing.
    pub checks_only_kernels: bool,
}

/// One value of the optimized model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckedValue {
    /// Its name.
    pub name: String,
    /// The node that gives it, if that is known.
    pub node: Option<String>,
    /// The operator of that.
    pub operator: Option<String>,
    /// Its element type and shape.
    pub form: String,
    /// Those of its reference, if it has one.
    pub expected_form: Option<String>,
    /// The relative L2 error. It is infinite, and `null` in JSON, if the shapes or the elements that are not finite differ.
    pub error: Option<f64>,
    /// The largest difference of two elements.
    pub largest_difference: Option<f64>,
    /// The CRC-32 of its elements' bytes.
    pub crc32: u32,
    /// The value itself.
    #[serde(skip)]
    pub datum: Datum,
}

impl<T: Target, P: Precision> Graph<T, P> {
    /// Runs the optimized model on `inputs`, and compares its values with a reference.
    ///
    /// The outputs come from the very net that [`Net::new`](crate::Net::new) makes. The inner values come from one that
    /// keeps them all, and so fuses less.
    pub fn validate(
        &self,
        inputs: &[(&str, Input<'_>)],
        reference: Reference<'_>,
        tolerance: f64,
        options: &Options,
    ) -> Result<Validation> {
        self.document.validate(inputs, reference, tolerance, (options, options.device_for::<T>(self.precision())?))
    }
}

/// The node and the operator that give each value.
type Givers = HashMap<String, (String, String)>;

impl Document {
    fn validate(
        &self,
        inputs: &[(&str, Input<'_>)],
        reference: Reference<'_>,
        tolerance: f64,
        (options, device): (&Options, Option<Device>),
    ) -> Result<Validation> {
        ensure!(tolerance >= 0.0, Value, "the tolerance {tolerance} is not a number from 0 on");
        let (ports, mut own) = (self.inputs(), self.clone());
        // A tied input that is given is one like any other.
        own.ties.retain(|input, _| inputs.iter().all(|(name, _)| ports.position(name) != ports.position(input)));
        let (mut found, (watched, nodes)) = (predict_once(&own, options, device, inputs)?, own.watched()?);
        let (order, outputs) = (watched.outputs().list, self.outputs());
        if order.iter().any(|port| !found.contains_key(&port.name)) {
            let all = predict_once(&watched, options, device, inputs).within(|| "with every value kept")?;
            found = all.into_iter().chain(found).collect();
        }
        let expected: HashMap<_, _> = match reference {
            Reference::Nothing => HashMap::new(),
            Reference::Tensors(tensors) => {
                let real = |name: &String| match outputs.position(name).filter(|_| !found.contains_key(name)) {
                    Some(position) => outputs.list[position].name.clone(),
                    None => name.clone(),
                };
                let results =
                    tensors.iter().filter(|(name, _)| found.contains_key(name) || ports.position(name).is_none());
                results.map(|(name, datum)| (real(name), datum.clone())).collect()
            }
            Reference::Interpreter => {
                let precision = Some(self.recipe.precision).filter(|&own| own == PrecisionKind::Fp64);
                let plain =
                    Self { recipe: Recipe::new(precision.unwrap_or(PrecisionKind::Fp32)), narrowed: None, ..watched };
                predict_once(&plain, &options.clone().plain_interpreter(), None, inputs)
                    .within(|| "in the plain interpreter")?
            }
        };
        let mut unmatched: Vec<_> = expected.keys().filter(|name| !found.contains_key(*name)).cloned().collect();
        unmatched.sort();
        let has_match = unmatched.len() < expected.len() || matches!(reference, Reference::Nothing);
        ensure!(has_match, Name, "no reference has the name of a value of the model; they are {unmatched:?}");

        let check = |Port { name, .. }: Port| {
            let (datum, expected) = (found.remove(&name)?, expected.get(&name));
            let (error, largest_difference) = expected.map(|expected| distance(&datum, expected)).unzip();
            let ((node, operator), form) = (nodes.get(&name).cloned().unzip(), |datum| Type::of(datum).to_string());
            let (form, expected_form, crc32) = (form(&datum), expected.map(form), checksum(&datum));
            Some(CheckedValue { name, node, operator, form, expected_form, error, largest_difference, crc32, datum })
        };
        let values: Vec<_> = order.into_iter().filter_map(check).collect();
        let first_difference = values.iter().find(|value| value.error.is_some_and(|error| error > tolerance)).cloned();
        let unchecked_outputs =
            outputs.list.into_iter().map(|port| port.name).filter(|name| !expected.contains_key(name)).collect();
        let checks_only_kernels = self.packed.is_some() && matches!(reference, Reference::Interpreter);
        Ok(Validation { tolerance, first_difference, values, unmatched, unchecked_outputs, checks_only_kernels })
    }

    /// The model, not yet optimized, with its inner values as outputs too.
    fn watched(&self) -> Result<(Self, Givers)> {
        let (graph, mut watched, mut nodes) = (&self.model.graph, self.clone(), HashMap::new());
        if self.packed.is_some() {
            return Ok((watched, nodes));
        }
        let (needed, inputs) = (needed_nodes(graph)?, self.inputs().list);
        let results: HashSet<_> = graph.outputs.iter().map(|port| &port.name[..]).collect();
        let used: HashSet<_> = needed.iter().flat_map(|node| reads(node)).collect();
        let (mut varying, mut ports): (HashSet<_>, _) =
            (inputs.iter().map(|port| &port.name[..]).collect(), Vec::new());
        for node in needed {
            let varies = reads(node).any(|name| varying.contains(name));
            varying.extend(node.outputs.iter().filter(|_| varies).map(String::as_str));
            for name in
                node.outputs.iter().filter(|name| varies && used.contains(&name[..]) || results.contains(&name[..]))
            {
                nodes.insert(name.clone(), (name_of(node), node.full_operator()));
                ports.push(Port { name: name.clone(), declared: Declared::Unknown });
            }
        }
        ports.extend(graph.outputs.iter().filter(|port| !nodes.contains_key(&port.name)).cloned());
        (watched.model.graph.outputs, watched.optimized, watched.narrowed) = (ports, None, None);
        Ok((watched, nodes))
    }
}

fn arrays(datum: &Datum) -> &[Array] {
    datum.tensor().map(std::slice::from_ref).or_else(|_| datum.sequence()).unwrap_or_default()
}

fn checksum(datum: &Datum) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    for array in arrays(datum) {
        crc.update(array.bytes());
        array.as_slice::<String>().unwrap_or_default().iter().for_each(|text| crc.update(text.as_bytes()));
    }
    crc.finalize()
}

/// The relative L2 error, and the largest difference.
fn distance(found: &Datum, expected: &Datum) -> (f64, f64) {
    let (found, expected) = (arrays(found), arrays(expected));
    let is_text = |array: &Array| array.dtype() == DataType::String;
    let are_alike = |(a, b): (&Array, &Array)| if is_text(a) || is_text(b) { a == b } else { a.shape() == b.shape() };
    if found.len() != expected.len() || !found.iter().zip(expected).all(are_alike) {
        return (f64::INFINITY, f64::INFINITY);
    }
    let (mut squares, mut sizes, mut largest) = (0.0, 0.0, 0.0_f64);
    for (a, b) in found.iter().zip(expected).flat_map(|(a, b)| a.numbers().zip(b.numbers())) {
        let (a, b) = (a.float(), b.float());
        let difference = match (a - b).abs() {
            _ if a == b || a.is_nan() && b.is_nan() => 0.0,
            difference if difference.is_nan() => f64::INFINITY,
            difference => difference,
        };
        let size = if b.abs() < MASK || difference > 0.0 && b.is_finite() { b } else { 0.0 };
        (squares, sizes, largest) = (squares + difference * difference, sizes + size * size, largest.max(difference));
    }
    let error = if squares == 0.0 { 0.0 } else { (squares / sizes).sqrt() };
    (if error.is_nan() { f64::INFINITY } else { error }, largest)
}
