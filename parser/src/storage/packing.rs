//! Converts between arrays and the bytes of files, where elements narrower than a byte are packed from the low bit up.

use std::borrow::Cow;

use saber::{Array, DataType, Result};

/// Whether several elements share a byte in a file.
pub(crate) fn is_packed(dtype: DataType) -> bool {
    (1..8).contains(&dtype.bits())
}

/// The bytes that `count` elements take in a file.
pub(crate) fn packed_len(dtype: DataType, count: usize) -> usize {
    count / 8 * dtype.bits() + (count % 8 * dtype.bits()).div_ceil(8)
}

/// The bytes of `array` as a file holds them.
pub(crate) fn pack(array: &Array) -> Cow<'_, [u8]> {
    let (dtype, bits) = (array.dtype(), array.dtype().bits());
    if !is_packed(dtype) {
        return array.bytes().into();
    }
    let mask = (1 << bits) - 1;
    let groups = array.bytes().chunks(8).flat_map(|codes| {
        let word = codes.iter().rfold(0, |word, &code| word << bits | u64::from(code) & mask);
        word.to_le_bytes().into_iter().take(packed_len(dtype, codes.len()))
    });
    groups.collect()
}

/// An array from the [`packed_len`] bytes that `fill` writes, straight into the array's memory.
pub(crate) fn unpack(dtype: DataType, shape: &[usize], fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Array> {
    let mut array = Array::zeroed(dtype, shape)?;
    let len = packed_len(dtype, array.count());
    let bytes = array.bytes_mut()?;
    fill(&mut bytes[..len])?;
    if dtype == DataType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    } else if is_packed(dtype) {
        spread(dtype, bytes);
    }
    Ok(array)
}

/// Gives each packed element its own byte. Going backwards overwrites only bytes that were read already.
fn spread(dtype: DataType, bytes: &mut [u8]) {
    let (bits, spare) = (dtype.bits(), 8 - dtype.bits());
    for index in (0..bytes.len()).rev() {
        let (first, shift) = (index / 8 * bits + index % 8 * bits / 8, index % 8 * bits % 8);
        let next = if shift > spare { bytes[first + 1] } else { 0 };
        let top = ((u16::from_le_bytes([bytes[first], next]) >> shift) as u8) << spare;
        bytes[index] = if dtype.is_signed() { (top.cast_signed() >> spare).cast_unsigned() } else { top >> spare };
    }
}
