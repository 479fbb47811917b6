//! Named rules that improve a graph of primitives.
//!
//! A pass builds the graph anew, node by node, so the builder folds, shares and prunes again each time. A rule looks
//! at a value that was just added, and may give a better way to it. It gives `None` when anything is unexpected.

mod activations;
mod attention;
mod fusion;
mod norms;
mod rewriter;
mod siblings;
mod weights;

use saber::Result;

use crate::graph::{Graph, Value, Work};
use rewriter::Rewriter;

type Rule = fn(&mut Rewriter, Value) -> Option<Value>;

/// Spelled-out forms are recognized while each map is still one operator. Epilogues come last, as they hide maps.
const PASSES: &[&[Rule]] = &[
    &[
        norms::recognize_norm,
        norms::recognize_softmax,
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

/// A graph that gives the same answers sooner.
pub fn optimize(graph: &Graph) -> Result<Graph> {
    let mut graph = graph.clone();
    for node in &mut graph.nodes {
        match &mut node.work {
            Work::If(branches) => **branches = [optimize(&branches[0])?, optimize(&branches[1])?],
            Work::Loop { body, .. } => **body = optimize(body)?,
            _ => {}
        }
    }
    for rules in PASSES {
        for _ in 0..MOST_ROUNDS {
            let changed;
            (graph, changed) = Rewriter::apply(graph, rules)?;
            if !changed {
                break;
            }
        }
    }
    siblings::merge_products(graph)
}
