//! Files of bare little-endian values.

use saber::{Array, DataType, Result, element_count, ensure};

use crate::storage::{Store, Stored, checked_shape, packing};

pub(super) fn read(store: Store, dtype: DataType, sizes: &[Option<usize>]) -> Result<Array> {
    check_type(dtype)?;
    let len = store.len();
    let free_size = if sizes.contains(&None) { free_size(len, dtype, sizes)? } else { 0 };
    let shape: Vec<u64> = sizes.iter().map(|size| size.map_or(free_size, |size| size as u64)).collect();
    Stored { store, offset: 0, encoding: dtype }.into_weight(dtype, &checked_shape(&shape)?, Some(len))?.load()
}

/// The one open size that makes the values take `len` bytes.
fn free_size(len: u64, dtype: DataType, sizes: &[Option<usize>]) -> Result<u64> {
    let known: Vec<usize> = sizes.iter().flatten().copied().collect();
    let open = sizes.len() - known.len();
    ensure!(open == 1, Shape, "the file's length settles one size, but {open} are open; give the shape");
    let step = (element_count(&known)? * dtype.size()) as u64;
    // The last byte of packed elements may hold padding, which looks like one more of them.
    let settles = step > 0 && !packing::is_packed(dtype);
    ensure!(len > 0, Format, "the file is empty");
    ensure!(settles, Shape, "the file's length does not settle the open size; give the shape");
    ensure!(
        len.is_multiple_of(step),
        Format,
        "there are {len} bytes, but {dtype} {known:?} takes a multiple of {step}"
    );
    Ok(len / step)
}

pub(super) fn encode(array: &Array) -> Result<Vec<u8>> {
    check_type(array.dtype())?;
    Ok(packing::pack(array).into())
}

fn check_type(dtype: DataType) -> Result<()> {
    ensure!(dtype != DataType::String, Type, "a raw file cannot hold strings; use .npy or .pb");
    Ok(())
}
