//! The gradient of a map is a map: the chain rule, run backwards over its terms.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use saber::{Binary, Expr, ExprBuilder, Primitive, Result, Scalar, Term, Unary};

use super::Backward;
use crate::build::Builder;
use crate::graph::Value;

/// Below this, a number may have lost digits or been flushed to zero.
const TINY: f64 = 1e-30;

impl Backward<'_> {
    pub(super) fn mapped(self, graph: &mut Builder, expr: &Expr) -> Result<Option<Value>> {
        let (builder, offered) = (ExprBuilder::default(), [self.inputs, &[self.result, self.gradient]].concat());
        let offers: Vec<_> =
            offered.iter().enumerate().map(|(i, &value)| builder.input(i, graph.dtype(value))).collect();
        // Reading the stored result spares computing it again, and often keeping the inputs.
        let mut values = Vec::new();
        builder.rewrite(expr, |id, written| {
            (id == expr.result()).then(|| values = [written, &[offers[self.inputs.len()]]].concat()).and(None)
        });
        let Some(slope) = chain(expr, &values, offers[self.inputs.len() + 1], self.wanted) else { return Ok(None) };

        let slope = slope.finish();
        let read: Vec<_> = (0..offered.len()).filter(|&number| slope.reads(number)).collect();
        let renumbered = offers
            .iter()
            .enumerate()
            .map(|(number, offer)| builder.input(read.partition_point(|&other| other < number), offer.dtype()));
        let slope = builder.inline(&slope, &renumbered.collect::<Vec<_>>()).finish();
        let operands: Vec<_> = read.iter().map(|&number| offered[number]).collect();
        let gradient = graph.compute(Primitive::Map(slope), &operands)?;
        self.unbroadcast(graph, gradient).map(Some)
    }
}

/// The gradient of one input of `expr`, given the value of each term and the gradient of the last.
fn chain<'a>(expr: &Expr, values: &[Scalar<'a>], gradient: Scalar<'a>, input: usize) -> Option<Scalar<'a>> {
    let mut gradients = vec![None; values.len()];
    let has_branches = expr.terms().iter().any(|(term, _)| matches!(term, Term::Select(..)));
    gradients[expr.result()] = Some(gradient);
    for (id, &(term, dtype)) in expr.terms().iter().enumerate().rev() {
        let (Some(g), y) = (gradients[id].filter(|_| dtype.is_float()), values[id]) else { continue };
        let parts = match term {
            Term::Input(number) if number == input => return Some(g),
            Term::Input(_) | Term::Constant(_) => continue,
            Term::Cast(x) => vec![Some(g.cast(values[x].dtype()))],
            Term::Unary(function, x) => vec![unary(function, values[x], y, g)],
            Term::Binary(function, a, b) => binary(function, [values[a], values[b]], y, g).map(Some).into(),
            Term::Select(condition, ..) => [None].into_iter().chain(route(values[condition], g).map(Some)).collect(),
        };
        // A branch that is not taken may have overflowed, and zero times that is NaN.
        let may_overflow =
            has_branches && matches!(term, Term::Unary(..) | Term::Binary(Binary::Div | Binary::Pow, ..));
        for (argument, part) in term.arguments().zip(parts) {
            let part = part.map(|part| if may_overflow { g.eq(0).select(part.constant(0), part) } else { part });
            gradients[argument] = gradients[argument].into_iter().chain(part).reduce(|a, b| a + b);
        }
    }
    None
}

/// `g` to the first where the condition holds, and else to the second.
fn route<'a>(condition: Scalar<'a>, g: Scalar<'a>) -> [Scalar<'a>; 2] {
    [condition.select(g, 0), condition.select(g.constant(0), g)]
}

/// The gradient of `x`, where `y = function(x)` has the gradient `g`.
fn unary<'a>(function: Unary, x: Scalar<'a>, y: Scalar<'a>, g: Scalar<'a>) -> Option<Scalar<'a>> {
    Some(match function {
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Not => return None,
        Unary::Neg => -g,
        Unary::Abs => g * x.sign(),
        Unary::Sqrt => g * 0.5 / y,
        Unary::Exp => g * y,
        Unary::Expm1 => g * (y + 1),
        Unary::Log => g / x,
        Unary::Log1p => g / (x + 1),
        Unary::Sin => g * x.cos(),
        Unary::Cos => -g * x.sin(),
        Unary::Tan => g * (y * y + 1),
        Unary::Asin => g / (1.0 - x * x).sqrt(),
        Unary::Acos => -g / (1.0 - x * x).sqrt(),
        Unary::Atan => g / (x * x + 1),
        Unary::Sinh => g * x.cosh(),
        Unary::Cosh => g * x.sinh(),
        Unary::Tanh => g * (1.0 - y * y),
        Unary::Asinh => g / (x * x + 1).sqrt(),
        Unary::Acosh => g / (x * x - 1).sqrt(),
        Unary::Atanh => g / (1.0 - x * x),
        Unary::Erf => g * (-(x * x)).exp() * FRAC_2_SQRT_PI,
        Unary::Sigmoid => g * y * (1.0 - y),
        Unary::Silu => g * x.sigmoid() * (x * (1.0 - x.sigmoid()) + 1),
        Unary::HardSwish => x.ge(3).select(g, x.gt(-3).select(g * (x / 3 + 0.5), 0)),
        Unary::Gelu => {
            let density = (x * x * -0.5).exp() * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);
            g * (x * density + x.abs().lt(TINY).select(x.constant(0.5), y / x))
        }
    })
}

/// The gradients of `a` and `b`, where `y = function(a, b)` has the gradient `g`. A tie goes to `b`.
fn binary<'a>(function: Binary, [a, b]: [Scalar<'a>; 2], y: Scalar<'a>, g: Scalar<'a>) -> [Scalar<'a>; 2] {
    match function {
        Binary::Add => [g, g],
        Binary::Sub => [g, -g],
        Binary::Mul => [g * b, g * a],
        Binary::Div => [g / b, -(g / b) * y],
        Binary::Rem => [g, g * ((y - a) / b).round()],
        Binary::Min => route(y.lt(b), g),
        Binary::Max => route(y.gt(b), g),
        Binary::Pow => {
            let (power, zero) = (b.cast(a.dtype()), g.constant(0));
            let of_base = power.eq(0).select(zero, g * power * a.pow(power - 1));
            [of_base, a.eq(0).select(zero, g * y * a.log()).cast(b.dtype())]
        }
        _ => unreachable!("{function:?} gives no floats"),
    }
}
