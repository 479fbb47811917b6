//! Paddle's inference models: a program in a `.pdmodel` or a `.json`, and its weights in a `.pdiparams`.

mod json;
mod operation;
mod operators;
mod parameters;
mod program;
mod protobuf;

use saber::{Context, Result};

use self::operation::Operation;
use self::program::{Program, Step};
use super::Clues;
use super::assembly::Assembly;
use super::table::Table;
use super::value::{Call, Value};
use crate::Model;
use crate::storage::Store;

const DOMAIN: &str = "paddle";

/// How a program is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Paddle 2's. Operands have names, and may be settings instead.
    Protobuf,
    /// Paddle 3's. Operands have positions.
    Json,
}

pub(super) fn recognize(clues: &Clues) -> Option<Form> {
    const FIRST_BLOCK: &[u8] = b"\x08\x00\x10";
    let opens_with_block = clues.first_message().is_some_and(|block| block.starts_with(FIRST_BLOCK));
    if opens_with_block || clues.name.ends_with(".pdmodel") && !clues.start.starts_with(b"{") {
        return Some(Form::Protobuf);
    }
    (clues.start.trim_ascii_start().starts_with(b"{") || clues.name.ends_with(".json")).then_some(Form::Json)
}

/// The weights are asked for only if the program has any.
pub(super) fn read(form: Form, store: &Store, weights: impl FnOnce() -> Result<Store>) -> Result<Model> {
    let program = match form {
        Form::Protobuf => protobuf::read(store)?,
        Form::Json => json::read(store)?,
    };
    let mut assembly = Assembly::new(DOMAIN, program.steps.iter().flat_map(|step| &step.outputs));
    for name in &program.inputs {
        let variable = program.variable(name)?;
        assembly.input(name, variable.dtype()?, &variable.sizes, variable.has_channels_last())?;
    }
    if !program.parameters.is_empty() {
        for (name, weight) in parameters::read(&weights()?, &program)? {
            assembly.bind(name, Value::Constant(weight, Some(name.clone())));
        }
    }
    let table = operators::table();
    for step in &program.steps {
        let values = translate(form, step, &program, &assembly, &table);
        let values = values.within(|| format!("operator {:?} ({})", step.name, step.kind))?;
        assembly.define(&step.name, &step.outputs, values);
    }
    assembly.finish(&program.outputs)
}

fn translate(
    form: Form,
    step: &Step,
    program: &Program,
    assembly: &Assembly,
    table: &Table<Operation>,
) -> Result<Vec<Value>> {
    if let Some(translate) = table.get(&step.kind) {
        return translate(&mut Operation::new(form, step, program, assembly)?);
    }
    let variables = step.operands.iter().flat_map(|(_, variables)| variables);
    let inputs = variables.map(|variable| assembly.read(variable).unwrap_or(Value::Absent)).collect();
    let (operator, attributes) = (step.kind.clone(), step.settings.attributes());
    Ok(Call { domain: DOMAIN, operator, inputs, attributes, outputs: step.outputs.len() }.into_outputs())
}
