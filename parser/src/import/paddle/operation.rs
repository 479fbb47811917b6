//! One use of an operator, as its translation sees it in either form.

use std::ops::Deref;

use saber::{Array, DataType, MAX_RANK, Number, Result, ensure, error};

use super::Form;
use super::program::{Program, Step, Variable};
use crate::import::assembly::{Assembly, check_operand_count};
use crate::import::settings::{FromSetting, Setting, Settings};
use crate::import::value::Value;
use crate::import::vocabulary::concat;

/// Where an operand is: its position in Paddle 3, and its names in Paddle 2, where the last may be a setting's.
pub(super) type Slot<'a> = (usize, &'a str);

pub(super) const X: Slot = (0, "X|Input");
pub(super) const Y: Slot = (1, "Y");

struct Operand {
    name: String,
    /// An error only if the translation asks for them: some operands serve only training.
    values: Result<Vec<Value>>,
    declared: Option<Variable>,
}

/// Derefs to the operator's settings.
pub(super) struct Operation {
    pub form: Form,
    operands: Vec<Operand>,
    settings: Settings,
    pub output_count: usize,
    first_output: Option<Variable>,
}

impl Deref for Operation {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Operation {
    pub fn new(form: Form, step: &Step, program: &Program, assembly: &Assembly) -> Result<Self> {
        check_operand_count(step.operands.iter().map(|(_, variables)| variables.len()).sum())?;
        let declared = |variables: &[String]| program.variables.get(variables.first()?).cloned();
        let operand = |(name, variables): &(String, Vec<String>)| Operand {
            name: name.clone(),
            values: variables.iter().map(|variable| assembly.read(variable)).collect(),
            declared: declared(variables),
        };
        let (operands, settings) = (step.operands.iter().map(operand).collect(), step.settings.clone());
        Ok(Self { form, operands, settings, output_count: step.outputs.len(), first_output: declared(&step.outputs) })
    }

    fn operand(&self, (position, names): Slot) -> Option<&Operand> {
        match self.form {
            Form::Json => self.operands.get(position),
            Form::Protobuf => {
                names.split('|').find_map(|name| self.operands.iter().find(|operand| operand.name == name))
            }
        }
    }

    /// The tensors of an operand, or else the setting that stands for it, as one vector.
    pub fn inputs(&self, slot: Slot) -> Result<Vec<Value>> {
        match (self.operand(slot), self.raw(slot.1)) {
            (Some(operand), _) => operand.values.clone(),
            (None, []) => Ok(Vec::new()),
            (None, settings @ [Setting::Int(_), ..]) => {
                Ok(constant(DataType::I64, &[settings.len()], settings)?.into())
            }
            (None, settings) => Ok(constant(DataType::F64, &[settings.len()], settings)?.into()),
        }
    }

    pub fn optional_input(&self, slot: Slot) -> Result<Option<Value>> {
        Ok(self.inputs(slot)?.pop())
    }

    pub fn input(&self, slot: Slot) -> Result<Value> {
        self.optional_input(slot)?.ok_or_else(|| error!(Model, "the operand {} is missing", slot.1))
    }

    pub fn x(&self) -> Result<Value> {
        self.input(X)
    }

    /// An operand as one vector of `i64`, which may follow from the sizes of tensors.
    pub fn integers(&self, slot: Slot) -> Result<Value> {
        let vector = |value: &Value| match value.known() {
            Some(known) => Array::vector(known.numbers().map(|number| number.i64()).collect()).into(),
            None => value.cast(DataType::I64).reshape([-1]),
        };
        let mut parts: Vec<Value> = self.inputs(slot)?.iter().map(vector).collect();
        Ok(match parts.len() {
            0 => Array::vector(Vec::<i64>::new()).into(),
            1 => parts.remove(0),
            _ => concat(&parts, 0),
        })
    }

    /// An operand of at most one number for each axis, which must not depend on the run.
    pub fn constants<T: FromSetting>(&self, slot: Slot) -> Result<Vec<T>> {
        let mut numbers = Vec::new();
        for value in self.inputs(slot)? {
            let known = value.known().ok_or_else(|| error!(Unsupported, "a computed {} is not supported", slot.1))?;
            numbers.extend(known.numbers().map(|number| T::from_setting(&Setting::Float(number.float()))));
        }
        ensure!(numbers.len() <= MAX_RANK, Limit, "{} has more than {MAX_RANK} numbers", slot.1);
        numbers.into_iter().collect()
    }

    pub fn constant_or<T: FromSetting>(&self, slot: Slot, default: T) -> Result<T> {
        Ok(self.constants(slot)?.pop().unwrap_or(default))
    }

    /// An operand of one number, as a scalar of the type of `like`.
    pub fn scalar_like(&self, slot: Slot, like: &Value) -> Result<Value> {
        Ok(self.input(slot)?.reshape([]).cast_like(like))
    }

    pub fn declared(&self, slot: Slot) -> Result<&Variable> {
        let declared = self.operand(slot).and_then(|operand| operand.declared.as_ref());
        declared.ok_or_else(|| error!(Model, "the operand {} is not a declared tensor", slot.1))
    }

    pub fn rank_of(&self, slot: Slot) -> Result<i64> {
        Ok(self.declared(slot)?.sizes.len() as i64)
    }

    /// The rank of the first operand.
    pub fn rank(&self) -> Result<i64> {
        self.rank_of(X)
    }

    /// The declared type of the first output.
    pub fn output_type(&self) -> Result<DataType> {
        self.first_output.as_ref().ok_or_else(|| error!(Model, "its output is not a declared tensor"))?.dtype()
    }

    /// Before version 2.5, Paddle had vectors of one element in place of scalars.
    pub fn scalar_as_declared(&self, result: Value) -> Value {
        if self.first_output.as_ref().is_some_and(|output| output.sizes == [1]) { result.reshape([-1]) } else { result }
    }

    /// Applies a formula that takes and gives the channels on axis 1, in the layout that the operator has.
    pub fn channels_first(&self, formula: impl FnOnce(Value) -> Result<Value>) -> Result<Value> {
        let rank = self.rank()?;
        if !self.channels_are_last()? || rank < 3 {
            return formula(self.x()?);
        }
        let y = formula(self.x()?.transpose([0, rank - 1].into_iter().chain(1..rank - 1)))?;
        Ok(y.transpose([0].into_iter().chain(2..rank).chain([1])))
    }

    pub fn channels_are_last(&self) -> Result<bool> {
        Ok(self.word("data_format|data_layout", "NCHW")?.ends_with('C'))
    }
}

/// A tensor of the numbers of a setting.
pub(super) fn constant(dtype: DataType, shape: &[usize], settings: &[Setting]) -> Result<Value> {
    let fills = saber::element_count(shape)? == settings.len();
    ensure!(fills, Model, "{} values do not fill {shape:?}", settings.len());
    let number = |setting: &Setting| match setting {
        Setting::Int(number) => Ok(Number::from(*number)),
        other => f64::from_setting(other).map(Number::from),
    };
    Ok(Array::from_numbers(dtype, shape, settings.iter().map(number).collect::<Result<Vec<_>>>()?)?.into())
}
