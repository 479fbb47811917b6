//! Turns a [`Model`] and its arrays into messages.

use std::collections::BTreeMap;

use saber::{Array, Context, DataType, Elements, Result};

use super::proto::{
    AttributeKind, AttributeProto, EXTERNAL, EntryProto, FunctionProto, GraphProto, ModelProto, NodeProto, OpsetProto,
    TensorFields, TensorProto, ValueInfoProto,
};
use super::{MAX_NESTING, nested_too_deep, types};
use crate::storage::{checked_shape, packing};
use crate::{Attribute, Attributes, Function, Graph, Model, Node, Port, Weight};

/// The IR version that has every element type.
const IR_VERSION: i64 = 14;

/// A tensor that holds its elements itself.
pub(crate) fn inline_tensor(name: &str, array: &Array) -> TensorProto {
    let mut proto = empty_tensor(name, array.dtype(), array.shape());
    match array.elements() {
        Elements::Strings(strings) => proto.fields.string_data = string_bytes(strings),
        Elements::Bytes(_) => proto.fields.raw_data = Some(packing::pack(array).into()),
    }
    proto
}

fn empty_tensor(name: &str, dtype: DataType, shape: &[usize]) -> TensorProto {
    let dims = shape.iter().map(|&size| size as i64).collect();
    let fields = TensorFields { name: name.into(), data_type: types::code(dtype), dims, ..Default::default() };
    TensorProto { fields, raw: None }
}

fn string_bytes(strings: &[String]) -> Vec<Vec<u8>> {
    strings.iter().map(|string| string.as_bytes().into()).collect()
}

/// The messages of `model`. `place` stores each weight of numbers elsewhere, and gives the entries that lead to it.
pub(crate) fn model(model: &Model, place: impl FnMut(&Weight) -> Result<Vec<EntryProto>>) -> Result<ModelProto> {
    let mut writer = Writer { place };
    Ok(ModelProto {
        ir_version: IR_VERSION,
        graph: Some(writer.graph(&model.graph, 0)?),
        opset_import: opsets(&model.opsets),
        metadata_props: model.metadata.iter().map(|(key, value)| EntryProto::new(key, value)).collect(),
        functions: model.functions.iter().map(|function| writer.function(function)).collect::<Result<_>>()?,
        ..Default::default()
    })
}

struct Writer<Place> {
    place: Place,
}

impl<Place: FnMut(&Weight) -> Result<Vec<EntryProto>>> Writer<Place> {
    fn function(&mut self, function: &Function) -> Result<FunctionProto> {
        let names = |ports: &[Port]| ports.iter().map(|port| port.name.clone()).collect();
        // A function in ONNX has no initializers.
        let constants = function.body.initializers.iter().map(|(name, weight)| Node {
            operator: "Constant".into(),
            outputs: vec![name.clone()],
            attributes: [("value".into(), Attribute::Tensor(weight.clone()))].into(),
            ..Default::default()
        });
        let nodes = constants.chain(function.body.nodes.iter().cloned());
        Ok(FunctionProto {
            name: function.name.clone(),
            domain: function.domain.clone(),
            overload: function.overload.clone(),
            input: names(&function.body.inputs),
            output: names(&function.body.outputs),
            node: nodes.map(|node| self.node(&node, 0)).collect::<Result<_>>()?,
            opset_import: opsets(&function.opsets),
            attribute_proto: self.attributes(&function.defaults, 0)?,
        })
    }

    fn graph(&mut self, graph: &Graph, depth: usize) -> Result<GraphProto> {
        if depth > MAX_NESTING {
            return Err(nested_too_deep());
        }
        let port =
            |port: &Port| ValueInfoProto { name: port.name.clone(), declared: Some(types::write(&port.declared)) };
        let initializer =
            |(name, weight): &(String, Weight)| self.tensor(name, weight).within(|| format!("initializer {name:?}"));
        Ok(GraphProto {
            initializer: graph.initializers.iter().map(initializer).collect::<Result<_>>()?,
            node: graph.nodes.iter().map(|node| self.node(node, depth)).collect::<Result<_>>()?,
            input: graph.inputs.iter().map(port).collect(),
            output: graph.outputs.iter().map(port).collect(),
            sparse_initializer: Vec::new(),
        })
    }

    fn node(&mut self, node: &Node, depth: usize) -> Result<NodeProto> {
        Ok(NodeProto {
            name: node.name.clone(),
            domain: node.domain.clone(),
            op_type: node.operator.clone(),
            overload: node.overload.clone(),
            input: node.inputs.clone(),
            output: node.outputs.clone(),
            attribute: self.attributes(&node.attributes, depth)?,
        })
    }

    fn attributes(&mut self, attributes: &Attributes, depth: usize) -> Result<Vec<AttributeProto>> {
        attributes.iter().map(|(name, attribute)| self.attribute(name, attribute, depth)).collect()
    }

    fn attribute(&mut self, name: &str, attribute: &Attribute, depth: usize) -> Result<AttributeProto> {
        use AttributeKind as Kind;
        let of = |kind: Kind| AttributeProto { name: name.into(), kind: kind.into(), ..Default::default() };
        Ok(match attribute {
            Attribute::Int(value) => AttributeProto { int: Some(*value), ..of(Kind::Int) },
            Attribute::Float(value) => AttributeProto { float: Some(*value), ..of(Kind::Float) },
            Attribute::String(_) | Attribute::Bytes(_) => {
                AttributeProto { string: attribute.bytes().map(Vec::from), ..of(Kind::String) }
            }
            Attribute::Tensor(weight) => {
                AttributeProto { tensor: Some(self.tensor("", weight)?.into()), ..of(Kind::Tensor) }
            }
            Attribute::Graph(graph) => {
                AttributeProto { graph: Some(self.graph(graph, depth + 1)?.into()), ..of(Kind::Graph) }
            }
            Attribute::Type(declared) => {
                AttributeProto { declared: Some(types::write(declared).into()), ..of(Kind::Type) }
            }
            Attribute::Ints(values) => AttributeProto { ints: values.clone(), ..of(Kind::Ints) },
            Attribute::Floats(values) => AttributeProto { floats: values.clone(), ..of(Kind::Floats) },
            Attribute::Strings(values) => AttributeProto { strings: string_bytes(values), ..of(Kind::Strings) },
            Attribute::Reference(name) => AttributeProto { reference: Some(name.clone()), ..of(Kind::Undefined) },
        })
    }

    fn tensor(&mut self, name: &str, weight: &Weight) -> Result<TensorProto> {
        // What the reader would refuse must not replace a good file.
        checked_shape(weight.shape())?;
        if weight.dtype() == DataType::String {
            return Ok(inline_tensor(name, &weight.load()?));
        }
        let mut proto = empty_tensor(name, weight.dtype(), weight.shape());
        proto.fields.data_location = EXTERNAL;
        proto.fields.external_data = (self.place)(weight)?;
        Ok(proto)
    }
}

fn opsets(opsets: &BTreeMap<String, i64>) -> Vec<OpsetProto> {
    opsets.iter().map(|(domain, &version)| OpsetProto { domain: domain.clone(), version }).collect()
}
