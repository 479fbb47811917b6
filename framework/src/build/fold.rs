//! Constant folding. Small results are computed at once, and large ones when they are read.

use parser::{Source, Weight};
use saber::{Array, DataType, Result, cpu::Isa};

use super::Builder;
use crate::graph::{Bindings, Dim, Kernels, Op, Type, Value, evaluate};

/// Constants of up to this many elements are computed at once, and compared by their contents.
const SMALL: usize = 256;
/// A fold may always give this many elements, and otherwise twice its largest input. Larger results, such as a
/// filled tensor, are cheaper to compute than to store.
const BUDGET: usize = 1 << 14;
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

impl Source for Fold {
    fn read(&self, dtype: DataType, shape: &[usize]) -> Result<Array> {
        let inputs = self.inputs.iter().map(Weight::load).collect::<Result<Vec<_>>>()?;
        let large = inputs.iter().any(|input| input.count() > SMALL);
        let kernels = if large { Kernels::Tuned(Isa::detect()) } else { Kernels::Plain };
        evaluate(&self.op, &inputs, &Type::fixed(dtype, shape), &Bindings::default(), kernels)
    }
}

impl Builder {
    /// The result of `op` as a constant. An op that fails is left to the run, which may never reach it.
    pub(super) fn fold(&mut self, op: &Op, inputs: &[Value], result: &Type) -> Option<Value> {
        let (dtype, dims) = result.tensor().ok()?;
        let shape = dims.iter().map(Dim::fixed).collect::<Option<Vec<_>>>()?;
        let weights = inputs.iter().map(|&input| self.as_weight(input).cloned()).collect::<Option<Vec<_>>>()?;
        let (count, read) = (saber::element_count(&shape).ok()?, weights.iter().map(Weight::count).max().unwrap_or(0));
        let budget =
            if matches!(op, Op::Concat(_)) { read.saturating_mul(inputs.len()).min(1 << 28) } else { 2 * read };
        if !op.is_settled() || count > budget.max(BUDGET) {
            return None;
        }
        let pending = 1 + inputs.iter().filter_map(|input| self.pending_folds.get(input)).sum::<usize>();
        let fold = Fold { op: op.clone(), inputs: weights };
        if count <= SMALL || pending > MOST_PENDING {
            return Some(self.weight(fold.read(dtype, &shape).ok()?));
        }
        let value = self.weight(Weight::lazy(dtype, &shape, fold));
        self.pending_folds.insert(value, pending);
        Some(value)
    }
}
