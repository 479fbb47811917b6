//! Moves constant work, such as a batch norm, into the weights and settings of a product or a convolution.

use saber::{Binary, DataType, Padding, Primitive};

use super::Rewriter;
use crate::graph::{Dim, Op, Value};

/// A factor beyond these could take weights out of the range of normal floats, where the sums would have stayed in it.
const MODERATE: std::ops::Range<f64> = 1e-15..1e15;

/// A product or a convolution that has constant weights and one reader, and nothing after it but perhaps a bias.
struct Layer {
    primitive: Primitive,
    input: Value,
    weights: Value,
    bias: Option<Value>,
    sums: Value,
}

impl Layer {
    /// Narrower floats would round the changed weights too coarsely, and quantized ones would lose their codes.
    fn find(graph: &mut Rewriter, value: Value) -> Option<Self> {
        let biased = graph.with_constant(value, Binary::Add).filter(|_| graph.is_private(value));
        let sums = biased.map_or(value, |(sums, _)| sums);
        let (primitive, operands) = graph.private_primitive(sums)?;
        let (Primitive::MatMul { epilogue } | Primitive::Conv { epilogue, .. }) = &primitive else { return None };
        let is_wide = matches!(graph.dtype(value), DataType::F32 | DataType::F64);
        graph
            .as_weight(operands[1])
            .filter(|_| is_wide && epilogue.is_identity() && graph.as_quantized(operands[1]).is_none())?;
        Some(Self { primitive, input: operands[0], weights: operands[1], bias: biased.map(|(_, bias)| bias), sums })
    }

    /// The layer with other weights, under its own name.
    fn with_weights(&self, graph: &mut Rewriter, weights: Value) -> Option<Value> {
        graph.origin = graph.node(self.sums).origin.clone();
        graph.compute(self.primitive.clone(), &[self.input, weights]).ok()
    }

    /// `factor` shaped to scale the weights, if it is moderate and varies only from one filter or column to the next.
    fn per_filter(&self, graph: &mut Rewriter, factor: Value) -> Option<Value> {
        let trailing = if let Primitive::Conv { window, .. } = &self.primitive { window.kernel.len() } else { 0 };
        let dims = graph.dims(factor);
        let varies_by_filter = dims.iter().rev().enumerate().all(|(from_end, dim)| from_end == trailing || dim.is(1));
        let array = graph.as_weight(factor).filter(|_| varies_by_filter)?.load().ok()?;
        array.numbers().all(|number| number.float() == 0.0 || MODERATE.contains(&number.float().abs())).then_some(())?;
        let column = graph.reshape(factor, [Dim::product(&dims)]).ok()?;
        let is_conv = matches!(self.primitive, Primitive::Conv { .. });
        graph.with_trailing_axes(column, if is_conv { trailing + 1 } else { 0 }).ok()
    }
}

/// `(x ⊛ w + b) * c` is `x ⊛ (w * c) + b * c`.
pub(super) fn fold_scale_into_weights(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (scaled, factor) = graph.with_constant(value, Binary::Mul)?;
    let layer = Layer::find(graph, scaled)?;
    let per_filter = layer.per_filter(graph, factor)?;
    let weights = graph.map([layer.weights, per_filter], |[w, c]| w * c).ok()?;
    let sums = layer.with_weights(graph, weights)?;
    let Some(bias) = layer.bias else { return Some(sums) };
    let bias = graph.map([bias, factor], |[b, c]| b * c).ok()?;
    graph.map([sums, bias], |[x, b]| x + b).ok()
}

/// `(x ⊛ w + b) + c` is `x ⊛ w + (b + c)`, as long as that bias is no larger than either.
pub(super) fn merge_biases(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (biased, second) = graph.with_constant(value, Binary::Add)?;
    let layer = Layer::find(graph, biased)?;
    let first = layer.bias?;
    layer.per_filter(graph, first).and(layer.per_filter(graph, second))?;
    let bias = graph.map([first, second], |[b, c]| b + c).ok()?;
    let sums = layer.with_weights(graph, layer.weights)?;
    graph.map([sums, bias], |[x, b]| x + b).ok()
}

/// A convolution pads with zeros itself. A pool does not: it skips its own padding.
pub(super) fn fold_pad_into_conv(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (mut conv, mut operands) = graph.primitive(value)?;
    let Primitive::Conv { window, .. } = &mut conv else { return None };
    let (Padding::Explicit(padding), (Op::Pad(amounts), &[x, fill])) =
        (&mut window.padding, graph.producer(operands[0])?)
    else {
        return None;
    };
    let only_grows_spatial_axes = amounts[..2].iter().flatten().all(|amount| amount.is(0));
    graph.as_number(fill).filter(|fill| only_grows_spatial_axes && !fill.is_true())?;
    for (own, added) in padding.iter_mut().flatten().zip(amounts[2..].iter().flatten()) {
        *own += added.fixed()?;
    }
    operands[0] = x;
    graph.compute(conv, &operands).ok()
}
