//! A model as its file gives it: named operators in ONNX's vocabulary, joined by named values.

use std::collections::BTreeMap;
use std::fmt;

use saber::DataType;

use crate::Weight;

/// A whole model.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// The main graph.
    pub graph: Graph,
    /// The version of each operator domain. The default domain is `""`.
    pub opsets: BTreeMap<String, i64>,
    /// Operators that the model defines itself.
    pub functions: Vec<Function>,
    /// The producer's notes.
    pub metadata: BTreeMap<String, String>,
    /// Whether it was read from the [saved format](crate::saved).
    pub saved: bool,
}

/// Nodes, in the file's order, with the values that enter and leave them.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The inputs, with those that also have an initializer.
    pub inputs: Vec<Port>,
    /// The outputs.
    pub outputs: Vec<Port>,
    /// The constants, by name.
    pub initializers: Vec<(String, Weight)>,
    /// The operators.
    pub nodes: Vec<Node>,
}

/// An input or output of a graph.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// The value's name.
    pub name: String,
    /// What the file says that it holds.
    pub declared: Declared,
}

/// The type that a file gives a value.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Declared {
    /// A tensor of an element type, with its axes if the rank is given.
    Tensor(DataType, Option<Vec<Size>>),
    /// A sequence.
    Sequence(Box<Declared>),
    /// An optional.
    Optional(Box<Declared>),
    /// The file does not say.
    #[default]
    Unknown,
}

/// The size that a file gives an axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Size {
    /// A number.
    Fixed(usize),
    /// Any size, with the file's name for it, which may be empty.
    Free(String),
}

impl From<usize> for Size {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Size {
    fn from(name: &str) -> Self {
        Self::Free(name.to_owned())
    }
}

/// One use of an operator.
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The node's name, which may be empty.
    pub name: String,
    /// The operator's domain. The default domain is `""`.
    pub domain: String,
    /// The operator's name.
    pub operator: String,
    /// Which of several local functions of one name is meant; mostly empty.
    pub overload: String,
    /// The values that it reads. An empty name leaves an optional input out.
    pub inputs: Vec<String>,
    /// The values that it defines. An empty name leaves an optional output out.
    pub outputs: Vec<String>,
    /// Its settings.
    pub attributes: Attributes,
}

/// Settings by name.
pub type Attributes = BTreeMap<String, Attribute>;

/// One setting of a node.
#[derive(Clone, Debug)]
pub enum Attribute {
    /// An integer.
    Int(i64),
    /// A float.
    Float(f32),
    /// A text.
    String(String),
    /// Opaque bytes. Files do not tell them from a text, so read them back with [`Attribute::bytes`].
    Bytes(Vec<u8>),
    /// A tensor. Sparse ones are read as dense.
    Tensor(Weight),
    /// A subgraph, which may read the values around it by name.
    Graph(Graph),
    /// A type.
    Type(Declared),
    /// Integers.
    Ints(Vec<i64>),
    /// Floats.
    Floats(Vec<f32>),
    /// Texts.
    Strings(Vec<String>),
    /// Inside a function, the caller's attribute of this name.
    Reference(String),
}

/// As in `[batch, 3, ?, ?]`.
pub fn show_sizes(sizes: &[Size]) -> String {
    let show = |size: &Size| match size {
        Size::Fixed(size) => size.to_string(),
        Size::Free(name) => if name.is_empty() { "?" } else { name }.to_owned(),
    };
    format!("[{}]", sizes.iter().map(show).collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(dtype, Some(sizes)) => write!(f, "{dtype} {}", show_sizes(sizes)),
            Self::Tensor(dtype, None) => write!(f, "{dtype} of any shape"),
            Self::Sequence(member) => write!(f, "a sequence of {member}"),
            Self::Optional(content) => write!(f, "an optional {content}"),
            Self::Unknown => f.write_str("any value"),
        }
    }
}

impl Node {
    /// The operator with its domain, as in `com.microsoft.Gelu`.
    pub fn full_operator(&self) -> String {
        format!("{}{}{}", self.domain, if self.domain.is_empty() { "" } else { "." }, self.operator)
    }
}

impl Attribute {
    /// The bytes of [`Attribute::Bytes`], or of the [`Attribute::String`] that they are read as when they are UTF-8.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::String(text) => Some(text.as_bytes()),
            _ => None,
        }
    }
}

/// An operator that a model defines by other operators.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The operator's domain.
    pub domain: String,
    /// The operator's name.
    pub name: String,
    /// Tells apart functions of one name.
    pub overload: String,
    /// The body, whose inputs and outputs have no declared types.
    pub body: Graph,
    /// The values of attributes that a caller leaves out.
    pub defaults: Attributes,
    /// The version of each domain that the body uses.
    pub opsets: BTreeMap<String, i64>,
}

macro_rules! attribute_from {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Attribute {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
attribute_from!(i64 => Int, f32 => Float, &str => String, saber::Array => Tensor, Graph => Graph);
attribute_from!(Vec<i64> => Ints, Vec<f32> => Floats, Vec<String> => Strings);
