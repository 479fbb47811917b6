//! Graphs that are built in code.

use parser::{Attribute, Declared, Node, Port, Size};
use saber::{DataType, Result, ensure};

use super::{Document, Graph};
use crate::{Input, Precision, Target};

/// The version of the default domain that a graph built in code has, unless it is told another.
const DEFAULT_OPSET: i64 = 29;

/// These calls add to the model's named operators, so they must come before [`Graph::optimize`].
/// [`Graph::register_output`] names the results.
impl<T: Target, P: Precision> Graph<T, P> {
    /// Adds the next input. A size of `None` is free.
    pub fn add_input(&mut self, name: &str, dtype: DataType, shape: &[Option<usize>]) -> Result<()> {
        self.document.add_input(name, dtype, shape)
    }

    /// Adds a constant, with a copy of `value`.
    pub fn add_constant<'a>(&mut self, name: &str, value: impl Into<Input<'a>>) -> Result<()> {
        self.document.add_constant(name, &value.into())
    }

    /// Adds an ONNX operator, such as `Relu` or `com.microsoft.Gelu`, in any order.
    /// An empty name leaves an optional input or output out.
    pub fn add_op(
        &mut self,
        operator: &str,
        inputs: &[&str],
        outputs: &[&str],
        attributes: &[(&str, Attribute)],
    ) -> Result<()> {
        self.document.add_op(operator, [inputs, outputs], attributes)
    }

    /// Says which version of a domain the operators are of. The default domain is `""`, at 29 in a new graph.
    pub fn set_opset(&mut self, domain: &str, version: i64) -> Result<()> {
        self.document.expect_named("set_opset")?;
        self.document.model.opsets.insert(domain.to_owned(), version);
        Ok(())
    }
}

/// A graph as the branch of an `If` or the body of a `Loop`. It may read the values around it by name.
impl<T: Target, P: Precision> From<Graph<T, P>> for Attribute {
    fn from(graph: Graph<T, P>) -> Self {
        Self::Graph(graph.document.model.graph)
    }
}

/// The domain and the name in `acme.Warp`.
pub(super) fn split_domain(operator: &str) -> (&str, &str) {
    operator
        .rsplit_once('.')
        .map_or(("", operator), |(domain, name)| (if domain == "ai.onnx" { "" } else { domain }, name))
}

impl Document {
    /// The named graph, for a call that adds to it.
    fn open_for(&mut self, call: &str) -> Result<&mut parser::Graph> {
        self.expect_named(call)?;
        self.model.opsets.entry(String::new()).or_insert(DEFAULT_OPSET);
        Ok(&mut self.model.graph)
    }

    fn add_input(&mut self, name: &str, dtype: DataType, shape: &[Option<usize>]) -> Result<()> {
        ensure!(shape.len() <= saber::MAX_RANK, Limit, "input {name:?} has more than {} axes", saber::MAX_RANK);
        let sizes = shape.iter().map(|size| size.map_or(Size::Free(String::new()), Size::Fixed)).collect();
        self.open_for("add_input")?
            .inputs
            .push(Port { name: name.to_owned(), declared: Declared::Tensor(dtype, Some(sizes)) });
        Ok(())
    }

    fn add_constant(&mut self, name: &str, value: &Input<'_>) -> Result<()> {
        let weight = value.to_array()?.into();
        self.open_for("add_constant")?.initializers.push((name.to_owned(), weight));
        Ok(())
    }

    fn add_op(&mut self, operator: &str, values: [&[&str]; 2], attributes: &[(&str, Attribute)]) -> Result<()> {
        let (domain, operator) = split_domain(operator);
        let [inputs, outputs] = values.map(|names| names.iter().map(|&name| name.to_owned()).collect());
        let attributes = attributes.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
        let node = Node {
            domain: domain.to_owned(),
            operator: operator.to_owned(),
            inputs,
            outputs,
            attributes,
            ..Node::default()
        };
        self.open_for("add_op")?.nodes.push(node);
        Ok(())
    }
}
