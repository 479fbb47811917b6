//! Linear attention: a recurrence on one matrix for each head.

use saber::{DataType, Result, bail, ensure};

use super::scores::scale;
use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::{sizes_of, with_sizes};
use crate::operators::recurrent::scan::{Step, scan};

/// For each token: `S *= exp(decay)`, then `S += k ⊗ beta * (v - kᵀS)`, and the output is `scale * qᵀS`.
pub(super) fn linear_attention(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (query, key, value, past) = (op.input(0)?, op.input(1)?, op.input(2)?, op.optional(3)?);
    let (decay, beta, rule) = (op.optional(4)?, op.optional(5)?, op.attr_or("update_rule", "gated_delta")?);
    let (gated, delta) = match rule {
        "linear" => (false, false),
        "gated" => (true, false),
        "delta" => (false, true),
        "gated_delta" => (true, true),
        _ => bail!(Model, "{rule:?} is not an update rule"),
    };
    ensure!(decay.is_some() == gated && beta.is_some() == delta, Model, "decay and beta do not fit the rule {rule:?}");
    op.ignore(&["chunk_size"]);
    let [query_heads, key_heads, value_heads] = head_counts(op)?;

    // The axes are tokens, batch, key heads, the heads that share each, and those of a matrix.
    let ([batch, tokens, key_width], [_, _, value_width]) = (sizes_of(op, key)?, sizes_of(op, value)?);
    let (key_size, value_size) = (key_width / key_heads, value_width / value_heads);
    let rows = |graph: &mut Builder, x: Value, heads: usize, size: Option<&Dim>| {
        let [_, _, width] = sizes_of(graph, x)?;
        let size = size.cloned().unwrap_or_else(|| &width / heads);
        let x = with_sizes(graph, "operand", x, &[batch.clone(), tokens.clone(), width])?;
        let x = graph.cast(x, DataType::F32)?;
        let apart = [batch.clone(), tokens.clone(), key_heads.into(), (heads / key_heads).into(), 1.into(), size];
        let x = graph.reshape(x, apart)?;
        graph.move_axis(x, 1, 0)
    };
    let mut sequences = vec![
        rows(op, query, query_heads, Some(&key_size))?,
        rows(op, key, key_heads, Some(&key_size))?,
        rows(op, value, value_heads, Some(&value_size))?,
    ];
    if let Some(decay) = decay {
        let decay = rows(op, decay, value_heads, None)?;
        let decay = op.move_axis(decay, 5, 4)?;
        sequences.push(op.map([decay], |[decay]| decay.exp())?);
    }
    if let Some(beta) = beta {
        let beta = op.expand(beta, [value_heads.into()])?;
        sequences.push(rows(op, beta, value_heads, Some(&1.into()))?);
    }

    let (dtype, state_dtype) = (op.dtype(query), op.dtype(past.unwrap_or(query)));
    let state_dims = [batch.clone(), value_heads.into(), key_size.clone(), value_size.clone()];
    let state = match past {
        Some(past) => with_sizes(op, "past state", past, &state_dims).and_then(|past| op.cast(past, DataType::F32))?,
        None => op.scalar(DataType::F32, 0).and_then(|zero| op.expand(zero, state_dims.clone()))?,
    };
    let sharing = [batch.clone(), key_heads.into(), (value_heads / key_heads).into()];
    let state = op.reshape(state, [&sharing[..], &state_dims[2..]].concat())?;
    let keeps_states = op.wants_output(2);
    let (last, emitted) = scan(op, &tokens, &sequences, &[state], &[], |graph, step| {
        let state = update(graph, &step, gated, delta)?;
        let output = graph.matmul(step.items[0], state)?;
        Ok((vec![state], if keeps_states { vec![output, state] } else { vec![output] }))
    })?;

    let by_batch = |graph: &mut Builder, x: Value, dims: &[Dim], dtype: DataType| {
        let x = graph.reshape(x, [&[tokens.clone(), batch.clone()], dims].concat())?;
        let x = graph.move_axis(x, 0, 1)?;
        graph.cast(x, dtype)
    };
    let chosen = op.optional_attr("scale")?.filter(|&scale| scale != 0.0);
    let factor = scale(op, chosen, key_size, DataType::F32)?;
    let (output, present) = (op.map([emitted[0], factor], |[x, factor]| x * factor)?, op.cast(last[0], state_dtype)?);
    let output = by_batch(op, output, &[value_size * query_heads.max(value_heads)], dtype)?;
    let mut outputs = vec![output, op.reshape(present, state_dims.clone())?];
    if keeps_states {
        outputs.push(by_batch(op, emitted[1], &state_dims[1..], state_dtype)?);
    }
    Ok(outputs)
}

/// The heads of the query, the keys and the values.
fn head_counts(op: &Operator<'_>) -> Result<[usize; 3]> {
    let (query, key): (usize, usize) = (op.attr("q_num_heads")?, op.attr("kv_num_heads")?);
    let value = op.optional_attr("v_num_heads")?.filter(|&heads| heads != 0_usize).unwrap_or(key);
    let fits = query > 0 && query.is_multiple_of(key) && value.is_multiple_of(key) && (query == key || value == key);
    ensure!(fits, Model, "{query} query heads and {value} value heads cannot share {key} key heads");
    Ok([query, key, value])
}

/// The state after one token, whose items are the query, the key, the value, and the rule's decay and beta.
fn update(graph: &mut Builder, step: &Step<'_>, gated: bool, delta: bool) -> Result<Value> {
    let (key, mut written, mut state) = (step.items[1], step.items[2], step.states[0]);
    if gated {
        state = graph.map([state, step.items[3]], |[state, decay]| state * decay)?;
    }
    if delta {
        let (recalled, beta) = (graph.matmul(key, state)?, step.items[step.items.len() - 1]);
        written = graph.map([written, recalled, beta], |[value, recalled, beta]| beta * (value - recalled))?;
    }
    let column = graph.move_axis(key, 4, 3)?;
    graph.map([state, column, written], |[state, key, written]| state + key * written)
}
