//! Files that are refused with a remedy.

use anakin::{Cpu, Graph};

use crate::message::field;
use crate::{assert_says, folder_of, load};

#[test]
fn a_foreign_file_is_named_with_the_way_to_export_it() {
    let graph_def = field(1, field(1, "x").with(2, "Placeholder")).0;
    for (name, contents, causes) in [
        ("model", &b"\x1c\0\0\0TFL3\0\0"[..], ["TFLite", "tf2onnx.convert --tflite"]),
        ("model", b"\x08\x01\0\0\0\0\0\0{\"w\":", ["safetensors", "to ONNX"]),
        ("model.pt", b"PK\x03\x04\0\0", ["PyTorch", "torch.onnx.export"]),
        ("model.pth", b"\x80\x02\x8a\x0a", ["PyTorch", "torch.onnx.export"]),
        ("frozen.pb", &graph_def, ["TensorFlow", "--graphdef"]),
        ("graph.pbtxt", b"node {}", ["TensorFlow", "--graphdef"]),
        ("saved_model.pb", b"\x08\x01\x12\0", ["TensorFlow", "--saved-model"]),
        ("model.h5", b"\x89HDF\r\n", ["Keras", "to ONNX"]),
        ("model.keras", b"PK\x03\x04", ["Keras", "to ONNX"]),
        ("model.pdparams", b"\x80\x04", ["Paddle checkpoint", "paddle.jit.save"]),
        ("model.pdiparams", b"\0\0\0\0", ["weights of a Paddle model", ".pdmodel"]),
        ("__model__", b"\x0a\x04\x08\0\x10\0", ["older form", "save_inference_model"]),
        ("config.json", b"{\"layers\": 3}", ["not a Paddle program", "program"]),
    ] {
        assert_says(load(&vec![(name, contents.to_vec())]), &causes);
    }
}

#[test]
fn a_saved_model_is_known_by_its_folder() {
    let folder = folder_of(&vec![("saved_model.pb", b"\x08\x01\x12\0".to_vec())]);
    assert_says(Graph::<Cpu>::new().load(folder.path()), &["TensorFlow SavedModel"]);
}
