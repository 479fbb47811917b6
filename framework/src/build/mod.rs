//! The builder of graphs. It gives each new value its type, folds constants, and shares equal nodes.

mod codes;
mod control;
#[cfg(feature = "train")]
mod extract;
mod fold;
mod lazy;
mod quantized;
mod simplify;
mod symbolic;
mod vocabulary;

use std::sync::Arc;

use foldhash::HashMap;
use parser::Weight;
use saber::{Context, DataType, Result};

pub(crate) use codes::Codes;
pub(crate) use control::Inner;
pub(crate) use quantized::Quantized;

use crate::graph::{Dim, Graph, Node, Op, Symbol, Type, Value, Work};

/// A graph under construction.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    pub(crate) graph: Graph,
    /// For each value, the position of the node that defines it.
    producers: Vec<usize>,
    ops: HashMap<(Op, Vec<Value>), Value>,
    constants: HashMap<fold::Fingerprint, Value>,
    /// For each constant that is yet to be computed, how many folds that takes.
    pending_folds: HashMap<Value, usize>,
    /// The symbols that stand for heavy sizes.
    abbreviations: HashMap<Dim, Dim>,
    /// The elements of the constants that are no folds.
    pub(crate) given_elements: usize,
    /// How many of the loops around this graph are being built for the second time or more.
    retries: usize,
    /// The origin of the nodes that are added next.
    pub origin: Arc<str>,
}

impl Builder {
    /// A builder for a graph that already has `symbols` symbols.
    pub(crate) fn with_symbols(symbols: u32) -> Self {
        Self { graph: Graph { symbols, ..Graph::default() }, ..Self::default() }
    }

    /// The graph that computes `outputs`, without the nodes that they do not need.
    pub fn finish(mut self, outputs: Vec<Value>) -> Graph {
        self.graph.outputs = outputs;
        self.graph.prune();
        self.graph
    }

    /// Adds the graph's next input.
    pub fn graph_input(&mut self, ty: Type) -> Value {
        let input = self.push(Work::Input, &[], vec![ty])[0];
        self.graph.inputs.push(input);
        input
    }

    /// A new size that only the run knows. It must first appear, alone, in the type of an input or of a result
    /// that the run sizes.
    pub fn unknown_size(&mut self) -> Dim {
        self.symbol(false).into()
    }

    fn symbol(&mut self, signed: bool) -> Symbol {
        self.graph.symbols += 1;
        Symbol { number: self.graph.symbols - 1, signed }
    }

    /// Adds a constant.
    pub fn weight(&mut self, weight: impl Into<Weight>) -> Value {
        let weight = weight.into();
        self.given_elements = self.given_elements.saturating_add(weight.count());
        self.constant(weight)
    }

    /// The same for one that earlier folds may have made, which gives later ones no more room to grow.
    fn constant(&mut self, weight: Weight) -> Value {
        let fingerprint = fold::Fingerprint::of(&weight);
        if let Some(&known) = self.constants.get(&fingerprint) {
            return known;
        }
        let ty = Type::fixed(weight.dtype(), weight.shape());
        let value = self.push(Work::Constant(weight), &[], vec![ty])[0];
        self.constants.insert(fingerprint, value);
        value
    }

    /// Adds an op, or gives a value that is known to equal its result.
    pub fn add(&mut self, op: Op, inputs: &[Value]) -> Result<Value> {
        self.add_typed(op, inputs, None)
    }

    /// `known` is the type that the op is known to give for inputs of these types.
    fn add_typed(&mut self, op: Op, inputs: &[Value], known: Option<Type>) -> Result<Value> {
        let key = (op, inputs.to_vec());
        if let Some(&known) = self.ops.get(&key) {
            return Ok(known);
        }
        let op = &key.0;
        let ty =
            known.map_or_else(|| op.infer(&inputs.iter().map(|&input| self.type_of(input)).collect::<Vec<_>>()), Ok)?;
        let value = if let Some(simpler) = self.simplify(op, inputs, &ty)? {
            simpler
        } else if let Some(constant) = self.fold(op, inputs, &ty) {
            constant
        } else if let Some(sizes) = self.fold_sizes(op, inputs, &ty) {
            self.add(sizes, &[])?
        } else {
            self.push(Work::Op(op.clone()), inputs, vec![ty])[0]
        };
        self.ops.insert(key, value);
        Ok(value)
    }

    /// Builds `graph` again, and gives the new values of its outputs. `add` gets each node with its position and the
    /// new values of its inputs, and gives those of its outputs.
    pub(crate) fn rebuild(
        graph: &Graph,
        mut add: impl FnMut(&mut Self, (usize, &Node), &[Value]) -> Result<Vec<Value>>,
    ) -> Result<(Self, Vec<Value>)> {
        let (mut builder, mut moved) = (Self::with_symbols(graph.symbols), vec![Value(0); graph.types.len()]);
        for (position, node) in graph.nodes.iter().enumerate() {
            builder.origin = node.origin.clone();
            let inputs: Vec<_> = node.inputs.iter().map(|input| moved[input.0]).collect();
            let outputs = add(&mut builder, (position, node), &inputs).within(|| &node.origin)?;
            node.outputs.iter().zip(outputs).for_each(|(old, new)| moved[old.0] = new);
        }
        Ok((builder, graph.outputs.iter().map(|output| moved[output.0]).collect()))
    }

    /// Adds a node of another graph, whose outputs had the given types.
    pub(crate) fn replay(&mut self, work: Work, inputs: &[Value], mut types: Vec<Type>) -> Result<Vec<Value>> {
        Ok(match work {
            Work::Input => vec![self.graph_input(types.pop().unwrap_or(Type::Unknown))],
            Work::Constant(weight) => vec![self.constant(weight)],
            Work::Op(op) => vec![self.add(op, inputs)?],
            work => self.push(work, inputs, types),
        })
    }

    /// The same for a node that was checked, and whose inputs have the types that they had.
    pub(crate) fn replay_unchanged(
        &mut self,
        work: Work,
        inputs: &[Value],
        mut types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        match work {
            Work::Op(op) => Ok(vec![self.add_typed(op, inputs, types.pop())?]),
            work => self.replay(work, inputs, types),
        }
    }

    /// Adds a node as it is.
    pub(crate) fn push(&mut self, work: Work, inputs: &[Value], types: Vec<Type>) -> Vec<Value> {
        let first = self.graph.types.len();
        self.graph.types.extend(types);
        self.producers.resize(self.graph.types.len(), self.graph.nodes.len());
        let outputs: Vec<_> = (first..self.graph.types.len()).map(Value).collect();
        self.graph.nodes.push(Node {
            work,
            inputs: inputs.to_vec(),
            outputs: outputs.clone(),
            origin: self.origin.clone(),
        });
        outputs
    }

    /// The type of a value.
    pub fn type_of(&self, value: Value) -> &Type {
        self.graph.type_of(value)
    }

    /// The element type of a tensor.
    ///
    /// # Panics
    /// If the value is not known to be a tensor.
    pub fn dtype(&self, tensor: Value) -> DataType {
        self.type_of(tensor).tensor().expect("only tensors have an element type").0
    }

    /// The sizes of a tensor.
    pub fn dims(&self, tensor: Value) -> Vec<Dim> {
        self.type_of(tensor).dims().to_vec()
    }

    /// The number of axes of a tensor.
    pub fn rank(&self, tensor: Value) -> usize {
        self.type_of(tensor).dims().len()
    }

    /// The elements of a value, if they are known before the run.
    pub fn as_weight(&self, value: Value) -> Option<&Weight> {
        if let Work::Constant(weight) = &self.node(value).work { Some(weight) } else { None }
    }

    /// The op that gives a value, with its inputs.
    pub(crate) fn producer(&self, value: Value) -> Option<(&Op, &[Value])> {
        let node = self.node(value);
        if let Work::Op(op) = &node.work { Some((op, &node.inputs)) } else { None }
    }

    pub(crate) fn node(&self, value: Value) -> &Node {
        &self.graph.nodes[self.producers[value.0]]
    }
}
