//! Turns named operators into primitives.
//!
//! An operator that needs a rank, a size or a value which only the run supplies stays as it is, with all that
//! depends on it, as a deferred region. That region is lowered in turn when the run reaches it.

mod attribute;
mod functions;
mod names;
mod operator;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parser::{Declared, Node, Port};
use saber::{Error, Result, bail, ensure, error};

pub use attribute::{FromAttribute, Settings};
pub use functions::inline_functions;
pub use names::{captures, for_each_node, needed_nodes};
pub use operator::Operator;

use crate::build::Builder;
use crate::graph::{Dim, Need, Region, Type, Value, Work};
use crate::operators::Operators;

/// Why lowering an operator stopped.
#[derive(Debug)]
pub enum Stop {
    /// The operator or its inputs are wrong.
    Failed(Error),
    /// More must be known of these inputs, by position.
    Needs(Vec<(usize, Need)>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The result of lowering one operator.
pub type Lowered<T = Value> = Result<T, Stop>;

/// What all operators of one model are lowered with.
#[derive(Clone, Copy)]
pub struct Lowering<'a> {
    /// The operators that are known.
    pub operators: &'a Operators,
    /// The version of each domain.
    pub opsets: &'a BTreeMap<String, i64>,
}

/// How a node is named in messages.
pub fn describe(node: &Node) -> String {
    format!("node {:?} ({})", names::label(node), node.operator)
}

/// The name and the operator of each node that a text [describes](describe). Names keep the escapes of a Rust string.
pub fn nodes_in(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (quoted, mut is_escaped) = (text.split_once("node \"")?.1, false);
        let end = quoted.find(|next| {
            let ends = next == '"' && !is_escaped;
            is_escaped = next == '\\' && !is_escaped;
            ends
        })?;
        let (operator, rest) = quoted[end..].strip_prefix("\" (")?.split_once(')')?;
        text = rest;
        Some((&quoted[..end], operator))
    })
}

fn expect_lowerings() -> Result<()> {
    let remedy = "convert it with `anakin pack`, and give --shape if it has deferred regions";
    saber::ensure!(
        cfg!(feature = "import"),
        Unsupported,
        "the model needs the feature `import` to be lowered; {remedy}"
    );
    Ok(())
}

impl Lowering<'_> {
    /// Lowers `graph` into `builder`, and gives its outputs. `given` has the graph's inputs and the values that it
    /// reads from around it, which hide initializers of the same name.
    pub fn lower<'g>(
        self,
        builder: &mut Builder,
        graph: &'g parser::Graph,
        given: impl IntoIterator<Item = (&'g str, Value)>,
    ) -> Result<Vec<Value>> {
        expect_lowerings()?;
        names::check_given(graph)?;
        let mut scope: HashMap<&str, Value> = given.into_iter().collect();
        for (name, weight) in &graph.initializers {
            scope.entry(name).or_insert_with(|| builder.weight(weight.clone()));
        }
        let mut deferred = Deferred::default();
        for (node, captured) in names::schedule(graph, |name| scope.contains_key(name))? {
            let reads = || node.inputs.iter().map(String::as_str).chain(captured.iter().copied());
            if reads().any(|name| deferred.defines.contains(name)) {
                deferred.add(node, reads());
                continue;
            }
            builder.origin = describe(node).into();
            let inputs = node.inputs.iter().map(|name| scope.get(name.as_str()).copied()).collect();
            let captured_values = captured.iter().map(|&name| (name, scope[name])).collect();
            match Operator::lower(self, builder, node, inputs, captured_values) {
                Ok(outputs) => {
                    scope.extend(
                        node.outputs.iter().map(String::as_str).zip(outputs).filter(|(name, _)| !name.is_empty()),
                    );
                }
                Err(Stop::Failed(error)) => return Err(error.within(describe(node))),
                Err(Stop::Needs(needs)) => {
                    log::debug!("{} is lowered at run time", describe(node));
                    deferred.add(node, reads());
                    for (input, need) in needs {
                        let known = deferred.needs.entry(&node.inputs[input]).or_insert(need);
                        *known = need.max(*known);
                    }
                }
            }
        }
        deferred.finish(self, builder, graph, &mut scope);
        let find = |port: &Port| {
            scope
                .get(port.name.as_str())
                .copied()
                .ok_or_else(|| error!(Model, "no node gives the output {:?}", port.name))
        };
        graph.outputs.iter().map(find).collect()
    }

    /// The operators of `graph` that are not known, each with its nodes.
    pub fn unsupported(self, graph: &parser::Graph) -> BTreeMap<String, Vec<&Node>> {
        let mut unknown = BTreeMap::<String, Vec<&Node>>::new();
        for_each_node(graph, &mut |node| {
            if self.operators.lowering(&node.domain, &node.operator).is_none() {
                unknown.entry(node.full_operator()).or_default().push(node);
            }
        });
        unknown
    }

    /// Refuses all of those in one message.
    pub fn check_support(self, graph: &parser::Graph) -> Result<()> {
        expect_lowerings()?;
        let unknown = self.unsupported(graph);
        let entry = |(name, nodes): (&String, &Vec<&Node>)| {
            let more = if nodes.len() > 1 { format!(" and {} more", nodes.len() - 1) } else { String::new() };
            let reason = out_of_scope(nodes[0]).map(|what| format!("; {what} is out of scope")).unwrap_or_default();
            format!("{name} (node {:?}{more}{reason})", names::label(nodes[0]))
        };
        let list = unknown.iter().map(entry).collect::<Vec<_>>().join(", ");
        let (what, them) = match unknown.len() {
            0 => return Ok(()),
            1 => ("an operator that is".to_owned(), "it"),
            count => (format!("{count} operators that are"), "them"),
        };
        bail!(
            Unsupported,
            "the model uses {what} not supported: {list}. Register {them} with Graph::register_operator."
        )
    }

    fn version(self, node: &Node) -> Result<i64> {
        let version = self.opsets.get(&node.domain).copied();
        ensure!(version.is_some() || !node.domain.is_empty(), Model, "the model names no opset version");
        Ok(version.unwrap_or(1))
    }
}

/// The part of ONNX that an operator belongs to, if the engine leaves that part out on purpose.
fn out_of_scope(node: &Node) -> Option<&'static str> {
    match (node.domain.as_str(), node.operator.as_str()) {
        ("", "ImageDecoder") => Some("image decoding"),
        ("ai.onnx.ml", _) => Some("classical machine learning"),
        (domain, _) => domain.starts_with("ai.onnx.preview").then_some("a preview domain"),
    }
}

/// The type of a graph's input. Each size that is not fixed is a new symbol: a repeated name proves nothing.
pub fn declared_type(builder: &mut Builder, declared: &Declared) -> Type {
    match declared {
        Declared::Tensor(dtype, Some(sizes)) => {
            let dim = |size: &parser::Size| match size {
                parser::Size::Fixed(size) => Dim::from(*size),
                parser::Size::Free(_) => builder.unknown_size(),
            };
            Type::Tensor(*dtype, sizes.iter().map(dim).collect())
        }
        Declared::Sequence(_) => Type::Sequence(None),
        _ => Type::Unknown,
    }
}

/// The operators of one graph that wait for the run.
#[derive(Default)]
struct Deferred<'g> {
    nodes: Vec<Node>,
    defines: HashSet<&'g str>,
    /// The lowered values that they read.
    needs: BTreeMap<&'g str, Need>,
}

impl<'g> Deferred<'g> {
    fn add(&mut self, node: &'g Node, reads: impl Iterator<Item = &'g str>) {
        for name in reads.filter(|name| !name.is_empty() && !self.defines.contains(name)) {
            self.needs.entry(name).or_insert(Need::Rank);
        }
        self.defines.extend(node.outputs.iter().map(String::as_str).filter(|name| !name.is_empty()));
        self.nodes.push(node.clone());
    }

    /// Adds the region as one node, which gives those outputs of `graph` that are still missing from `scope`.
    fn finish(
        self,
        lowering: Lowering<'_>,
        builder: &mut Builder,
        graph: &'g parser::Graph,
        scope: &mut HashMap<&'g str, Value>,
    ) {
        let outputs: Vec<_> =
            graph.outputs.iter().map(|port| port.name.as_str()).filter(|name| self.defines.contains(name)).collect();
        let Some(first) = self.nodes.first() else { return };
        builder.origin = format!("the region from {}", describe(first)).into();
        let port = |name: &&str| Port { name: (*name).to_owned(), declared: Declared::Unknown };
        let inputs: Vec<_> = self.needs.keys().map(|name| scope[name]).collect();
        let graph = parser::Graph {
            inputs: self.needs.keys().map(port).collect(),
            outputs: outputs.iter().map(port).collect(),
            initializers: Vec::new(),
            nodes: self.nodes,
        };
        let region = Region { graph, opsets: lowering.opsets.clone(), needs: self.needs.into_values().collect() };
        let values = builder.push(Work::Deferred(Arc::new(region)), &inputs, vec![Type::Unknown; outputs.len()]);
        scope.extend(outputs.into_iter().zip(values));
    }
}
