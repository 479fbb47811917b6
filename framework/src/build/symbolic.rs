//! Small integer tensors whose elements are expressions over sizes.
//!
//! Computing with them here dissolves an exporter's Shape, Gather, Concat and Reshape chains.

use saber::{Array, Binary, DataType, Expr, Geometry, Primitive, Reduction, Result, Term, Unary, for_each_index};

use super::Builder;
use crate::graph::{Bindings, Dim, Kernels, Op, Type, Value, Work, evaluate};

/// Longer tensors are data, not shapes.
const LONGEST: usize = 64;

/// The types that hold any size exactly, and booleans.
fn holds_sizes(dtype: DataType) -> bool {
    matches!(dtype, DataType::I64 | DataType::I32 | DataType::Bool)
}

impl Builder {
    /// The elements of a small integer tensor, if they are constants or follow from sizes.
    pub fn as_sizes(&self, value: Value) -> Option<Vec<Dim>> {
        if let Some((Op::Sizes { elements, .. }, _)) = self.producer(value) {
            return Some(elements.clone());
        }
        let weight = self.as_weight(value).filter(|weight| holds_sizes(weight.dtype()) && weight.count() <= LONGEST)?;
        Some(weight.load().ok()?.numbers().map(|number| number.i64().into()).collect())
    }

    /// New symbols for the `count` elements of an integer tensor that only the run knows.
    pub(crate) fn measure(&mut self, value: Value, count: usize) -> Vec<Dim> {
        let symbols: Vec<_> = (0..count).map(|_| self.symbol(true)).collect();
        self.push(Work::Measure(symbols.clone()), &[value], Vec::new());
        symbols.into_iter().map(Dim::from).collect()
    }

    /// The same tensor with a symbol in place of each heavy size, so that later sizes are short again.
    pub(crate) fn abbreviate_sizes(&mut self, value: Value) -> Result<Value> {
        if !self.type_of(value).dims().iter().any(Dim::is_heavy) {
            return Ok(value);
        }
        let mut dims = self.dims(value);
        for dim in dims.iter_mut().filter(|dim| dim.is_heavy()) {
            if !self.abbreviations.contains_key(dim) {
                let (size, symbol) = (self.size(dim.as_size()?)?, self.symbol(false));
                self.push(Work::Measure(vec![symbol]), &[size], Vec::new());
                self.abbreviations.insert(dim.clone(), symbol.into());
            }
            *dim = self.abbreviations[dim].clone();
        }
        self.reshape(value, dims)
    }

    /// The result of `op` as an [`Op::Sizes`], if its inputs are such.
    pub(super) fn fold_sizes(&self, op: &Op, inputs: &[Value], result: &Type) -> Option<Op> {
        let fixed = |dims: &[Dim]| dims.iter().map(Dim::fixed).collect::<Option<Vec<_>>>();
        let (dtype, dims) = result.tensor().ok().filter(|(dtype, _)| holds_sizes(*dtype) && !inputs.is_empty())?;
        let shape = fixed(dims).filter(|shape| shape.iter().product::<usize>() <= LONGEST)?;
        let contents = inputs.iter().map(|&input| self.as_sizes(input)).collect::<Option<Vec<_>>>()?;
        let shapes = inputs.iter().map(|&input| fixed(self.type_of(input).dims())).collect::<Option<Vec<_>>>()?;
        let elements = match op {
            Op::Compute(Primitive::Map(expr)) => {
                let mut elements = Vec::new();
                let input =
                    |n: usize, index: &[usize]| contents[n][Geometry::dense(&shapes[n]).position(index)].clone();
                for_each_index(&shape, |index| apply(expr, |n| input(n, index)).map(|e| elements.push(e)).ok_or(()))
                    .ok()?;
                elements
            }
            Op::Compute(Primitive::Reduce { reduction: Reduction::Product, .. })
                if shape.iter().all(|&size| size == 1) =>
            {
                vec![Dim::product(&contents[0])]
            }
            Op::Compute(Primitive::Gather { .. }) => {
                let indices =
                    inputs[1..].iter().map(|&index| self.as_weight(index)?.load().ok()).collect::<Option<_>>()?;
                rearrange(op, &contents[..1], &shapes, indices, &shape).ok()?
            }
            Op::Compute(_) => return None,
            _ => rearrange(op, &contents, &shapes, Vec::new(), &shape).ok()?,
        };
        (!elements.iter().any(Dim::is_heavy)).then_some(Op::Sizes { dtype, shape, elements })
    }
}

/// Runs an op that only moves elements on their positions, to see where each one goes.
fn rearrange(
    op: &Op,
    contents: &[Vec<Dim>],
    shapes: &[Vec<usize>],
    indices: Vec<Array>,
    result: &[usize],
) -> Result<Vec<Dim>> {
    let mut positions = 0_i64..;
    let numbered =
        shapes[..contents.len()].iter().map(|shape| Array::from_numbers(DataType::I64, shape, &mut positions));
    let inputs = numbered.chain(indices.into_iter().map(Ok)).collect::<Result<Vec<_>>>()?;
    let moved = evaluate(op, &inputs, &Type::fixed(DataType::I64, result), &Bindings::default(), Kernels::Plain)?;
    let all = contents.concat();
    Ok(moved.numbers().map(|position| all[position.i64() as usize].clone()).collect())
}

/// An expression on sizes, unless it leaves the integers.
fn apply(expr: &Expr, input: impl Fn(usize) -> Dim) -> Option<Dim> {
    let mut values: Vec<Dim> = Vec::new();
    for &(term, dtype) in expr.terms() {
        let is_bool = dtype == DataType::Bool;
        let value = match term {
            _ if !holds_sizes(dtype) => return None,
            Term::Input(number) => input(number),
            Term::Constant(number) => number.i64().into(),
            Term::Cast(x) if is_bool => values[x].abs().at_most(1),
            Term::Cast(x) => values[x].clone(),
            Term::Select(condition, a, b) => values[condition].select(&values[a], &values[b]),
            Term::Unary(Unary::Not, x) if is_bool => values[x].select(0, 1),
            Term::Unary(Unary::Neg, x) => -&values[x],
            Term::Unary(Unary::Abs, x) => values[x].abs(),
            Term::Unary(..) => return None,
            Term::Binary(function, a, b) => {
                let (a, b) = (&values[a], &values[b]);
                let divides_as_sizes_do = a.is_nonnegative() && b.is_nonnegative();
                match function {
                    Binary::Add if !is_bool => a + b,
                    Binary::Sub if !is_bool => a - b,
                    Binary::Mul => a * b,
                    Binary::Div if divides_as_sizes_do => a / b,
                    Binary::Rem if divides_as_sizes_do => a % b,
                    Binary::Min => a.at_most(b),
                    Binary::Max => a.at_least(b),
                    Binary::And if is_bool => a.at_most(b),
                    Binary::Or if is_bool => a.at_least(b),
                    Binary::Equal => a.equals(b),
                    Binary::Less => a.below(b),
                    Binary::LessEqual => a.below(b + 1),
                    _ => return None,
                }
            }
        };
        // A result that is known to wrap around is left to the run.
        let wraps = value.known().is_some_and(|known| dtype.cast(known.into()) != known.into());
        values.push(Some(value).filter(|value| !wraps && !value.is_heavy())?);
    }
    values.pop()
}
