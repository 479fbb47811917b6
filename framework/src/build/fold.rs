//! Constant folding. Small results are computed at once, and large ones when they are read.

use std::ops::Range;

use parser::{Source, Weight};
use saber::{Array, Binary, DataType, Primitive, Result, Term, cpu::Isa};

use super::Builder;
use crate::graph::{Bindings, Dim, Kernels, Op, Type, Value, evaluate};

/// Constants of up to this many elements are computed at once, and compared by their contents.
const SMALL: usize = 256;
/// A fold may always give this many elements, and otherwise twice its largest input. Larger results, such as a
/// filled tensor, are cheaper to compute than to store.
const BUDGET: usize = 1 << 14;
/// Nor may folds compound to more than this many times all the constants that the model gives.
const MOST_GROWTH: usize = 8;
/// A constant that waits on more folds than this is computed at once, so that reading one never recurses far.
const MOST_PENDING: usize = 16;

/// Equal for constants that are known to be equal.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Fingerprint {
    Contents(DataType, Vec<usize>, Vec<u8>),
    Identity(usize),
}

impl Fingerprint {
    pub(super) fn of(weight: &Weight) -> Self {
        match weight.resident().filter(|array| array.count() <= SMALL && array.dtype() != DataType::String) {
            Some(array) => Self::Contents(array.dtype(), array.shape().to_vec(), array.bytes().to_vec()),
            None => Self::Identity(weight.identity()),
        }
    }
}

/// An op on constants.
#[derive(Debug)]
struct Fold {
    op: Op,
    inputs: Vec<Weight>,
}

impl Fold {
    fn evaluate(&self, inputs: &[Array], dtype: DataType, shape: &[usize]) -> Result<Array> {
        let large = inputs.iter().any(|input| input.count() > SMALL);
        let kernels = if large { Kernels::Tuned(Isa::detect()) } else { Kernels::Plain };
        evaluate(&self.op, inputs, &Type::fixed(dtype, shape), &Bindings::default(), kernels)
    }
}

impl Source for Fold {
    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array> {
        self.evaluate(&self.inputs.iter().map(Weight::load).collect::<Result<Vec<_>>>()?, dtype, shape)
    }

    /// A part of a transposed, converted or joined tensor is made from parts of its sources.
    fn slab_axis(&self) -> Option<usize> {
        match (&self.op, &self.inputs[..]) {
            (Op::Transpose(order), [input]) => order.iter().position(|&axis| Some(axis) == input.slab_axis()),
            (Op::Compute(Primitive::Map(_)), [input]) => input.slab_axis(),
            (Op::Concat(_), [first, others @ ..]) => {
                first.slab_axis().filter(|&axis| others.iter().all(|other| other.slab_axis() == Some(axis)))
            }
            _ => None,
        }
    }

    fn read_slab(&self, dtype: DataType, shape: &[usize], range: Range<usize>) -> Result<Array> {
        let mut shape = shape.to_vec();
        self.slab_axis().into_iter().for_each(|axis| shape[axis] = range.len());
        let (joined, mut start) = (self.slab_axis().filter(|&axis| self.op == Op::Concat(axis)), 0);
        let part = |input: &Weight| {
            let Some(axis) = joined else { return input.load_slab(range.clone()) };
            let (first, size) = (start, input.shape()[axis]);
            start += size;
            input.load_slab(range.start.saturating_sub(first).min(size)..range.end.saturating_sub(first).min(size))
        };
        self.evaluate(&self.inputs.iter().map(part).collect::<Result<Vec<_>>>()?, dtype, &shape)
    }
}

impl Builder {
    /// The result of `op` as a constant. An op that fails is left to the run, which may never reach it.
    pub(super) fn fold(&mut self, op: &Op, inputs: &[Value], result: &Type) -> Option<Value> {
        let (dtype, dims) = result.tensor().ok()?;
        let shape = dims.iter().map(Dim::fixed).collect::<Option<Vec<_>>>()?;
        let weights = inputs.iter().map(|&input| self.as_weight(input).cloned()).collect::<Option<Vec<_>>>()?;
        let (count, read) = (saber::element_count(&shape).ok()?, weights.iter().map(Weight::count).max().unwrap_or(0));
        let growth = if matches!(op, Op::Concat(_)) { inputs.len() } else { 2 };
        let budget = read.saturating_mul(growth).min(self.given_elements.saturating_mul(MOST_GROWTH)).max(read);
        if !op.has_known_sizes() || count > budget.max(BUDGET) {
            return None;
        }
        let pending = 1 + inputs.iter().filter_map(|input| self.pending_folds.get(input)).sum::<usize>();
        let fold = Fold { op: op.clone(), inputs: weights };
        if count <= SMALL || pending > MOST_PENDING || can_fail(op) {
            return Some(self.constant(fold.read(dtype, &shape).ok()?.into()));
        }
        let value = self.constant(Weight::lazy(dtype, &shape, fold));
        self.pending_folds.insert(value, pending);
        Some(value)
    }
}

/// Whether some elements make `op` fail, so that it must be tried before it counts as a constant.
fn can_fail(op: &Op) -> bool {
    let divides = |&(term, dtype): &(Term, DataType)| {
        matches!(term, Term::Binary(Binary::Div | Binary::Rem | Binary::Pow, ..)) && !dtype.is_float()
    };
    match op {
        Op::Compute(Primitive::Map(expr)) => expr.terms().iter().any(divides),
        op => {
            matches!(op, Op::Compute(Primitive::Gather { .. } | Primitive::Scatter { .. } | Primitive::Resample { .. }))
        }
    }
}
