//! How the named nodes of a model's graph depend on each other.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::{HashMap, HashSet};
use parser::{Attribute, Graph, Node};
use saber::{Result, bail, ensure};

/// The node's name or, if it has none, that of its first output.
pub(super) fn label(node: &Node) -> &str {
    node.outputs.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name)
}

fn subgraphs(node: &Node) -> impl Iterator<Item = &Graph> {
    node.attributes
        .values()
        .filter_map(|attribute| if let Attribute::Graph(graph) = attribute { Some(graph) } else { None })
}

/// Visits the nodes of `graph` and of its subgraphs.
pub fn for_each_node<'g>(graph: &'g Graph, visit: &mut impl FnMut(&'g Node)) {
    for node in &graph.nodes {
        visit(node);
        subgraphs(node).for_each(|subgraph| for_each_node(subgraph, visit));
    }
}

/// The values that the subgraphs of `node` read from around them.
pub fn captures(node: &Node) -> Vec<&str> {
    let mut captured = BTreeSet::new();
    for graph in subgraphs(node) {
        let own: HashSet<_> = defined_names(graph).collect();
        let reads = graph.nodes.iter().flat_map(|node| node.inputs.iter().map(String::as_str).chain(captures(node)));
        let reads = reads.chain(graph.outputs.iter().map(|port| port.name.as_str()));
        captured.extend(reads.filter(|name| !name.is_empty() && !own.contains(name)));
    }
    captured.into_iter().collect()
}

/// The nodes of a main graph that its outputs depend on.
pub fn needed_nodes(graph: &Graph) -> Result<Vec<&Node>> {
    let given: HashSet<_> = given_names(graph).collect();
    Ok(schedule(graph, |name| given.contains(name))?.into_iter().map(|(node, _)| node).collect())
}

/// The inputs and initializers.
fn given_names(graph: &Graph) -> impl Iterator<Item = &str> {
    graph.inputs.iter().map(|port| port.name.as_str()).chain(graph.initializers.iter().map(|(name, _)| name.as_str()))
}

/// The values that a graph defines itself.
pub(super) fn defined_names(graph: &Graph) -> impl Iterator<Item = &str> {
    given_names(graph).chain(graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str))
}

/// Refuses inputs and initializers that share a name or have none. An input may have an initializer.
pub(super) fn check_given(graph: &Graph) -> Result<()> {
    let inputs = graph.inputs.iter().map(|port| ("input", &port.name));
    let mut seen = HashSet::default();
    for (role, name) in inputs.chain(graph.initializers.iter().map(|(name, _)| ("initializer", name))) {
        ensure!(!name.is_empty(), Model, "an {role} has an empty name");
        ensure!(seen.insert((role, name)), Model, "the {role} {name:?} is defined twice");
    }
    Ok(())
}

/// The nodes that the outputs depend on, each with its captures, in the file's order as far as that can be run.
pub(super) fn schedule(graph: &Graph, is_given: impl Fn(&str) -> bool) -> Result<Vec<(&Node, Vec<&str>)>> {
    let mut producers = HashMap::default();
    for (index, node) in graph.nodes.iter().enumerate() {
        for name in node.outputs.iter().filter(|name| !name.is_empty()) {
            let is_new = producers.insert(name.as_str(), index).is_none() && !is_given(name);
            ensure!(is_new, Model, "the value {name:?} is defined twice, once by node {:?}", label(node));
        }
    }
    let mut captured: Vec<_> = graph.nodes.iter().map(captures).collect();
    let (mut readers, mut waits) = (vec![Vec::new(); graph.nodes.len()], vec![None; graph.nodes.len()]);
    let mut unvisited: Vec<_> =
        graph.outputs.iter().filter_map(|port| producers.get(port.name.as_str()).copied()).collect();
    while let Some(index) = unvisited.pop() {
        if waits[index].is_some() {
            continue;
        }
        let (node, wait) = (&graph.nodes[index], waits[index].insert(0_usize));
        for name in node.inputs.iter().map(String::as_str).chain(captured[index].iter().copied()) {
            if let Some(&producer) = producers.get(name) {
                *wait += 1;
                readers[producer].push(index);
                unvisited.push(producer);
            } else if !name.is_empty() && !is_given(name) {
                bail!(Model, "node {:?} reads the value {name:?}, which nothing defines", label(node));
            }
        }
    }
    let mut ready: BinaryHeap<_> = (0..waits.len()).filter(|&index| waits[index] == Some(0)).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(index)) = ready.pop() {
        order.push((&graph.nodes[index], std::mem::take(&mut captured[index])));
        for &reader in &readers[index] {
            waits[reader] = waits[reader].map(|wait| wait - 1);
            ready.extend((waits[reader] == Some(0)).then_some(Reverse(reader)));
        }
    }
    match waits.iter().position(|wait| wait.is_some_and(|wait| wait > 0)) {
        Some(stuck) => bail!(Model, "the graph has a cycle, which node {:?} depends on", label(&graph.nodes[stuck])),
        None => Ok(order),
    }
}
