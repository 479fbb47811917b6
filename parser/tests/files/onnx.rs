//! Reading ONNX models.

use std::fs::{self, File};

use anakin_parser::{Attribute, Bytes, Declared, Size, load, load_bytes};
use proptest::prelude::*;
use saber::{Array, DataType};

use crate::protobuf::{Message, attribute, field, model, node, tensor, varied_model, with_initializer};
use crate::{Folder, assert_refused, sample, seeded};

fn first_weight(model: Message) -> Array {
    model.load().unwrap().graph.initializers[0].1.load().unwrap()
}

#[test]
fn reads_every_part_of_a_model() {
    let model = varied_model().load().unwrap();
    assert_eq!((model.opsets[""], model.saved), (21, false));
    assert_eq!(format!("{:?}", model.metadata), r#"{"key": "value", "producer_name": "maker"}"#);
    let sizes = vec![Size::Fixed(3), Size::Free("n".into()), Size::Free(String::new())];
    let declared = Declared::Tensor(DataType::F32, Some(sizes));
    assert_eq!(model.graph.inputs[0].declared, declared);
    assert_eq!(model.graph.outputs[0].declared, Declared::Optional(Declared::Sequence(declared.into()).into()));

    let (node, function) = (&model.graph.nodes[0], &model.functions[0]);
    assert_eq!((&*node.domain, &*function.overload, function.opsets[""]), ("", "second", 18));
    assert!(matches!(&node.attributes["branch"], Attribute::Graph(body) if body.nodes.len() == 1));
    for (attribute, expected) in [
        (&node.attributes["bytes"], "Bytes([255, 0])"),
        (&node.attributes["text"], r#"String("é")"#),
        (&node.attributes["none"], "Ints([])"),
        (&node.attributes["floats"], "Floats([0.5])"),
        (&node.attributes["untyped"], "Int(-2)"),
        (&function.defaults["slope"], "Int(4)"),
        (&function.body.nodes[0].attributes["alpha"], r#"Reference("slope")"#),
    ] {
        assert_eq!(format!("{attribute:?}"), expected);
    }
}

#[test]
fn decodes_raw_and_typed_elements() {
    let table: [(Message, DataType, &[f64]); 12] = [
        (tensor(22, &[3]).with(9, [0x8f, 0x07]), DataType::I4, &[-1.0, -8.0, 7.0]),
        (tensor(22, &[3]).ints(5, &[0x8f, 0x07]), DataType::I4, &[-1.0, -8.0, 7.0]),
        (tensor(21, &[2]).with(9, [0x8f]), DataType::U4, &[15.0, 8.0]),
        (tensor(26, &[5]).with(9, [0b11_10_01_00, 3]), DataType::I2, &[0.0, 1.0, -2.0, -1.0, -1.0]),
        (tensor(27, &[2]).with(9, [0b01_001000, 0b1010]), DataType::F6E2M3, &[1.0, -1.125]),
        (tensor(27, &[2]).ints(5, &[0b001000, 0b101001]), DataType::F6E2M3, &[1.0, -1.125]),
        (tensor(9, &[2]).with(9, [0, 9]), DataType::Bool, &[0.0, 1.0]),
        (tensor(9, &[2]).ints(5, &[0, 256]), DataType::Bool, &[0.0, 1.0]),
        (tensor(10, &[1]).int(5, 0x3c00), DataType::F16, &[1.0]),
        (tensor(5, &[1]).int(5, -300), DataType::I16, &[-300.0]),
        (tensor(12, &[1]).int(11, 1 << 31), DataType::U32, &[2147483648.0]),
        (tensor(1, &[0]), DataType::F32, &[]),
    ];
    for (tensor, dtype, values) in table {
        let expected = Array::from_numbers(dtype, &[values.len()], values.iter().copied()).unwrap();
        assert_eq!(first_weight(with_initializer(tensor)), expected);
    }
}

fn sparse(dims: &[i64], index_dims: &[i64], indices: &[i64]) -> Message {
    let values = tensor(6, &[2]).ints(5, &[5, 6]);
    model(field(15, field(1, values).with(2, tensor(7, index_dims).ints(7, indices)).ints(3, dims)))
}

#[test]
fn makes_sparse_tensors_dense() {
    let dense = Array::from_vec(&[2, 2], vec![0, 5, 6, 0]).unwrap();
    assert_eq!(first_weight(sparse(&[2, 2], &[2], &[1, 2])), dense);
    assert_eq!(first_weight(sparse(&[2, 2], &[2, 2], &[0, 1, 1, 0])), dense);
}

pub fn nested(depth: usize) -> Message {
    model((0..depth).fold(Message::default(), |body, _| field(1, node("If", attribute("branch", 5).with(6, body)))))
}

#[test]
fn refuses_broken_models() {
    for (model, cause) in [
        (with_initializer(tensor(1, &[1 << 40]).with(9, [0; 4])), "there are 4 bytes"),
        (with_initializer(tensor(10, &[1 << 40]).int(5, 0)), "1 values do not fill"),
        (with_initializer(tensor(1, &[1 << 40, 1 << 40])), "too large"),
        (with_initializer(tensor(1, &[-1])), "impossible size"),
        (with_initializer(tensor(1, &[1; 17])), "17 axes"),
        (with_initializer(tensor(14, &[1])), "complex64"),
        (with_initializer(tensor(1, &[1]).open(9, 1 << 40)), "cut off"),
        (model(field(11, field(2, field(5, "")))), "map types"),
        (sparse(&[2, 2], &[2], &[1, 4]), "lies outside"),
        (sparse(&[2, 2], &[1], &[1]), "2 values, but 1 indices"),
        (sparse(&[1 << 40], &[2], &[1, 2]), "when dense"),
        (nested(31), "more than 30 deep"),
        (nested(500), "more than 30 deep"),
    ] {
        assert_refused(model.load(), cause);
    }
    nested(30).load().unwrap();
}

#[test]
fn names_the_file_and_what_is_wrong_with_it() {
    let folder = Folder::new();
    for (path, cause) in [
        (folder.path("missing.onnx"), "missing.onnx"),
        (folder.path(""), "a folder"),
        (folder.file("empty.onnx", ""), "is empty"),
        (folder.file("cut.onnx", &varied_model().0[..50]), "cut off"),
        (folder.file("pointer.onnx", "version https://git-lfs.example/spec/v1\n"), "git lfs pull"),
        (folder.file("page.onnx", "<!DOCTYPE html>"), "not an ONNX file"),
        (folder.file("bare.onnx", Message::default().int(1, 8)), "no graph"),
        (folder.file("net.anakin.bin", field(1, "net")), "Baidu"),
    ] {
        assert_refused(load(&path), cause);
        assert_refused(load(&path), path.to_str().unwrap());
    }
}

#[test]
fn large_weights_stay_in_the_file() {
    let (folder, array) = (Folder::new(), sample(DataType::F32, &[5000]));
    let large = tensor(1, &[5000]).with(9, array.bytes());
    let graph = field(1, node("Constant", attribute("value", 4).with(5, &large))).with(5, large);
    let path = folder.file("model.onnx", model(graph.with(5, tensor(2, &[1]).with(9, [1]))));
    let unaligned = Bytes::from([&[0][..], &fs::read(&path).unwrap()].concat()).slice(1..);
    let graphs = [load(&path), load_bytes(unaligned, None)].map(|model| model.unwrap().graph);
    for graph in &graphs {
        let Attribute::Tensor(constant) = &graph.nodes[0].attributes["value"] else { panic!("not a tensor") };
        assert!(graph.initializers[1].1.resident().is_some());
        std::thread::scope(|scope| {
            for weight in [constant, &graph.initializers[0].1].repeat(4) {
                assert!(weight.resident().is_none());
                scope.spawn(|| assert_eq!(weight.load().unwrap(), array));
            }
        });
    }
    File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_refused(graphs[0].initializers[0].1.load(), "model.onnx has changed");
}

/// The weight is a hole in the file, which takes no room on these systems.
#[cfg(all(unix, target_pointer_width = "64"))]
#[test]
fn loads_a_model_of_five_gigabytes() {
    let (folder, len) = (Folder::new(), 5 << 30);
    let enclose = |outer: Message, tag, inner: Message| {
        Message([outer.open(tag, inner.0.len() as u64 + len).0, inner.0].concat())
    };
    let graph = enclose(Message::default(), 5, tensor(2, &[len as i64]).open(9, len));
    let start = enclose(model(Message::default()), 7, graph);
    let path = folder.file("model.onnx", &start);
    File::options().write(true).open(&path).unwrap().set_len(start.0.len() as u64 + len).unwrap();
    assert_eq!(load(&path).unwrap().graph.initializers[0].1.count() as u64, len);
}

#[test]
fn loads_many_nodes() {
    let graph = Message(field(1, node("Softmax", attribute("axis", 2).int(3, 1))).0.repeat(100_000));
    assert_eq!(model(graph).load().unwrap().graph.nodes.len(), 100_000);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_never_panics(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut file = varied_model();
        changes.iter().for_each(|(index, byte)| *index.get_mut(&mut file.0) = *byte);
        let _ = file.load();
    }
}
