//! Scalar expressions, as lists of typed terms.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::{Binary, Scalar, Unary};
use crate::{DataType, Number, Result, ensure};

/// The most terms of one expression.
pub const MAX_TERMS: usize = 96;
/// The most inputs of one expression.
pub const MAX_INPUTS: usize = 12;

/// The position of a term in its expression.
pub type TermId = usize;

/// One step of an expression. It reads only earlier terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Term {
    /// An element of the operand of this number.
    Input(usize),
    /// A number.
    Constant(Number),
    /// A term, converted to this term's type.
    Cast(TermId),
    /// A function of one term.
    Unary(Unary, TermId),
    /// A function of two terms.
    Binary(Binary, TermId, TermId),
    /// The second term where the first is true, else the third.
    Select(TermId, TermId, TermId),
}

impl Term {
    /// The same term on other arguments.
    pub fn map_arguments(self, mut change: impl FnMut(TermId) -> TermId) -> Self {
        match self {
            Self::Input(_) | Self::Constant(_) => self,
            Self::Cast(x) => Self::Cast(change(x)),
            Self::Unary(function, x) => Self::Unary(function, change(x)),
            Self::Binary(function, a, b) => Self::Binary(function, change(a), change(b)),
            Self::Select(condition, a, b) => Self::Select(change(condition), change(a), change(b)),
        }
    }

    /// The terms that it reads.
    pub fn arguments(self) -> impl Iterator<Item = TermId> {
        let (arguments, count) = match self {
            Self::Input(_) | Self::Constant(_) => ([0; 3], 0),
            Self::Cast(x) | Self::Unary(_, x) => ([x, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(condition, a, b) => ([condition, a, b], 3),
        };
        arguments.into_iter().take(count)
    }
}

/// A formula for one element. Its last term is the result.
///
/// Floats narrower than `f32` are computed with as `f32`, and rounded by a cast or when they are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expr {
    terms: Vec<(Term, DataType)>,
}

impl Expr {
    /// The expression that `formula` writes over inputs of the given types.
    pub fn new(inputs: &[DataType], formula: impl for<'a> FnOnce(&[Scalar<'a>]) -> Scalar<'a>) -> Self {
        let builder = ExprBuilder::default();
        let inputs: Vec<_> = inputs.iter().enumerate().map(|(number, &dtype)| builder.input(number, dtype)).collect();
        formula(&inputs).finish()
    }

    /// Input 0, unchanged.
    pub fn identity(dtype: DataType) -> Self {
        Self { terms: vec![(Term::Input(0), dtype)] }
    }

    /// Whether the result is input 0, unchanged.
    pub fn is_identity(&self) -> bool {
        matches!(self.terms[..], [(Term::Input(0), _)])
    }

    /// The terms and their types.
    pub fn terms(&self) -> &[(Term, DataType)] {
        &self.terms
    }

    /// The term at `id`.
    pub fn term(&self, id: TermId) -> Term {
        self.terms[id].0
    }

    /// The position of the result.
    pub fn result(&self) -> TermId {
        self.terms.len() - 1
    }

    /// The number at `id`, if that term is a constant.
    pub fn constant(&self, id: TermId) -> Option<f64> {
        if let Term::Constant(number) = self.term(id) { Some(number.float()) } else { None }
    }

    /// `(x, c)`, if the term at `id` is `function` of a term `x` and a constant `c`, in either order.
    pub fn with_constant(&self, id: TermId, function: Binary) -> Option<(TermId, f64)> {
        match self.term(id) {
            Term::Binary(found, a, b) if found == function => {
                [(a, b), (b, a)].into_iter().find_map(|(x, c)| Some((x, self.constant(c)?)))
            }
            _ => None,
        }
    }

    /// The bounds and the argument, if the term at `id` is `min(max(x, low), high)` or one half of that.
    pub fn as_clamp(&self, id: TermId) -> Option<([f32; 2], TermId)> {
        let bounded =
            |id: TermId, function: Binary| self.with_constant(id, function).filter(|(_, bound)| !bound.is_nan());
        let (below, high) = bounded(id, Binary::Min).unwrap_or((id, f64::INFINITY));
        let (x, low) = bounded(below, Binary::Max).unwrap_or((below, f64::NEG_INFINITY));
        (x != id).then_some(([low as f32, high as f32], x))
    }

    /// The least and the most that the term at `id` can be, if it is known to be a whole number or NaN.
    pub fn whole_range(&self, id: TermId) -> Option<[f64; 2]> {
        let mut ranges = Vec::<Option<[f64; 2]>>::with_capacity(id + 1);
        for &(term, dtype) in &self.terms[..=id] {
            let both = |a: TermId, b: TermId| ranges[a].zip(ranges[b]);
            ranges.push(match term {
                Term::Constant(number) => (number.float().fract() == 0.0).then_some([number.float(); 2]),
                _ if dtype.is_integer() => Some(<[_; 2]>::from(dtype.limits()).map(Number::float)),
                _ if dtype != DataType::F32 => None,
                Term::Cast(x) => ranges[x],
                Term::Unary(Unary::Round | Unary::Floor, _) => Some([f64::NEG_INFINITY, f64::INFINITY]),
                Term::Binary(Binary::Add, a, b) => both(a, b).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]),
                Term::Binary(Binary::Min, a, b) => both(a, b).map(|(a, b)| [a[0].min(b[0]), a[1].min(b[1])]),
                Term::Binary(Binary::Max, a, b) => both(a, b).map(|(a, b)| [a[0].max(b[0]), a[1].max(b[1])]),
                _ => None,
            });
        }
        ranges[id]
    }

    /// Whether any term reads the operand of this number.
    pub fn reads(&self, input: usize) -> bool {
        self.terms.iter().any(|&(term, _)| term == Term::Input(input))
    }

    /// The terms that read the term at `id`, once for each time that they do.
    pub fn readers(&self, id: TermId) -> impl Iterator<Item = TermId> {
        let reads = self
            .terms
            .iter()
            .enumerate()
            .flat_map(|(reader, (term, _))| term.arguments().map(move |read| (reader, read)));
        reads.filter(move |&(_, read)| read == id).map(|(reader, _)| reader)
    }

    /// How often the term at `id` is read.
    pub fn uses(&self, id: TermId) -> usize {
        self.readers(id).count()
    }

    /// Whether `f32` holds every step exactly. Other types may be cast from as they are read, or to as the result.
    pub fn computes_in_f32(&self) -> bool {
        let is_float = |dtype: DataType| dtype.is_float() && dtype.size() <= 4;
        self.terms.iter().enumerate().all(|(id, &(term, dtype))| match term {
            _ if is_float(dtype) => true,
            Term::Input(_) if dtype != DataType::Bool => {
                let converts = |reader: TermId| matches!(self.terms[reader], (Term::Cast(_), DataType::F32));
                dtype != DataType::String && id != self.result() && self.readers(id).all(converts)
            }
            Term::Constant(number) => {
                DataType::F32.cast(number).compare(number).is_some_and(|order| order.is_eq()) && id != self.result()
            }
            Term::Cast(_) => dtype == DataType::Bool || id == self.result(),
            Term::Unary(function, _) => dtype == DataType::Bool && function == Unary::Not,
            Term::Binary(function, ..) => {
                dtype == DataType::Bool
                    && (function.compares()
                        || matches!(function, Binary::And | Binary::Or | Binary::Xor | Binary::Min | Binary::Max))
            }
            _ => dtype == DataType::Bool,
        })
    }

    /// Checks every term against operands of the given types, and gives the type of the result.
    pub fn check(&self, inputs: &[DataType]) -> Result<DataType> {
        let small = (1..=MAX_TERMS).contains(&self.terms.len()) && inputs.len() <= MAX_INPUTS;
        ensure!(small, Limit, "an expression has more than {MAX_TERMS} terms or {MAX_INPUTS} inputs");
        for (id, &(term, dtype)) in self.terms.iter().enumerate() {
            ensure!(term.arguments().all(|argument| argument < id), Model, "an expression reads a later term");
            let of = |argument: TermId| self.terms[argument].1;
            let numeric = || term.arguments().all(|argument| of(argument) != DataType::String);
            let valid = match term {
                Term::Input(number) => inputs.get(number) == Some(&dtype),
                Term::Constant(number) => {
                    dtype != DataType::String && dtype.cast(number) == number || number.is_nan() && dtype.is_float()
                }
                Term::Cast(_) => numeric() && dtype != DataType::String,
                Term::Unary(function, x) => {
                    numeric() && of(x) == dtype && !(function == Unary::Not && dtype.is_float())
                }
                Term::Binary(function, a, b) => {
                    let bitwise =
                        matches!(function, Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr);
                    (numeric() || function == Binary::Equal)
                        && (of(a) == of(b) || function == Binary::Pow)
                        && !(bitwise && dtype.is_float())
                        && dtype == if function.compares() { DataType::Bool } else { of(a) }
                }
                Term::Select(condition, a, b) => of(condition) == DataType::Bool && of(a) == dtype && of(b) == dtype,
            };
            let types = || term.arguments().map(|argument| of(argument).to_string()).collect::<Vec<_>>().join(" and ");
            ensure!(valid, Type, "cannot compute {} from {}", name(term, dtype), types());
        }
        Ok(self.terms[self.result()].1)
    }

    /// The result for one element. `values` is room for the terms.
    #[inline]
    pub fn evaluate(&self, values: &mut [Number; MAX_TERMS], input: impl Fn(usize) -> Number) -> Result<Number> {
        for (id, &(term, dtype)) in self.terms.iter().enumerate() {
            values[id] = match term {
                Term::Input(number) => input(number),
                Term::Constant(number) => number,
                Term::Cast(x) => dtype.cast(values[x]),
                Term::Unary(function, x) => dtype.round_step(function.apply(values[x], dtype)),
                Term::Binary(function, a, b) => dtype.round_step(function.apply(values[a], values[b])?),
                Term::Select(condition, a, b) => values[if values[condition].is_true() { a } else { b }],
            };
        }
        Ok(values[self.result()])
    }
}

fn name(term: Term, dtype: DataType) -> String {
    match term {
        Term::Unary(function, _) => format!("{function:?}"),
        Term::Binary(function, ..) => format!("{function:?}"),
        Term::Select(..) => "a choice".into(),
        _ => dtype.to_string(),
    }
}

/// Collects the terms of an expression, each once.
#[derive(Debug, Default)]
pub struct ExprBuilder {
    terms: RefCell<Vec<(Term, DataType)>>,
}

impl ExprBuilder {
    /// An element of the operand of this number.
    pub fn input(&self, number: usize, dtype: DataType) -> Scalar<'_> {
        self.push(Term::Input(number), dtype)
    }

    /// A number, rounded to `dtype`.
    pub fn constant(&self, number: impl Into<Number>, dtype: DataType) -> Scalar<'_> {
        let number = number.into();
        self.push(Term::Constant(if dtype == DataType::String { number } else { dtype.cast(number) }), dtype)
    }

    /// Adds a term whose arguments belong to this builder. A constant is cast at once.
    pub fn push(&self, mut term: Term, dtype: DataType) -> Scalar<'_> {
        let mut terms = self.terms.borrow_mut();
        if let Term::Cast(x) = term
            && let (Term::Constant(number), from) = terms[x]
            && ![from, dtype].contains(&DataType::String)
        {
            term = Term::Constant(dtype.cast(number));
        }
        let id = terms.iter().position(|&known| known == (term, dtype)).unwrap_or(terms.len());
        if id == terms.len() {
            terms.push((term, dtype));
        }
        Scalar { builder: self, id, dtype }
    }

    /// Writes `expr` again. Where `replace`, given a term's position and the new earlier terms, has an answer, that
    /// stands for the term.
    pub fn rewrite<'a>(
        &'a self,
        expr: &Expr,
        mut replace: impl FnMut(TermId, &[Scalar<'a>]) -> Option<Scalar<'a>>,
    ) -> Scalar<'a> {
        let mut written: Vec<Scalar<'a>> = Vec::with_capacity(expr.terms.len());
        for (id, &(term, dtype)) in expr.terms.iter().enumerate() {
            let unchanged = || self.push(term.map_arguments(|argument| written[argument].id), dtype);
            written.push(replace(id, &written).unwrap_or_else(unchanged));
        }
        written[expr.result()]
    }

    /// Writes `expr` with `inputs` for its inputs.
    pub fn inline<'a>(&'a self, expr: &Expr, inputs: &[Scalar<'a>]) -> Scalar<'a> {
        self.rewrite(expr, |id, _| if let Term::Input(number) = expr.term(id) { Some(inputs[number]) } else { None })
    }

    /// The terms that `result` depends on, in an order that depends on the formula alone.
    pub(super) fn finish(&self, result: TermId) -> Expr {
        fn keep(all: &[(Term, DataType)], id: TermId, moved: &mut [Option<TermId>], kept: &mut Expr) -> TermId {
            moved[id].unwrap_or_else(|| {
                let term = all[id].0.map_arguments(|argument| keep(all, argument, moved, kept));
                kept.terms.push((term, all[id].1));
                *moved[id].insert(kept.result())
            })
        }
        let mut kept = Expr { terms: Vec::new() };
        keep(&self.terms.borrow(), result, &mut vec![None; result + 1], &mut kept);
        kept
    }
}
