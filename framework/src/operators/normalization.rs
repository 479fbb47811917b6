//! Softmax and the norms.

use saber::ensure;

use super::table::Domain;
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("BatchNormalization", batch_norm);
    table.add("Softmax", softmax);
}

/// One scale and one shift for each channel, as two maps that the passes can fold into weights.
fn batch_norm(op: &mut Operator<'_>) -> Lowered {
    let (x, scale, bias, mean, variance) = (op.input(0)?, op.input(1)?, op.input(2)?, op.input(3)?, op.input(4)?);
    let epsilon = op.attr_or("epsilon", 1e-5)?;
    op.ignore(&["momentum"]);
    ensure!(!op.attr_or("training_mode", false)?, Unsupported, "training mode is not supported");
    let factor = op.map([scale, variance], |[scale, variance]| scale / (variance + epsilon).sqrt())?;
    let shift = op.map([bias, mean, factor], |[bias, mean, factor]| bias - mean * factor)?;
    let spatial = op.rank(x).saturating_sub(2);
    let (factor, shift) = (op.with_trailing_axes(factor, spatial)?, op.with_trailing_axes(shift, spatial)?);
    let scaled = op.map([x, factor], |[x, factor]| x * factor)?;
    Ok(op.map([scaled, shift], |[x, shift]| x + shift)?)
}

/// Before opset 13, the axis and all those after it count as one.
fn softmax(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (axis, dims) = (op.axis_of(x, if op.version() < 13 { 1 } else { -1 })?, op.dims(x));
    if op.version() < 13 {
        let rows = op.reshape(x, [&dims[..axis], &[crate::graph::Dim::product(&dims[axis..])]].concat())?;
        let rows = op.softmax(rows)?;
        return Ok(op.reshape(rows, dims)?);
    }
    let rows = op.move_axis(x, axis, dims.len() - 1)?;
    let rows = op.softmax(rows)?;
    Ok(op.move_axis(rows, dims.len() - 1, axis)?)
}
