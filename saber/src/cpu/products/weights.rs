//! Constant weights, in the order in which a kernel reads them.

use std::sync::OnceLock;

use super::{conv, matmul};
use crate::cpu::problem::innermost;
use crate::cpu::{Isa, depthwise};
use crate::{Buffer, Geometry, Primitive, Result, Shape, View, ViewMut, element_count, ensure};

/// The second operand of a product or a convolution: panels, or `[taps, channels]` for a depthwise one.
pub(in crate::cpu) struct Weights {
    /// The operand's own shape.
    pub shape: Shape,
    floats: Buffer,
    /// The filters in Winograd's form, once an input size has called for it.
    pub(super) winograd: OnceLock<Result<Buffer>>,
}

impl Weights {
    /// Packs `f32` weights, unless the primitive has none or they are empty.
    pub fn pack(primitive: &Primitive, weights: View<'_>, isa: Isa) -> Result<Option<Self>> {
        let (geometry, shape) = (weights.geometry, weights.shape());
        let source: &[f32] = bytemuck::try_cast_slice(weights.bytes).unwrap_or_default();
        ensure!(
            geometry.extent().is_some_and(|extent| extent <= source.len()),
            Shape,
            "the weights leave their tensor"
        );
        let packer = match primitive {
            _ if shape.contains(&0) => return Ok(None),
            _ if depthwise::applies(primitive, shape) => None,
            Primitive::Conv { groups, .. } if shape[0].checked_rem(*groups) == Some(0) => {
                Some(conv::packer(geometry, *groups, isa))
            }
            Primitive::MatMul { .. } => Some(matmul::packer(geometry, isa)),
            _ => return Ok(None),
        };
        let count = packer
            .as_ref()
            .map_or(Ok(geometry.count()), |packer| element_count(&[packer.matrices, packer.panels.floats()]))?;
        let mut floats = Buffer::zeroed(count * size_of::<f32>())?;
        match packer {
            None => crate::copy(
                weights,
                ViewMut {
                    dtype: weights.dtype,
                    geometry: &Geometry::nested(shape, &innermost(shape.len(), 0)),
                    bytes: &mut floats,
                },
            )?,
            Some(packer) => {
                for (matrix, packed) in
                    bytemuck::cast_slice_mut(&mut floats).chunks_mut(packer.panels.floats()).enumerate()
                {
                    // SAFETY: the source's extent was checked, and the chunk is one packed matrix.
                    unsafe { packer.pack(source.as_ptr(), matrix, 0..packer.panels.count, packed.as_mut_ptr()) };
                }
            }
        }
        // Some CPUs multiply subnormal numbers a hundred times slower.
        for weight in bytemuck::cast_slice_mut::<u8, f32>(&mut floats) {
            *weight = if weight.abs() < f32::MIN_POSITIVE { 0.0 } else { *weight };
        }
        Ok(Some(Self { shape: shape.into(), floats, winograd: OnceLock::new() }))
    }

    pub fn start(&self) -> *const f32 {
        self.floats.as_ptr().cast()
    }
}
