//! Builds ONNX files field by field, independently of the crate's own messages.

use anakin_parser::{Model, load_bytes};
use saber::Result;

pub use crate::message::{Message, field};

impl Message {
    pub fn load(self) -> Result<Model> {
        load_bytes(self.0.into(), None)
    }
}

pub fn tensor(data_type: i64, dims: &[i64]) -> Message {
    field(8, "w").ints(1, dims).int(2, data_type)
}

pub fn model(graph: Message) -> Message {
    Message::default().int(1, 99).with(7, graph).with(8, field(1, "ai.onnx").int(2, 21))
}

pub fn with_initializer(tensor: Message) -> Message {
    model(field(5, tensor))
}

pub fn attribute(name: &str, kind: i64) -> Message {
    field(1, name).int(20, kind)
}

pub fn node(operator: &str, attribute: Message) -> Message {
    field(4, operator).with(1, "x").with(2, "y").with(5, attribute)
}

/// A model with something of every kind.
pub fn varied_model() -> Message {
    let sizes = field(1, Message::default().int(1, 3)).with(1, field(2, "n")).with(1, Message::default().int(1, -1));
    let tensor_type = field(1, Message::default().int(1, 1).with(2, sizes));
    let optional_sequence = field(9, field(1, field(4, field(1, &tensor_type))));
    let body = field(1, node("Constant", attribute("value", 4).with(5, tensor(2, &[2]).with(9, [7, 8]))));
    let settings = node("If", attribute("branch", 5).with(6, body))
        .with(7, "ai.onnx")
        .with(5, attribute("bytes", 3).with(4, [0xff, 0]))
        .with(5, attribute("text", 3).with(4, "é"))
        .with(5, attribute("texts", 8).with(9, "a").with(9, ""))
        .with(5, attribute("none", 7))
        .with(5, attribute("floats", 6).with(7, 0.5_f32.to_le_bytes()))
        .with(5, attribute("float", 1))
        .with(5, attribute("type", 13).with(14, &tensor_type))
        .with(5, field(1, "untyped").int(3, -2));
    let graph = field(1, settings)
        .with(5, tensor(8, &[1]).with(6, "word"))
        .with(11, field(1, "x").with(2, tensor_type))
        .with(12, field(1, "y").with(2, optional_sequence));
    let function = field(1, "F")
        .with(10, "local")
        .with(13, "second")
        .with(4, "x")
        .with(5, "y")
        .with(7, node("Elu", attribute("alpha", 1).with(21, "slope")))
        .with(9, Message::default().int(2, 18))
        .with(11, attribute("slope", 2).int(3, 4));
    model(graph).with(25, function).with(2, "maker").with(14, field(1, "key").with(2, "value"))
}
