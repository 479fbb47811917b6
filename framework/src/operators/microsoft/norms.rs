//! Layer norms of sums.

use saber::{DataType, Reduction, ensure};

use crate::graph::Value;
use crate::lower::{Lowered, Operator};
use crate::operators::arguments::axis;
use crate::operators::normalization::{LayerNorm, norm_of_last_axes};
use crate::operators::operands::{plus, sizes_of};
use crate::operators::table::Domain;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("EmbedLayerNormalization", embed_norm);
    table.add("SimplifiedLayerNormalization", |op| norm_of_last_axes(op, false));
    register_skips(table);
}

pub(super) fn register_skips(table: &mut Domain<'_>) {
    table.add("SkipLayerNormalization", |op| skip_norm(op, true));
    table.add("SkipSimplifiedLayerNormalization", |op| skip_norm(op, false));
}

fn over_last_axis(op: &Operator<'_>, x: Value, centred: bool) -> Lowered<LayerNorm> {
    Ok(LayerNorm { axis: axis(-1, op.rank(x))?, centred, epsilon: op.attr_or("epsilon", 1e-12)? })
}

/// The norm of `x + skip + bias`, its statistics, and that sum. Only a centred norm has a shift.
fn skip_norm(op: &mut Operator<'_>, centred: bool) -> Lowered<[Value; 4]> {
    let (x, skip, scale) = (op.input(0)?, op.input(1)?, op.input(2)?);
    let (shift, bias) = if centred { (op.optional(3)?, op.optional(4)?) } else { (None, op.optional(3)?) };
    let biased = plus(op, x, bias)?;
    let sum = plus(op, biased, Some(skip))?;
    let norm = over_last_axis(op, sum, centred)?;
    let [mean, inverse_deviation] = norm.statistics(op, sum)?;
    Ok([norm.apply(op, sum, scale, shift)?, mean, inverse_deviation, sum])
}

/// The norm of the sum of the word, position and segment embeddings, the length of each mask, and that sum.
fn embed_norm(op: &mut Operator<'_>) -> Lowered<[Value; 3]> {
    let (words, scale, shift) = (op.input(0)?, op.input(5)?, op.input(6)?);
    let [batch, tokens] = sizes_of(op, words)?;
    let positions = op.optional(8)?.map_or_else(|| op.iota(tokens, 0), Ok)?;
    let embedded = |op: &mut Operator<'_>, ids: Value, table: usize| -> Lowered {
        let table = op.input(table)?;
        ensure!(op.rank(table) == 2, Shape, "an embedding must be a matrix, not {}", op.type_of(table));
        Ok(op.take(table, ids, 0)?)
    };
    let (words, positions) = (embedded(op, words, 2)?, embedded(op, positions, 3)?);
    let segments = op.optional(1)?.map(|segments| embedded(op, segments, 4)).transpose()?;
    let sum = plus(op, words, Some(positions))?;
    let sum = plus(op, sum, segments)?;

    // This says only whether the lengths are read.
    op.ignore(&["mask_index_type"]);
    let lengths = match op.optional(7)? {
        Some(mask) => op.reduce(mask, Reduction::Sum, &[1]).and_then(|sums| op.reshape(sums, [batch]))?,
        None => op.scalar(DataType::I32, 0).and_then(|zero| op.expand(zero, [batch]))?,
    };
    Ok([over_last_axis(op, sum, true)?.apply(op, sum, scale, Some(shift))?, lengths, sum])
}
