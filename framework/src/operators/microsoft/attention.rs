//! Attention with its projections or their biases, and rotary embeddings.

use saber::{DataType, Result, bail, ensure};

use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::attention::scores::{Attention, keys_before};
use crate::operators::attention::{heads, rotary};
use crate::operators::operands::{plus, sizes_of, with_sizes};
use crate::operators::table::Domain;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("Attention", projected_attention);
    table.add("MultiHeadAttention", multi_head_attention);
    table.add("RotaryEmbedding", rotary_embedding);
}

/// Refuses a switch that is on.
pub(super) fn refuse_switches(op: &Operator<'_>, names: &[&str]) -> Result<()> {
    for name in names {
        ensure!(op.attr_or(name, 0_i64)? <= 0, Unsupported, "the attribute {name:?} is not supported");
    }
    Ok(())
}

/// The query, keys and values, which lie side by side on the last axis of `x`.
pub(super) fn side_by_side(graph: &mut Builder, x: Value, [query, keys, values]: [Dim; 3]) -> Result<[Value; 3]> {
    let mut dims = graph.dims(x);
    dims.pop();
    let (axis, x) = (dims.len(), with_sizes(graph, "projection", x, &[dims, vec![&query + &keys + &values]].concat())?);
    let spans = [Span::new(0, &query), Span::new(&query, &keys), Span::new(query + keys, values)];
    let [query, keys, values] = spans.map(|span| graph.slice(x, axis, span));
    Ok([query?, keys?, values?])
}

fn projected_attention(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    refuse_switches(op, &["do_rotary", "past_present_share_buffer"])?;
    let (x, weights, bias, count) = (op.input(0)?, op.input(1)?, op.optional(2)?, op.attr::<usize>("num_heads")?);
    let [_, width] = sizes_of(op, weights)?;
    let widths = match op.optional_attr::<Vec<usize>>("qkv_hidden_sizes")?.as_deref() {
        None => [(); 3].map(|()| &width / 3),
        Some(&[query, keys, values]) => [query, keys, values].map(Dim::from),
        Some(other) => bail!(Model, "qkv_hidden_sizes must be three sizes, not {other:?}"),
    };
    let projected = op.matmul(x, weights)?;
    let projected = plus(op, projected, bias)?;
    let [query, keys, values] = side_by_side(op, projected, widths)?.map(|x| heads::split(op, x, count));

    let mut past = [None; 2];
    if let Some(both) = op.optional(4)? {
        let [_, dims @ ..] = sizes_of::<5>(op, both)?;
        for (number, past) in past.iter_mut().enumerate() {
            let half = op.slice(both, 0, Span::new(number, 1))?;
            *past = Some(op.reshape(half, dims.clone())?);
        }
    }
    let [output, keys, values] = attend(op, [query?, keys?, values?], past, op.optional(3)?)?;
    if !op.wants_output(1) {
        return Ok(vec![output]);
    }
    let present = [op.unsqueeze(keys, 0)?, op.unsqueeze(values, 0)?];
    Ok(vec![output, op.concat(&present, 0)?])
}

fn multi_head_attention(op: &mut Operator<'_>) -> Lowered<[Value; 3]> {
    let (Some(keys), Some(values)) = (op.optional(1)?, op.optional(2)?) else {
        bail!(Unsupported, "a packed query, key and value are not supported")
    };
    let (mut operands, count) = ([op.input(0)?, keys, values], op.attr::<usize>("num_heads")?);
    let [_, _, width] = sizes_of(op, operands[0])?;
    let value_width = match &op.dims(values)[..] {
        [_, heads, _, size] => heads * size,
        _ => sizes_of::<3>(op, values)?[2].clone(),
    };
    let biases = op.optional(3)?.map(|bias| side_by_side(op, bias, [width.clone(), width, value_width])).transpose()?;
    for (number, x) in operands.iter_mut().enumerate() {
        // Keys and values that have their heads apart come from a cache, and hold their bias already.
        if op.rank(*x) != 4 {
            let biased = plus(op, *x, biases.map(|biases| biases[number]))?;
            *x = heads::split(op, biased, count)?;
        }
    }
    attend(op, operands, [op.optional(6)?, op.optional(7)?], op.optional(4)?)
}

/// The output, and the keys and values after their past. Input 5 is added to the scores.
fn attend(
    op: &mut Operator<'_>,
    [query, keys, values]: [Value; 3],
    past: [Option<Value>; 2],
    padding: Option<Value>,
) -> Lowered<[Value; 3]> {
    let ([keys, values], past) = heads::after_past(op, past, [keys, values])?;
    let (mut attention, filter) = (Attention::new(op, [query, keys, values])?, op.attr_or("mask_filter_value", -1e4)?);
    attention.scale = attention.scale.filter(|&scale| scale != 0.0);
    attention.masks.extend(op.optional(5)?);
    if let Some(padding) = padding {
        let visible = visible_keys(op, padding, keys)?;
        attention.masks.push(op.map([visible], |[visible]| (!visible).cast(DataType::F32) * filter)?);
    }
    if op.attr_or("unidirectional", false)? {
        // A single query sees every key.
        let ([_, _, rows, _], [_, _, total, _]) = (sizes_of(op, query)?, sizes_of(op, keys)?);
        let offset = op.size(rows.equals(1).select(total, past))?;
        attention.limit_to_window(op, offset, [None, Some(0)])?;
    }
    let output = attention.output(op)?;
    Ok([heads::merge(op, output)?, keys, values])
}

/// A padding mask as booleans. A vector holds the end of each sequence, and perhaps after those the start of each.
fn visible_keys(op: &mut Operator<'_>, mask: Value, keys: Value) -> Lowered {
    let ([batch, _, total, _], dims) = (sizes_of(op, keys)?, op.dims(mask));
    let per_query = match &dims[..] {
        [count] => {
            let has_starts = batch.below(count);
            let fits = !count.differs(&(&batch * (&has_starts + 1)));
            ensure!(fits, Unsupported, "a mask of {count:?} positions is not supported");
            let bounds = op.reshape(mask, [&has_starts + 1, batch, 1.into(), 1.into()])?;
            let bounds = op.move_axis(bounds, 0, 1)?;
            let before = keys_before(op, bounds, &total)?;
            let (before_end, before_start) =
                (op.slice(before, 1, Span::new(0, 1))?, op.slice(before, 1, Span::new(&has_starts, 1))?);
            let operands = [before_end, before_start, op.size(has_starts)?];
            return Ok(op.map(operands, |[before_end, before_start, has_starts]| {
                before_end & !(before_start & has_starts.gt(0))
            })?);
        }
        [_, _] => op.unsqueeze(mask, 1)?,
        [_, _, _] => mask,
        _ => bail!(Unsupported, "a mask of the shape {dims:?} is not supported"),
    };
    let per_head = op.unsqueeze(per_query, 1)?;
    Ok(op.map([per_head], |[mask]| mask.cast(DataType::F32).gt(0.0))?)
}

fn rotary_embedding(op: &mut Operator<'_>) -> Lowered {
    refuse_switches(op, &["is_packed_batching"])?;
    ensure!(op.attr_or("scale", 1.0)? == 1.0, Unsupported, "the attribute \"scale\" is not supported");
    let (mut x, mut positions, tables) = (op.input(0)?, op.input(1)?, [op.input(2)?, op.input(3)?]);
    let ([_, half], count, packed) = (sizes_of(op, tables[0])?, op.attr_or("num_heads", 0_usize)?, op.rank(x) == 3);
    if packed {
        let [_, _, width] = sizes_of(op, x)?;
        x = heads::split(op, x, if count == 0 { width / (half * 2) } else { count.into() })?;
    }
    // A single position is that of the first token.
    if op.rank(positions) < 2 {
        let [_, _, tokens, _] = sizes_of(op, x)?;
        let operands = [op.reshape(positions, [1.into(), 1.into()])?, op.iota(tokens, 0)?];
        positions = op.map(operands, |[first, token]| first + token)?;
    }
    let (angles, width) = (rotary::look_up(op, tables, positions)?, rotary::rotated_width(op, x)?);
    let interleaved = op.attr_or("interleaved", false)?;
    let y = rotary::rotate(op, x, angles, &width, interleaved)?;
    Ok(if packed { heads::merge(op, y)? } else { y })
}
