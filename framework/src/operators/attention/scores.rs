//! Scaled dot-product attention, in the form that the passes fuse: product, one map, softmax, product.

use saber::{DataType, Result, ensure};

use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::Operator;
use crate::operators::casts::real_type;
use crate::operators::operands::{sizes_of, with_sizes};

/// How far the scores are taken.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Scaled,
    Capped,
    Masked,
    Weights,
}

/// Attention over operands of the form `[batch, heads, tokens, size]`.
pub struct Attention {
    /// The query, the keys and the values.
    operands: [Value; 3],
    /// `[batch, heads, queries, keys]`
    dims: [Dim; 4],
    /// The heads of the keys, and how many heads of the query share each.
    groups: [Dim; 2],
    /// With none, `1 / √size`.
    pub scale: Option<f64>,
    /// Keeps the scores within this distance of zero, unless it is zero itself.
    pub softcap: f64,
    /// Each broadcasts to the scores. Booleans say which keys count, and numbers are added.
    pub masks: Vec<Value>,
    /// The type that everything is computed in.
    pub precision: DataType,
}

impl Attention {
    /// Attention with no masks, and with the node's attribute `scale`.
    pub fn new(op: &Operator<'_>, operands: [Value; 3]) -> Result<Self> {
        let ([batch, heads, rows, _], [_, shared, keys, _]) = (sizes_of(op, operands[0])?, sizes_of(op, operands[1])?);
        let divides = !shared.is(0) && !(&heads % &shared).differs(&0.into());
        ensure!(divides, Shape, "{heads:?} query heads cannot share {shared:?} key heads");
        let dtype = op.dtype(operands[0]);
        ensure!(dtype.is_float(), Type, "expected floats, found {dtype}");
        Ok(Self {
            operands,
            groups: [shared.clone(), if heads == shared { 1.into() } else { &heads / shared }],
            dims: [batch, heads, rows, keys],
            scale: op.optional_attr("scale")?,
            softcap: 0.0,
            masks: Vec::new(),
            precision: real_type(dtype),
        })
    }

    /// Lets query `i` see only keys that lie at most so far before and after key `offset + i`.
    pub fn limit_to_window(&mut self, graph: &mut Builder, offset: Value, reach: [Option<i64>; 2]) -> Result<()> {
        if reach == [None, None] {
            return Ok(());
        }
        let (rows, keys) = (graph.iota(&self.dims[2], 1)?, graph.iota(&self.dims[3], 0)?);
        let positions = graph.map([rows, offset], |[row, offset]| row + offset)?;
        let [before, after] = reach.map(|reach| reach.map_or(f64::INFINITY, |reach| reach as f64));
        self.masks.push(graph.map([keys, positions], |[key, position]| {
            let distance = key.cast(DataType::F32) - position.cast(DataType::F32);
            distance.ge(-before) & distance.le(after)
        })?);
        Ok(())
    }

    /// The weighted values, as `[batch, heads, queries, size]`.
    pub fn output(&self, graph: &mut Builder) -> Result<Value> {
        let (weights, values) = (self.grouped_scores(graph, Stage::Weights)?, self.shared(graph, self.operands[2])?);
        let output = graph.matmul(weights, values)?;
        self.ungrouped(graph, output)
    }

    /// The scores at a stage, as `[batch, heads, queries, keys]`.
    pub fn scores(&self, graph: &mut Builder, stage: Stage) -> Result<Value> {
        let scores = self.grouped_scores(graph, stage)?;
        self.ungrouped(graph, scores)
    }

    fn grouped_scores(&self, graph: &mut Builder, stage: Stage) -> Result<Value> {
        let (query, keys) = (self.grouped(graph, self.operands[0])?, self.shared(graph, self.operands[1])?);
        let keys = graph.transpose(keys, [0, 1, 2, 4, 3])?;
        let [.., size] = sizes_of::<5>(graph, query)?;
        let mut inputs = vec![graph.matmul(query, keys)?, scale(graph, self.scale, size, self.precision)?];
        for &mask in self.masks.iter().filter(|_| stage >= Stage::Masked) {
            inputs.push(self.grouped(graph, mask)?);
        }
        let scores = graph.map_all(&inputs, |inputs| {
            let (scaled, cap) = (inputs[0] * inputs[1], self.softcap);
            let capped = if cap > 0.0 && stage >= Stage::Capped { (scaled / cap).tanh() * cap } else { scaled };
            inputs[2..].iter().fold(capped, |score, &mask| match mask.dtype() {
                DataType::Bool => mask.select(score, f64::NEG_INFINITY),
                _ => score + mask,
            })
        })?;
        if stage < Stage::Weights {
            return Ok(scores);
        }
        let weights = graph.softmax(scores)?;
        // A row whose keys are all masked has no weights.
        graph.map([weights], |[w]| if self.masks.is_empty() { w } else { w.is_nan().select(w.constant(0.0), w) })
    }

    /// Splits the axis of heads into key heads and the query heads that share each.
    fn grouped(&self, graph: &mut Builder, x: Value) -> Result<Value> {
        let x = if graph.dtype(x) == DataType::Bool { x } else { graph.cast(x, self.precision)? };
        let x = graph.expand(x, vec![Dim::from(1); 4])?;
        let [batch, heads, rows, columns] = sizes_of(graph, x)?;
        if heads.is(1) {
            return graph.unsqueeze(x, 1);
        }
        let (x, [shared, group]) = (graph.expand(x, [self.dims[1].clone(), 1.into(), 1.into()])?, self.groups.clone());
        graph.reshape(x, [batch, shared, group, rows, columns])
    }

    /// Keys or values, to broadcast over the query heads that share them.
    fn shared(&self, graph: &mut Builder, x: Value) -> Result<Value> {
        let ([batch, _, _, keys], [.., size]) = (self.dims.clone(), sizes_of::<4>(graph, x)?);
        let x = with_sizes(graph, "operand", x, &[batch, self.groups[0].clone(), keys, size])?;
        let x = graph.cast(x, self.precision)?;
        graph.unsqueeze(x, 2)
    }

    fn ungrouped(&self, graph: &mut Builder, x: Value) -> Result<Value> {
        let ([batch, heads, rows, _], [.., columns]) = (self.dims.clone(), sizes_of::<5>(graph, x)?);
        let x = graph.reshape(x, [batch, heads, rows, columns])?;
        graph.cast(x, graph.dtype(self.operands[0]))
    }
}

/// The factor of the scores: the `chosen` one, or else `1 / √size`.
pub fn scale(graph: &mut Builder, chosen: Option<f64>, size: Dim, dtype: DataType) -> Result<Value> {
    if let Some(scale) = chosen {
        return graph.scalar(dtype, scale);
    }
    let size = graph.size(size)?;
    graph.map([size], |[size]| 1.0 / size.cast(dtype).sqrt())
}

/// Which of `count` keys, along the last axis, come before `end`.
pub fn keys_before(graph: &mut Builder, end: Value, count: &Dim) -> Result<Value> {
    let keys = graph.iota(count, 0)?;
    graph.map([keys, end], |[key, end]| key.lt(end.cast(DataType::I64)))
}
