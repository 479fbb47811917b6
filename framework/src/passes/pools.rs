//! Brings pools down to the two axes that the tuned kernels slide over.

use saber::{DataType, Padding, Primitive, Window};

use super::Rewriter;
use crate::graph::{Dim, Value};

/// A pool of a volume is one of each slice, and then one across the slices. Each kind of count is a product over the axes.
pub(super) fn split_volumes(graph: &mut Rewriter, value: Value) -> Option<Value> {
    let (Primitive::Pool { window, pooling }, operands) = graph.primitive(value)? else { return None };
    let x = operands[0];
    let [batch, channels, depth, height, width] = <[Dim; 5]>::try_from(graph.dims(x)).ok()?;
    let result = Some(graph.dims(value)).filter(|_| graph.dtype(x) == DataType::F32)?;

    let slices = graph.move_axis(x, 2, 1).ok()?;
    let slices = graph.reshape(slices, [&batch * &depth, channels.clone(), height, width]).ok()?;
    let slices = graph.pool(slices, of_axes(&window, [Some(1), Some(2)]), pooling).ok()?;
    let stacks = graph.reshape(slices, [batch, depth, channels, &result[3] * &result[4]]).ok()?;
    let stacks = graph.move_axis(stacks, 1, 2).ok()?;
    let pooled = graph.pool(stacks, of_axes(&window, [Some(0), None]), pooling).ok()?;
    graph.reshape(pooled, result).ok()
}

/// The settings of some of a window's axes. `None` stands for one that pools nothing.
fn of_axes(window: &Window, axes: [Option<usize>; 2]) -> Window {
    let pick = |list: &[usize]| axes.map(|axis| axis.map_or(1, |axis| list[axis])).into();
    let padding = match &window.padding {
        Padding::Explicit(amounts) => {
            Padding::Explicit(axes.map(|axis| axis.map_or([0; 2], |axis| amounts[axis])).into())
        }
        same => same.clone(),
    };
    let (kernel, strides, dilations) = (pick(&window.kernel), pick(&window.strides), pick(&window.dilations));
    Window { kernel, strides, dilations, padding, ceil: window.ceil }
}
