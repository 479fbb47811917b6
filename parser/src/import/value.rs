//! Formulas over ONNX's operators, which is what a layer is translated to.

use std::ops::{Add, Div, Mul, Sub};
use std::rc::Rc;

use saber::Array;

use crate::{Attribute, Attributes, Weight};

/// The operator set that formulas are written in.
pub(super) const OPSET: i64 = 24;

/// A tensor, or how to compute one. Clones share their operators.
#[derive(Clone)]
pub(super) enum Value {
    /// An optional input that is left out.
    Absent,
    /// What the graph holds already.
    Named(String),
    /// A constant, with its name if the file gives it one.
    Constant(Weight, Option<String>),
    /// An operator's output, by position.
    Output(Rc<Call>, usize),
}

/// One use of an operator.
#[derive(Clone)]
pub(super) struct Call {
    pub domain: &'static str,
    pub operator: String,
    pub inputs: Vec<Value>,
    pub attributes: Attributes,
    pub outputs: usize,
}

impl Call {
    pub fn into_outputs(self) -> Vec<Value> {
        let call = Rc::new(self);
        (0..call.outputs).map(|position| Value::Output(call.clone(), position)).collect()
    }
}

/// The first output of an ONNX operator.
pub(super) fn call<'a>(operator: &str, inputs: impl IntoIterator<Item = &'a Value>) -> Value {
    let (operator, inputs) = (operator.to_owned(), inputs.into_iter().cloned().collect());
    Value::Output(Rc::new(Call { domain: "", operator, inputs, attributes: Attributes::new(), outputs: 1 }), 0)
}

impl Value {
    /// The operator applied to this value alone.
    pub fn apply(&self, operator: &str) -> Self {
        call(operator, [self])
    }

    /// Gives an attribute to the operator that [`call`] has just made.
    pub fn with(mut self, name: &str, attribute: impl Into<Attribute>) -> Self {
        if let Self::Output(call, _) = &mut self {
            Rc::make_mut(call).attributes.insert(name.to_owned(), attribute.into());
        }
        self
    }

    /// That many outputs of the operator that [`call`] has just made.
    pub fn outputs(self, outputs: usize) -> Vec<Self> {
        let Self::Output(call, _) = self else { return vec![self] };
        Call { outputs, ..Rc::unwrap_or_clone(call) }.into_outputs()
    }

    /// The elements, if this is a constant that is small enough to be in memory.
    pub fn known(&self) -> Option<&Array> {
        if let Self::Constant(weight, _) = self { weight.resident() } else { None }
    }

    /// A scalar of this value's type.
    pub fn scalar(&self, number: f64) -> Self {
        call("CastLike", [&Array::scalar(number).into(), self])
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Constant(array.into(), None)
    }
}

impl From<Value> for Vec<Value> {
    fn from(value: Value) -> Self {
        vec![value]
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),+) => {$(
        arithmetic!(@for Value, $operator $method);
        arithmetic!(@for &Value, $operator $method);
    )+};
    (@for $left:ty, $operator:ident $method:ident) => {
        impl $operator<&Value> for $left {
            type Output = Value;
            fn $method(self, right: &Value) -> Value {
                call(stringify!($operator), [&self.clone(), right])
            }
        }
        impl $operator<Value> for $left {
            type Output = Value;
            fn $method(self, right: Value) -> Value {
                self.$method(&right)
            }
        }
        impl $operator<f64> for $left {
            type Output = Value;
            fn $method(self, right: f64) -> Value {
                let right = self.scalar(right);
                self.$method(right)
            }
        }
    };
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);
