//! Recognizes attention, so that its scores are never stored whole, and its keys never scaled or repeated.

use saber::{Binary, DataType, Expr, ExprBuilder, Primitive, Term};

use super::Rewriter;
use super::fusion::Formula;
use crate::graph::{Dim, Op, Value};

/// The operands, if `value` is a product with no epilogue.
fn plain_product(graph: &Rewriter, value: Value) -> Option<[Value; 2]> {
    let (Primitive::MatMul { epilogue }, operands) = graph.primitive(value)? else { return None };
    operands.try_into().ok().filter(|_| epilogue.is_identity())
}

/// `value` as a tensor times a number.
fn unscaled(graph: &mut Rewriter, value: Value) -> (Value, f64) {
    let scaled =
        graph.with_constant(value, Binary::Mul).and_then(|(x, scale)| Some((x, graph.as_number(scale)?.float())));
    scaled.filter(|&(x, scale)| scale.is_normal() && graph.rank(x) == graph.rank(value)).unwrap_or((value, 1.0))
}

/// `softmax(f(query × keys)) × values`, where `f` is any map, and NaN weights may be turned into zero.
pub(super) fn recognize_attention(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let [weights, values] = plain_product(graph, value).filter(|_| graph.dtype(value) == DataType::F32)?;
    let guarded =
        graph.matches(weights, |[w]| w.is_nan().select(w.constant(0.0), w)).filter(|_| graph.is_private(weights));
    let (Primitive::Softmax { log: false }, operands) = graph.private_primitive(guarded.map_or(weights, |[w]| w))?
    else {
        return None;
    };
    let scores = Some(operands[0]).filter(|&scores| graph.is_private(scores))?;

    let unchanged = Formula { expr: Expr::identity(DataType::F32), operands: vec![scores] };
    let map = Formula::of_map(graph, scores).filter(|map| map.expr.computes_in_f32()).unwrap_or(unchanged);
    let private_product =
        |&operand: &Value| Some((operand, plain_product(graph, operand).filter(|_| graph.is_private(operand))?));
    let (product, factors) = map.operands.iter().find_map(private_product)?;
    let [(query, first), (keys, second)] = factors.map(|factor| unscaled(graph, factor));
    let scale =
        Expr::new(&[graph.dtype(product)], |x| if first * second == 1.0 { x[0] } else { x[0] * (first * second) });
    let Formula { expr, operands } =
        map.around(graph, product, &Formula { expr: scale, operands: vec![product] }, true);

    let expr = without_divisions(&expr);
    let mut operands = [&[query, keys, values], &operands[1..]].concat();
    if let Some(groups) = repeated_heads(graph, values).filter(|_| graph.rank(values) == graph.rank(value)) {
        operands = operands.into_iter().map(|operand| grouped(graph, operand, &groups)).collect::<Option<_>>()?;
    }
    // A mask could be longer than a single key.
    let count = graph.dims(scores).pop()?;
    operands[1] = graph.expand(operands[1], [count]).ok()?;
    let result = graph.compute(Primitive::Attention { scores: expr, zero_nan: guarded.is_some() }, &operands).ok()?;
    let dims = graph.dims(value);
    graph.reshape(result, dims).ok()
}

/// Softmax does not notice the last bit of a score, and a product is faster than a quotient and can take in a sum.
fn without_divisions(expr: &Expr) -> Expr {
    let builder = ExprBuilder::default();
    let as_product = builder.rewrite(expr, |id, written| match expr.term(id) {
        Term::Binary(Binary::Div, x, divisor) => expr
            .constant(divisor)
            .filter(|divisor| (1.0..1e6).contains(divisor))
            .map(|divisor| written[x] * divisor.recip()),
        _ => None,
    });
    as_product.finish()
}

/// The number of distinct heads and of their copies, if `[.., heads, rows, size]` is made by repeating each head.
fn repeated_heads(graph: &Rewriter, value: Value) -> Option<[Dim; 2]> {
    let (Op::Reshape(merged), &[source]) = graph.producer(value)? else { return None };
    let (Op::Expand(_), _) = graph.producer(source)? else { return None };
    let ([.., distinct, copies, _, _], [.., heads, _, _]) = (&graph.dims(source)[..], &merged[..]) else { return None };
    (heads.known().is_some() && *heads == distinct * copies).then(|| [distinct.clone(), copies.clone()])
}

/// The same elements with the axis of heads split in two.
fn grouped(graph: &mut Rewriter, value: Value, groups: &[Dim; 2]) -> Option<Value> {
    let mut dims = graph.dims(value);
    let Some(heads) = dims.len().checked_sub(3) else { return Some(value) };
    let split = if dims[heads].is(1) {
        [1.into(), 1.into()]
    } else {
        Some(groups.clone()).filter(|[a, b]| a * b == dims[heads])?
    };
    dims.splice(heads..=heads, split);
    rebatched(graph, value, &dims[..heads + 2])
}

/// Reshapes all axes but the last two. It does so before any swap of those two, where it can cancel an earlier reshape.
fn rebatched(graph: &mut Rewriter, value: Value, batch: &[Dim]) -> Option<Value> {
    let dims = graph.dims(value);
    let (matrix, rank) = (&dims[dims.len() - 2..], dims.len());
    match graph.producer(value) {
        Some((Op::Reshape(_), &[source])) if graph.dims(source).ends_with(matrix) => rebatched(graph, source, batch),
        Some((Op::Transpose(order), &[source]))
            if order.iter().copied().eq((0..rank - 2).chain([rank - 1, rank - 2])) =>
        {
            let unswapped = graph.dims(source).split_off(rank - 2);
            let reshaped = graph.reshape(source, [batch, &unswapped].concat()).ok()?;
            graph.move_axis(reshaped, batch.len(), batch.len() + 1).ok()
        }
        _ => graph.reshape(value, [batch, matrix].concat()).ok(),
    }
}
