//! A program, in the terms that both forms share.

use std::collections::{BTreeSet, HashMap};

use saber::{DataType, MAX_RANK, Result, ensure, error};

use crate::import::settings::{FromSetting, Setting, Settings};

/// Each element type, with its number, its name in a setting, and its name in a variable's type.
const TYPES: [(DataType, i64, &str, &str); 10] = [
    (DataType::Bool, 0, "bool", "0.t_bool"),
    (DataType::I16, 1, "int16", "0.t_i16"),
    (DataType::I32, 2, "int32", "0.t_i32"),
    (DataType::I64, 3, "int64", "0.t_i64"),
    (DataType::F16, 4, "float16", "0.t_f16"),
    (DataType::F32, 5, "float32", "0.t_f32"),
    (DataType::F64, 6, "float64", "0.t_f64"),
    (DataType::U8, 20, "uint8", "0.t_ui8"),
    (DataType::I8, 21, "int8", "0.t_i8"),
    (DataType::Bf16, 22, "bfloat16", "0.t_bf16"),
];

impl FromSetting for DataType {
    fn from_setting(setting: &Setting) -> Result<Self> {
        let word = String::from_setting(setting)?;
        let known = TYPES.iter().find(|(_, number, name, tag)| [&*number.to_string(), name, tag].contains(&&*word));
        known.map(|(dtype, ..)| *dtype).ok_or_else(|| error!(Unsupported, "the element type {word} is not supported"))
    }
}

#[derive(Default)]
pub(super) struct Program {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The variables that the weights file holds, which lie there in this order.
    pub parameters: BTreeSet<String>,
    pub variables: HashMap<String, Variable>,
    pub steps: Vec<Step>,
}

impl Program {
    pub fn variable(&self, name: &str) -> Result<&Variable> {
        self.variables.get(name).ok_or_else(|| error!(Model, "the tensor {name:?} is not declared"))
    }
}

/// What the program declares of a tensor.
#[derive(Clone)]
pub(super) struct Variable {
    dtype: Setting,
    /// -1 where only the run knows. The rest follow from the inputs' declared sizes, and so are hints.
    pub sizes: Vec<i64>,
}

impl Variable {
    pub fn new(dtype: Setting, sizes: Vec<i64>) -> Result<Self> {
        ensure!(sizes.len() <= MAX_RANK, Limit, "a tensor has {} axes, and the limit is {MAX_RANK}", sizes.len());
        Ok(Self { dtype, sizes })
    }

    /// No layout is declared, but an image has few colours and more rows.
    pub fn has_channels_last(&self) -> bool {
        matches!(self.sizes[..], [_, ..0 | 5.., _, 1..=4])
    }

    pub fn dtype(&self) -> Result<DataType> {
        DataType::from_setting(&self.dtype)
    }
}

/// One use of an operator.
pub(super) struct Step {
    pub name: String,
    pub kind: String,
    /// Lists of variables, each with its name if the form has any.
    pub operands: Vec<(String, Vec<String>)>,
    /// In the order of Paddle 3, with lists spelled out.
    pub outputs: Vec<String>,
    pub settings: Settings,
}
