//! An optimized graph as a model of named operators, which is what the saved format holds.
//!
//! Each node becomes one of the domain `anakin`, with its settings as CBOR in one attribute. Reading adds the nodes
//! to a builder again, so a saved graph is checked by the same rules as a model that is lowered.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parser::{Attribute, Attributes};
use saber::{Context, Result, bail, ensure, error};
use serde::{Deserialize, Serialize};

use crate::build::{Builder, Quantized};
use crate::graph::{Graph, Need, Op, Region, Symbol, Type, Value, Work};
use crate::lower::Settings;

const DOMAIN: &str = "anakin";
const RECORD: &str = "anakin.record";
const PARTS: [&str; 3] = ["codes", "scales", "zeros"];
/// A file cannot make a runner reserve room for more symbols than this.
const MOST_SYMBOLS: u32 = 1 << 24;

/// The settings of a node. Subgraphs, constants and a host function's settings are ordinary attributes beside it.
#[derive(Serialize, Deserialize)]
enum Record {
    /// The first node of each graph. It reads the outputs.
    Graph {
        symbols: u32,
    },
    Input(Type),
    Constant,
    /// A constant of `f32`, as its codes, scales and zero points.
    Quantized,
    Op(Op),
    Measure(Vec<Symbol>),
    Host(String, Vec<Type>),
    If(Vec<Type>),
    Loop(usize, Vec<Type>),
    Deferred(BTreeMap<String, i64>, Vec<Need>),
}

/// Whether `graph` holds primitives and not a model's own operators.
pub fn is_encoded(graph: &parser::Graph) -> bool {
    graph.nodes.first().is_some_and(|node| node.domain == DOMAIN && node.attributes.contains_key(RECORD))
}

/// The nodes of `graph`, with no ports.
pub fn encode(graph: &Graph) -> parser::Graph {
    let names = |values: &[Value]| values.iter().map(|value| value.0.to_string()).collect::<Vec<_>>();
    let named = |record: Record, mut attributes: Attributes| {
        let mut bytes = Vec::new();
        ciborium::into_writer(&record, &mut bytes).expect("a vector takes any bytes");
        attributes.insert(RECORD.into(), Attribute::Bytes(bytes));
        parser::Node { domain: DOMAIN.into(), operator: "Primitive".into(), attributes, ..Default::default() }
    };
    let mut nodes = vec![parser::Node {
        inputs: names(&graph.outputs),
        ..named(Record::Graph { symbols: graph.symbols }, Attributes::new())
    }];
    for node in &graph.nodes {
        let mut types = graph.output_types(node);
        let subgraph = |name: &str, graph: parser::Graph| (name.to_owned(), Attribute::Graph(graph));
        let (record, attributes) = match &node.work {
            Work::Input => (Record::Input(types.remove(0)), Attributes::new()),
            Work::Constant(weight) => match weight.source::<Quantized>() {
                Some(quantized) => (
                    Record::Quantized,
                    PARTS.map(str::to_owned).into_iter().zip(quantized.parts().map(Attribute::Tensor)).collect(),
                ),
                None => (Record::Constant, [("value".into(), Attribute::Tensor(weight.clone()))].into()),
            },
            Work::Op(op) => (Record::Op(op.clone()), Attributes::new()),
            Work::Measure(symbols) => (Record::Measure(symbols.clone()), Attributes::new()),
            Work::Host(name, attributes) => (Record::Host(name.clone(), types), attributes.clone()),
            Work::If(branches) => (
                Record::If(types),
                [subgraph("then", encode(&branches[0])), subgraph("else", encode(&branches[1]))].into(),
            ),
            Work::Loop { body, carried } => (Record::Loop(*carried, types), [subgraph("body", encode(body))].into()),
            Work::Deferred(region) => (
                Record::Deferred(region.opsets.clone(), region.needs.clone()),
                [subgraph("region", region.graph.clone())].into(),
            ),
        };
        let (name, inputs, outputs) = (node.origin.to_string(), names(&node.inputs), names(&node.outputs));
        nodes.push(parser::Node { name, inputs, outputs, ..named(record, attributes) });
    }
    parser::Graph { nodes, ..Default::default() }
}

/// The graph that [`encode`] was given.
pub fn decode(encoded: &parser::Graph) -> Result<Graph> {
    let Some((Record::Graph { symbols }, head)) =
        encoded.nodes.first().map(|head| record(head).map(|record| (record, head))).transpose()?
    else {
        bail!(Format, "a saved graph has no head");
    };
    ensure!(symbols <= MOST_SYMBOLS, Limit, "a saved graph has more than {MOST_SYMBOLS} symbols");
    let (mut builder, mut scope) = (Builder::with_symbols(symbols), HashMap::new());
    let find = |scope: &HashMap<&str, Value>, names: &[String]| {
        names
            .iter()
            .map(|name| scope.get(name.as_str()).copied().ok_or_else(|| error!(Format, "a saved value is undefined")))
            .collect::<Result<Vec<_>>>()
    };
    for node in &encoded.nodes[1..] {
        builder.origin = node.name.as_str().into();
        let (work, types) = work(node).within(|| &node.name)?;
        let outputs = builder.replay(work, &find(&scope, &node.inputs)?, types).within(|| &node.name)?;
        scope.extend(node.outputs.iter().map(String::as_str).zip(outputs));
    }
    let graph = builder.finish(find(&scope, &head.inputs)?);
    let numbered = graph.nodes.iter().flat_map(|node| graph.symbols_of(node)).all(|symbol| symbol.number < symbols);
    ensure!(numbered, Format, "a saved size is undefined");
    Ok(graph)
}

fn record(node: &parser::Node) -> Result<Record> {
    let bytes = node.attributes.get(RECORD).and_then(Attribute::bytes).unwrap_or_default();
    ciborium::from_reader(bytes).map_err(|cause| error!(Format, "a saved node cannot be read: {cause}"))
}

fn work(node: &parser::Node) -> Result<(Work, Vec<Type>)> {
    let (settings, inputs) = (Settings::new(&node.attributes), node.inputs.len());
    Ok(match record(node)? {
        Record::Input(ty) => (Work::Input, vec![ty]),
        Record::Constant => (Work::Constant(settings.get::<&parser::Weight>("value")?.clone()), Vec::new()),
        Record::Quantized => {
            let [codes, scales, zeros] = PARTS.map(|name| settings.get::<&parser::Weight>(name).cloned());
            (Work::Constant(Quantized::weight([codes?, scales?, zeros?])?), Vec::new())
        }
        Record::Op(op) => (Work::Op(op), Vec::new()),
        Record::Measure(symbols) if inputs == 1 => (Work::Measure(symbols), Vec::new()),
        Record::Host(name, types) => {
            let own = node.attributes.iter().filter(|(name, _)| *name != RECORD);
            (Work::Host(name, own.map(|(name, value)| (name.clone(), value.clone())).collect()), types)
        }
        Record::If(types) if inputs >= 1 => {
            (Work::If(Box::new([decode(settings.get("then")?)?, decode(settings.get("else")?)?])), types)
        }
        Record::Loop(carried, types) if carried <= types.len() && carried + 2 <= inputs => {
            (Work::Loop { body: Box::new(decode(settings.get("body")?)?), carried }, types)
        }
        Record::Deferred(opsets, needs) => {
            let graph = settings.get::<&parser::Graph>("region")?.clone();
            let types = vec![Type::Unknown; graph.outputs.len()];
            (Work::Deferred(Arc::new(Region { graph, opsets, needs })), types)
        }
        _ => bail!(Format, "a saved node does not fit its inputs"),
    })
}
