//! The gradients of a matrix product are products.

use saber::Result;

use super::Backward;
use crate::build::Builder;
use crate::graph::{Dim, Value};

impl Backward<'_> {
    pub(super) fn product(self, graph: &mut Builder) -> Result<Value> {
        let (mut a, b, mut gradient) = (self.inputs[0], self.inputs[1], self.gradient);
        let factors = if self.wanted == 0 {
            [gradient, transposed(graph, b)?]
        } else {
            // One deep product sums over the batch, with no matrix stored for each of its members.
            if graph.rank(b) == 2 {
                (a, gradient) = (as_matrix(graph, a)?, as_matrix(graph, gradient)?);
            }
            [transposed(graph, a)?, gradient]
        };
        let product = graph.matmul(factors[0], factors[1])?;
        self.unbroadcast(graph, product)
    }
}

fn transposed(graph: &mut Builder, x: Value) -> Result<Value> {
    let last = graph.rank(x) - 1;
    graph.move_axis(x, last, last - 1)
}

fn as_matrix(graph: &mut Builder, x: Value) -> Result<Value> {
    let mut rows = graph.dims(x);
    let columns = rows.remove(rows.len() - 1);
    graph.reshape(x, [Dim::product(&rows), columns])
}
