//! Turns the messages of a model into a [`Model`].

use std::collections::BTreeMap;

use saber::{Context, ErrorKind, Result, bail, ensure, error};

use super::proto::{
    AttributeKind, AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OpsetProto, ValueInfoProto,
};
use super::read_tensor::text;
use super::{MAX_NESTING, Reader, nested_too_deep, types};
use crate::{Attribute, Attributes, Declared, Function, Graph, Model, Node, Port};

impl Reader<'_> {
    pub fn model(&mut self, proto: ModelProto) -> Result<Model> {
        let Some(graph) = proto.graph else {
            bail!(Format, "there is no graph: this is not an ONNX model, or it is cut off")
        };
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let notes = [
            ("producer_name", proto.producer_name),
            ("producer_version", proto.producer_version),
            ("doc_string", proto.doc_string),
        ];
        let notes = notes.iter().filter(|(_, note)| !note.is_empty()).map(|(key, note)| (key.to_string(), lossy(note)));
        let properties = proto.metadata_props.iter().map(|entry| (lossy(&entry.key), lossy(&entry.value)));
        Ok(Model {
            graph: self.graph(graph, 0)?,
            opsets: opsets(proto.opset_import),
            functions: proto.functions.into_iter().map(|function| self.function(function)).collect::<Result<_>>()?,
            metadata: notes.chain(properties).collect(),
            saved: false,
        })
    }

    fn function(&mut self, proto: FunctionProto) -> Result<Function> {
        let place = || format!("function {:?}", proto.name);
        let ports =
            |names: Vec<String>| names.into_iter().map(|name| Port { name, declared: Declared::Unknown }).collect();
        let nodes = self.nodes(proto.node, 0).within(place)?;
        Ok(Function {
            body: Graph { inputs: ports(proto.input), outputs: ports(proto.output), initializers: Vec::new(), nodes },
            defaults: self.attributes(proto.attribute_proto, 0).within(place)?,
            opsets: opsets(proto.opset_import),
            domain: domain(proto.domain),
            name: proto.name,
            overload: proto.overload,
        })
    }

    fn graph(&mut self, proto: GraphProto, depth: usize) -> Result<Graph> {
        if depth > MAX_NESTING {
            return Err(nested_too_deep());
        }
        let mut initializers = Vec::new();
        for tensor in proto.initializer {
            let name = tensor.fields.name.clone();
            let weight = self.tensor(tensor).within(|| format!("initializer {name:?}"))?;
            initializers.push((name, weight));
        }
        for sparse in proto.sparse_initializer {
            let name = sparse.values.as_ref().map(|values| values.fields.name.clone()).unwrap_or_default();
            let weight = self.sparse_tensor(sparse).within(|| format!("sparse initializer {name:?}"))?;
            initializers.push((name, weight));
        }
        let (inputs, outputs) = (ports(proto.input, "input")?, ports(proto.output, "output")?);
        Ok(Graph { inputs, outputs, initializers, nodes: self.nodes(proto.node, depth)? })
    }

    fn nodes(&mut self, protos: Vec<NodeProto>, depth: usize) -> Result<Vec<Node>> {
        let node = |proto: NodeProto| {
            let attributes = self.attributes(proto.attribute, depth).map_err(|error| match error.kind() {
                // Naming every enclosing node would bury the message of a limit on nesting.
                ErrorKind::Limit if depth > 0 => error,
                _ => error.within(format_args!("{} node {:?}", proto.op_type, proto.name)),
            })?;
            Ok(Node {
                name: proto.name,
                domain: domain(proto.domain),
                operator: proto.op_type,
                overload: proto.overload,
                inputs: proto.input,
                outputs: proto.output,
                attributes,
            })
        };
        protos.into_iter().map(node).collect()
    }

    fn attributes(&mut self, protos: Vec<AttributeProto>, depth: usize) -> Result<Attributes> {
        let mut attributes = Attributes::new();
        for mut proto in protos {
            let name = std::mem::take(&mut proto.name);
            ensure!(!attributes.contains_key(&name), Model, "the attribute {name:?} is given twice");
            let attribute = self.attribute(proto, depth).map_err(|error| match error.kind() {
                ErrorKind::Limit => error,
                _ => error.within(format_args!("attribute {name:?}")),
            })?;
            attributes.insert(name, attribute);
        }
        Ok(attributes)
    }

    fn attribute(&mut self, mut proto: AttributeProto, depth: usize) -> Result<Attribute> {
        if let Some(name) = proto.reference.take().filter(|name| !name.is_empty()) {
            return Ok(Attribute::Reference(name));
        }
        Ok(match kind(&proto)? {
            AttributeKind::Float => Attribute::Float(proto.float()),
            AttributeKind::Int => Attribute::Int(proto.int()),
            AttributeKind::String => String::from_utf8(proto.string.unwrap_or_default())
                .map_or_else(|invalid| Attribute::Bytes(invalid.into_bytes()), Attribute::String),
            AttributeKind::Tensor => Attribute::Tensor(self.tensor(*proto.tensor.unwrap_or_default())?),
            AttributeKind::SparseTensor => {
                Attribute::Tensor(self.sparse_tensor(*proto.sparse_tensor.unwrap_or_default())?)
            }
            AttributeKind::Graph => Attribute::Graph(self.graph(*proto.graph.unwrap_or_default(), depth + 1)?),
            AttributeKind::Type => Attribute::Type(types::read(proto.declared.map(|declared| *declared))?),
            AttributeKind::Floats => Attribute::Floats(proto.floats),
            AttributeKind::Ints => Attribute::Ints(proto.ints),
            AttributeKind::Strings => Attribute::Strings(proto.strings.into_iter().map(text).collect::<Result<_>>()?),
            other => bail!(Unsupported, "attributes of the kind {other:?} are not supported"),
        })
    }
}

/// The oldest files state no kind, which then follows from the field that is set.
fn kind(proto: &AttributeProto) -> Result<AttributeKind> {
    if proto.kind != AttributeKind::Undefined as i32 {
        return proto.kind.try_into().map_err(|_| error!(Unsupported, "the kind number {} is not known", proto.kind));
    }
    let fields = [
        (proto.float.is_some(), AttributeKind::Float),
        (proto.int.is_some(), AttributeKind::Int),
        (proto.string.is_some(), AttributeKind::String),
        (proto.tensor.is_some(), AttributeKind::Tensor),
        (proto.graph.is_some(), AttributeKind::Graph),
        (!proto.floats.is_empty(), AttributeKind::Floats),
        (!proto.ints.is_empty(), AttributeKind::Ints),
        (!proto.strings.is_empty(), AttributeKind::Strings),
    ];
    fields.into_iter().find_map(|(set, kind)| set.then_some(kind)).ok_or_else(|| error!(Model, "it has no value"))
}

fn ports(protos: Vec<ValueInfoProto>, role: &str) -> Result<Vec<Port>> {
    let port = |ValueInfoProto { name, declared }| {
        Ok(Port { declared: types::read(declared).within(|| format!("{role} {name:?}"))?, name })
    };
    protos.into_iter().map(port).collect()
}

fn domain(name: String) -> String {
    if name == "ai.onnx" { String::new() } else { name }
}

/// A domain that is listed twice has the higher version.
fn opsets(mut protos: Vec<OpsetProto>) -> BTreeMap<String, i64> {
    protos.sort_by_key(|opset| opset.version);
    protos.into_iter().map(|opset| (domain(opset.domain), opset.version)).collect()
}
