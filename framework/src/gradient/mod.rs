//! Gradients, as further nodes of a graph that is not optimized yet. Each kind of op has one rule.

mod maps;
mod movement;
mod products;
mod reductions;
mod windows;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use saber::{Context, Error, Primitive, Reduction, Result, bail, ensure, error};

use crate::build::Builder;
use crate::graph::{Dim, Node, Op, Value, Work};

/// What a rule is asked for: the gradient of one input of an op, given that of its result.
#[derive(Clone, Copy)]
struct Backward<'a> {
    inputs: &'a [Value],
    /// The position of the input whose gradient is wanted.
    wanted: usize,
    result: Value,
    /// Has the sizes of the result.
    gradient: Value,
}

/// How a loss varies with one input of a graph.
#[derive(Clone, Debug)]
pub enum Slope {
    /// By this gradient.
    Gradient(Value),
    /// In steps alone, as after rounding. The node of this origin is the first to pass no gradient back.
    Steps(Arc<str>),
    /// Not at all.
    Flat,
}

impl Builder {
    /// Adds the gradient of the sum of the elements of `loss` with respect to each of `variables`.
    pub fn gradients(&mut self, loss: Value, variables: &[Value]) -> Result<Vec<Slope>> {
        let (dtype, dims) = (self.dtype(loss), self.dims(loss));
        ensure!(dtype.is_float(), Type, "a loss must hold floats, not {dtype}");
        // Simplifying and folding may lead past any other value.
        let are_inputs = variables.iter().all(|&variable| matches!(self.node(variable).work, Work::Input));
        ensure!(are_inputs, Unsupported, "gradients are taken with respect to inputs and weights alone");
        let (nodes, varying) = self.dependents(variables);
        let mut gradients = HashMap::from_iter([(loss, self.full(dtype, dims, 1)?)]);
        for node in nodes.iter().rev() {
            let Some(&gradient) = node.outputs.iter().find_map(|output| gradients.get(output)) else { continue };
            self.origin = format!("the gradient of {}", node.origin).into();
            for (wanted, &input) in node.inputs.iter().enumerate().filter(|(_, input)| varying.contains(input)) {
                let backward = Backward { inputs: &node.inputs, wanted, result: node.outputs[0], gradient };
                let Some(mut sum) = backward.through(self, &node.work).within(|| &node.origin)? else { continue };
                if let Some(&earlier) = gradients.get(&input) {
                    sum = self.map([earlier, sum], |[a, b]| a + b)?;
                }
                gradients.insert(input, sum);
            }
        }
        Ok(variables.iter().map(|&variable| self.slope(variable, &gradients)).collect())
    }

    fn slope(&self, variable: Value, gradients: &HashMap<Value, Value>) -> Slope {
        if let Some(&gradient) = gradients.get(&variable) {
            return Slope::Gradient(gradient);
        }
        let mut reached = HashSet::from_iter([variable]);
        for node in &self.graph.nodes {
            if node.inputs.iter().any(|input| reached.contains(input)) {
                if node.outputs.iter().any(|output| gradients.contains_key(output)) {
                    return Slope::Steps(node.origin.clone());
                }
                reached.extend(&node.outputs);
            }
        }
        Slope::Flat
    }

    /// The nodes that read `variables` through floats, and the values that vary with those. Integers are steps, and
    /// have no slope.
    fn dependents(&self, variables: &[Value]) -> (Vec<Node>, HashSet<Value>) {
        let may_vary = |value: &&Value| self.type_of(**value).tensor().ok().is_none_or(|(dtype, _)| dtype.is_float());
        let (mut nodes, mut varying) = (Vec::new(), variables.iter().filter(may_vary).copied().collect::<HashSet<_>>());
        for node in &self.graph.nodes {
            if node.inputs.iter().any(|input| varying.contains(input)) {
                varying.extend(node.outputs.iter().filter(may_vary));
                nodes.push(node.clone());
            }
        }
        (nodes, varying)
    }
}

impl Backward<'_> {
    /// `None` stands for zeros.
    fn through(self, graph: &mut Builder, work: &Work) -> Result<Option<Value>> {
        let primitive = match work {
            Work::Op(Op::Compute(primitive)) => primitive,
            Work::Op(op) => return self.moved(graph, op).map(Some),
            Work::Host(name, _) => return Err(no_rule(format_args!("the host function {name}"))),
            Work::Deferred(_) => {
                bail!(Unsupported, "what waits for the run to be lowered has no gradient; fix its sizes")
            }
            _ => return Err(no_rule("a branch or a loop")),
        };
        match primitive {
            Primitive::Map(expr) => return self.mapped(graph, expr),
            fused if fused.epilogue().is_some_and(|expr| !expr.is_identity()) => Err(no_rule("a fused primitive")),
            Primitive::Reduce { reduction, axes } => self.reduced(graph, *reduction, axes),
            Primitive::Cumulate { function, axis } => self.cumulated(graph, *function, *axis),
            Primitive::Softmax { log } => self.softmax(graph, *log),
            Primitive::Norm { centred, epsilon, .. } => self.norm(graph, *centred, epsilon.float()),
            Primitive::Gather { axes } => self.gathered(graph, axes),
            Primitive::Scatter { axes, combine } => self.scattered(graph, axes, *combine),
            Primitive::Resample { axis } => self.resampled(graph, *axis),
            Primitive::MatMul { .. } => self.product(graph),
            Primitive::Conv { window, groups, .. } => self.conv(graph, window, *groups),
            Primitive::Pool { window, pooling } => self.pool(graph, window, *pooling),
            Primitive::Attention { .. } => Err(no_rule("fused attention")),
        }
        .map(Some)
    }

    /// The input whose gradient is wanted.
    fn input(self) -> Value {
        self.inputs[self.wanted]
    }

    /// Sums `gradient` over the axes along which the wanted input was broadcast.
    fn unbroadcast(self, graph: &mut Builder, gradient: Value) -> Result<Value> {
        let (own, whole) = (graph.dims(self.input()), graph.dims(gradient));
        let padded = [vec![Dim::from(1); whole.len() - own.len()], own.clone()].concat();
        let axes: Vec<_> = (0..whole.len()).filter(|&axis| padded[axis].is(1) && !whole[axis].is(1)).collect();
        let sum = if axes.is_empty() { gradient } else { graph.reduce(gradient, Reduction::Sum, &axes)? };
        // This fails a run in which a free size turns out to broadcast.
        graph.reshape(sum, own)
    }
}

fn no_rule(what: impl std::fmt::Display) -> Error {
    error!(Unsupported, "{what} has no gradient")
}
