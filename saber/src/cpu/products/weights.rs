//! Constant weights, in the order in which a kernel reads them, and in the narrowest type that holds them exactly.

use std::ops::Range;
use std::sync::OnceLock;

use super::panels::{Packer, Panels};
use super::{conv, matmul};
use crate::cpu::depthwise;
use crate::cpu::store::{Share, WeightStore};
use crate::cpu::vector::*;
use crate::{Array, Buffer, Geometry, Primitive, Result, Shape, element_count, ensure};

/// Smaller matrices stay in cache, where reading half the bytes gains less than widening them costs.
const LEAST_NARROWED: usize = 1 << 15;
/// The floats of a matrix that are read at a time, so that they are still in cache when they are packed.
const SLAB_FLOATS: usize = 1 << 16;

/// Constant `f32` weights that are yet to be read.
pub trait WeightSource {
    /// The size of each axis.
    fn shape(&self) -> &[usize];

    /// The axis along which a part can be read for the cost of that part, if there is one.
    fn slab_axis(&self) -> Option<usize> {
        None
    }

    /// Reads a range of that axis, or else everything.
    fn read(&self, slab: Option<Range<usize>>) -> Result<Array>;
}

/// The second operand of a product or a convolution: panels, or what [`depthwise::pack`] gives.
pub(in crate::cpu) struct Weights {
    /// The operand's own shape.
    pub shape: Shape,
    /// Whether only the upper half of each float is kept, as the lower is zero. Many models are trained as `bf16`.
    pub is_narrow: bool,
    /// Whether all are whole numbers. Their sums with whole numbers are exact, which quantized models rely on.
    pub(super) are_whole: bool,
    packed: Share,
    /// The filters in Winograd's forms for lines and for squares, once an input size has called for it.
    pub(super) winograd: [OnceLock<Option<Buffer>>; 2],
}

/// A part of the weights that is read at once, and the panel and the row of it where that part starts.
struct Slab {
    range: Option<Range<usize>>,
    start: (usize, usize),
}

impl Weights {
    /// Packs the weights, unless the primitive has none or they are empty.
    pub fn pack(
        primitive: &Primitive,
        source: &dyn WeightSource,
        store: &WeightStore,
        isa: Isa,
    ) -> Result<Option<Self>> {
        let (shape, count) = (source.shape(), element_count(source.shape())?);
        let groups = match primitive {
            _ if count == 0 => return Ok(None),
            _ if depthwise::applies(primitive, shape, isa) => {
                let (mut weights, array) = (Self::zeroed(shape, count, false, store)?, source.read(None)?);
                ensure!(array.shape() == shape, Shape, "weights of {:?} were read for {shape:?}", array.shape());
                depthwise::pack(shape, array.as_slice()?, bytemuck::cast_slice_mut(weights.packed.bytes_mut()));
                flush_subnormals(bytemuck::cast_slice_mut(weights.packed.bytes_mut()), isa);
                return Ok(Some(weights));
            }
            Primitive::Conv { groups, .. } if shape[0].checked_rem(*groups) == Some(0) => Some(*groups),
            Primitive::MatMul { .. } => None,
            _ => return Ok(None),
        };
        let packer = |shape: &[usize]| match groups {
            Some(groups) => conv::packer(&Geometry::dense(shape), groups, isa),
            None => matmul::packer(&Geometry::dense(shape), isa),
        };
        let Packer { panels, matrices, .. } = packer(shape);
        let (floats, slabs) = (element_count(&[matrices, panels.floats()])?, slabs(source, groups, &panels));
        // The first slab shows whether the weights may be narrow. If a later one is not, they are packed again.
        let mut narrows = groups.is_none() && count >= LEAST_NARROWED;
        'attempt: loop {
            let mut weights = None;
            for Slab { range, start } in &slabs {
                let (array, mut expected) = (source.read(range.clone())?, Shape::from(shape));
                source
                    .slab_axis()
                    .zip(range.as_ref())
                    .into_iter()
                    .for_each(|(axis, range)| expected[axis] = range.len());
                ensure!(
                    array.shape() == &expected[..],
                    Shape,
                    "weights of {:?} were read for {expected:?}",
                    array.shape()
                );
                let values = array.as_slice()?;
                narrows = narrows && has_no_low_bits(values, isa);
                let weights = match &mut weights {
                    Some(Self { is_narrow: true, .. }) if !narrows => continue 'attempt,
                    Some(weights) => weights,
                    None => weights.insert(Self::zeroed(shape, floats, narrows, store)?),
                };
                weights.are_whole =
                    weights.are_whole && groups.is_some() && values.iter().all(|&value| value == value as i32 as f32);
                weights.fill(&panels, *start, &packer(array.shape()), values, isa);
            }
            return Ok(weights);
        }
    }

    fn zeroed(shape: &[usize], count: usize, is_narrow: bool, store: &WeightStore) -> Result<Self> {
        let packed = store.take(count * if is_narrow { size_of::<u16>() } else { size_of::<f32>() })?;
        Ok(Self { shape: shape.into(), is_narrow, are_whole: true, packed, winograd: Default::default() })
    }

    /// Packs a slab, whose `values` fill the geometry of `packer`, into `panels` from a panel and a row on.
    fn fill(&mut self, panels: &Panels, (first, row): (usize, usize), packer: &Packer, values: &[f32], isa: Isa) {
        let mut wide = vec![0.0; if self.is_narrow { packer.panels.depth * packer.panels.width } else { 0 }];
        for (matrix, panel) in
            (0..packer.matrices).flat_map(|matrix| (0..packer.panels.count).map(move |panel| (matrix, panel)))
        {
            let (start, count) = (
                matrix * panels.floats() + panels.position(first + panel, row),
                packer.panels.depth * packer.panels.pitch(panel),
            );
            let bytes = self.packed.bytes_mut();
            let floats =
                &mut if self.is_narrow { &mut wide[..] } else { &mut bytemuck::cast_slice_mut(bytes)[start..] }
                    [..count];
            // SAFETY: the values hold the matrix, and `floats` is as long as this panel.
            unsafe { packer.pack(values.as_ptr(), matrix, panel, floats.as_mut_ptr()) };
            flush_subnormals(floats, isa);
            if self.is_narrow {
                let halves = &mut bytemuck::cast_slice_mut::<u8, u16>(bytes)[start..][..count];
                dispatch!(isa, _simd => for (half, float) in halves.iter_mut().zip(&wide) {
                    *half = (float.to_bits() >> 16) as u16;
                });
            }
        }
    }

    /// The first weight: an `f32`, or a `u16` if they are narrow.
    pub fn start<T>(&self) -> *const T {
        self.packed.start().cast_const().cast()
    }
}

/// Parts that cover the weights of a convolution in `groups`, or of a product.
fn slabs(source: &dyn WeightSource, groups: Option<usize>, panels: &Panels) -> Vec<Slab> {
    match (groups, source.shape().len(), source.slab_axis()) {
        (Some(1), _, Some(0)) | (None, 2, Some(1)) => {
            (0..panels.count).map(|panel| Slab { range: Some(panels.columns_of(panel)), start: (panel, 0) }).collect()
        }
        (None, 2, Some(0)) => {
            let rows = SLAB_FLOATS.div_ceil(panels.columns).max(MOST_LANES);
            (0..panels.depth)
                .step_by(rows)
                .map(|row| Slab { range: Some(row..panels.depth.min(row + rows)), start: (0, row) })
                .collect()
        }
        _ => vec![Slab { range: None, start: (0, 0) }],
    }
}

fn has_no_low_bits(floats: &[f32], isa: Isa) -> bool {
    dispatch!(isa, _simd => floats.iter().fold(0, |bits, float| bits | float.to_bits())) as u16 == 0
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
