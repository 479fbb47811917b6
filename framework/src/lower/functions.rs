//! Replaces each use of a model's own functions by the function's body.

use std::borrow::Cow;
use std::collections::HashMap;

use parser::{Attribute, Function, Graph, Model, Node};
use saber::{Result, ensure, error};

use super::names::{defined_names, for_each_node, label};
use crate::operators::Operators;

/// The attribute that gives an inlined node the opset version of its function, in place of the model's.
pub(super) const VERSION: &str = "anakin.opset";
/// How many calls may lie inside each other. Exporters make one for each level of modules, so about ten.
const DEEPEST_CALL: usize = 64;
/// How many subgraphs may lie inside each other, as in a file.
const DEEPEST_SUBGRAPH: usize = 30;
/// How many nodes all calls together may add. The largest models have tens of thousands.
const MOST_NODES: usize = 2_000_000;

/// The model's graph with no use of its functions left, except where `operators` has one of the same name.
pub fn inline_functions<'m>(model: &'m Model, operators: &Operators) -> Result<Cow<'m, Graph>> {
    let mut inliner = Inliner::default();
    for function in &model.functions {
        let Function { domain, name, overload, .. } = function;
        if operators.lowering(domain, name).is_none() {
            let is_new = inliner.functions.insert([domain, name, overload].map(String::clone), function).is_none();
            ensure!(is_new, Model, "the function {name:?} is defined twice");
        }
    }
    if inliner.functions.is_empty() {
        return Ok(Cow::Borrowed(&model.graph));
    }
    check_growth(inliner.growth(&model.graph, 0)?)?;
    let mut graph = model.graph.clone();
    inliner.expand(&mut graph, 0, 0)?;
    Ok(Cow::Owned(graph))
}

fn check_growth(nodes: usize) -> Result<()> {
    ensure!(nodes <= MOST_NODES, Limit, "the model's functions expand to more than {MOST_NODES} nodes");
    Ok(())
}

fn check_depth(calls: usize) -> Result<()> {
    ensure!(calls < DEEPEST_CALL, Limit, "the model's functions call each other more than {DEEPEST_CALL} deep");
    Ok(())
}

#[derive(Default)]
struct Inliner<'m> {
    /// By domain, name and overload.
    functions: HashMap<[String; 3], &'m Function>,
    /// How many nodes a call of each function adds; `None` while that is being counted.
    sizes: HashMap<*const Function, Option<usize>>,
    calls: usize,
    added: usize,
}

impl<'m> Inliner<'m> {
    fn callee(&self, node: &Node) -> Option<&'m Function> {
        self.functions.get(&[&node.domain, &node.operator, &node.overload].map(String::clone)).copied()
    }

    /// How many nodes the calls in `graph` add at least. It visits each function once, so a refusal is quick.
    fn growth(&mut self, graph: &Graph, depth: usize) -> Result<usize> {
        let mut callees = Vec::new();
        for_each_node(graph, &mut |node| callees.extend(self.callee(node)));
        callees.into_iter().try_fold(0_usize, |sum, function| {
            let key = std::ptr::from_ref(function);
            if !self.sizes.contains_key(&key) {
                check_depth(depth)?;
                self.sizes.insert(key, None);
                let size = self.growth(&function.body, depth + 1)?.saturating_add(function.body.nodes.len());
                self.sizes.insert(key, Some(size));
            }
            let size = self.sizes[&key].ok_or_else(|| error!(Model, "the function {:?} is recursive", function.name));
            Ok(sum.saturating_add(size?))
        })
    }

    /// `graph` lies inside `calls` calls and `nesting` subgraphs.
    fn expand(&mut self, graph: &mut Graph, calls: usize, nesting: usize) -> Result<()> {
        ensure!(nesting <= DEEPEST_SUBGRAPH, Limit, "functions nest subgraphs more than {DEEPEST_SUBGRAPH} deep");
        let mut open: Vec<_> = graph.nodes.drain(..).rev().map(|node| (node, calls)).collect();
        while let Some((mut node, calls)) = open.pop() {
            if let Some(function) = self.callee(&node) {
                check_depth(calls)?;
                open.extend(self.instantiate(function, &node)?.into_iter().rev().map(|node| (node, calls + 1)));
                continue;
            }
            for attribute in node.attributes.values_mut() {
                if let Attribute::Graph(subgraph) = attribute {
                    self.expand(subgraph, calls, nesting + 1)?;
                }
            }
            graph.nodes.push(node);
        }
        Ok(())
    }

    /// The nodes that do the work of `node`.
    fn instantiate(&mut self, function: &Function, node: &Node) -> Result<Vec<Node>> {
        let Graph { inputs, outputs, nodes, .. } = &function.body;
        let fits = node.inputs.len() <= inputs.len() && node.outputs.len() <= outputs.len();
        ensure!(fits, Model, "node {:?} has more inputs or outputs than the function {:?}", label(node), function.name);
        self.calls += 1;
        let mut call = Call { function, node, number: self.calls, added: &mut self.added };
        let given = node.inputs.iter().map(String::as_str).chain(std::iter::repeat(""));
        let arguments = inputs.iter().map(|port| port.name.as_str()).zip(given).collect();
        let mut nodes = nodes.clone();
        call.bind(&mut nodes, &arguments)?;
        // An output may also be an input or another output, so it cannot simply take the caller's name.
        for (port, name) in outputs.iter().zip(&node.outputs).filter(|(_, name)| !name.is_empty()) {
            let (inputs, outputs) = (vec![call.rename(&port.name, &arguments)], vec![name.clone()]);
            nodes.push(Node {
                name: node.name.clone(),
                operator: "Identity".into(),
                inputs,
                outputs,
                ..Node::default()
            });
        }
        Ok(nodes)
    }
}

/// The caller's name for each of a function's inputs; empty where it leaves one out.
type Arguments<'a> = HashMap<&'a str, &'a str>;

/// One use of a function.
struct Call<'a> {
    function: &'a Function,
    node: &'a Node,
    number: usize,
    added: &'a mut usize,
}

impl Call<'_> {
    /// A NUL keeps the function's own values apart from the names that exporters give.
    fn rename(&self, name: &str, arguments: &Arguments<'_>) -> String {
        match arguments.get(name) {
            _ if name.is_empty() => String::new(),
            Some(&argument) => argument.to_owned(),
            None => format!("{name}\0{}", self.number),
        }
    }

    /// Puts a copy of the function's nodes in the caller's terms.
    fn bind(&mut self, nodes: &mut [Node], arguments: &Arguments<'_>) -> Result<()> {
        for node in nodes {
            *self.added += 1;
            node.name = format!("{}/{}", self.function.name, label(node));
            node.inputs.iter_mut().chain(&mut node.outputs).for_each(|name| *name = self.rename(name, arguments));
            for (name, attribute) in std::mem::take(&mut node.attributes) {
                node.attributes.extend(self.resolve(attribute, arguments)?.map(|attribute| (name, attribute)));
            }
            let version = self.function.opsets.get(&node.domain);
            node.attributes.extend(version.map(|&version| (VERSION.to_owned(), version.into())));
            check_growth(*self.added)?;
        }
        Ok(())
    }

    /// `None` for a reference that neither the caller nor a default fills.
    fn resolve(&mut self, attribute: Attribute, arguments: &Arguments<'_>) -> Result<Option<Attribute>> {
        match attribute {
            Attribute::Reference(name) => match (self.node.attributes.get(&name), self.function.defaults.get(&name)) {
                // A graph from the caller keeps reading the caller's values.
                (Some(given), _) => {
                    if let Attribute::Graph(graph) = given {
                        for_each_node(graph, &mut |_| *self.added += 1);
                    }
                    Ok(Some(given.clone()))
                }
                (None, Some(Attribute::Graph(_) | Attribute::Reference(_))) => {
                    Err(error!(Unsupported, "the default of {name:?} in {:?} is not a plain value", self.function.name))
                }
                (None, default) => Ok(default.cloned()),
            },
            Attribute::Graph(mut graph) => {
                let mut visible = arguments.clone();
                defined_names(&graph).for_each(|name| _ = visible.remove(name));
                let ports = graph.inputs.iter_mut().chain(&mut graph.outputs).map(|port| &mut port.name);
                let names = ports.chain(graph.initializers.iter_mut().map(|(name, _)| name));
                names.for_each(|name| *name = self.rename(name, &visible));
                self.bind(&mut graph.nodes, &visible)?;
                Ok(Some(graph.into()))
            }
            plain => Ok(Some(plain)),
        }
    }
}
