//! The model's own nodes, with the types of their values.

use std::collections::{BTreeMap, HashMap, HashSet};

use framework::build::Builder;
use framework::graph::Type;
use framework::lower::{Lowering, captures, describe, nodes_in};
use parser::{Attribute, Declared, Node, Port, Weight};
use serde::Serialize;

use super::inspect::Form;

/// A list in an attribute is shown up to this length.
const SHOWN: usize = 16;

/// A node of the model as its file has it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeReport {
    /// Its name, or else that of its first output.
    pub name: String,
    /// With its domain, unless that is ONNX's own.
    pub operator: String,
    /// Each as text.
    pub attributes: BTreeMap<String, String>,
    /// What it reads, with what its subgraphs do.
    pub inputs: Vec<Operand>,
    /// What it gives.
    pub outputs: Vec<Operand>,
}

/// A value of the model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Operand {
    /// Its name.
    pub name: String,
    /// Its element type and shape, if they are known before the run.
    pub form: Option<String>,
}

/// The name that reports have for a node.
pub(super) fn name_of(node: &Node) -> String {
    nodes_in(&describe(node)).map(|(name, _)| name).take(1).collect()
}

pub(super) fn reads(node: &Node) -> impl Iterator<Item = &str> {
    node.inputs.iter().map(String::as_str).chain(captures(node)).filter(|name| !name.is_empty())
}

pub(super) fn nodes(
    graph: &parser::Graph,
    lowering: Lowering<'_>,
    inputs: &[(&Port, Option<Form>)],
) -> Vec<NodeReport> {
    let forms = forms(graph, lowering, inputs);
    let operand = |name: &str| Operand { name: name.to_owned(), form: forms.get(name).cloned() };
    let report = |node: &Node| NodeReport {
        name: name_of(node),
        operator: node.full_operator(),
        attributes: node.attributes.iter().map(|(name, value)| (name.clone(), show(value))).collect(),
        inputs: reads(node).map(operand).collect(),
        outputs: node.outputs.iter().filter(|name| !name.is_empty()).map(|name| operand(name)).collect(),
    };
    graph.nodes.iter().map(report).collect()
}

/// The types of the values that no unsupported operator leads to. If the sizes do not fit, those of the constants alone.
fn forms(graph: &parser::Graph, lowering: Lowering<'_>, inputs: &[(&Port, Option<Form>)]) -> HashMap<String, String> {
    let unsupported: HashSet<_> = lowering.unsupported(graph).into_keys().collect();
    let constants = graph.initializers.iter().map(|(name, _)| name.as_str());
    let mut known: HashSet<_> = inputs.iter().map(|(port, _)| port.name.as_str()).chain(constants).collect();
    let mut part = parser::Graph { nodes: Vec::new(), ..graph.clone() };
    for node in &graph.nodes {
        if !unsupported.contains(&node.full_operator()) && reads(node).all(|name| known.contains(name)) {
            known.extend(node.outputs.iter().map(String::as_str));
            part.nodes.push(node.clone());
        }
    }
    let used: HashSet<_> =
        graph.nodes.iter().flat_map(reads).chain(graph.outputs.iter().map(|port| &port.name[..])).collect();
    let port = |name: &&str| Port { name: (*name).to_owned(), declared: Declared::Unknown };
    part.outputs = known.intersection(&used).map(port).collect();

    let mut builder = Builder::default();
    let given = inputs.iter().map(|(port, form)| {
        let ty = form.as_ref().map_or(Type::Unknown, |(dtype, shape)| Type::fixed(*dtype, shape));
        (port.name.as_str(), builder.graph_input(ty))
    });
    let given: Vec<_> = given.collect();
    let values = lowering.lower(&mut builder, &part, given).unwrap_or_default();
    let typed = part.outputs.iter().zip(values).map(|(port, value)| (port.name.clone(), builder.type_of(value)));
    let typed = typed.filter(|(_, ty)| **ty != Type::Unknown).map(|(name, ty)| (name, ty.to_string()));
    graph.initializers.iter().map(|(name, weight)| (name.clone(), form_of(weight))).chain(typed).collect()
}

fn form_of(weight: &Weight) -> String {
    Type::fixed(weight.dtype(), weight.shape()).to_string()
}

fn show(attribute: &Attribute) -> String {
    fn list(items: &[impl std::fmt::Debug]) -> String {
        let rest = items.len().saturating_sub(SHOWN);
        format!(
            "{:?}{}",
            &items[..items.len() - rest],
            if rest > 0 { format!(" and {rest} more") } else { String::new() }
        )
    }
    match attribute {
        Attribute::Int(value) => value.to_string(),
        Attribute::Float(value) => format!("{value:?}"),
        Attribute::String(text) | Attribute::Reference(text) => text.clone(),
        Attribute::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Attribute::Tensor(weight) => match weight
            .resident()
            .filter(|array| (1..=SHOWN).contains(&array.numbers().len()))
        {
            Some(array) => format!("{} {}", form_of(weight), list(&Vec::from_iter(array.numbers().map(|x| x.float())))),
            None => form_of(weight),
        },
        Attribute::Graph(graph) => format!("a graph of {} nodes", graph.nodes.len()),
        Attribute::Type(declared) => declared.to_string(),
        Attribute::Ints(values) => list(values),
        Attribute::Floats(values) => list(values),
        Attribute::Strings(values) => list(values),
    }
}
