//! Rotary position embeddings.

use saber::{Result, ensure};

use super::heads;
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::sizes_of;

pub(super) fn rotary_embedding(op: &mut Operator<'_>) -> Lowered {
    let (packed, x) = (op.rank(op.input(0)?) == 3, heads::input(op, 0, "num_heads")?);
    let (tables, positions) = ([op.input(1)?, op.input(2)?], op.optional(3)?);
    let angles = positions.map_or(Ok(tables), |positions| look_up(op, tables, positions))?;
    let (width, interleaved) = (rotated_width(op, x)?, op.attr_or("interleaved", false)?);
    let y = rotate(op, x, angles, &width, interleaved)?;
    Ok(if packed { heads::merge(op, y)? } else { y })
}

/// How much of each head of `x` the node rotates.
pub fn rotated_width(op: &Operator<'_>, x: Value) -> Result<Dim> {
    let ([.., size], width) = (sizes_of::<4>(op, x)?, op.attr_or("rotary_embedding_dim", 0_usize)?);
    Ok(if width == 0 { size } else { width.into() })
}

/// The rows of the tables of cosines and sines for `positions`.
pub fn look_up(graph: &mut Builder, [cosines, sines]: [Value; 2], positions: Value) -> Result<[Value; 2]> {
    ensure!(graph.rank(cosines) == 2 && graph.rank(sines) == 2, Shape, "the cosines and sines must be matrices");
    Ok([graph.take(cosines, positions, 0)?, graph.take(sines, positions, 0)?])
}

/// Turns pairs among the first `width` elements of each head, by cosines and sines of `[batch, tokens, width / 2]`.
/// A pair is two neighbours if `interleaved`, and else lies half that width apart.
pub fn rotate(graph: &mut Builder, x: Value, angles: [Value; 2], width: &Dim, interleaved: bool) -> Result<Value> {
    let ([batch, heads, tokens, size], half) = (sizes_of(graph, x)?, width / 2);
    let fits = !(&half * 2).differs(width) && !size.below(width).is(1);
    ensure!(fits, Shape, "cannot rotate {width:?} elements of a head of {size:?}");
    let [cosines, sines] = angles.map(|angles| {
        let [batch, tokens, _] = sizes_of(graph, angles)?;
        graph.reshape(angles, [batch, 1.into(), tokens, half.clone()])
    });
    let (second, step) = if interleaved { (1.into(), 2) } else { (half.clone(), 1) };
    let [a, b] = [0.into(), second].map(|start| graph.slice(x, 3, Span { start, size: half.clone(), step }));
    let inputs = [a?, b?, cosines?, sines?];
    let real = graph.map(inputs, |[a, b, cos, sin]| a * cos - b * sin)?;
    let imaginary = graph.map(inputs, |[a, b, cos, sin]| a * sin + b * cos)?;
    let mut parts = vec![real, imaginary];
    if interleaved {
        let pairs = [graph.unsqueeze(real, 4)?, graph.unsqueeze(imaginary, 4)?];
        let pairs = graph.concat(&pairs, 4)?;
        parts = vec![graph.reshape(pairs, [batch.clone(), heads.clone(), tokens.clone(), width.clone()])?];
    }
    if *width != size {
        parts.push(graph.slice(x, 3, Span::new(width, &size - width))?);
    }
    let y = graph.concat(&parts, 3)?;
    graph.reshape(y, [batch, heads, tokens, size])
}
