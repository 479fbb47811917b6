//! Puts the formulas of a model's layers together as a graph in which each name is defined once.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use saber::{DataType, MAX_RANK, Result, ensure, error};

use super::value::{Call, OPSET, Value};
use crate::{Declared, Model, Node, Port, Size};

/// A formula grows deeper with each operand, and is written out by recursion.
const MOST_OPERANDS: usize = 512;

pub(super) fn check_operand_count(count: usize) -> Result<()> {
    ensure!(count <= MOST_OPERANDS, Limit, "it has {count} operands, and the limit is {MOST_OPERANDS}");
    Ok(())
}

/// A model under construction. The file may write a variable many times: its last value takes its name.
pub(super) struct Assembly {
    model: Model,
    /// What each of the file's variables holds by now.
    variables: HashMap<String, Value>,
    writes_left: HashMap<String, usize>,
    taken: HashSet<String>,
    /// The initializers' names, by the identity of their weights.
    constants: HashMap<usize, String>,
}

/// The nodes of one layer, by the address of their calls.
struct Layer<'a> {
    name: &'a str,
    /// The names of those outputs that are variables.
    wanted: HashMap<(*const Call, usize), String>,
    written: HashMap<*const Call, Vec<String>>,
}

impl Assembly {
    /// `writes` names the variable of every output of every layer. Operators with no translation are in `domain`.
    pub fn new<'a>(domain: &str, writes: impl IntoIterator<Item = &'a String>) -> Self {
        let mut writes_left = HashMap::new();
        writes.into_iter().for_each(|name| *writes_left.entry(name.clone()).or_default() += 1);
        let opsets = BTreeMap::from([(String::new(), OPSET), (domain.to_owned(), 1)]);
        let model = Model { opsets, ..Model::default() };
        Self { model, variables: HashMap::new(), writes_left, taken: HashSet::new(), constants: HashMap::new() }
    }

    /// Adds an input whose batch, height and width are free. The metadata keeps the sizes that the file declares.
    pub fn input(&mut self, name: &str, dtype: DataType, sizes: &[i64], channels_last: bool) -> Result<()> {
        ensure!(sizes.len() <= MAX_RANK, Limit, "the input {name:?} has more than {MAX_RANK} axes");
        ensure!(self.taken.insert(name.to_owned()), Model, "the input {name:?} is declared twice");
        let free: &[&str] = match sizes.len() {
            4 if channels_last => &["batch", "height", "width"],
            4 => &["batch", "", "height", "width"],
            _ => &["batch"],
        };
        let size = |(axis, &size): (usize, &i64)| match (free.get(axis).copied().unwrap_or(""), size.try_into()) {
            ("", Ok(size)) => Size::Fixed(size),
            (name, _) => Size::Free(name.to_owned()),
        };
        let declared = Declared::Tensor(dtype, Some(sizes.iter().enumerate().map(size).collect()));
        self.model.graph.inputs.push(Port { name: name.to_owned(), declared });
        let sizes: Vec<_> = sizes.iter().map(i64::to_string).collect();
        self.model.metadata.insert(format!("declared_shape.{name}"), sizes.join("x"));
        self.bind(name, Value::Named(name.to_owned()));
        Ok(())
    }

    /// Sets a variable, and adds nothing to the graph.
    pub fn bind(&mut self, variable: &str, value: Value) {
        self.variables.insert(variable.to_owned(), value);
    }

    pub fn read(&self, variable: &str) -> Result<Value> {
        self.variables
            .get(variable)
            .cloned()
            .ok_or_else(|| error!(Model, "nothing gives {variable:?} before it is read"))
    }

    /// Adds the nodes that compute `values`, all under the layer's name, and sets `variables` to them.
    pub fn define(&mut self, layer: &str, variables: &[String], values: Vec<Value>) {
        let mut layer = Layer { name: layer, wanted: HashMap::new(), written: HashMap::new() };
        let mut results = Vec::new();
        for (variable, mut value) in variables.iter().zip(values) {
            let is_claimed = |call, position| layer.wanted.contains_key(&(Rc::as_ptr(call), position));
            value = match &value {
                Value::Named(_) => value.apply("Identity"),
                Value::Output(call, position) if is_claimed(call, *position) => value.apply("Identity"),
                _ => value,
            };
            if let Value::Output(call, position) = &value {
                layer.wanted.insert((Rc::as_ptr(call), *position), self.name_of_write(variable));
            }
            results.push((variable, value));
        }
        for (variable, value) in &results {
            let is_computed = matches!(value, Value::Output(..));
            let value = if is_computed { Value::Named(self.write(&mut layer, value)) } else { value.clone() };
            self.bind(variable, value);
        }
    }

    pub fn finish<'a>(mut self, outputs: impl IntoIterator<Item = &'a String>) -> Result<Model> {
        for variable in outputs {
            if let constant @ Value::Constant(..) = self.read(variable)? {
                self.define(variable, std::slice::from_ref(variable), constant.apply("Identity").into());
            }
            let Value::Named(name) = self.read(variable)? else {
                return Err(error!(Unsupported, "the output {variable:?} serves only training"));
            };
            self.model.graph.outputs.push(Port { name, declared: Declared::Unknown });
        }
        ensure!(!self.model.graph.outputs.is_empty(), Model, "the model has no output; the file may be cut off");
        Ok(self.model)
    }

    fn name_of_write(&mut self, variable: &str) -> String {
        let left = self.writes_left.entry(variable.to_owned()).or_default();
        *left = left.saturating_sub(1);
        if *left == 0 { self.claim(variable) } else { self.fresh(variable) }
    }

    /// That very name, unless it is taken.
    fn claim(&mut self, name: &str) -> String {
        if !name.is_empty() && self.taken.insert(name.to_owned()) { name.to_owned() } else { self.fresh(name) }
    }

    fn fresh(&mut self, stem: &str) -> String {
        let name = format!("{stem}#{}", self.taken.len());
        self.claim(&name)
    }

    /// Adds what the graph still lacks of a value, and gives its name.
    fn write(&mut self, layer: &mut Layer<'_>, value: &Value) -> String {
        match value {
            Value::Absent => String::new(),
            Value::Named(name) => name.clone(),
            Value::Constant(weight, name) => self.constants.get(&weight.identity()).cloned().unwrap_or_else(|| {
                let name = if let Some(name) = name { self.claim(name) } else { self.fresh(layer.name) };
                self.constants.insert(weight.identity(), name.clone());
                self.model.graph.initializers.push((name.clone(), weight.clone()));
                name
            }),
            Value::Output(call, position) => {
                if !layer.written.contains_key(&Rc::as_ptr(call)) {
                    self.write_node(layer, call);
                }
                layer.written[&Rc::as_ptr(call)][*position].clone()
            }
        }
    }

    fn write_node(&mut self, layer: &mut Layer<'_>, call: &Rc<Call>) {
        let inputs = call.inputs.iter().map(|input| self.write(layer, input)).collect();
        let name =
            |position| layer.wanted.remove(&(Rc::as_ptr(call), position)).unwrap_or_else(|| self.fresh(layer.name));
        let outputs: Vec<_> = (0..call.outputs).map(name).collect();
        layer.written.insert(Rc::as_ptr(call), outputs.clone());
        self.model.graph.nodes.push(Node {
            name: layer.name.to_owned(),
            domain: call.domain.to_owned(),
            operator: call.operator.clone(),
            overload: String::new(),
            inputs,
            outputs,
            attributes: call.attributes.clone(),
        });
    }
}
