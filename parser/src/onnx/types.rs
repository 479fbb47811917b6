//! ONNX's element types and type declarations, in both directions.

use saber::{DataType, MAX_RANK, Result, bail, ensure, error};

use super::proto::{ContainerTypeProto, DimensionProto, ShapeProto, TensorTypeProto, TypeProto};
use crate::{Declared, Size};

pub(crate) fn code(dtype: DataType) -> i32 {
    match dtype {
        DataType::F32 => 1,
        DataType::U8 => 2,
        DataType::I8 => 3,
        DataType::U16 => 4,
        DataType::I16 => 5,
        DataType::I32 => 6,
        DataType::I64 => 7,
        DataType::String => 8,
        DataType::Bool => 9,
        DataType::F16 => 10,
        DataType::F64 => 11,
        DataType::U32 => 12,
        DataType::U64 => 13,
        DataType::Bf16 => 16,
        DataType::F8E4M3 => 17,
        DataType::F8E4M3Uz => 18,
        DataType::F8E5M2 => 19,
        DataType::F8E5M2Uz => 20,
        DataType::U4 => 21,
        DataType::I4 => 22,
        DataType::F4E2M1 => 23,
        DataType::F8E8M0 => 24,
        DataType::U2 => 25,
        DataType::I2 => 26,
        DataType::F6E2M3 => 27,
        DataType::F6E3M2 => 28,
    }
}

/// The element type that ONNX gives this number.
pub fn element_type(number: i32) -> Result<DataType> {
    DataType::ALL.iter().copied().find(|&dtype| code(dtype) == number).ok_or_else(|| match number {
        0 => error!(Format, "the tensor has no element type"),
        14 => error!(Unsupported, "the element type complex64 is not supported"),
        15 => error!(Unsupported, "the element type complex128 is not supported"),
        _ => error!(Unsupported, "the element type number {number} is not known"),
    })
}

pub(super) fn read(proto: Option<TypeProto>) -> Result<Declared> {
    Ok(match proto.unwrap_or_default() {
        TypeProto { tensor: Some(tensor), .. } | TypeProto { sparse_tensor: Some(tensor), .. }
            if tensor.elem_type != 0 =>
        {
            Declared::Tensor(element_type(tensor.elem_type)?, tensor.shape.map(read_sizes).transpose()?)
        }
        TypeProto { sequence: Some(container), .. } => Declared::Sequence(read(container.elem_type)?.into()),
        TypeProto { optional: Some(container), .. } => Declared::Optional(read(container.elem_type)?.into()),
        TypeProto { map: Some(_), .. } => bail!(Unsupported, "map types are not supported"),
        TypeProto { opaque: Some(_), .. } => bail!(Unsupported, "opaque types are not supported"),
        _ => Declared::Unknown,
    })
}

fn read_sizes(shape: ShapeProto) -> Result<Vec<Size>> {
    ensure!(shape.dim.len() <= MAX_RANK, Limit, "{} axes are declared, and the limit is {MAX_RANK}", shape.dim.len());
    let size = |dimension: DimensionProto| {
        let fixed = dimension.dim_value.and_then(|value| value.try_into().ok());
        fixed.map_or(Size::Free(dimension.dim_param), Size::Fixed)
    };
    Ok(shape.dim.into_iter().map(size).collect())
}

pub(super) fn write(declared: &Declared) -> TypeProto {
    let container = |content| Some(Box::new(ContainerTypeProto { elem_type: Some(write(content)) }));
    let mut proto = TypeProto::default();
    match declared {
        Declared::Tensor(dtype, sizes) => {
            let shape = sizes.as_ref().map(|sizes| ShapeProto { dim: sizes.iter().map(write_size).collect() });
            proto.tensor = Some(TensorTypeProto { elem_type: code(*dtype), shape });
        }
        Declared::Sequence(content) => proto.sequence = container(content),
        Declared::Optional(content) => proto.optional = container(content),
        Declared::Unknown => {}
    }
    proto
}

fn write_size(size: &Size) -> DimensionProto {
    match size {
        Size::Fixed(size) => DimensionProto { dim_value: Some(*size as i64), dim_param: String::new() },
        Size::Free(name) => DimensionProto { dim_value: None, dim_param: name.clone() },
    }
}
