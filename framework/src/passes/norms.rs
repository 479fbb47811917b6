//! Recognizes norms and softmax where an exporter has spelled them out.

use saber::{Binary, Primitive, Reduction};

use super::Rewriter;
use crate::graph::Value;

/// The operand, if `value` is that `reduction` of its last axis alone.
fn over_last_axis(graph: &Rewriter, value: Value, wanted: Reduction) -> Option<Value> {
    let (Primitive::Reduce { reduction, axes }, operands) = graph.primitive(value)? else { return None };
    (reduction == wanted && axes == [graph.rank(value).checked_sub(1)?]).then(|| operands[0])
}

/// `x`, if `value` is `x` less that `reduction` of its last axis.
fn shifted_by(graph: &Rewriter, value: Value, reduction: Reduction) -> Option<Value> {
    let [x, shift] = graph.matches(value, |[x, shift]| x - shift)?;
    (over_last_axis(graph, shift, reduction)? == x).then_some(x)
}

/// `(a, b)`, if `value` is `a / b` or `a * (1 / b)`.
fn quotient(graph: &Rewriter, value: Value) -> Option<[Value; 2]> {
    graph.matches(value, |[a, b]| a / b).or_else(|| {
        let [a, b] = graph.matches(value, |[a, b]| a * b)?;
        [(a, b), (b, a)].into_iter().find_map(|(a, b)| Some([a, graph.matches(b, |[b]| 1.0 / b)?[0]]))
    })
}

/// `d / sqrt(mean(d²) + epsilon)`, where `d` may be `x - mean(x)`.
pub(super) fn recognize_norm(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let [deviation, root] = quotient(graph, value)?;
    let [guarded] = graph.matches(root, |[x]| x.sqrt())?;
    let (variance, epsilon) = graph.with_constant(guarded, Binary::Add)?;
    let epsilon = graph.as_number(epsilon)?.float();
    graph
        .matches(over_last_axis(graph, variance, Reduction::Mean)?, |[x]| x * x)
        .filter(|squared| *squared == [deviation])?;
    let uncentred = shifted_by(graph, deviation, Reduction::Mean);
    graph.norm(uncentred.unwrap_or(deviation), uncentred.is_some(), epsilon).ok()
}

/// `e / sum(e)`, where `e` is `exp(x - max(x))`. Without the shift it overflows where softmax does not.
pub(super) fn recognize_softmax(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let [powers, total] = quotient(graph, value)?;
    over_last_axis(graph, total, Reduction::Sum).filter(|&summed| summed == powers)?;
    let [shifted] = graph.matches(powers, |[x]| x.exp())?;
    let x = shifted_by(graph, shifted, Reduction::Max)?;
    graph.softmax(x).ok()
}
