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
    match dtype.bits() {
        _ if dtype == DataType::Bool => bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)),
        2 => spread::<2>(bytes, dtype.is_signed()),
        4 => spread::<4>(bytes, dtype.is_signed()),
        6 => spread::<6>(bytes, dtype.is_signed()),
        _ => {}
    }
    Ok(array)
}

/// Gives each packed element its own byte, eight at a time. Going backwards overwrites only bytes that were read
/// already.
fn spread<const BITS: usize>(bytes: &mut [u8], is_signed: bool) {
    let sign = u8::from(is_signed) << (BITS - 1);
    let codes = |packed: &[u8]| {
        let word = packed.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        std::array::from_fn::<_, 8, _>(|i| (((word >> (i * BITS)) as u8 % (1 << BITS)) ^ sign).wrapping_sub(sign))
    };
    let (groups, rest) = (bytes.len() / 8, bytes.len() % 8);
    let last = codes(&bytes[groups * BITS..][..(rest * BITS).div_ceil(8)]);
    bytes[groups * 8..].copy_from_slice(&last[..rest]);
    for group in (0..groups).rev() {
        let codes = codes(&bytes[group * BITS..][..BITS]);
        bytes[group * 8..][..8].copy_from_slice(&codes);
    }
}
