//! The programs of Paddle 3, whose values have numbers and no names.

use std::collections::HashMap;

use saber::{Result, ensure, error};
use serde::Deserialize;
use serde_json::Value as Json;

use super::program::{Program, Step, Variable};
use crate::import::assembly::check_operand_count;
use crate::import::settings::{Setting, Settings};
use crate::storage::Store;

#[derive(Deserialize)]
struct File {
    program: Regions,
}

#[derive(Deserialize)]
struct Regions {
    regions: [Region; 1],
}

#[derive(Deserialize)]
struct Region {
    blocks: [Block; 1],
}

#[derive(Deserialize)]
struct Block {
    ops: Vec<Operator>,
}

#[derive(Deserialize)]
struct Operator {
    /// A dialect's number and a name, as in `1.conv2d`; or `p` for a parameter, which is written in short.
    #[serde(rename = "#")]
    kind: String,
    #[serde(rename = "A", default)]
    attributes: Vec<Json>,
    #[serde(rename = "I", default)]
    inputs: Vec<Json>,
    #[serde(rename = "O", default)]
    outputs: Json,
    /// For a parameter, the first says whether the weights file holds it.
    #[serde(rename = "OA", default)]
    flags: Json,
}

pub(super) fn read(store: &Store) -> Result<Program> {
    let file: File = serde_json::from_slice(&store.read(0..store.len())?)
        .map_err(|cause| error!(Format, "this JSON is not a Paddle program, or is cut off or damaged: {cause}"))?;
    let [Region { blocks: [block] }] = file.program.regions;
    let mut reader = Reader::default();
    block.ops.iter().try_for_each(|operator| reader.add(operator))?;
    reader.fetches.sort();
    reader.program.outputs = reader.fetches.into_iter().map(|(_, name)| name).collect();
    Ok(reader.program)
}

#[derive(Default)]
struct Reader {
    program: Program,
    /// The variables that a value's number stands for: one, or several for a list.
    values: HashMap<i64, Vec<String>>,
    fetches: Vec<(i64, String)>,
}

fn number(value: &Json) -> i64 {
    value["%"].as_i64().unwrap_or_default()
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(std::slice::from_ref(list), |items| items)
}

impl Reader {
    fn add(&mut self, operator: &Operator) -> Result<()> {
        let kind = operator.kind.rsplit('.').next().unwrap_or_default();
        let mut settings = settings(&operator.attributes);
        let scope = settings.word("struct_name", "")?;
        settings.0.retain(|name, _| !["struct_name", "stop_gradient"].contains(&&**name));
        let operands = operator.inputs.iter().map(|value| self.operand(number(value))).collect::<Result<Vec<_>>>()?;
        let results = items(&operator.outputs);
        let first = results.first().unwrap_or(&Json::Null);
        match &*operator.kind {
            "p" => {
                let name = operator.attributes.last().and_then(Json::as_str).unwrap_or_default();
                let names = self.declare(first, name)?;
                self.program.parameters.extend(names.into_iter().filter(|_| operator.flags[0] != 0));
            }
            "1.data" | "1.feed" => {
                let names = self.declare(first, &settings.get::<String>("name")?)?;
                self.program.inputs.extend(names);
            }
            "0.combine" => {
                ensure!(operands.iter().all(|operand| operand.len() == 1), Model, "a list holds other than tensors");
                self.values.insert(number(first), operands.concat());
            }
            "0.split" | "0.slice" => {
                let elements = operands.iter().flatten().skip(settings.get_or("index", 0_i64)? as usize);
                self.values.extend(results.iter().map(number).zip(elements.map(|element| vec![element.clone()])));
            }
            "0.shadow_output" => {}
            "1.fetch" => {
                let name: String = settings.get("name")?;
                self.fetches.push((settings.get("col")?, name.clone()));
                self.push(name.clone(), "assign", operands, vec![name], Settings::default());
            }
            _ => {
                let mut outputs = Vec::new();
                for result in results {
                    outputs.extend(self.declare(result, &format!("{kind}_{}", number(result)))?);
                }
                // An underscore marks an operator that overwrites its first operand, or a batch norm's statistics.
                if kind.ends_with('_') && !kind.contains("batch_norm") {
                    self.values.extend(operator.inputs.first().map(number).zip(outputs.get(..1).map(Vec::from)));
                }
                self.push(
                    format!("{scope}{kind}_{}", number(first)),
                    kind.trim_end_matches('_'),
                    operands,
                    outputs,
                    settings,
                );
            }
        }
        Ok(())
    }

    /// The number 0 leaves an operand out.
    fn operand(&self, number: i64) -> Result<Vec<String>> {
        let variables = self.values.get(&number).cloned().or((number == 0).then(Vec::new));
        let variables = variables.ok_or_else(|| error!(Model, "nothing gives the value {number} before it is read"))?;
        check_operand_count(variables.len())?;
        Ok(variables)
    }

    /// Names the tensor or tensors of a result, and notes their types.
    fn declare(&mut self, result: &Json, name: &str) -> Result<Vec<String>> {
        let is_list = result["TT"]["#"] == "0.t_vec";
        let mut names = Vec::new();
        for (position, tensor) in items(if is_list { &result["TT"]["D"] } else { &result["TT"] }).iter().enumerate() {
            let name = if is_list { format!("{name}.{position}") } else { name.to_owned() };
            let dtype = Setting::Text(tensor["D"][0]["#"].as_str().unwrap_or_default().to_owned());
            let sizes = items(&tensor["D"][1]).iter().filter_map(Json::as_i64).collect();
            self.program.variables.insert(name.clone(), Variable::new(dtype, sizes)?);
            names.push(name);
        }
        self.values.insert(number(result), names.clone());
        Ok(names)
    }

    fn push(&mut self, name: String, kind: &str, operands: Vec<Vec<String>>, outputs: Vec<String>, settings: Settings) {
        let operands = operands.into_iter().map(|variables| (String::new(), variables)).collect();
        self.program.steps.push(Step { name, kind: kind.to_owned(), operands, outputs, settings });
    }
}

fn settings(attributes: &[Json]) -> Settings {
    let named = |attribute: &Json| Some((attribute["N"].as_str()?.to_owned(), values(&attribute["AT"])));
    Settings(attributes.iter().filter_map(named).collect())
}

fn values(attribute: &Json) -> Vec<Setting> {
    match attribute {
        Json::Null => Vec::new(),
        Json::Bool(switch) => vec![Setting::Int((*switch).into())],
        Json::Number(number) => {
            number.as_i64().map(Setting::Int).or(number.as_f64().map(Setting::Float)).into_iter().collect()
        }
        Json::String(text) => vec![Setting::Text(text.clone())],
        Json::Array(items) => items.iter().flat_map(values).collect(),
        // JSON has no number for these: INF, -INF and NaN.
        Json::Object(fields) if fields.contains_key("VD") => {
            attribute["VD"].as_str().and_then(|word| word.parse().ok()).map(Setting::Float).into_iter().collect()
        }
        // A scalar is its type and then its value.
        Json::Object(_) if attribute["#"] == "1.a_scalar" => values(&attribute["D"][1]),
        Json::Object(_) => values(&attribute["D"]),
    }
}
