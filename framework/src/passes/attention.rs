//! Recognizes attention, so that its scores are never stored whole.

use saber::{Expr, Primitive};

use super::Rewriter;
use super::fusion::Formula;
use crate::graph::Value;

/// The operands, if `value` is a product with no epilogue.
fn plain_product(graph: &Rewriter, value: Value) -> Option<[Value; 2]> {
    let (Primitive::MatMul { epilogue }, operands) = graph.primitive(value)? else { return None };
    operands.try_into().ok().filter(|_| epilogue.is_identity())
}

/// `softmax(f(query × keys)) × values`, where `f` is any map, and NaN weights may be turned into zero.
pub(super) fn recognize_attention(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let [weights, values] = plain_product(graph, value)?;
    let guarded =
        graph.matches(weights, |[w]| w.is_nan().select(w.constant(0.0), w)).filter(|_| graph.is_private(weights));
    let (Primitive::Softmax { log: false }, operands) = graph.private_primitive(guarded.map_or(weights, |[w]| w))?
    else {
        return None;
    };
    let scores =
        Some(operands[0]).filter(|&scores| graph.is_private(scores) && graph.dtype(scores) == saber::DataType::F32)?;

    let unchanged = |value: Value| Formula { expr: Expr::identity(graph.dtype(value)), operands: vec![value] };
    let map =
        Formula::of_map(graph, scores).filter(|map| map.expr.computes_in_f32()).unwrap_or_else(|| unchanged(scores));
    let private_product =
        |&operand: &Value| Some((operand, plain_product(graph, operand).filter(|_| graph.is_private(operand))?));
    let (product, [query, keys]) = map.operands.iter().find_map(private_product)?;
    let Formula { expr, operands } = map.around(graph, product, &unchanged(product), true);

    // A mask could be longer than a single key.
    let count = graph.dims(scores).pop()?;
    let keys = graph.expand(keys, [count]).ok()?;
    let attention = Primitive::Attention { scores: expr, zero_nan: guarded.is_some() };
    graph.compute(attention, &[&[query, keys, values], &operands[1..]].concat()).ok()
}
