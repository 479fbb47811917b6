//! Stacks of recurrent layers.

use saber::{DataType, Result, bail, ensure};

use super::{Operation, Table};
use crate::import::value::{Value, call};
use crate::import::vocabulary::{concat, ints, stack};

pub(super) fn register(table: &mut Table) {
    table.add("rnn", rnn);
}

/// Gives the sequence, nothing for the state of dropout, and the last states.
fn rnn(op: &mut Operation) -> Result<Vec<Value>> {
    let mode = op.word("mode", "")?;
    // For each of ONNX's gates, its place among Paddle's.
    let (operator, gates): (_, &[i64]) = match &*mode {
        "LSTM" => ("LSTM", &[0, 3, 1, 2]),
        "GRU" => ("GRU", &[1, 0, 2]),
        "RNN_TANH" | "RNN_RELU" => ("RNN", &[0]),
        other => bail!(Unsupported, "the mode {other} is not supported"),
    };
    let (hidden, layers) = (op.get::<i64>("hidden_size")?, op.get_or("num_layers", 1)?);
    let directions = if op.get_or("is_bidirec", false)? { 2 } else { 1 };
    let (initial, parameters) = (op.inputs((1, "PreState"))?, op.inputs((2, "WeightList"))?);
    let complete = layers > 0 && parameters.len() as i64 == 4 * layers * directions;
    ensure!(complete, Model, "{} weights do not fit {layers} layers", parameters.len());
    let reorder =
        |x: &Value| x.reshape([gates.len() as i64, -1]).gather(&ints(gates.to_vec()), 0).reshape_to(&x.shape());
    let parameters: Vec<_> = parameters.iter().map(reorder).collect();
    let (weights, biases) = parameters.split_at(parameters.len() / 2);
    let lengths =
        op.optional_input((3, "SequenceLength"))?.map_or(Value::Absent, |lengths| lengths.cast(DataType::I32));

    let (mut sequence, mut last) = (op.x()?, vec![Vec::new(); initial.len()]);
    let each = 2 * directions as usize;
    for (layer, (weights, biases)) in (0..).zip(weights.chunks(each).zip(biases.chunks(each))) {
        let mut inputs = vec![sequence, by_direction(weights, 0), by_direction(weights, 1)];
        inputs.extend([concat([&by_direction(biases, 0), &by_direction(biases, 1)], 1), lengths.clone()]);
        inputs.extend(initial.iter().map(|state| state.slice(0, layer * directions, (layer + 1) * directions)));
        let cell = call(operator, &inputs).with("hidden_size", hidden);
        let cell = cell.with("direction", if directions == 2 { "bidirectional" } else { "forward" });
        let cell = match &*mode {
            "GRU" => cell.with("linear_before_reset", 1),
            "RNN_RELU" => cell.with("activations", vec!["Relu".to_owned(); directions as usize]),
            _ => cell,
        };
        let outputs = cell.outputs(1 + initial.len());
        sequence = outputs[0].transpose([0, 2, 1, 3]).reshape([0, 0, directions * hidden]);
        last.iter_mut().zip(&outputs[1..]).for_each(|(states, state)| states.push(state.clone()));
    }
    Ok([sequence, Value::Absent].into_iter().chain(last.iter().map(|states| concat(states, 0))).collect())
}

/// Each direction has a pair, for the input and for the state. Stacks one of each pair.
fn by_direction(pairs: &[Value], which: usize) -> Value {
    stack(&pairs.iter().skip(which).step_by(2).cloned().collect::<Vec<_>>(), 0)
}
