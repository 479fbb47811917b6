//! NumPy's files of one array.

use std::{io, iter};

use npyz::{DType, Endianness, NpyFile, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};
use saber::{Array, DataType, Elements, Error, Geometry, Result, bail, element_count, ensure, error, for_each_index};

use crate::storage::{checked_shape, packing};

const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) fn decode(mut bytes: &[u8]) -> Result<Array> {
    check_header(bytes)?;
    let header = NpyHeader::from_reader(&mut bytes).map_err(damaged)?;
    let DType::Plain(stated) = header.dtype() else { bail!(Unsupported, "structured arrays are not supported") };
    let (dtype, shape) = (element_type(&stated)?, checked_shape(header.shape())?);
    let Some(size) = stated.num_bytes().filter(|&size| size > 0) else {
        bail!(Format, "the type {stated} has no size")
    };
    let needed = element_count(&shape)? as u128 * size as u128;
    let len = bytes.len();
    ensure!(len as u128 == needed, Format, "there are {len} bytes of values, but {dtype} {shape:?} takes {needed}");

    let reordered = (header.order() == Order::Fortran).then(|| row_major(bytes, &shape, size)).transpose()?;
    let bytes = reordered.as_deref().unwrap_or(bytes);
    if dtype == DataType::String {
        return Array::from_vec(&shape, NpyFile::with_header(header, bytes).into_vec::<String>().map_err(damaged)?);
    }
    packing::unpack(dtype, &shape, |target| {
        target.copy_from_slice(bytes);
        if stated.endianness() == Endianness::Big {
            target.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(())
    })
}

/// `npyz` trusts a header: it allocates the stated length, recurses into brackets, and multiplies sizes unchecked.
fn check_header(bytes: &[u8]) -> Result<()> {
    let text = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ref rest @ ..]) => rest.get(..u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => rest.get(..u32::from_le_bytes([a, b, c, d]) as usize),
        Some(_) => None,
        None => bail!(Format, "this is not a NumPy array"),
    };
    let Some(text) = text.map(String::from_utf8_lossy) else { bail!(Format, "the NumPy header is cut off") };
    ensure!(text.matches(['{', '[', '(']).count() <= 2, Unsupported, "structured arrays are not supported");
    let mut numbers =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with(char::is_numeric));
    let product = numbers.try_fold(1_u64, |product, number| product.checked_mul(number.parse::<u64>().ok()?.max(1)));
    ensure!(product.is_some(), Format, "the NumPy header states an impossible shape");
    Ok(())
}

fn damaged(cause: io::Error) -> Error {
    error!(Format, "the NumPy array is damaged: {cause}")
}

/// NumPy's name for a type of numbers, without the byte order.
fn type_name(dtype: DataType) -> Option<String> {
    let letter = match dtype {
        DataType::Bool => 'b',
        DataType::F16 | DataType::F32 | DataType::F64 => 'f',
        _ if !dtype.is_integer() || packing::is_packed(dtype) => return None,
        _ if dtype.is_signed() => 'i',
        _ => 'u',
    };
    Some(format!("{letter}{}", dtype.size()))
}

fn element_type(stated: &TypeStr) -> Result<DataType> {
    match stated.type_char() {
        TypeChar::UnicodeStr | TypeChar::ByteStr => Ok(DataType::String),
        TypeChar::Object => bail!(Unsupported, "pickled objects are not supported; save strings with dtype=str"),
        letter => {
            let name = Some(format!("{letter}{}", stated.size_field()));
            let dtype = DataType::ALL.iter().copied().find(|&dtype| type_name(dtype) == name);
            dtype.ok_or_else(|| error!(Unsupported, "the NumPy type {stated} is not supported"))
        }
    }
}

/// Reorders column-major elements of `size` bytes.
fn row_major(bytes: &[u8], shape: &[usize], size: usize) -> Result<Vec<u8>> {
    let reversed: Vec<usize> = shape.iter().rev().copied().collect();
    let geometry = Geometry::dense(&reversed).permuted((0..shape.len()).rev());
    let mut ordered = Vec::with_capacity(bytes.len());
    for_each_index(shape, |index| -> Result<()> {
        ordered.extend_from_slice(&bytes[geometry.position(index) * size..][..size]);
        Ok(())
    })?;
    Ok(ordered)
}

pub(super) fn encode(array: &Array) -> Result<Vec<u8>> {
    match array.elements() {
        Elements::Bytes(values) => {
            let dtype = array.dtype();
            let name = type_name(dtype).ok_or_else(|| error!(Type, "NumPy has no type {dtype}; use .pb"))?;
            let mut bytes = header(&name, array.shape())?;
            bytes.extend_from_slice(values);
            Ok(bytes)
        }
        Elements::Strings(strings) => {
            let width = strings.iter().map(|string| string.chars().count()).fold(1, usize::max);
            let mut bytes = header(&format!("U{width}"), array.shape())?;
            let padded = strings.iter().flat_map(|string| string.chars().chain(iter::repeat('\0')).take(width));
            bytes.extend(padded.flat_map(|character| u32::from(character).to_le_bytes()));
            Ok(bytes)
        }
    }
}

fn header(type_name: &str, shape: &[usize]) -> Result<Vec<u8>> {
    let stated = format!("<{type_name}").parse().map_err(|cause| error!(Type, "{cause}"))?;
    let shape: Vec<u64> = shape.iter().map(|&size| size as u64).collect();
    let options = WriteOptions::new_header_only().dtype(DType::Plain(stated)).shape(&shape);
    Ok(options.writer(Vec::new()).write_header_only()?)
}
