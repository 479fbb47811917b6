//! Constant weights, in the order in which a kernel reads them, and in the narrowest type that holds them exactly.

use std::sync::OnceLock;

use super::panels::Packer;
use super::{conv, matmul};
use crate::cpu::depthwise;
use crate::cpu::problem::innermost;
use crate::cpu::store::{Share, WeightStore};
use crate::cpu::vector::*;
use crate::{Buffer, Geometry, Primitive, Result, Shape, View, ViewMut, element_count, ensure};

/// Smaller matrices stay in cache, where reading half the bytes gains less than widening them costs.
const LEAST_NARROWED: usize = 1 << 15;

/// The second operand of a product or a convolution: panels, or `[taps, channels]` for a depthwise one.
pub(in crate::cpu) struct Weights {
    /// The operand's own shape.
    pub shape: Shape,
    /// Whether only the upper half of each float is kept, as the lower is zero. Many models are trained as `bf16`.
    pub(super) is_narrow: bool,
    /// Whether all are whole numbers. Their sums with whole numbers are exact, which quantized models rely on.
    pub(super) are_whole: bool,
    packed: Share,
    /// The filters in Winograd's form, once an input size has called for it.
    pub(super) winograd: OnceLock<Result<Buffer>>,
}

impl Weights {
    /// Packs `f32` weights, unless the primitive has none or they are empty.
    pub fn pack(primitive: &Primitive, weights: View<'_>, store: &WeightStore, isa: Isa) -> Result<Option<Self>> {
        let (geometry, shape) = (weights.geometry, weights.shape());
        let source: &[f32] = bytemuck::try_cast_slice(weights.bytes).unwrap_or_default();
        let is_inside = geometry.extent().is_some_and(|extent| extent <= source.len());
        ensure!(is_inside, Shape, "the weights leave their tensor");
        let has_no_low_bits = |floats: &[f32]| floats.iter().fold(0, |bits, float| bits | float.to_bits()) as u16 == 0;
        let is_narrow = matches!(primitive, Primitive::MatMul { .. })
            && source.len() >= LEAST_NARROWED
            && source.chunks(1024).all(has_no_low_bits);
        let are_whole = source.iter().all(|&weight| weight == weight as i32 as f32);
        let packed = match primitive {
            _ if shape.contains(&0) => return Ok(None),
            _ if depthwise::applies(primitive, shape) => {
                let mut packed = store.take(element_count(shape)? * size_of::<f32>())?;
                let geometry = &Geometry::nested(shape, &innermost(shape.len(), 0));
                crate::copy(weights, ViewMut { dtype: weights.dtype, geometry, bytes: packed.bytes_mut() })?;
                flush_subnormals(bytemuck::cast_slice_mut(packed.bytes_mut()), isa);
                packed
            }
            Primitive::Conv { groups, .. } if shape[0].checked_rem(*groups) == Some(0) => {
                pack_panels(&conv::packer(geometry, *groups, isa), source, false, store, isa)?
            }
            Primitive::MatMul { .. } => pack_panels(&matmul::packer(geometry, isa), source, is_narrow, store, isa)?,
            _ => return Ok(None),
        };
        Ok(Some(Self { shape: shape.into(), is_narrow, are_whole, packed, winograd: OnceLock::new() }))
    }

    /// The first weight: an `f32`, or a `u16` if they are narrow.
    pub fn start<T>(&self) -> *const T {
        self.packed.start().cast_const().cast()
    }
}

/// `source` must hold the packer's geometry.
fn pack_panels(packer: &Packer, source: &[f32], narrow: bool, store: &WeightStore, isa: Isa) -> Result<Share> {
    let (panels, size) = (packer.panels, if narrow { size_of::<u16>() } else { size_of::<f32>() });
    let mut packed = store.take(element_count(&[packer.matrices, panels.floats()])? * size)?;
    let mut wide = vec![0.0; if narrow { panels.depth * panels.width } else { 0 }];
    for (matrix, bytes) in packed.bytes_mut().chunks_mut(panels.floats() * size).enumerate() {
        for (panel, bytes) in bytes.chunks_mut(panels.depth * panels.width * size).enumerate() {
            let floats = if narrow { &mut wide[..bytes.len() / size] } else { bytemuck::cast_slice_mut(bytes) };
            // SAFETY: the source holds the matrix, and `floats` is as long as this panel.
            unsafe { packer.pack(source.as_ptr(), matrix, panel, floats.as_mut_ptr()) };
            flush_subnormals(floats, isa);
            if narrow {
                let pairs = bytemuck::cast_slice_mut::<u8, u16>(bytes).iter_mut().zip(&wide);
                dispatch!(isa, _simd => pairs.for_each(#[inline(always)] |(half, float)| *half = (float.to_bits() >> 16) as u16));
            }
        }
    }
    Ok(packed)
}

/// Some CPUs multiply subnormal numbers a hundred times slower.
fn flush_subnormals(floats: &mut [f32], isa: Isa) {
    dispatch!(isa, _simd => for float in floats {
        *float = if float.abs() < f32::MIN_POSITIVE { 0.0 } else { *float };
    });
}

/// Widens `count` narrow weights, a multiple of the lanes, and fetches half as many from `ahead` on.
///
/// # Safety
/// They must be readable at `from` and writable at `to`.
pub(super) unsafe fn widen(isa: Isa, from: *const u16, to: *mut f32, count: usize, ahead: *const u8) {
    dispatch!(isa, simd => for at in (0..count).step_by(simd.lanes()) {
        simd.prefetch(ahead.wrapping_add(at));
        // SAFETY: the caller's promise.
        unsafe { simd.store(to.add(at), simd.load_narrow(from.add(at))) };
    });
}
