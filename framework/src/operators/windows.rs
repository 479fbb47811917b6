//! Convolutions and pools.

use saber::{Padding, Pooling, Window, bail, ensure};

use super::table::Domain;
use crate::graph::Value;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Conv", |op| {
        let (x, weights, bias) = (op.input(0)?, op.input(1)?, op.optional(2)?);
        conv(op, x, weights, bias)
    });
    table.add("MaxPool", max_pool);
}

/// The window that the usual attributes describe.
pub(super) fn window(op: &Operator<'_>, kernel: Vec<usize>) -> Lowered<Window> {
    let rank = kernel.len();
    let pads: Vec<usize> = op.attr_or("pads", vec![0; 2 * rank])?;
    ensure!(pads.len() == 2 * rank, Model, "{rank} spatial axes need {} pads, not {}", 2 * rank, pads.len());
    let padding = match op.attr_or("auto_pad", "NOTSET")? {
        "NOTSET" | "" => Padding::Explicit((0..rank).map(|axis| [pads[axis], pads[rank + axis]]).collect()),
        "VALID" => Padding::Explicit(vec![[0; 2]; rank]),
        "SAME_UPPER" => Padding::SameUpper,
        "SAME_LOWER" => Padding::SameLower,
        other => bail!(Model, "{other:?} is not a kind of padding"),
    };
    let (strides, dilations) = (op.attr_or("strides", vec![1; rank])?, op.attr_or("dilations", vec![1; rank])?);
    Ok(Window { kernel, strides, dilations, padding, ceil: op.attr_or("ceil_mode", false)? })
}

/// The convolution that the node's attributes describe.
pub(super) fn conv(op: &mut Operator<'_>, x: Value, weights: Value, bias: Option<Value>) -> Lowered {
    let kernel = op.dims(weights).iter().skip(2).map(|dim| op.fixed(dim)).collect::<Lowered<Vec<_>>>()?;
    let declared = op.attr_or("kernel_shape", kernel.clone())?;
    ensure!(declared == kernel, Model, "the kernel shape is {declared:?}, but the weights' is {kernel:?}");
    let (spatial, window, groups) = (kernel.len(), window(op, kernel)?, op.attr_or("group", 1)?);
    let sums = op.conv(x, weights, window, groups)?;
    let Some(bias) = bias else { return Ok(sums) };
    let bias = op.with_trailing_axes(bias, spatial)?;
    Ok(op.map([sums, bias], |[x, bias]| x + bias)?)
}

fn max_pool(op: &mut Operator<'_>) -> Lowered {
    let (x, window) = (op.input(0)?, window(op, op.attr("kernel_shape")?)?);
    op.ignore(&["storage_order"]);
    Ok(op.pool(x, window, Pooling::Max)?)
}
