//! Recognizes SiLU and GELU inside an expression, in whatever order an exporter multiplied their factors.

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
        (self.scale / scale - 1.0).abs() < 2e-7 && self.factors == factors
    }
}

/// The activation that the term at `id` is, with its argument.
fn activation(expr: &Expr, id: TermId) -> Option<(Unary, TermId)> {
    let is_product = matches!(expr.terms()[id], (Term::Binary(Binary::Mul | Binary::Div, ..), saber::DataType::F32));
    (0..id).filter(|_| is_product).find_map(|gate| match expr.term(gate) {
        Term::Unary(Unary::Sigmoid, x) => Product::of(expr, id, x).is(1.0, &[x, gate]).then_some((Unary::Silu, x)),
        Term::Binary(Binary::Add, a, b) => {
            let erf = [(a, b), (b, a)].into_iter().find(|&(_, one)| expr.constant(one) == Some(1.0))?.0;
            let Term::Unary(Unary::Erf, scaled) = expr.term(erf) else { return None };
            let fits = |&x: &TermId| {
                Product::of(expr, scaled, x).is(FRAC_1_SQRT_2, &[x]) && Product::of(expr, id, x).is(0.5, &[x, gate])
            };
            expr.term(scaled).arguments().find(fits).map(|x| (Unary::Gelu, x))
        }
        _ => None,
    })
}

/// `x * sigmoid(x)` and `x * (1 + erf(x / √2)) / 2` each become one function.
pub(super) fn recognize_activations(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (expr, operands) = graph.as_map(value)?;
    let builder = ExprBuilder::default();
    let better = builder
        .rewrite(expr, |id, written| activation(expr, id).map(|(function, x)| written[x].unary(function)))
        .finish();
    let operands = Some(operands.to_vec()).filter(|_| better != *expr)?;
    graph.compute(Primitive::Map(better), &operands).ok()
}
