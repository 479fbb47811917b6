//! Chooses and builds the code for a primitive, and fits it to sizes.

mod attention;
mod expression;
mod indexing;
mod maps;
mod pack;
mod product;
mod rows;
mod source;
mod step;
mod walk;
mod weights;
mod window;

use std::sync::Arc;

pub(super) use maps::copy;
pub(super) use step::{Bound, Launch, bytes_of};

use super::Context;
use super::platform::Abilities;
use crate::cpu::WeightSource;
use crate::device::{Block, Kernel, Operand, Step};
use crate::{Arithmetic, DataType, Geometry, Pooling, Primitive, Reduction, Result, ensure};
use pack::Packer;
use weights::Weights;

/// The kernels of one primitive.
trait Routine: Send + Sync {
    /// What to queue for a result that is not empty. An operand that is packed has its geometry from before that.
    fn launches(&self, operands: &[Geometry], result: &Geometry) -> Result<Vec<Launch>>;

    /// What turns the second operand into the form that the kernels read, if they have their own.
    fn packer(&self) -> Option<&Packer> {
        None
    }
}

/// Floats that `f32` holds, and that a kernel can load.
fn is_single(dtype: DataType) -> bool {
    matches!(dtype, DataType::F32 | DataType::F16 | DataType::Bf16)
}

fn is_computable(abilities: &Abilities, dtype: DataType) -> bool {
    is_single(dtype) || dtype.is_integer() || dtype == DataType::Bool || dtype == DataType::F64 && abilities.has_doubles
}

fn multiplies_codes(primitive: &Primitive, operands: &[Operand]) -> bool {
    primitive.multiplies_codes(operands.iter().map(|operand| operand.dtype))
}

pub(super) fn supports(abilities: &Abilities, primitive: &Primitive, operands: &[Operand]) -> bool {
    let computable = |dtype| is_computable(abilities, dtype);
    let prints =
        |expr| operands.iter().all(|operand| computable(operand.dtype)) && expression::prints(expr, computable);
    let main = operands.first().map_or(DataType::F32, |operand| operand.dtype);
    let has_code = match primitive {
        Primitive::Map(expr) if expr.is_identity() && operands.len() == 1 => true,
        Primitive::Gather { .. } | Primitive::Scatter { combine: None, .. } => true,
        Primitive::Map(expr) => prints(expr),
        Primitive::Reduce { reduction: Reduction::Mean, .. } => computable(main) && main.is_float(),
        Primitive::Reduce { .. } => computable(main),
        Primitive::Cumulate { function, .. } | Primitive::Scatter { combine: Some(function), .. } => {
            !function.compares() && computable(main) && prints(&expression::of_two(*function, main))
        }
        // Floats hold short integers exactly.
        Primitive::Pool { pooling: Pooling::Max, .. } if main.is_integer() => main.size() <= 2,
        Primitive::Resample { .. } | Primitive::Pool { .. } | Primitive::Softmax { .. } => is_single(main),
        Primitive::MatMul { epilogue: expr }
        | Primitive::Conv { epilogue: expr, .. }
        | Primitive::Norm { epilogue: expr, .. }
        | Primitive::Attention { scores: expr, .. } => {
            (is_single(main) || multiplies_codes(primitive, operands)) && prints(expr)
        }
    };
    let has_no_strings = operands.iter().all(|operand| operand.dtype != DataType::String);
    has_code && has_no_strings && walk::most_argument_bytes(primitive, operands) <= abilities.argument_bytes
}

pub(super) struct Compiled {
    primitive: Primitive,
    operands: Vec<Operand>,
    result_type: DataType,
    routine: Box<dyn Routine>,
    /// The second operand, if it is constant, and its shape.
    weights: Option<(Block, crate::Shape)>,
}

impl Compiled {
    pub fn new(
        context: &'static Context,
        primitive: &Primitive,
        operands: &[Operand],
        weights: Option<&dyn WeightSource>,
        arithmetic: Arithmetic,
    ) -> Result<Self> {
        let types: Vec<_> = operands.iter().map(|operand| (operand.dtype, operand.sizes.len())).collect();
        let result_type = primitive.check_types(&types)?;
        let is_supported = supports(&context.abilities, primitive, operands);
        ensure!(is_supported, Unsupported, "OpenCL has no {} for {types:?}", primitive.name());
        let weights = weights.filter(|_| matches!(primitive, Primitive::MatMul { .. } | Primitive::Conv { .. }));
        let weights = weights.map(|source| Weights::read(source, primitive, &operands[1])).transpose()?;
        let request = source::Request { context, primitive, operands, result_type, weights: weights.as_ref() };
        let routine: Box<dyn Routine> = match primitive {
            Primitive::Map(expr) => Box::new(maps::Map::new(&request, expr)?),
            Primitive::Cumulate { function, axis } => Box::new(maps::Cumulate::new(&request, *function, *axis)?),
            Primitive::Gather { axes } => Box::new(indexing::Gather::new(&request, axes)?),
            Primitive::Scatter { axes, combine } => Box::new(indexing::Scatter::new(&request, axes, *combine)?),
            Primitive::Resample { axis } => Box::new(indexing::Resample::new(&request, *axis)?),
            Primitive::Reduce { reduction, axes } => Box::new(rows::Reduce::new(&request, *reduction, axes)?),
            Primitive::Softmax { .. } | Primitive::Norm { .. } => Box::new(rows::Rowwise::new(&request)?),
            Primitive::Conv { window, groups, .. } if window::is_depthwise(*groups, &operands[1]) => {
                Box::new(window::Sliding::new(&request, window)?)
            }
            Primitive::Pool { window, .. } => Box::new(window::Sliding::new(&request, window)?),
            Primitive::MatMul { epilogue } | Primitive::Conv { epilogue, .. } => {
                Box::new(product::Product::new(&request, epilogue, arithmetic)?)
            }
            Primitive::Attention { scores, zero_nan } => {
                Box::new(attention::Attention::new(&request, scores, *zero_nan)?)
            }
        };
        let pack = |(weights, packer): (Weights, &Packer)| {
            packer.pack(context, &weights).map(|packed| (packed, weights.shape))
        };
        let weights = weights.zip(routine.packer()).map(pack).transpose()?;
        Ok(Self { primitive: primitive.clone(), operands: operands.to_vec(), result_type, routine, weights })
    }
}

impl Kernel for Compiled {
    fn has_packed(&self, operand: usize) -> bool {
        operand == 1 && self.weights.is_some()
    }

    fn bind(&self, operands: &[Geometry], result: &Geometry) -> Result<Box<dyn Step>> {
        let is_expected = |(geometry, operand): (&Geometry, &Operand)| {
            let has_sizes =
                operand.sizes.iter().zip(&geometry.shape).all(|(known, &size)| known.is_none_or(|known| known == size));
            geometry.rank() == operand.sizes.len() && has_sizes
        };
        let fits = operands.len() == self.operands.len()
            && operands.iter().zip(&self.operands).all(is_expected)
            && self.weights.as_ref().is_none_or(|(_, shape)| *shape == operands[1].shape);
        ensure!(fits && result.is_injective(), Shape, "a kernel is given other operands than it was made for");
        let shapes: Vec<_> = operands.iter().map(|operand| &operand.shape[..]).collect();
        self.primitive.check_shapes(&shapes, &result.shape)?;

        let types = self.operands.iter().map(|operand| operand.dtype).chain([self.result_type]);
        let extents =
            operands.iter().chain([result]).zip(types).map(|(geometry, dtype)| bytes_of(geometry, dtype.size()));
        let (extents, is_empty) = (extents.collect::<Result<_>>()?, result.count() == 0);
        let second = match (&self.weights, self.routine.packer()) {
            (Some((block, _)), _) => step::Second::Packed(block.clone()),
            (None, Some(packer)) if !is_empty => {
                packer.launch(&operands[1]).map(|(launch, bytes)| step::Second::ToPack(launch, bytes))?
            }
            _ => step::Second::AsGiven,
        };
        let mut launches = if is_empty { Vec::new() } else { self.routine.launches(operands, result)? };
        let parameters = expression::parameters_of(&self.primitive);
        if !parameters.is_empty() {
            launches.iter_mut().for_each(|launch| launch.arguments.insert(0, parameters.clone()));
        }
        let main = &shapes[..self.primitive.main_operands().max(1).min(shapes.len())];
        let label = format!("{} {} {main:?} -> {:?}", self.result_type, self.primitive.name(), result.shape).into();
        Ok(Box::new(Bound { launches, second, extents, label }))
    }
}

type Entry = Arc<super::programs::Entry>;
