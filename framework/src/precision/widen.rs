//! Does a graph's work on narrow floats in wider ones. Its inputs, outputs and host functions keep their types.

use saber::{DataType, Expr, ExprBuilder, Primitive, Result, Term};

use crate::build::Builder;
use crate::graph::{Graph, Node, Op, Type, Value, Work};

#[derive(Clone, Copy)]
struct Widening(DataType);

/// The same graph, computed in `f32` or `f64`.
pub(crate) fn widen(graph: &Graph, dtype: DataType) -> Result<Graph> {
    Widening(dtype).graph(graph, false)
}

impl Widening {
    fn of(self, dtype: DataType) -> DataType {
        let is_narrower =
            matches!(dtype, DataType::F16 | DataType::Bf16 | DataType::F32) && dtype.size() < self.0.size();
        if is_narrower { self.0 } else { dtype }
    }

    fn of_type(self, ty: &Type) -> Type {
        if let Type::Tensor(dtype, dims) = ty { Type::Tensor(self.of(*dtype), dims.clone()) } else { ty.clone() }
    }

    fn changes(self, graph: &Graph) -> bool {
        let is_narrow = |ty: &Type| ty.tensor().is_ok_and(|(dtype, _)| self.of(dtype) != dtype);
        graph.types.iter().any(is_narrow)
            || graph.nodes.iter().flat_map(|node| node.work.subgraphs()).any(|inner| self.changes(inner))
    }

    /// The inputs and outputs of a subgraph are widened too, if it `is_inner`.
    fn graph(self, graph: &Graph, is_inner: bool) -> Result<Graph> {
        if !self.changes(graph) {
            return Ok(graph.clone());
        }
        let (mut builder, outputs) =
            Builder::rebuild(graph, |builder, (_, node), inputs| self.node(builder, graph, node, inputs, is_inner))?;
        let output = |(new, &old): (Value, &Value)| self.converted(&mut builder, new, graph.type_of(old), is_inner);
        let outputs = outputs.into_iter().zip(&graph.outputs).map(output).collect::<Result<_>>()?;
        Ok(builder.finish(outputs))
    }

    /// `value` in the type that it had, or in the wide one for that.
    fn converted(self, builder: &mut Builder, value: Value, old: &Type, is_wide: bool) -> Result<Value> {
        let Type::Tensor(dtype, _) = *old else { return Ok(value) };
        builder.cast(value, if is_wide { self.of(dtype) } else { dtype })
    }

    fn node(
        self,
        builder: &mut Builder,
        graph: &Graph,
        node: &Node,
        inputs: &[Value],
        is_inner: bool,
    ) -> Result<Vec<Value>> {
        let (mut work, old) = (node.work.clone(), || node.inputs.iter().map(|&input| graph.type_of(input)));
        let is_wide = match &mut work {
            Work::Input => is_inner,
            // A table stays narrow until its rows are read.
            Work::Op(Op::Compute(Primitive::Gather { .. })) => {
                builder.type_of(inputs[0]) != graph.type_of(node.inputs[0])
            }
            Work::Op(Op::Compute(primitive)) => {
                if let Some(expr) = primitive.expr_mut() {
                    *expr = self.expr(expr);
                }
                true
            }
            // Moving elements loses nothing.
            Work::Op(_) => inputs.iter().zip(old()).any(|(&input, old)| builder.type_of(input) != old),
            work => {
                let passes_tensors = !work.subgraphs().is_empty()
                    && work.subgraphs().iter().all(has_only_tensors)
                    && old()
                        .chain(node.outputs.iter().map(|&output| graph.type_of(output)))
                        .all(|ty| ty.tensor().is_ok());
                for inner in work.subgraphs_mut() {
                    *inner = self.graph(inner, passes_tensors)?;
                }
                passes_tensors
            }
        };
        let inputs = inputs.iter().zip(old()).map(|(&input, old)| self.converted(builder, input, old, is_wide));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let types = node.outputs.iter().map(|&output| graph.type_of(output));
        builder.replay(work, &inputs, types.map(|ty| if is_wide { self.of_type(ty) } else { ty.clone() }).collect())
    }

    /// A cast to a half-size float still rounds.
    fn expr(self, expr: &Expr) -> Expr {
        let builder = ExprBuilder::default();
        let wide = builder.rewrite(expr, |id, written| {
            let (term, dtype) = expr.terms()[id];
            Some(match term {
                Term::Input(number) => builder.input(number, self.of(dtype)),
                Term::Constant(number) => builder.constant(number, self.of(dtype)),
                Term::Cast(x) if dtype == DataType::F32 => written[x].cast(self.of(dtype)),
                Term::Cast(x) => written[x].cast(dtype).cast(self.of(dtype)),
                Term::Unary(function, x) => written[x].unary(function),
                Term::Binary(function, a, b) => written[a].binary(function, written[b]),
                Term::Select(condition, a, b) => written[condition].select(written[a], written[b]),
            })
        });
        wide.finish()
    }
}

/// Whether all that a subgraph reads and gives is known to be a tensor.
fn has_only_tensors(graph: &Graph) -> bool {
    let uses = graph.uses();
    let read = graph.inputs.iter().filter(|input| uses[input.0] > 0);
    read.chain(&graph.outputs).all(|&value| graph.type_of(value).tensor().is_ok())
}
