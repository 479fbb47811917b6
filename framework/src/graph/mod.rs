//! The graph of primitives: single assignment, in an order that can be run.

mod caches;
mod dim;
mod evaluate;
mod infer;
mod op;
mod symbols;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use parser::{Attributes, Weight};
use serde::{Deserialize, Serialize};

pub(crate) use caches::{Extension, axis_first};
pub use dim::Dim;
pub use evaluate::{Kernels, evaluate};
pub use op::{Op, Span};
pub use symbols::{Bindings, Symbol};
pub use types::{Type, broadcast};

/// A value of a graph: an index into [`Graph::types`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) usize);

/// Nodes in an order in which each reads only earlier ones. A subgraph reads nothing but its inputs.
///
/// A symbol is defined by the first node that mentions it: an input, a `Measure`, or a result that only the run sizes.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The work.
    pub nodes: Vec<Node>,
    /// The type of each value.
    pub types: Vec<Type>,
    /// What the caller gives.
    pub inputs: Vec<Value>,
    /// What the caller gets.
    pub outputs: Vec<Value>,
    /// Every symbol's number is below this.
    pub symbols: u32,
}

/// One piece of work.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it does.
    pub work: Work,
    /// What it reads.
    pub inputs: Vec<Value>,
    /// What it defines.
    pub outputs: Vec<Value>,
    /// The model's operator that it came from, for messages.
    pub origin: Arc<str>,
}

/// The kinds of node.
#[derive(Clone, Debug)]
pub enum Work {
    /// One of the graph's inputs.
    Input,
    /// A tensor that is known before the run.
    Constant(Weight),
    /// A function with one result, whose sizes follow from those of its inputs.
    Op(Op),
    /// Defines symbols as the elements of an integer tensor, so that sizes can depend on them.
    Measure(Vec<Symbol>),
    /// Calls the host function of this name.
    Host(String, Attributes),
    /// Inputs: a condition, then the inputs of both branches. Runs the first branch if it is true.
    If(Box<[Graph; 2]>),
    /// Inputs: a trip count, a condition, `carried` values, then values that stay the same. The body gets the
    /// iteration's number in place of the count. It gives the next condition, the next carried values, and values to
    /// stack along a new first axis. The outputs are the last carried values and the stacks.
    Loop {
        /// One iteration.
        body: Box<Graph>,
        /// How many values pass from one iteration to the next.
        carried: usize,
    },
    /// Operators that can only be lowered once the run has supplied their inputs.
    Deferred(Arc<Region>),
}

impl Work {
    /// The branches, or the body.
    pub fn subgraphs(&self) -> &[Graph] {
        match self {
            Self::If(branches) => &branches[..],
            Self::Loop { body, .. } => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// The same, to change.
    pub fn subgraphs_mut(&mut self) -> &mut [Graph] {
        match self {
            Self::If(branches) => &mut branches[..],
            Self::Loop { body, .. } => std::slice::from_mut(body),
            _ => &mut [],
        }
    }
}

/// The operators of a [`Work::Deferred`] node.
#[derive(Debug)]
pub struct Region {
    /// The operators, with one input for each of the node's.
    pub graph: parser::Graph,
    /// The versions of their domains.
    pub opsets: BTreeMap<String, i64>,
    /// What lowering must know of each input.
    pub needs: Vec<Need>,
}

/// How much must be known of a value before an operator that reads it can be lowered. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Need {
    /// Its kind, element type and rank.
    Rank,
    /// The size of each axis.
    Sizes,
    /// Its elements.
    Elements,
}

impl Graph {
    /// The type of a value.
    pub fn type_of(&self, value: Value) -> &Type {
        &self.types[value.0]
    }

    /// The types of a node's outputs.
    pub(crate) fn output_types(&self, node: &Node) -> Vec<Type> {
        node.outputs.iter().map(|&output| self.type_of(output).clone()).collect()
    }

    /// Whether any operator, here or in a subgraph, waits for the run to be lowered.
    pub fn has_deferred_regions(&self) -> bool {
        let waits =
            |work: &Work| matches!(work, Work::Deferred(_)) || work.subgraphs().iter().any(Self::has_deferred_regions);
        self.nodes.iter().any(|node| waits(&node.work))
    }

    /// How many times each value is read, by a node or as an output.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.types.len()];
        self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs).for_each(|value| uses[value.0] += 1);
        uses
    }

    /// The symbols in a node's settings and in the types of its outputs.
    pub(crate) fn symbols_of(&self, node: &Node) -> Vec<Symbol> {
        let (mut symbols, settings) = match &node.work {
            Work::Measure(symbols) => (symbols.clone(), Vec::new()),
            Work::Op(op) => (Vec::new(), op.dims()),
            _ => Default::default(),
        };
        let sizes = node.outputs.iter().flat_map(|&output| self.type_of(output).dims());
        sizes.chain(settings).for_each(|dim| dim.collect_symbols(&mut symbols));
        symbols
    }

    /// Drops the nodes that no output depends on, through values or through symbols.
    pub(crate) fn prune(&mut self) {
        let mentions: Vec<_> = self.nodes.iter().map(|node| self.symbols_of(node)).collect();
        let mut defined = HashSet::default();
        let definitions: Vec<Vec<Symbol>> =
            mentions.iter().map(|symbols| symbols.iter().copied().filter(|&s| defined.insert(s)).collect()).collect();
        let (mut used, mut needed) = (vec![false; self.types.len()], HashSet::<Symbol>::default());
        self.inputs.iter().chain(&self.outputs).for_each(|value| used[value.0] = true);
        let mut live = vec![false; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            live[index] =
                node.outputs.iter().any(|v| used[v.0]) || definitions[index].iter().any(|s| needed.contains(s));
            if live[index] {
                node.inputs.iter().for_each(|value| used[value.0] = true);
                needed.extend(&mentions[index]);
            }
        }
        let mut live = live.into_iter();
        self.nodes.retain(|_| live.next() == Some(true));
    }
}
