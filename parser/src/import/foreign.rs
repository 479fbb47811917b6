//! Files that are not read, and what to do with each.

use saber::{Result, bail};

use super::{Clues, onnx};

pub(super) fn refuse(clues: &Clues) -> Result<()> {
    let named = |endings: &[&str]| endings.iter().any(|ending| clues.name.ends_with(ending));
    let is_graph_def = clues.first_message().is_some_and(|node| node.starts_with(b"\x0a"));
    let (what, remedy) = match clues.start[..] {
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => {
            ("a TFLite model", "export it to ONNX with `python -m tf2onnx.convert --tflite FILE --output model.onnx`")
        }
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => (
            "a safetensors file, which holds weights and no graph",
            "export the model to ONNX with `optimum-cli export onnx` or `torch.onnx.export`",
        ),
        _ if named(&["saved_model.pb"]) => (
            "a TensorFlow SavedModel",
            "export it to ONNX with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`",
        ),
        _ if named(&[".keras"]) || clues.start.starts_with(b"\x89HDF") => {
            ("a TensorFlow Keras model", "export it to ONNX with `model.export(\"model.onnx\", format=\"onnx\")`")
        }
        _ if named(&[".pdparams"]) => ("a Paddle checkpoint", "export an inference model with `paddle.jit.save`"),
        _ if named(&[".pdiparams"]) => ("the weights of a Paddle model", "load the .pdmodel or .json beside it"),
        _ if named(&["__model__"]) => (
            "the older form of a Paddle model, from Paddle 1",
            "load it in Paddle 2 and write a .pdmodel with `paddle.static.save_inference_model`",
        ),
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            ("a PyTorch file, or another archive or pickle", "export the model to ONNX with `torch.onnx.export`")
        }
        // Baidu's format has no magic number, so only its name can give it away.
        _ if named(&[".anakin.bin"]) && !onnx::recognizes(&clues.start) => {
            ("Baidu's .anakin.bin, another format than this engine's .anakin", "load the original model")
        }
        _ if is_graph_def || named(&[".pbtxt"]) => (
            "a TensorFlow graph",
            "export it to ONNX with `python -m tf2onnx.convert --graphdef FILE --inputs X:0 --outputs Y:0 --output model.onnx`",
        ),
        _ => return Ok(()),
    };
    bail!(Unsupported, "this is {what}; {remedy}")
}
