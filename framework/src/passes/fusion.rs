//! Joins a map with what comes before it, so that the value between them is never stored.

use saber::{DataType, Expr, ExprBuilder, Primitive, Term};

use super::Rewriter;
use crate::graph::{Dim, Value};

/// Tensors of up to this many elements stay in a core's cache, where the order of reading matters little.
const MOST_CACHED: i64 = 1 << 15;

/// An expression and the values that it reads.
pub(super) struct Formula {
    pub(super) expr: Expr,
    pub(super) operands: Vec<Value>,
}

impl Formula {
    pub(super) fn of_map(graph: &Rewriter, value: Value) -> Option<Self> {
        graph.as_map(value).map(|(expr, operands)| Self { expr: expr.clone(), operands: operands.to_vec() })
    }

    /// The epilogue of a primitive. `sums` only holds the place of its input 0.
    pub(super) fn of_epilogue(primitive: &Primitive, operands: &[Value], sums: Value) -> Option<Self> {
        Some(Self {
            expr: primitive.epilogue()?.clone(),
            operands: [&[sums], &operands[primitive.main_operands()..]].concat(),
        })
    }

    /// This formula with `inner` in place of its operand `value`. The operands of `inner` come first, as they are.
    pub(super) fn around(&self, graph: &Rewriter, value: Value, inner: &Self, is_epilogue: bool) -> Self {
        let (builder, mut operands) = (ExprBuilder::default(), inner.operands.clone());
        let input = |number: usize, operand: Value| builder.input(number, graph.dtype(operand));
        let inlined = builder.rewrite(&inner.expr, |_, _| None).stored();
        let inputs = self.operands.iter().map(|&operand| {
            if operand == value {
                return inlined;
            }
            let shared = operands.iter().enumerate().skip(is_epilogue.into()).find(|(_, known)| **known == operand);
            input(
                shared.map(|(number, _)| number).unwrap_or_else(|| {
                    operands.push(operand);
                    operands.len() - 1
                }),
                operand,
            )
        });
        let expr = builder.inline(&self.expr, &inputs.collect::<Vec<_>>()).finish();
        Self { expr, operands }
    }
}

/// Only expressions in `f32` have tuned kernels, and none of `parts` may lose its own.
fn keeps_speed(whole: &Expr, parts: &[&Expr]) -> bool {
    whole.computes_in_f32() || !parts.iter().any(|part| part.computes_in_f32())
}

/// A map takes in the maps that only it reads, unless it would compute their elements many times over.
pub(super) fn fuse_maps(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let mut fused = value;
    for operand in graph.as_map(value)?.1.to_vec() {
        let (outer, inner) = (graph.dims(value), graph.dims(operand));
        let is_repeated = (1..=outer.len())
            .any(|i| !outer[outer.len() - i].is(1) && inner.len().checked_sub(i).is_none_or(|i| inner[i].is(1)));
        if graph.is_private(operand)
            && !is_repeated
            && let Some(inner) = Formula::of_map(graph, operand)
            && let Some(outer) = Formula::of_map(graph, fused)
        {
            let Formula { expr, operands } = outer.around(graph, operand, &inner, false);
            if keeps_speed(&expr, &[&outer.expr, &inner.expr]) {
                fused = graph.compute(Primitive::Map(expr), &operands).unwrap_or(fused);
            }
        }
    }
    (fused != value).then_some(fused)
}

/// A whole number that is cast to an integer type which holds it, and back, stays as it is.
fn without_idle_casts(expr: &Expr) -> Expr {
    let builder = ExprBuilder::default();
    let shorter = builder.rewrite(expr, |id, written| {
        let (Term::Cast(code), DataType::F32) = expr.terms()[id] else { return None };
        let (Term::Cast(float), dtype) = expr.terms()[code] else { return None };
        let ([low, high], [lowest, highest]) = (expr.whole_range(float)?, expr.whole_range(code)?);
        (dtype.is_integer() && written[float].dtype() == DataType::F32 && lowest <= low && high <= highest)
            .then(|| written[float])
    });
    shorter.finish()
}

/// A map becomes the epilogue of the last product, convolution or norm that only it reads, unless it enlarges that.
/// A product works in narrow columns, in which two large further operands are read more slowly than by a map.
pub(super) fn fuse_epilogue(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let outer = Formula::of_map(graph, value).filter(|map| map.expr.computes_in_f32())?;
    let fusable = |&operand: &Value| {
        let (primitive, operands) =
            graph.private_primitive(operand).filter(|_| graph.dims(operand) == graph.dims(value))?;
        let inner = Formula::of_epilogue(&primitive, &operands, operands[0])?;
        let Formula { expr, operands: read } = outer.around(graph, operand, &inner, true);
        let expr = without_idle_casts(&expr);
        let has_codes = primitive.multiplies_codes(operands.iter().map(|&operand| graph.dtype(operand)));
        let is_tuned =
            expr.computes_in_f32() && (has_codes || [value, operands[0]].map(|x| graph.dtype(x)) == [DataType::F32; 2]);
        let streams = read[1..].iter().filter(|&&other| graph.dims(other) == graph.dims(value)).count();
        let is_large = Dim::product(&graph.dims(value)).known().is_none_or(|count| count > MOST_CACHED);
        let is_slower = matches!(primitive, Primitive::MatMul { .. }) && !has_codes && is_large && streams > 1;
        (is_tuned && !is_slower).then_some((operand, primitive, operands, Formula { expr, operands: read }))
    };
    let (operand, primitive, operands, Formula { expr, operands: read }) =
        outer.operands.iter().filter_map(fusable).max_by_key(|candidate| candidate.0)?;
    let operands = [&operands[..primitive.main_operands()], &read[1..]].concat();
    graph.origin = graph.node(operand).origin.clone();
    graph.compute(primitive.with_epilogue(expr), &operands).ok()
}
