//! Rebuilds a graph under rules, and gives them the words to match with.

use std::ops::{Deref, DerefMut};

use foldhash::{HashMap, HashSet};
use saber::{Binary, Context, Expr, Primitive, Result, Scalar, Term};

use super::{Fusion, Rule};
use crate::build::Builder;
use crate::graph::{Graph, Op, Value};

/// The builder of the new graph, which knows how often the old one read each value.
pub(super) struct Rewriter {
    builder: Builder,
    uses: HashMap<Value, usize>,
}

impl Rewriter {
    /// The new graph, and whether any rule applied.
    pub(super) fn apply(graph: Graph, rules: &[Rule], notes: Option<&mut Vec<Fusion>>) -> Result<(Graph, bool)> {
        let builder = Builder::with_symbols(graph.symbols);
        Self::rebuild(graph, rules, builder, notes)
    }

    /// The graph with its joins of constants folded, which have `elements` in all.
    pub(super) fn fold_joins(graph: Graph, elements: usize) -> Result<Graph> {
        let mut builder = Builder::with_symbols(graph.symbols);
        builder.given_elements = elements;
        Self::rebuild(graph, &[], builder, None).map(|(graph, _)| graph)
    }

    fn rebuild(
        graph: Graph,
        rules: &[Rule],
        builder: Builder,
        notes: Option<&mut Vec<Fusion>>,
    ) -> Result<(Graph, bool)> {
        let mut rewriter = Self { builder, uses: HashMap::default() };
        let (uses, mut moved, mut replaced) = (graph.uses(), vec![Value(0); graph.types.len()], Vec::new());
        for node in graph.nodes {
            rewriter.origin = node.origin.clone();
            let inputs: Vec<_> = node.inputs.iter().map(|input| moved[input.0]).collect();
            let types = node.outputs.iter().map(|output| graph.types[output.0].clone()).collect();
            let is_unchanged =
                node.inputs.iter().zip(&inputs).all(|(old, &new)| graph.types[old.0] == *rewriter.type_of(new));
            let replay = if is_unchanged { Builder::replay_unchanged } else { Builder::replay };
            for (old, mut new) in
                node.outputs.iter().zip(replay(&mut rewriter, node.work, &inputs, types).within(|| &node.origin)?)
            {
                for rule in rules {
                    let better = rule(&mut rewriter, new);
                    // Later nodes' settings were written for these very sizes.
                    if let Some(better) = better.filter(|&better| rewriter.type_of(better) == rewriter.type_of(new)) {
                        replaced.push([std::mem::replace(&mut new, better), better]);
                    }
                }
                *rewriter.uses.entry(new).or_default() += uses[old.0];
                moved[old.0] = new;
            }
        }
        let outputs: Vec<_> = graph.outputs.iter().map(|output| moved[output.0]).collect();
        notes.into_iter().for_each(|notes| rewriter.note_fusions(&outputs, &replaced, notes));
        Ok((rewriter.builder.finish(outputs), !replaced.is_empty()))
    }

    /// What only a `replaced` value needed has gone into the better one.
    fn note_fusions(&self, outputs: &[Value], replaced: &[[Value; 2]], notes: &mut Vec<Fusion>) {
        let mut seen = HashSet::default();
        let mut reach = |mut open: Vec<Value>| {
            let mut found = Vec::new();
            while let Some(value) = open.pop() {
                if seen.insert(value) {
                    open.extend(&self.node(value).inputs);
                    found.extend(self.producer(value).map(|_| self.node(value).origin.clone()));
                }
            }
            found
        };
        reach(outputs.to_vec());
        for &[old, better] in replaced {
            notes.extend(reach(vec![old]).into_iter().map(|origin| [origin, self.node(better).origin.clone()]));
        }
    }

    /// Whether only one node reads `value`. An output of the graph and a capture by a subgraph count as readers.
    pub(super) fn is_private(&self, value: Value) -> bool {
        self.uses.get(&value).is_none_or(|&uses| uses <= 1)
    }

    /// The primitive that gives `value`, with its operands.
    pub(super) fn primitive(&self, value: Value) -> Option<(Primitive, Vec<Value>)> {
        match self.producer(value)? {
            (Op::Compute(primitive), operands) => Some((primitive.clone(), operands.to_vec())),
            _ => None,
        }
    }

    /// The same, if only one node reads `value`.
    pub(super) fn private_primitive(&self, value: Value) -> Option<(Primitive, Vec<Value>)> {
        self.primitive(value).filter(|_| self.is_private(value))
    }

    /// The map that gives `value`, with its operands.
    pub(super) fn as_map(&self, value: Value) -> Option<(&Expr, &[Value])> {
        match self.producer(value)? {
            (Op::Compute(Primitive::Map(expr)), operands) => Some((expr, operands)),
            _ => None,
        }
    }

    /// The operands, if `value` is exactly `formula` of them.
    pub(super) fn matches<const N: usize>(
        &self,
        value: Value,
        formula: impl for<'a> FnOnce([Scalar<'a>; N]) -> Scalar<'a>,
    ) -> Option<[Value; N]> {
        let (expr, operands) = self.as_map(value)?;
        let operands: [Value; N] = operands.try_into().ok()?;
        let pattern =
            Expr::new(&operands.map(|operand| self.dtype(operand)), |x| formula(std::array::from_fn(|i| x[i])));
        (pattern == *expr).then_some(operands)
    }

    /// `(x, c)`, if `value` is `function(x, c)` for a constant `c`, or `function(c, x)` where that is the same.
    pub(super) fn with_constant(&mut self, value: Value, function: Binary) -> Option<(Value, Value)> {
        let (expr, operands) = self.as_map(value).map(|(expr, operands)| (expr.clone(), operands.to_vec()))?;
        let Term::Binary(found, a, b) = expr.term(expr.result()) else { return None };
        if found != function {
            return None;
        }
        let [a, b] = [a, b].map(|id| match expr.terms()[id] {
            (Term::Input(number), _) => Some(operands[number]),
            (Term::Constant(number), dtype) => self.scalar(dtype, number).ok(),
            _ => None,
        });
        let commutes = matches!(function, Binary::Add | Binary::Mul);
        let orders = [Some((a?, b?)), Some((b?, a?)).filter(|_| commutes)];
        orders.into_iter().flatten().find(|&(_, constant)| self.as_weight(constant).is_some())
    }
}

impl Deref for Rewriter {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Rewriter {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
