//! The programs of Paddle 2.

use prost::Message;
use saber::{Context, Result, error};

use super::program::{Program, Step, Variable};
use crate::import::settings::{Setting, Settings};
use crate::onnx::wire;
use crate::storage::Store;

/// The outputs that inference reads, in Paddle 3's order. Any others follow.
const RESULTS: [&str; 7] = ["Out", "Output", "Y", "Result", "Indices", "DropoutState", "State"];

/// Operators whose names Paddle 3 gives to others.
const RENAMED: [(&str, &str); 3] = [("sum", "add_n"), ("expand", "tile"), ("flatten", "flatten2")];

#[derive(Message)]
struct ProgramProto {
    #[prost(message, repeated, tag = "1")]
    blocks: Vec<BlockProto>,
}

#[derive(Message)]
struct BlockProto {
    #[prost(message, repeated, tag = "3")]
    variables: Vec<VariableProto>,
    #[prost(message, repeated, tag = "4")]
    operators: Vec<OperatorProto>,
}

#[derive(Message)]
struct VariableProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    kind: Option<KindProto>,
    #[prost(bool, tag = "3")]
    persistable: bool,
}

#[derive(Message)]
struct KindProto {
    #[prost(message, optional, tag = "3")]
    dense: Option<DenseProto>,
}

#[derive(Message)]
struct DenseProto {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorProto>,
}

#[derive(Message)]
pub(super) struct TensorProto {
    #[prost(int64, tag = "1")]
    dtype: i64,
    #[prost(int64, repeated, tag = "2")]
    sizes: Vec<i64>,
}

impl TensorProto {
    pub fn into_variable(self) -> Result<Variable> {
        Variable::new(Setting::Int(self.dtype), self.sizes)
    }
}

#[derive(Message)]
struct OperatorProto {
    #[prost(message, repeated, tag = "1")]
    inputs: Vec<SlotProto>,
    #[prost(message, repeated, tag = "2")]
    outputs: Vec<SlotProto>,
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(message, repeated, tag = "4")]
    attributes: Vec<AttributeProto>,
}

#[derive(Message)]
struct SlotProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, repeated, tag = "2")]
    variables: Vec<String>,
}

/// Each type has one field for a value and one for a list, and only one field is set.
#[derive(Message)]
struct AttributeProto {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, repeated, tag = "3")]
    int: Vec<i32>,
    #[prost(float, repeated, tag = "4")]
    float: Vec<f32>,
    #[prost(bytes, repeated, tag = "5")]
    text: Vec<Vec<u8>>,
    #[prost(int32, repeated, tag = "6")]
    ints: Vec<i32>,
    #[prost(float, repeated, tag = "7")]
    floats: Vec<f32>,
    #[prost(int32, repeated, tag = "10")]
    switch: Vec<i32>,
    #[prost(int32, repeated, tag = "11")]
    switches: Vec<i32>,
    #[prost(int64, repeated, tag = "13")]
    long: Vec<i64>,
    #[prost(int64, repeated, tag = "15")]
    longs: Vec<i64>,
    #[prost(double, repeated, tag = "16")]
    doubles: Vec<f64>,
    #[prost(string, repeated, tag = "17")]
    variable: Vec<String>,
    #[prost(string, repeated, tag = "18")]
    variables: Vec<String>,
    #[prost(double, repeated, tag = "19")]
    double: Vec<f64>,
    #[prost(message, repeated, tag = "20")]
    scalar: Vec<ScalarProto>,
    #[prost(message, repeated, tag = "21")]
    scalars: Vec<ScalarProto>,
}

#[derive(Message)]
struct ScalarProto {
    #[prost(int64, optional, tag = "2")]
    switch: Option<i64>,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(double, tag = "4")]
    real: f64,
}

impl AttributeProto {
    fn settings(&self) -> Vec<Setting> {
        let ints = [&self.int, &self.ints, &self.switch, &self.switches].into_iter().flatten().map(|&int| int.into());
        let ints = ints.chain(self.long.iter().chain(&self.longs).copied()).map(Setting::Int);
        let floats = self.float.iter().chain(&self.floats).map(|&float| float.into());
        let floats = floats.chain(self.double.iter().chain(&self.doubles).copied()).map(Setting::Float);
        let scalars = self.scalar.iter().chain(&self.scalars);
        let scalars =
            scalars.map(|scalar| scalar.int.or(scalar.switch).map_or(Setting::Float(scalar.real), Setting::Int));
        let texts = self.text.iter().filter(|text| !text.is_empty());
        let texts = texts.map(|text| Setting::Text(String::from_utf8_lossy(text).into_owned()));
        ints.chain(floats).chain(scalars).chain(texts).collect()
    }
}

pub(super) fn read(store: &Store) -> Result<Program> {
    let proto: ProgramProto =
        wire::decode(store, 0..store.len()).within(|| "the Paddle program is cut off or damaged")?;
    let block = proto.blocks.into_iter().next().ok_or_else(|| error!(Format, "the Paddle program is empty"))?;
    let mut program = Program::default();
    for VariableProto { name, kind, persistable } in block.variables {
        if let Some(tensor) = kind.and_then(|kind| kind.dense?.tensor) {
            program.parameters.extend(persistable.then(|| name.clone()));
            program.variables.insert(name, tensor.into_variable()?);
        }
    }
    let (mut feeds, mut fetches) = (Vec::new(), Vec::new());
    for step in block.operators.into_iter().map(step) {
        let column = || step.settings.get_or("col", 0_i64);
        match &*step.kind {
            "feed" => feeds.push((column()?, step.outputs)),
            "fetch" => fetches.push((column()?, step.operands.into_iter().flat_map(|(_, names)| names).collect())),
            _ => program.steps.push(step),
        }
    }
    [program.inputs, program.outputs] = [feeds, fetches].map(|mut columns| {
        columns.sort();
        columns.into_iter().flat_map(|(_, variables)| variables).collect()
    });
    Ok(program)
}

fn step(OperatorProto { inputs, mut outputs, kind, attributes }: OperatorProto) -> Step {
    let mut operands: Vec<_> = inputs.into_iter().map(|slot| (slot.name, slot.variables)).collect();
    let mut settings = Settings::default();
    // Those that start so only say where in Python the operator came from.
    for attribute in attributes.into_iter().filter(|attribute| !attribute.name.starts_with("op_")) {
        settings.0.insert(attribute.name.clone(), attribute.settings());
        operands.push((attribute.name, [attribute.variable, attribute.variables].concat()));
    }
    operands.retain(|(_, variables)| !variables.is_empty());
    outputs.sort_by_key(|slot| RESULTS.iter().position(|&name| name == slot.name).unwrap_or(RESULTS.len()));
    let outputs: Vec<_> = outputs.into_iter().flat_map(|slot| slot.variables).collect();
    let kind = RENAMED.iter().find(|(old, _)| *old == kind).map_or(kind, |(_, new)| (*new).to_owned());
    Step { name: outputs.first().cloned().unwrap_or_default(), kind, operands, outputs, settings }
}
