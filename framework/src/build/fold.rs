//! Constant folding. Small results are computed at once, and large ones when they are read.

use parser::{Source, Weight};
use saber::{Binary, DataType, Primitive, Term};

use super::Builder;
use super::lazy::Fold;
use crate::graph::{Dim, Op, Type, Value};

/// Constants of up to this many elements are computed at once, and compared by their contents.
pub(super) const SMALL: usize = 256;
/// A fold may always give this many elements, and otherwise twice its largest input. Larger results, such as a
/// filled tensor, are cheaper to compute than to store.
const BUDGET: usize = 1 << 14;
/// Nor may folds compound to more than this many times all the constants that the model gives.
const MOST_GROWTH: usize = 8;
/// A constant that waits on more folds than this is computed at once, so that reading one never recurses far.
pub(super) const MOST_PENDING: usize = 16;

/// Equal for constants that are known to be equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
