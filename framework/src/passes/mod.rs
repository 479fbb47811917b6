//! Named rules that improve a graph of primitives.
//!
//! A pass builds the graph anew, node by node, so the builder folds, shares and prunes again each time. A rule looks
//! at a value that was just added, and may give a better way to it. It gives `None` when anything is unexpected.

mod activations;
mod attention;
mod fusion;
mod integers;
mod norms;
mod pools;
mod rewriter;
mod siblings;
mod weights;

use std::mem::take;

use saber::{DataType, Result};

use crate::graph::{Graph, Value};
use rewriter::Rewriter;

type Fusion = [std::sync::Arc<str>; 2];
type Rule = fn(&mut Rewriter, Value) -> Option<Value>;

/// Spelled-out forms are recognized while each map is still one operator. Epilogues come last, as they hide maps.
const PASSES: &[&[Rule]] = &[
    &[
        integers::multiply_codes,
        integers::gather_codes,
        norms::recognize_norm,
        norms::recognize_softmax,
        pools::split_volumes,
        weights::fold_scale_into_weights,
        weights::merge_biases,
        weights::fold_pad_into_conv,
    ],
    &[fusion::fuse_maps, activations::recognize_activations],
    &[attention::recognize_attention],
    &[fusion::fuse_epilogue],
];

/// One rewrite can free another, whose value was read twice until then. Real models settle sooner than this.
const MOST_ROUNDS: usize = 6;

/// A graph that gives the same answers sooner. Work on half-size floats is done in `f32`, which is more exact and has
/// tuned kernels.
pub fn optimize(graph: &Graph) -> Result<Graph> {
    improve(crate::precision::widen(graph, DataType::F32)?)
}

/// For each node that [`optimize`] makes a part of another, the origins of the two. The second may be fused in turn.
pub fn fusions(graph: &Graph) -> Result<Vec<Fusion>> {
    let mut fusions = Vec::new();
    improve_noting(crate::precision::widen(graph, DataType::F32)?, Some(&mut fusions)).map(|_| fusions)
}

pub(crate) fn improve(graph: Graph) -> Result<Graph> {
    improve_noting(graph, None)
}

fn improve_noting(mut graph: Graph, mut notes: Option<&mut Vec<Fusion>>) -> Result<Graph> {
    for inner in graph.nodes.iter_mut().flat_map(|node| node.work.subgraphs_mut()) {
        *inner = improve_noting(take(inner), notes.as_deref_mut())?;
    }
    for rules in PASSES {
        for _ in 0..MOST_ROUNDS {
            let changed;
            (graph, changed) = Rewriter::apply(graph, rules, notes.as_deref_mut())?;
            if !changed {
                break;
            }
        }
    }
    siblings::merge_products(graph)
}
