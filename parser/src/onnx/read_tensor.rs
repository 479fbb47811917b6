//! Turns tensor messages into weights.

use saber::{Array, DataType, Result, element_count, ensure, error};

use super::external::{DataFiles, External};
use super::proto::{EXTERNAL, TensorFields, TensorProto};
use super::types;
use crate::Weight;
use crate::storage::{Store, Stored, checked_shape, packing};

/// Converts the messages of one file, and knows where their bytes lie.
pub(crate) struct Reader<'a> {
    store: Store,
    /// Where the protobuf ends in the store.
    end: u64,
    data_files: DataFiles<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(store: Store, end: u64, external: External<'a>) -> Self {
        Self { store, end, data_files: DataFiles::new(external) }
    }

    pub fn tensor(&mut self, TensorProto { fields, raw }: TensorProto) -> Result<Weight> {
        ensure!(fields.segment.is_none(), Unsupported, "tensors in segments are not supported");
        let (dtype, shape) = (types::element_type(fields.data_type)?, checked_shape(&fields.dims)?);
        if fields.data_location == EXTERNAL {
            return self.data_files.weight(&fields.external_data, dtype, &shape);
        }
        match raw.filter(|raw| raw.len > 0) {
            Some(raw) => {
                let stored = Stored { store: self.store.clone(), offset: self.end - raw.before_end, encoding: dtype };
                stored.into_weight(dtype, &shape, Some(raw.len))
            }
            None => typed_values(fields, dtype, &shape).map(Weight::from),
        }
    }
}

pub(super) fn text(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| error!(Unsupported, "a string is not UTF-8"))
}

/// The elements of a tensor that lists them in the field for its type.
fn typed_values(fields: TensorFields, dtype: DataType, shape: &[usize]) -> Result<Array> {
    match dtype {
        DataType::F32 => Array::from_vec(shape, fields.float_data),
        DataType::F64 => Array::from_vec(shape, fields.double_data),
        DataType::I32 => Array::from_vec(shape, fields.int32_data),
        DataType::I64 => Array::from_vec(shape, fields.int64_data),
        DataType::U64 => Array::from_vec(shape, fields.uint64_data),
        DataType::U32 => Array::from_vec(shape, fields.uint64_data.iter().map(|&value| value as u32).collect()),
        DataType::Bool => Array::from_vec(shape, fields.int32_data.iter().map(|&value| value != 0).collect()),
        DataType::String => Array::from_vec(shape, fields.string_data.into_iter().map(text).collect::<Result<_>>()?),
        _ => from_codes(&fields.int32_data, dtype, shape),
    }
}

/// Each code holds the bits of one element, or one packed byte of 2-bit or 4-bit elements.
fn from_codes(codes: &[i32], dtype: DataType, shape: &[usize]) -> Result<Array> {
    let count = element_count(shape)?;
    let needed = if dtype.bits() <= 4 { packing::packed_len(dtype, count) } else { count };
    ensure!(codes.len() == needed, Shape, "{} values do not fill {shape:?}", codes.len());
    let fill = |bytes: &mut [u8], mask: i32| {
        for (element, code) in bytes.chunks_exact_mut(dtype.size()).zip(codes) {
            element.copy_from_slice(&(code & mask).to_le_bytes()[..dtype.size()]);
        }
    };
    if dtype.bits() == 6 {
        let mut array = Array::zeroed(dtype, shape)?;
        fill(array.bytes_mut()?, 0b11_1111);
        return Ok(array);
    }
    packing::unpack(dtype, shape, |bytes| {
        fill(bytes, !0);
        Ok(())
    })
}
