//! Typed reading of a node's attributes.

use std::cell::RefCell;

use parser::{Attribute, Attributes, Declared, Weight};
use saber::{DataType, Result, error};

/// A Rust type that an attribute can be read as.
pub trait FromAttribute<'a>: Sized {
    /// The type, in words.
    const EXPECTED: &'static str;

    /// The value, if the attribute is of this type and in its range.
    fn read(attribute: &'a Attribute) -> Option<Self>;
}

macro_rules! readers {
    ($($type:ty, $expected:literal: $($pattern:pat => $value:expr),+;)+) => {$(
        impl<'a> FromAttribute<'a> for $type {
            const EXPECTED: &'static str = $expected;

            fn read(attribute: &'a Attribute) -> Option<Self> {
                match attribute {
                    $($pattern => $value,)+
                    _ => None,
                }
            }
        }
    )+};
}

readers! {
    i64, "an integer": Attribute::Int(value) => Some(*value);
    usize, "an integer that is not negative": Attribute::Int(value) => (*value).try_into().ok();
    bool, "an integer": Attribute::Int(value) => Some(*value != 0);
    DataType, "a supported element type": Attribute::Int(code) => parser::element_type((*code).try_into().ok()?).ok();
    f64, "a float": Attribute::Float(value) => Some((*value).into());
    &'a str, "a string": Attribute::String(value) => Some(value);
    Vec<i64>, "a list of integers": Attribute::Ints(values) => Some(values.clone());
    Vec<usize>, "a list of integers that are not negative":
        Attribute::Ints(values) => values.iter().map(|&value| value.try_into().ok()).collect();
    Vec<f64>, "a list of floats": Attribute::Floats(values) => Some(values.iter().map(|&value| value.into()).collect());
    &'a [String], "a list of strings": Attribute::Strings(values) => Some(values);
    &'a Weight, "a tensor": Attribute::Tensor(weight) => Some(weight);
    &'a parser::Graph, "a graph": Attribute::Graph(graph) => Some(graph);
    &'a Declared, "a type": Attribute::Type(declared) => Some(declared);
}

/// A node's attributes. It remembers which were read, so that one which is not implemented is never ignored.
#[derive(Debug)]
pub struct Settings<'a> {
    attributes: &'a Attributes,
    read: RefCell<Vec<&'a str>>,
}

impl<'a> Settings<'a> {
    /// Settings of which none has been read.
    pub fn new(attributes: &'a Attributes) -> Self {
        Self { attributes, read: RefCell::default() }
    }

    /// An attribute that may be left out.
    pub fn optional<T: FromAttribute<'a>>(&self, name: &str) -> Result<Option<T>> {
        let wrong = || error!(Model, "the attribute {name:?} must be {}", T::EXPECTED);
        self.touch(name).map(|attribute| T::read(attribute).ok_or_else(wrong)).transpose()
    }

    /// An attribute that must be there.
    pub fn get<T: FromAttribute<'a>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| error!(Model, "the attribute {name:?} is missing"))
    }

    /// An attribute, or `default` if it is left out.
    pub fn get_or<T: FromAttribute<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.optional(name)?.unwrap_or(default))
    }

    /// Counts an attribute as read.
    pub(super) fn touch(&self, name: &str) -> Option<&'a Attribute> {
        let (name, attribute) = self.attributes.get_key_value(name)?;
        self.read.borrow_mut().push(name);
        Some(attribute)
    }

    /// An attribute that nobody has read.
    pub(super) fn unread(&self) -> Option<&'a str> {
        self.attributes.keys().map(String::as_str).find(|name| !self.read.borrow().contains(name))
    }
}
