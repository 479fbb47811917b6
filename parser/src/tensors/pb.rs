//! Files of one ONNX tensor, sequence or optional.

use std::path::Path;

use prost::Message;
use saber::{Array, Context, Datum, Result, bail, ensure};

use crate::onnx::proto::ContainerProto;
use crate::onnx::write::inline_tensor;
use crate::onnx::{External, Reader, wire};
use crate::storage::Store;
use crate::{Declared, Port};

// What the `elem_type` of a sequence or an optional says that it holds.
const UNDEFINED: i32 = 0;
const TENSOR: i32 = 1;
const SEQUENCE: i32 = 3;

pub(super) fn read(store: Store, path: &Path, declared: &Declared) -> Result<Datum> {
    let reader = &mut Reader::new(store.clone(), store.len(), External::Beside(path));
    let whole = 0..store.len();
    match declared {
        Declared::Sequence(_) => wire::decode(&store, whole)
            .and_then(|proto| tensors(reader, proto).map(Datum::Sequence))
            .within(|| "as an ONNX SequenceProto"),
        Declared::Optional(_) => {
            wire::decode(&store, whole).and_then(|proto| optional(reader, proto)).within(|| "as an ONNX OptionalProto")
        }
        Declared::Tensor(..) | Declared::Unknown => wire::decode(&store, whole)
            .and_then(|proto| reader.tensor(proto)?.load().map(Datum::Tensor))
            .within(|| "as an ONNX TensorProto"),
    }
}

fn tensors(reader: &mut Reader, proto: ContainerProto) -> Result<Vec<Array>> {
    ensure!(proto.raw_data.is_none(), Type, "the file holds a plain tensor");
    ensure!(matches!(proto.elem_type, UNDEFINED | TENSOR), Unsupported, "it holds something other than tensors");
    let arrays: Vec<Array> =
        proto.tensors.into_iter().map(|tensor| reader.tensor(tensor)?.load()).collect::<Result<_>>()?;
    ensure!(arrays.iter().all(|array| array.dtype() == arrays[0].dtype()), Type, "its tensors differ in element type");
    Ok(arrays)
}

fn optional(reader: &mut Reader, mut proto: ContainerProto) -> Result<Datum> {
    let count = proto.tensors.len() + proto.sequences.len();
    ensure!(count <= 1, Type, "the file holds {count} values");
    let content = match proto.elem_type {
        SEQUENCE => proto.sequences.pop().map(|sequence| tensors(reader, sequence)).transpose()?.map(Datum::Sequence),
        _ => tensors(reader, proto)?.pop().map(Datum::Tensor),
    };
    Ok(content.unwrap_or(Datum::Absent))
}

pub(super) fn encode(Port { name, declared }: &Port, datum: &Datum) -> Result<Vec<u8>> {
    let empty = |elem_type| ContainerProto { name: name.clone(), elem_type, ..Default::default() };
    let holding = |arrays: &[Array]| ContainerProto {
        tensors: arrays.iter().map(|array| inline_tensor("", array)).collect(),
        ..empty(TENSOR)
    };
    Ok(match (declared, datum) {
        (Declared::Tensor(..) | Declared::Unknown, Datum::Tensor(array)) => inline_tensor(name, array).encode_to_vec(),
        (Declared::Sequence(_) | Declared::Unknown, Datum::Sequence(arrays)) => holding(arrays).encode_to_vec(),
        (Declared::Optional(_) | Declared::Unknown, Datum::Absent) => empty(UNDEFINED).encode_to_vec(),
        (Declared::Optional(_), Datum::Tensor(array)) => holding(std::slice::from_ref(array)).encode_to_vec(),
        (Declared::Optional(_), Datum::Sequence(arrays)) => {
            ContainerProto { sequences: vec![holding(arrays)], ..empty(SEQUENCE) }.encode_to_vec()
        }
        _ => bail!(Type, "{name:?} is {}, which is not its declared type", datum.kind()),
    })
}
