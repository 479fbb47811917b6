//! The layout `[batch, heads, tokens, size]`, in which attention works.

use saber::{Result, bail, ensure};

use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::sizes_of;

/// An input that has its heads apart already, or as many side by side as the attribute `count` says.
pub fn input(op: &mut Operator<'_>, position: usize, count: &str) -> Lowered {
    let x = op.input(position)?;
    if op.rank(x) == 4 {
        op.ignore(&[count]);
        return Ok(x);
    }
    let count: usize = op.attr(count)?;
    Ok(split(op, x, count)?)
}

/// From `[batch, tokens, heads * size]`.
pub fn split(graph: &mut Builder, x: Value, heads: impl Into<Dim>) -> Result<Value> {
    let ([batch, tokens, width], heads) = (sizes_of(graph, x)?, heads.into());
    ensure!(!heads.is(0), Model, "there must be at least one head");
    let size = width / &heads;
    let apart = graph.reshape(x, [batch, tokens, heads, size])?;
    graph.transpose(apart, [0, 2, 1, 3])
}

/// To `[batch, tokens, heads * size]`.
pub fn merge(graph: &mut Builder, x: Value) -> Result<Value> {
    let [batch, heads, tokens, size] = sizes_of(graph, x)?;
    let by_token = graph.transpose(x, [0, 2, 1, 3])?;
    graph.reshape(by_token, [batch, tokens, heads * size])
}

/// The keys and the values after those of the past, and the length of that past.
pub fn after_past(graph: &mut Builder, past: [Option<Value>; 2], new: [Value; 2]) -> Result<([Value; 2], Dim)> {
    match past {
        [Some(keys), Some(values)] => {
            let [_, _, length, _] = sizes_of(graph, keys)?;
            Ok(([graph.concat(&[keys, new[0]], 2)?, graph.concat(&[values, new[1]], 2)?], length))
        }
        [None, None] => Ok((new, 0.into())),
        _ => bail!(Model, "past keys and past values must come together"),
    }
}
