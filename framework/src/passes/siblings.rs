//! Joins products of one input, such as queries, keys and values, into one wider product.

use std::collections::BTreeMap;
use std::sync::Arc;

use saber::{Primitive, Result};

use super::Rewriter;
use crate::build::Quantized;
use crate::graph::{Dim, Graph, Node, Op, Span, Type, Value, Work};

/// `x × a` and `x × b` are slices of `x × [a b]`, whose threads meet once and share the work more evenly.
/// Weights that another node reads too stay apart, as they would be kept twice, and so do quantized ones.
pub(super) fn merge_products(mut graph: Graph) -> Result<Graph> {
    let mut is_constant = vec![false; graph.types.len()];
    graph.nodes.iter().for_each(|node| {
        node.outputs.iter().for_each(|value| {
            is_constant[value.0] =
                matches!(&node.work, Work::Constant(weight) if weight.source::<Quantized>().is_none())
        })
    });
    graph.nodes.sort_by_key(|node| !matches!(node.work, Work::Constant(_)));

    let uses = graph.uses();
    // By their input: lists of the positions of nodes that differ only in their constants.
    let mut families = BTreeMap::<Value, Vec<Vec<usize>>>::new();
    for (position, node) in graph
        .nodes
        .iter()
        .enumerate()
        .filter(|(_, node)| has_own_columns(&graph, node, &is_constant) && uses[node.inputs[1].0] == 1)
    {
        let lists = families.entry(node.inputs[0]).or_default();
        match lists.iter_mut().find(|list| are_alike(&graph, &graph.nodes[list[0]], node)) {
            Some(list) => list.push(position),
            None => lists.push(vec![position]),
        }
    }
    let mut replacements = BTreeMap::new();
    for siblings in families.into_values().flatten().filter(|list| list.len() > 1) {
        replacements.extend(siblings[1..].iter().map(|&position| (position, Vec::new())));
        replacements.insert(siblings[0], merged(&mut graph, &siblings));
    }
    if replacements.is_empty() {
        return Ok(graph);
    }
    let weights = graph
        .nodes
        .iter()
        .filter_map(|node| if let Work::Constant(weight) = &node.work { Some(weight.count()) } else { None });
    let elements = weights.fold(0, usize::saturating_add);
    let nodes = std::mem::take(&mut graph.nodes).into_iter().enumerate();
    graph.nodes =
        nodes.flat_map(|(position, node)| replacements.remove(&position).unwrap_or_else(|| vec![node])).collect();
    Rewriter::fold_joins(graph, elements)
}

/// Whether it is a product whose other operands are a constant matrix and constant vectors, with an entry for each
/// column.
fn has_own_columns(graph: &Graph, node: &Node, is_constant: &[bool]) -> bool {
    let Work::Op(Op::Compute(Primitive::MatMul { .. })) = node.work else { return false };
    let columns = graph.type_of(node.outputs[0]).dims().last();
    let fits = |value: Value, rank: usize| {
        let dims = graph.type_of(value).dims();
        is_constant[value.0] && dims.len() == rank && dims.last() == columns
    };
    fits(node.inputs[1], 2) && node.inputs[2..].iter().all(|&extra| fits(extra, 1))
}

fn are_alike(graph: &Graph, a: &Node, b: &Node) -> bool {
    let is_same_work = matches!((&a.work, &b.work), (Work::Op(a), Work::Op(b)) if a == b);
    let rest = |value: &Value| with_columns(graph.type_of(*value), 0.into());
    is_same_work && a.inputs.iter().map(rest).eq(b.inputs.iter().map(rest))
}

fn with_columns(ty: &Type, columns: Dim) -> Type {
    let mut ty = ty.clone();
    if let Type::Tensor(_, dims) = &mut ty {
        dims.last_mut().into_iter().for_each(|last| *last = columns.clone());
    }
    ty
}

/// The nodes that define the outputs of all `siblings`.
fn merged(graph: &mut Graph, siblings: &[usize]) -> Vec<Node> {
    let siblings: Vec<_> = siblings.iter().map(|&position| graph.nodes[position].clone()).collect();
    let (first, mut nodes) = (&siblings[0], Vec::new());
    let origin: Arc<str> = siblings.iter().map(|node| &*node.origin).collect::<Vec<_>>().join(" and ").into();
    let widths: Vec<_> = siblings.iter().map(|node| graph.type_of(node.inputs[1]).dims()[1].clone()).collect();
    let total = widths.iter().fold(Dim::from(0), |total, width| total + width);
    let mut add_wide = |work: Work, inputs: Vec<Value>, like: Value| {
        graph.types.push(with_columns(graph.type_of(like), total.clone()));
        let output = Value(graph.types.len() - 1);
        nodes.push(Node { work, inputs, outputs: vec![output], origin: origin.clone() });
        output
    };
    let mut operands = vec![first.inputs[0]];
    for (operand, &like) in first.inputs.iter().enumerate().skip(1) {
        let parts = siblings.iter().map(|node| node.inputs[operand]).collect();
        operands.push(add_wide(Work::Op(Op::Concat(usize::from(operand == 1))), parts, like));
    }
    let (wide, mut start) = (add_wide(first.work.clone(), operands, first.outputs[0]), Dim::from(0));
    for (node, width) in siblings.iter().zip(widths) {
        let mut spans: Vec<_> = graph.type_of(node.outputs[0]).dims().iter().map(|size| Span::new(0, size)).collect();
        spans.last_mut().into_iter().for_each(|span| span.start = start.clone());
        nodes.push(Node { work: Work::Op(Op::Slice(spans)), inputs: vec![wide], ..node.clone() });
        start = start + width;
    }
    nodes
}
