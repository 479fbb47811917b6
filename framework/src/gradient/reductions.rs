//! The gradients of what joins the elements along axes: reductions, running sums, softmax and norms.

use saber::{Binary, Reduction, Result};

use super::{Backward, no_rule};
use crate::build::Builder;
use crate::graph::{Dim, Value};

impl Backward<'_> {
    pub(super) fn reduced(self, graph: &mut Builder, reduction: Reduction, axes: &[usize]) -> Result<Value> {
        let (x, y, g) = (self.input(), self.result, self.gradient);
        let dims = graph.dims(x);
        match reduction {
            Reduction::Sum => graph.expand(g, dims),
            Reduction::Mean => {
                let count = graph.size(Dim::product(axes.iter().map(|&axis| &dims[axis])))?;
                let share = graph.map([g, count], |[g, count]| g / count.cast(g.dtype()))?;
                graph.expand(share, dims)
            }
            // Equal extremes share it.
            Reduction::Max | Reduction::Min => {
                let hits = graph.map([x, y], |[x, y]| x.eq(y).cast(x.dtype()))?;
                let count = graph.reduce(hits, Reduction::Sum, axes)?;
                graph.map([g, hits, count], |[g, hit, count]| g * hit / count)
            }
            // The product of the others, which is zero if one of those is.
            Reduction::Product => {
                let zeros = graph.map([x], |[x]| x.eq(0).cast(x.dtype()))?;
                let factors = graph.map([x, zeros], |[x, zero]| x + zero)?;
                let count = graph.reduce(zeros, Reduction::Sum, axes)?;
                let product = graph.reduce(factors, Reduction::Product, axes)?;
                graph.map([g, zeros, count, factors, product], |[g, zero, count, factor, product]| {
                    count.eq(zero).select(g * product / factor, 0)
                })
            }
            Reduction::ArgMax | Reduction::ArgMin => unreachable!("a position is no float"),
        }
    }

    pub(super) fn cumulated(self, graph: &mut Builder, function: Binary, axis: usize) -> Result<Value> {
        if function != Binary::Add {
            return Err(no_rule(format_args!("a running {function:?}")));
        }
        let reversed = graph.reverse(self.gradient, axis)?;
        let sums = graph.cumulate(reversed, Binary::Add, axis)?;
        graph.reverse(sums, axis)
    }

    pub(super) fn softmax(self, graph: &mut Builder, log: bool) -> Result<Value> {
        let (y, g, last) = (self.result, self.gradient, [graph.rank(self.result) - 1]);
        // Attention turns the NaN of a fully masked row into zero. Any other has spoiled the loss already.
        let summed = if log { g } else { graph.map([g, y], |[g, y]| y.eq(y).select(g * y, 0))? };
        let sum = graph.reduce(summed, Reduction::Sum, &last)?;
        graph.map([g, y, sum], |[g, y, sum]| if log { g - y.exp() * sum } else { y.eq(y).select(y * (g - sum), 0) })
    }

    /// `(g - mean(g) - y * mean(g * y)) / sqrt(variance + epsilon)`
    pub(super) fn norm(self, graph: &mut Builder, centred: bool, epsilon: f64) -> Result<Value> {
        let (x, y, g, last) = (self.input(), self.result, self.gradient, [graph.rank(self.result) - 1]);
        let mut centre =
            |x| if centred { graph.reduce(x, Reduction::Mean, &last) } else { graph.scalar(graph.dtype(x), 0) };
        let (mean, drift) = (centre(x)?, centre(g)?);
        let squares = graph.map([x, mean], |[x, mean]| (x - mean) * (x - mean))?;
        let variance = graph.reduce(squares, Reduction::Mean, &last)?;
        let scale = graph.map([variance], |[variance]| 1.0 / (variance + epsilon).sqrt())?;
        let products = graph.map([g, y], |[g, y]| g * y)?;
        let along = graph.reduce(products, Reduction::Mean, &last)?;
        graph.map([g, drift, y, along, scale], |[g, drift, y, along, scale]| (g - drift - y * along) * scale)
    }
}
