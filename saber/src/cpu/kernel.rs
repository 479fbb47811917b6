//! A primitive that is ready for operands of any size.

use std::sync::Arc;

use super::problem::innermost;
use super::products::Weights;
use super::{Isa, Job, Team, WeightSource};
use crate::{Array, Buffer, DataType, Expr, Geometry, Primitive, Result, Store, View, ensure};

/// A primitive for operands of known types and ranks, with its weights packed. A clone shares them.
#[derive(Clone)]
pub struct Kernel {
    pub(super) primitive: Primitive,
    pub(super) operands: Vec<(DataType, usize)>,
    pub(super) result_type: DataType,
    pub(super) isa: Isa,
    /// Whether the work is in `f32`, or that after the sums of codes, which the tuned routines need.
    pub(super) is_float: bool,
    pub(super) weights: Option<Arc<Weights>>,
}

/// How the axes of a primitive's result must be nested in memory, from the outermost to the innermost, given the
/// `order` of its main operand.
pub fn result_order(primitive: &Primitive, order: Vec<usize>) -> Vec<usize> {
    match primitive {
        Primitive::Conv { .. } | Primitive::Pool { .. } => innermost(order.len(), 1).into_vec(),
        Primitive::Attention { .. } if order.last() == Some(&(order.len() - 1)) => order,
        Primitive::MatMul { .. } | Primitive::Softmax { .. } | Primitive::Norm { .. } | Primitive::Attention { .. } => {
            (0..order.len()).collect()
        }
        _ => order,
    }
}

/// Whether a primitive can write its result as a part of a larger tensor of its own order, which is longer on the
/// innermost axis or else on another.
pub fn writes_parts(primitive: &Primitive, is_innermost: bool) -> bool {
    match primitive {
        Primitive::Conv { .. } | Primitive::Pool { .. } | Primitive::MatMul { .. } => is_innermost,
        other => matches!(other, Primitive::Map(_) | Primitive::Gather { .. } | Primitive::Resample { .. }),
    }
}

/// Runs a primitive once, on the calling thread.
pub fn compute(primitive: &Primitive, operands: &[View<'_>], shape: &[usize], isa: Isa) -> Result<Array> {
    let types: Vec<_> = operands.iter().map(|operand| (operand.dtype, operand.shape().len())).collect();
    let kernel = Arc::new(Kernel::new(primitive, &types, None, isa)?);
    let mut result = Array::zeroed(kernel.result_type, shape)?;
    let nested = Geometry::nested(shape, &result_order(primitive, (0..shape.len()).collect()));
    let geometries = operands.iter().map(|operand| operand.geometry.clone()).collect();
    let step = Job::new(kernel, geometries, nested.clone())?.bind(1)?;
    let bytes: Vec<_> = operands.iter().map(|operand| operand.bytes).collect();
    step.run(&bytes, result.bytes_mut()?, &mut Buffer::zeroed(step.scratch_bytes())?, &Team::default())?;
    if nested.is_dense() {
        return Ok(result);
    }
    compute(&Primitive::Map(Expr::identity(result.dtype())), &[View { geometry: &nested, ..result.view() }], shape, isa)
}

impl Kernel {
    /// `weights` is the second operand of a product or a convolution, if it is constant, and where to pack it.
    pub fn new(
        primitive: &Primitive,
        operands: &[(DataType, usize)],
        weights: Option<(&dyn WeightSource, &Store)>,
        isa: Isa,
    ) -> Result<Self> {
        let result_type = primitive.check_types(operands)?;
        ensure!(operands.iter().all(|operand| operand.0 != DataType::String), Type, "kernels do not take strings");
        let has_codes = primitive.multiplies_codes(operands.iter().map(|operand| operand.0));
        let is_float = match primitive {
            Primitive::Map(expr) => expr.computes_in_f32(),
            Primitive::Attention { scores, .. } => result_type == DataType::F32 && scores.computes_in_f32(),
            _ if has_codes => primitive.epilogue().is_some_and(|expr| expr.is_identity() || expr.computes_in_f32()),
            _ => {
                [operands[0].0, result_type] == [DataType::F32; 2]
                    && primitive.epilogue().is_none_or(|expr| expr.computes_in_f32())
            }
        };
        let packable = |(weights, _): &(&dyn WeightSource, _)| {
            is_float && operands.get(1).is_some_and(|operand| operand.1 == weights.shape().len())
        };
        let weights = weights
            .filter(packable)
            .map(|(weights, store)| Weights::pack(primitive, (weights, operands[1].0), store, isa))
            .transpose()?
            .flatten();
        Ok(Self {
            primitive: primitive.clone(),
            operands: operands.to_vec(),
            result_type,
            isa,
            is_float,
            weights: weights.map(Arc::new),
        })
    }

    pub(super) fn multiplies_codes(&self) -> bool {
        self.primitive.multiplies_codes(self.operands.iter().map(|operand| operand.0))
    }

    /// What it computes.
    pub fn primitive(&self) -> &Primitive {
        &self.primitive
    }

    /// The bytes that a run reads of an operand, if the kernel holds its own copy of that.
    pub fn packed_bytes(&self, operand: usize) -> Option<usize> {
        self.weights.as_ref().filter(|_| self.has_packed(operand)).map(|weights| weights.bytes())
    }

    /// The bytes of its weights, in all the forms that it has made of them.
    pub fn weight_bytes(&self) -> usize {
        self.weights.as_ref().map_or(0, |weights| weights.held_bytes())
    }

    /// Whether the kernel holds its own copy of an operand.
    pub fn has_packed(&self, operand: usize) -> bool {
        operand == 1 && self.weights.is_some()
    }
}
