//! Stores `f32` tensors in 16 bits where that loses nothing.

use half::f16;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use saber::{Array, DataType, Result};

/// Few enough values that a tensor which does not fit is soon given up, and enough to convert as vectors.
const TRIAL: usize = 1024;

/// `array` in the narrowest type that gives every bit back.
pub(crate) fn narrowest(array: Array) -> Result<Array> {
    let Ok(values) = array.as_slice::<f32>() else { return Ok(array) };
    for encoding in [DataType::Bf16, DataType::F16] {
        let mut narrowed = Array::zeroed(encoding, array.shape())?;
        let pieces = narrowed.bytes_mut()?.chunks_mut(TRIAL * encoding.size()).map(bytemuck::cast_slice_mut);
        if values.chunks(TRIAL).zip(pieces).all(|(values, codes)| narrow_exactly(encoding, values, codes)) {
            return Ok(narrowed);
        }
    }
    Ok(array)
}

fn narrow_exactly(encoding: DataType, values: &[f32], codes: &mut [u16]) -> bool {
    if encoding == DataType::Bf16 {
        codes.iter_mut().zip(values).for_each(|(code, value)| *code = (value.to_bits() >> 16) as u16);
    } else {
        codes.reinterpret_cast_mut::<f16>().convert_from_f32_slice(values);
    }
    let restored = &mut [0.0; TRIAL][..values.len()];
    widen(encoding, codes, restored);
    bytemuck::cast_slice::<_, u32>(restored) == bytemuck::cast_slice::<_, u32>(values)
}

/// Whether [`widen`] turns `encoding` into `dtype`.
pub(super) fn widens(encoding: DataType, dtype: DataType) -> bool {
    dtype == DataType::F32 && matches!(encoding, DataType::Bf16 | DataType::F16)
}

pub(super) fn widen(encoding: DataType, codes: &[u16], values: &mut [f32]) {
    if encoding == DataType::Bf16 {
        // A plain shift, as the conversion of `half` would change the bits of a signalling NaN.
        values.iter_mut().zip(codes).for_each(|(value, &code)| *value = f32::from_bits(u32::from(code) << 16));
    } else {
        codes.reinterpret_cast::<f16>().convert_to_f32_slice(values);
    }
}
