//! NumPy's files of one array.

use std::iter;

use saber::{Array, DataType, Elements, Geometry, Result, bail, element_count, ensure, error, for_each_index};
use serde::Deserialize;

use crate::storage::{checked_shape, packing};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy starts the values at a multiple of this.
const ALIGNMENT: usize = 64;

#[derive(Deserialize)]
struct Header {
    /// The byte order, a letter and a size, as in `<f4`; or a list of fields.
    descr: serde_json::Value,
    fortran_order: bool,
    shape: Vec<u64>,
}

pub(super) fn decode(bytes: &[u8]) -> Result<Array> {
    let (header, bytes) = split(bytes)?;
    let Some(stated) = header.descr.as_str() else { bail!(Unsupported, "structured arrays are not supported") };
    let ((dtype, [size, unit]), shape) = (element_type(stated)?, checked_shape(&header.shape)?);
    let needed = element_count(&shape)? as u128 * size as u128;
    let len = bytes.len();
    ensure!(len as u128 == needed, Format, "there are {len} bytes of values, but {dtype} {shape:?} takes {needed}");

    let reordered = header.fortran_order.then(|| row_major(bytes, &shape, size)).transpose()?;
    let fill = |target: &mut [u8]| {
        target.copy_from_slice(reordered.as_deref().unwrap_or(bytes));
        if stated.starts_with('>') {
            target.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        }
        Ok(())
    };
    if dtype != DataType::String {
        return packing::unpack(dtype, &shape, fill);
    }
    let mut units = vec![0; len];
    fill(&mut units)?;
    let texts = units.chunks(size).map(|text| match unit {
        1 => String::from_utf8(text.to_vec()).ok(),
        _ => text.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code))).collect(),
    });
    let texts = texts.map(|text| Some(text?.trim_end_matches('\0').to_owned())).collect::<Option<_>>();
    Array::from_vec(&shape, texts.ok_or_else(|| error!(Format, "a string is not valid Unicode"))?)
}

/// The header and the values.
fn split(bytes: &[u8]) -> Result<(Header, &[u8])> {
    let parts = match bytes.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ref rest @ ..]) => rest.split_at_checked(u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize),
        Some(_) => None,
        None => bail!(Format, "this is not a NumPy array"),
    };
    let Some((python, values)) = parts else { bail!(Format, "the NumPy header is cut off") };
    // Python's spelling of these few values, turned into JSON's.
    let changes = [
        (" ", ""),
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ];
    let json =
        changes.iter().fold(String::from_utf8_lossy(python).into_owned(), |text, (from, to)| text.replace(from, to));
    Ok((serde_json::from_str(&json).map_err(|cause| error!(Format, "the NumPy header is damaged: {cause}"))?, values))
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

/// With the bytes of an element, and of the parts of it that have a byte order.
fn element_type(stated: &str) -> Result<(DataType, [usize; 2])> {
    let name = stated.trim_start_matches(['<', '>', '|', '=']);
    ensure!(!name.starts_with('O'), Unsupported, "pickled objects are not supported; save strings with dtype=str");
    if let Some(length) = name.strip_prefix(['U', 'S']) {
        let unit = if name.starts_with('U') { size_of::<char>() } else { 1 };
        let size = length.parse::<usize>().ok().and_then(|length| length.checked_mul(unit)).filter(|&size| size > 0);
        return Ok((DataType::String, [size.ok_or_else(|| error!(Format, "the type {stated} has no size"))?, unit]));
    }
    let dtype = DataType::ALL.iter().find(|&&dtype| type_name(dtype).as_deref() == Some(name));
    dtype
        .map(|&dtype| (dtype, [dtype.size(); 2]))
        .ok_or_else(|| error!(Unsupported, "the NumPy type {stated} is not supported"))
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
            let mut bytes = header(&name, array.shape());
            bytes.extend_from_slice(values);
            Ok(bytes)
        }
        Elements::Strings(strings) => {
            let width = strings.iter().map(|string| string.chars().count()).fold(1, usize::max);
            let mut bytes = header(&format!("U{width}"), array.shape());
            let padded = strings.iter().flat_map(|string| string.chars().chain(iter::repeat('\0')).take(width));
            bytes.extend(padded.flat_map(|character| u32::from(character).to_le_bytes()));
            Ok(bytes)
        }
    }
}

fn header(type_name: &str, shape: &[usize]) -> Vec<u8> {
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let (text, before) =
        (format!("{{'descr': '<{type_name}', 'fortran_order': False, 'shape': ({sizes}), }}"), MAGIC.len() + 4);
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()].concat()
}
