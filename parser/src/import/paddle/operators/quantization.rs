//! The rounding that PaddleSlim's models simulate. Their codes stay floats, as they do in Paddle.

use saber::{DataType, Result};

use super::{Operation, Table};
use crate::import::value::Value;

pub(super) fn register(table: &mut Table) {
    table.add("dequantize_linear", |op| linear(op, |x, step| Ok(x.cast(DataType::F32) * step)));
    table.add("fake_channel_wise_quantize_dequantize_abs_max", |op| {
        let channels = op.get_or("quant_axis", 0)?;
        simulate(op, &largest(op, (0..op.rank()?).filter(|&axis| axis != channels))?)
    });
    table.add("fake_quantize_dequantize_abs_max", |op| simulate(op, &largest(op, [])?));
    table.add("fake_quantize_dequantize_moving_average_abs_max", |op| simulate(op, &op.input((1, "InScale"))?));
    table.add("moving_average_abs_max_scale", |op| op.x());
    table.add("quantize_linear", |op| linear(op, |x, step| codes(op, x / step, 0)));
}

fn largest(op: &Operation, axes: impl IntoIterator<Item = i64>) -> Result<Value> {
    Ok(op.x()?.apply("Abs").reduce("ReduceMax", axes, true))
}

fn highest_code(op: &Operation) -> Result<f64> {
    Ok((op.get_or::<f64>("bit_length", 8.0)? - 1.0).exp2() - 1.0)
}

/// The distance between codes, which is never zero.
fn step(op: &Operation, range: &Value) -> Result<Value> {
    Ok(range.clamp(1e-30, f64::INFINITY) / highest_code(op)?)
}

/// The `round_type` 0 rounds ties to even, and has one more negative code.
fn codes(op: &Operation, steps: Value, usual_type: i64) -> Result<Value> {
    let highest = highest_code(op)?;
    Ok(match op.get_or("round_type", usual_type)? {
        0 => steps.apply("Round").clamp(-highest - 1.0, highest),
        _ => steps.round_away_from_zero().clamp(-highest, highest),
    })
}

fn simulate(op: &Operation, range: &Value) -> Result<Value> {
    let step = step(op, range)?;
    Ok(codes(op, op.x()? / &step, 1)? * step)
}

/// Applies a formula of the input and the step, which may differ along one axis.
fn linear(op: &Operation, formula: impl FnOnce(Value, Value) -> Result<Value>) -> Result<Value> {
    if op.get_or("only_observer", false)? {
        return op.x();
    }
    let (range, axis) = (op.input((1, "Scale"))?, op.get_or("quant_axis", 0)?);
    let range = if axis < 0 { range } else { range.reshape([-1]).with_trailing_axes(op.rank()? - 1 - axis) };
    formula(op.x()?, step(op, &range)?)
}
