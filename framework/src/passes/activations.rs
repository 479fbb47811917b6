//! Recognizes SiLU, GELU and hard swish inside an expression, in whatever order an exporter multiplied their factors.

use std::f64::consts::FRAC_1_SQRT_2;

use saber::{Binary, Expr, ExprBuilder, Primitive, Term, TermId, Unary};

use super::Rewriter;
use crate::graph::Value;

/// A term as a number times other terms.
struct Product {
    scale: f64,
    factors: Vec<TermId>,
}

impl Product {
    /// Activations have few factors, and a product of shared products can have very many.
    const MOST_FACTORS: usize = 8;

    /// `whole` is one factor even if it is a product itself.
    fn of(expr: &Expr, id: TermId, whole: TermId) -> Self {
        let (mut product, mut open) = (Self { scale: 1.0, factors: Vec::new() }, vec![id]);
        for _ in 0..2 * Self::MOST_FACTORS {
            let Some(id) = open.pop() else { break };
            match expr.term(id) {
                _ if id == whole => product.factors.push(id),
                Term::Constant(number) => product.scale *= number.float(),
                Term::Binary(Binary::Mul, a, b) => open.extend([a, b]),
                Term::Binary(Binary::Div, a, b) if expr.constant(b).is_some() => {
                    product.scale /= expr.constant(b).unwrap_or(1.0);
                    open.push(a);
                }
                _ => product.factors.push(id),
            }
        }
        product.factors.extend(open);
        product.factors.sort_unstable();
        product
    }

    /// Whether this is `scale` times `factors`, with the scale as exact as an `f32` holds it.
    fn is(&self, scale: f64, factors: &[TermId]) -> bool {
        (self.scale / scale - 1.0).abs() < 3e-7 && self.factors == factors
    }
}

/// `x`, if the term at `id` is `scale * x`.
fn scaled(expr: &Expr, id: TermId, scale: f64) -> Option<TermId> {
    expr.term(id).arguments().find(|&x| Product::of(expr, id, x).is(scale, &[x]))
}

/// `x`, if the term at `id` is `x + shift`.
fn shifted(expr: &Expr, id: TermId, shift: f64) -> Option<TermId> {
    expr.with_constant(id, Binary::Add).filter(|&(_, found)| found == shift).map(|(x, _)| x)
}

/// If the term at `id` is the gate of an activation: that activation, its argument, and the scale of their product.
fn gate(expr: &Expr, id: TermId) -> Option<(Unary, TermId, f64)> {
    Some(match (expr.term(id), expr.as_clamp(id)) {
        (Term::Unary(Unary::Sigmoid, x), _) => (Unary::Silu, x, 1.0),
        (_, Some(([0.0, 6.0], sum))) => (Unary::HardSwish, shifted(expr, sum, 3.0)?, 1.0 / 6.0),
        (_, Some(([0.0, 1.0], sum))) => (Unary::HardSwish, scaled(expr, shifted(expr, sum, 0.5)?, 1.0 / 6.0)?, 1.0),
        _ => {
            let Term::Unary(Unary::Erf, argument) = expr.term(shifted(expr, id, 1.0)?) else { return None };
            (Unary::Gelu, scaled(expr, argument, FRAC_1_SQRT_2)?, 0.5)
        }
    })
}

/// The activation that the term at `id` is, with its argument.
fn activation(expr: &Expr, id: TermId) -> Option<(Unary, TermId)> {
    let is_product = matches!(expr.terms()[id], (Term::Binary(Binary::Mul | Binary::Div, ..), saber::DataType::F32));
    (0..id).filter(|_| is_product).find_map(|factor| {
        let (function, x, scale) = gate(expr, factor)?;
        Product::of(expr, id, x).is(scale, &[x, factor]).then_some((function, x))
    })
}

/// Each such product of `x` and a gate of `x` becomes one function.
pub(super) fn recognize_activations(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (expr, operands) = graph.as_map(value)?;
    let builder = ExprBuilder::default();
    let better = builder
        .rewrite(expr, |id, written| activation(expr, id).map(|(function, x)| written[x].unary(function)))
        .finish();
    let operands = Some(operands.to_vec()).filter(|_| better != *expr)?;
    graph.compute(Primitive::Map(better), &operands).ok()
}
