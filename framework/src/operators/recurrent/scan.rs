//! Carries states along the first axis of some sequences.

use saber::{DataType, Result};

use crate::build::Builder;
use crate::graph::{Dim, Value};

/// What one step works with.
pub struct Step<'a> {
    /// This step's part of each sequence.
    pub items: &'a [Value],
    /// What the step before has left.
    pub states: &'a [Value],
    /// The same for every step.
    pub weights: &'a [Value],
}

/// Runs `body`, which gives the next states and the values that it emits, for each of `length` steps. Gives the last
/// states, and the emitted values stacked. Their sizes are for the caller to state by a reshape.
pub fn scan(
    graph: &mut Builder,
    length: &Dim,
    sequences: &[Value],
    states: &[Value],
    weights: &[Value],
    body: impl Fn(&mut Builder, Step<'_>) -> Result<(Vec<Value>, Vec<Value>)>,
) -> Result<(Vec<Value>, Vec<Value>)> {
    if length.is(1) {
        let items = sequences.iter().map(|&sequence| graph.squeeze(sequence, &[0])).collect::<Result<Vec<_>>>()?;
        return body(graph, Step { items: &items, states, weights });
    }
    let limits = [graph.size(length)?, graph.scalar(DataType::Bool, true)?];
    let mut last = graph.repeat(limits, states, &[sequences, weights].concat(), |graph, inputs| -> Result<_> {
        let (states, captured) = inputs[2..].split_at(states.len());
        let (sequences, weights) = captured.split_at(sequences.len());
        let items = sequences.iter().map(|&sequence| graph.take(sequence, inputs[0], 0)).collect::<Result<Vec<_>>>()?;
        let (next, emitted) = body(graph, Step { items: &items, states, weights })?;
        let next = next.iter().zip(states).map(|(&next, &state)| graph.reshape(next, graph.dims(state)));
        Ok([vec![inputs[1]], next.collect::<Result<_>>()?, emitted].concat())
    })?;
    let emitted = last.split_off(states.len());
    Ok((last, emitted))
}
