//! A kernel with the geometries of its operands, and the choice of a routine for them.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::problem::{Memory, Problem, Routine, ZeroPoint};
use super::step::Extent;
use super::{Kernel, Step, Team, depthwise, indexing, lines, maps, pool, products, reduce, resample, rowwise};
use crate::{
    DataType, Expr, Geometry, Primitive, Reduction, Result, View, ViewMut, element_count, ensure, error, plain,
};

/// A kernel, with operands and a result that are known to fit it.
#[derive(Clone)]
pub struct Job {
    pub(super) kernel: Arc<Kernel>,
    pub(super) operands: Vec<Geometry>,
    pub(super) result: Geometry,
}

impl Job {
    /// The result must be nested as [`result_order`](super::result_order) says.
    pub fn new(kernel: Arc<Kernel>, operands: Vec<Geometry>, result: Geometry) -> Result<Self> {
        let same_ranks = operands.iter().map(Geometry::rank).eq(kernel.operands.iter().map(|operand| operand.1));
        let fits = same_ranks && kernel.weights.as_ref().is_none_or(|weights| weights.shape == operands[1].shape);
        ensure!(fits && result.is_injective(), Shape, "a kernel is given other operands than it was made for");
        let shapes: SmallVec<[_; 8]> = operands.iter().map(|operand| &operand.shape[..]).collect();
        shapes.iter().chain([&&result.shape[..]]).try_for_each(|shape| element_count(shape).map(drop))?;
        kernel.primitive.check_shapes(&shapes, &result.shape)?;
        drop(shapes);
        Ok(Self { kernel, operands, result })
    }

    /// Fits a routine to the job, for a team of up to `threads`.
    pub fn bind(self, threads: usize) -> Result<Step> {
        let (routine, scratch_floats) = self.routine(threads)?;
        let operands = (0..self.operands.len()).map(|operand| self.extent(operand)).collect::<Result<_>>()?;
        Ok(Step { routine, operands, result: self.result_extent()?, scratch_floats, threads, jobs: vec![self] })
    }

    pub(super) fn dtype(&self, operand: usize) -> DataType {
        self.kernel.operands[operand].0
    }

    pub(super) fn extent(&self, operand: usize) -> Result<Extent> {
        if self.kernel.has_packed(operand) {
            Ok(Extent::NOTHING)
        } else {
            extent(&self.operands[operand], self.dtype(operand))
        }
    }

    pub(super) fn result_extent(&self) -> Result<Extent> {
        extent(&self.result, self.kernel.result_type)
    }

    /// The routine, and the floats of scratch that it needs.
    pub(super) fn routine(&self, threads: usize) -> Result<(Box<dyn Routine>, usize)> {
        let Kernel { isa, result_type, .. } = *self.kernel;
        let (operands, result) = (self.operands.clone(), self.result.clone());
        let types = self.kernel.operands.iter().map(|operand| operand.0).collect();
        let zero_point = self.kernel.multiplies_codes().then(|| ZeroPoint(self.operands[2].offset));
        let mut problem = Problem {
            isa,
            threads,
            operands,
            types,
            result,
            result_type,
            zero_point,
            staged: Vec::new(),
            scratch_floats: 0,
        };
        let routine = self.tuned(&mut problem)?.unwrap_or_else(|| Box::new(self.clone()));
        Ok(problem.finish(routine))
    }

    fn tuned(&self, problem: &mut Problem) -> Result<Option<Box<dyn Routine>>> {
        let (primitive, weights) = (&self.kernel.primitive, self.kernel.weights.as_ref());
        let reads_nothing = weights.is_none() && self.operands.iter().any(|operand| operand.count() == 0);
        let has_doubles =
            self.kernel.result_type == DataType::F64 && primitive.epilogue().is_some_and(Expr::is_identity);
        Ok(match primitive {
            _ if reads_nothing || self.result.count() == 0 => None,
            Primitive::Map(expr) if expr.is_identity() && self.operands.len() == 1 => Some(maps::copy(problem)?),
            Primitive::Gather { axes } => Some(indexing::bind_gather(problem, axes)?),
            Primitive::Scatter { axes, combine } => indexing::bind_scatter(problem, axes, *combine)?,
            Primitive::Map(expr) => Some(maps::bind(problem, expr, self.kernel.is_float)?),
            Primitive::MatMul { epilogue } if has_doubles => Some(products::bind_matmul(problem, epilogue, None)?),
            Primitive::Conv { window, groups, epilogue } if has_doubles => {
                Some(products::bind_conv(problem, window, *groups, epilogue, None)?)
            }
            Primitive::Reduce { reduction, axes } if !self.kernel.is_float || *reduction == Reduction::Product => {
                lines::bind_reduce(problem, *reduction, axes)?
            }
            Primitive::Cumulate { function, axis } => lines::bind_cumulate(problem, *function, *axis),
            _ if !self.kernel.is_float => None,
            Primitive::Reduce { reduction, axes } => Some(reduce::bind(problem, *reduction, axes)?),
            Primitive::Resample { axis } => Some(resample::bind(problem, *axis)?),
            Primitive::MatMul { epilogue } => Some(products::bind_matmul(problem, epilogue, weights)?),
            Primitive::Conv { window, epilogue, .. }
                if depthwise::applies(primitive, (&self.operands[1].shape, self.dtype(1)), problem.isa)
                    && (weights.is_some() || self.operands[1].shape[1] == 1 && problem.zero_point.is_none()) =>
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
        })
    }

    /// The multiply-adds of the definition.
    pub(super) fn multiply_adds(&self) -> usize {
        self.kernel.primitive.multiply_adds(|operand| &self.operands[operand].shape, &self.result.shape)
    }
}

fn extent(geometry: &Geometry, dtype: DataType) -> Result<Extent> {
    let bytes = geometry.extent().and_then(|extent| extent.checked_mul(dtype.size()));
    Ok(Extent { bytes: bytes.ok_or_else(|| error!(Shape, "a view leaves its tensor"))?, alignment: dtype.size() })
}

/// As a routine, a job runs the plain kernel.
impl Routine for Job {
    unsafe fn run(&self, memory: &Memory<'_>, _: &Team) -> Result<()> {
        let view = |operand: usize| {
            // SAFETY: the caller's promise.
            let bytes = unsafe { std::slice::from_raw_parts(memory.operands[operand], self.extent(operand)?.bytes) };
            Ok(View { dtype: self.dtype(operand), geometry: &self.operands[operand], bytes })
        };
        let operands = (0..self.operands.len()).map(view).collect::<Result<SmallVec<[_; 16]>>>()?;
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts_mut(memory.result, self.result_extent()?.bytes) };
        plain::run(
            &self.kernel.primitive,
            &operands,
            ViewMut { dtype: self.kernel.result_type, geometry: &self.result, bytes },
        )
    }
}

/// The kind of primitive and its shapes.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes: Vec<_> = self
            .operands
            .iter()
            .take(self.kernel.primitive.main_operands().max(1))
            .map(|operand| &operand.shape)
            .collect();
        write!(f, "{} {} {shapes:?} -> {:?}", self.kernel.result_type, self.kernel.primitive.name(), self.result.shape)
    }
}
