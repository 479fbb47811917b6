//! GroupQueryAttention, whose cache holds a past of another length for each sequence.

use saber::{DataType, Primitive, Result, bail, ensure};

use super::attention::{refuse_switches, side_by_side};
use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::attention::scores::{Attention, keys_before};
use crate::operators::attention::{heads, lengthened, rotary, window_size};
use crate::operators::operands::{sizes_of, zero_like};
use crate::operators::table::Domain;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("GroupQueryAttention", group_query_attention);
}

fn group_query_attention(op: &mut Operator<'_>) -> Lowered<[Value; 3]> {
    refuse_switches(op, &["smooth_softmax", "qk_output", "sliding_window_cache"])?;
    let [mut query, mut keys, values] = operands(op)?;
    let ([batch, _, tokens, _], last) = (sizes_of(op, query)?, op.input(5)?);
    let [longest] = &op.sizes(6)?[..] else { bail!(Shape, "the total sequence length must be one number") };
    let (last, count) = (op.reshape(last, [batch.clone(), 1.into(), 1.into(), 1.into()])?, op.size(&tokens)?);
    let lengths = op.map([last], |[last]| last.cast(DataType::I64) + 1)?;
    // A first prompt may be padded on the right, and then is shorter than its tokens.
    let past = op.map([lengths, count], |[length, count]| (length - count).max(0))?;

    let interleaved = op.attr_or("rotary_interleaved", false)?;
    if op.attr_or("do_rotary", false)? {
        let (tables, operands) = ([op.input(7)?, op.input(8)?], [op.squeeze(past, &[2, 3])?, op.iota(tokens, 0)?]);
        let ([_, half], positions) = (sizes_of(op, tables[0])?, op.map(operands, |[past, token]| past + token)?);
        let angles = rotary::look_up(op, tables, positions)?;
        query = rotary::rotate(op, query, angles, &(&half * 2), interleaved)?;
        keys = rotary::rotate(op, keys, angles, &(&half * 2), interleaved)?;
    }
    let (past_keys, past_values, longest) = (op.optional(3)?, op.optional(4)?, longest.as_size()?);
    let keys = appended(op, past_keys, keys, past, &longest)?;
    let values = appended(op, past_values, values, past, &longest)?;

    let ([_, _, room, _], mut attention) = (sizes_of(op, keys)?, Attention::new(op, [query, keys, values])?);
    attention.scale = attention.scale.filter(|&scale| scale != 0.0);
    attention.softcap = op.attr_or("softcap", 0.0)?;
    // The bias covers the longest sequence, and the cache may have more room.
    attention.masks.extend(op.optional(10)?.map(|bias| lengthened(op, bias, &room)).transpose()?);
    attention.masks.push(keys_before(op, lengths, &room)?);
    let reach = [window_size(op, "local_window_size")?.map(|size| size - 1), op.attr_or("causal", true)?.then_some(0)];
    attention.limit_to_window(op, past, reach)?;
    let output = attention.output(op)?;
    Ok([heads::merge(op, output)?, keys, values])
}

/// The query, keys and values, which may all be packed into the first input.
fn operands(op: &mut Operator<'_>) -> Lowered<[Value; 3]> {
    let (x, count, shared) = (op.input(0)?, op.attr::<usize>("num_heads")?, op.attr::<usize>("kv_num_heads")?);
    ensure!(count > 0, Model, "there must be at least one head");
    let [query, keys, values] = match op.optional(1)? {
        Some(keys) => [x, keys, op.input(2)?],
        None => {
            let [_, _, width] = sizes_of(op, x)?;
            let size = width / (Dim::from(shared) * 2 + count);
            side_by_side(op, x, [&size * count, &size * shared, &size * shared])?
        }
    };
    Ok([heads::split(op, query, count)?, heads::split(op, keys, shared)?, heads::split(op, values, shared)?])
}

/// For each sequence, its `past` rows of the cache, then the `new` ones, then zeros up to at least `longest` rows.
fn appended(graph: &mut Builder, cache: Option<Value>, new: Value, past: Value, longest: &Dim) -> Result<Value> {
    let ([batch, heads, tokens, size], zero) = (sizes_of(graph, new)?, zero_like(graph, new)?);
    let cached = cache.map_or(Ok(0.into()), |cache| sizes_of(graph, cache).map(|[_, _, rows, _]| rows))?;
    let zeros = graph.expand(zero, [batch, heads, 1.into(), size])?;
    let rows = graph.concat(&cache.into_iter().chain([new, zeros]).collect::<Vec<_>>(), 2)?;
    let operands = [graph.iota(cached.at_least(longest), 1)?, past, graph.size(cached)?, graph.size(tokens)?];
    let sources = graph
        .map(operands, |[row, past, cached, tokens]| row.lt(past).select(row, cached + (row - past).min(tokens)))?;
    graph.compute(Primitive::Gather { axes: vec![2] }, &[rows, sources])
}
