//! Chooses the routine for a primitive.

use std::sync::Arc;

use super::problem::{Problem, Routine, innermost};
use super::products::{self, Weights};
use super::{Isa, Step, Team, WeightStore, depthwise, gather, maps, pool, reduce, rowwise};
use crate::{Array, Buffer, DataType, Geometry, Primitive, Result, View, ensure, error};

/// A primitive for operands of known types and ranks, with its weights packed.
pub struct Kernel {
    pub(super) primitive: Primitive,
    operands: Vec<(DataType, usize)>,
    result_type: DataType,
    isa: Isa,
    /// Whether the work is in `f32`, which the tuned routines need.
    is_float: bool,
    weights: Option<Arc<Weights>>,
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

/// Runs a primitive once, on the calling thread.
pub fn compute(primitive: &Primitive, operands: &[Array], shape: &[usize], isa: Isa) -> Result<Array> {
    let types: Vec<_> = operands.iter().map(|operand| (operand.dtype(), operand.shape().len())).collect();
    let kernel = Arc::new(Kernel::new(primitive, &types, None, isa)?);
    let (mut result, nested) = (
        Array::zeroed(kernel.result_type, shape)?,
        Geometry::nested(shape, &result_order(primitive, (0..shape.len()).collect())),
    );
    let step =
        kernel.bind(operands.iter().map(|operand| operand.view().geometry.clone()).collect(), nested.clone(), 1)?;
    let bytes: Vec<_> = operands.iter().map(Array::bytes).collect();
    step.run(&bytes, result.bytes_mut()?, &mut Buffer::zeroed(step.scratch_bytes())?, &Team::default())?;
    if nested.is_dense() {
        return Ok(result);
    }
    let mut dense = Array::zeroed(result.dtype(), shape)?;
    crate::copy(View { geometry: &nested, ..result.view() }, dense.view_mut()?).map(|()| dense)
}

impl Kernel {
    /// `weights` is the second operand of a product or a convolution, if it is constant, and where to pack it.
    pub fn new(
        primitive: &Primitive,
        operands: &[(DataType, usize)],
        weights: Option<(View<'_>, &WeightStore)>,
        isa: Isa,
    ) -> Result<Self> {
        let result_type = primitive.check_types(operands)?;
        ensure!(operands.iter().all(|operand| operand.0 != DataType::String), Type, "kernels do not take strings");
        let is_float = match primitive {
            Primitive::Map(expr) => expr.computes_in_f32(),
            Primitive::Attention { scores, .. } => result_type == DataType::F32 && scores.computes_in_f32(),
            _ => {
                [operands[0].0, result_type] == [DataType::F32; 2]
                    && primitive.epilogue().is_none_or(|expr| expr.computes_in_f32())
            }
        };
        let packable =
            |(weights, _): &(View<'_>, _)| is_float && operands.get(1) == Some(&(weights.dtype, weights.shape().len()));
        let weights = weights
            .filter(packable)
            .map(|(weights, store)| Weights::pack(primitive, weights, store, isa))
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

    /// Whether the kernel holds its own copy of an operand.
    pub fn has_packed(&self, operand: usize) -> bool {
        operand == 1 && self.weights.is_some()
    }

    /// Fits the kernel to operands, and to a result that is nested as [`result_order`] says.
    pub fn bind(self: &Arc<Self>, operands: Vec<Geometry>, result: Geometry, threads: usize) -> Result<Step> {
        let same_ranks = operands.iter().map(Geometry::rank).eq(self.operands.iter().map(|operand| operand.1));
        let same_weights = || self.weights.as_ref().is_none_or(|weights| weights.shape == operands[1].shape);
        ensure!(
            same_ranks && same_weights() && result.is_injective(),
            Shape,
            "a kernel is bound to other operands than it was made for"
        );
        self.primitive
            .check_shapes(&operands.iter().map(|operand| &operand.shape[..]).collect::<Vec<_>>(), &result.shape)?;
        let types: Vec<_> = self.operands.iter().map(|operand| operand.0).collect();
        let lengths = operands.iter().zip(&types).chain([(&result, &self.result_type)]).enumerate().map(
            |(i, (geometry, dtype))| {
                let length = crate::element_count(&geometry.shape)
                    .ok()
                    .and(geometry.extent())
                    .and_then(|extent| extent.checked_mul(dtype.size()));
                if self.has_packed(i) { Ok(0) } else { length.ok_or_else(|| error!(Shape, "a view leaves its tensor")) }
            },
        );
        let lengths = lengths.collect::<Result<_>>()?;
        let (isa, result_type) = (self.isa, self.result_type);
        let mut problem =
            Problem { isa, threads, operands, types, result, result_type, staged: Vec::new(), scratch_floats: 0 };
        let routine = if problem.result.count() == 0 { None } else { self.routine(&mut problem)? };
        Ok(Step { kernel: self.clone(), problem, routine, lengths })
    }

    fn routine(&self, problem: &mut Problem) -> Result<Option<Box<dyn Routine>>> {
        let weights = self.weights.as_ref();
        let reads_nothing = weights.is_none() && problem.operands.iter().any(|operand| operand.count() == 0);
        Ok(match &self.primitive {
            _ if reads_nothing => None,
            Primitive::Map(expr) if expr.is_identity() && problem.operands.len() == 1 => Some(maps::copy(problem)?),
            Primitive::Gather { axes } => Some(gather::bind(problem, axes)?),
            _ if !self.is_float => None,
            Primitive::Map(expr) => Some(maps::bind(problem, expr)?),
            Primitive::Reduce { reduction, axes } => reduce::bind(problem, *reduction, axes)?,
            Primitive::MatMul { epilogue } => Some(products::bind_matmul(problem, epilogue, weights)?),
            Primitive::Conv { window, epilogue, .. }
                if depthwise::applies(&self.primitive, &problem.operands[1].shape) =>
            {
                Some(depthwise::bind(problem, window, epilogue, weights)?)
            }
            Primitive::Conv { window, groups, epilogue } => {
                Some(products::bind_conv(problem, window, *groups, epilogue, weights)?)
            }
            Primitive::Pool { window, pooling } => pool::bind(problem, window, *pooling)?,
            Primitive::Softmax { log } => Some(rowwise::bind_softmax(problem, *log)?),
            Primitive::Norm { centred, epsilon, epilogue } => {
                Some(rowwise::bind_norm(problem, *centred, epsilon.float() as f32, epilogue)?)
            }
            Primitive::Attention { scores, zero_nan } => Some(products::bind_attention(problem, scores, *zero_nan)?),
            Primitive::Cumulate { .. } | Primitive::Scatter { .. } => None,
        })
    }
}
