//! Attention and its position encodings.

pub(super) mod heads;
mod linear;
pub(super) mod rotary;
pub(super) mod scores;

use saber::{DataType, Result, bail, ensure};

use self::scores::{Attention, Stage};
use super::operands::{sizes_of, with_sizes};
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Attention", attention);
    table.add("LinearAttention", linear::linear_attention);
    table.add("RotaryEmbedding", rotary::rotary_embedding);
}

fn attention(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let packed = op.rank(op.input(0)?) == 3;
    let query = heads::input(op, 0, "q_num_heads")?;
    let (key, value) = (heads::input(op, 1, "kv_num_heads")?, heads::input(op, 2, "kv_num_heads")?);
    let (past_key, past_value, lengths) = (op.optional(4)?, op.optional(5)?, op.optional(6)?);
    ensure!(past_key.is_none() || lengths.is_none(), Model, "a past and a count of valid keys exclude each other");
    let ([key, value], past) = heads::after_past(op, [past_key, past_value], [key, value])?;
    let ([batch, _, rows, _], [_, _, total, _]) = (sizes_of(op, query)?, sizes_of(op, key)?);

    let mut attention = Attention::new(op, [query, key, value])?;
    attention.softcap = op.attr_or("softcap", 0.0)?;
    if op.optional_attr("softmax_precision")? == Some(DataType::F64) {
        attention.precision = DataType::F64;
    }
    if let Some(mask) = op.optional(3)? {
        attention.masks.push(if op.version() < 24 { mask } else { lengthened(op, mask, &total)? });
    }
    let mut offset = op.size(past)?;
    if let Some(lengths) = lengths {
        let lengths = with_sizes(op, "lengths", lengths, &[batch])?;
        let (lengths, rows) = (op.with_trailing_axes(lengths, 3)?, op.size(rows)?);
        attention.masks.push(scores::keys_before(op, lengths, &total)?);
        offset = op.map([lengths, rows], |[length, rows]| length - rows)?;
    }
    let (left, right) = (window_size(op, "left_window_size")?, window_size(op, "right_window_size")?);
    let right = if op.attr_or("is_causal", false)? { Some(0) } else { right };
    attention.limit_to_window(op, offset, [left, right])?;

    let stage = match op.attr_or("qk_matmul_output_mode", 0_i64)? {
        0 => Stage::Scaled,
        1 => Stage::Capped,
        2 => Stage::Masked,
        3 => Stage::Weights,
        other => bail!(Model, "{other} is not a qk_matmul_output_mode"),
    };
    let y = attention.output(op)?;
    let mut outputs = vec![if packed { heads::merge(op, y)? } else { y }, key, value];
    if op.wants_output(3) {
        outputs.push(attention.scores(op, stage)?);
    }
    Ok(outputs)
}

/// A bound on the distance to a key, where -1 stands for none.
pub(super) fn window_size(op: &Operator<'_>, name: &str) -> Result<Option<i64>> {
    let size = op.attr_or(name, -1)?;
    ensure!(size >= -1, Model, "the attribute {name:?} must be -1 or more, not {size}");
    Ok((size >= 0).then_some(size))
}

/// A mask hides the keys that it is too short for.
pub(super) fn lengthened(graph: &mut Builder, mask: Value, keys: &Dim) -> Result<Value> {
    let dims = graph.dims(mask);
    let Some(length) = dims.last().filter(|&length| length != keys) else { return Ok(mask) };
    let mut amounts = vec![[Dim::from(0), Dim::from(0)]; dims.len()];
    amounts[dims.len() - 1][1] = (keys - length).at_least(0);
    let mask = if graph.dtype(mask).is_integer() { graph.cast(mask, DataType::F32)? } else { mask };
    let dtype = graph.dtype(mask);
    let hidden = graph.scalar(dtype, if dtype == DataType::Bool { 0.0 } else { f64::NEG_INFINITY })?;
    graph.pad(mask, amounts, hidden)
}
