//! Takes a graph of its own out of a builder that goes on.

use foldhash::{HashMap, HashSet};
use parser::Weight;
use saber::Result;

use super::Builder;
use crate::graph::{Graph, Value, Work};

impl Builder {
    /// The graph that computes `outputs`, with `constants` in place of their values, and with only the inputs that it
    /// needs. Those come with it, as values of this builder.
    pub fn extract(
        &self,
        outputs: &[Value],
        constants: impl IntoIterator<Item = (Value, Weight)>,
    ) -> Result<(Graph, Vec<Value>)> {
        let constants: HashMap<_, _> = constants.into_iter().collect();
        let mut whole = Graph { outputs: outputs.to_vec(), ..self.graph.clone() };
        // Any input can then define a symbol in place of one that is left out.
        whole.nodes.sort_by_key(|node| !matches!(node.work, Work::Input));
        let (builder, outputs) = Self::rebuild(&whole, |builder, (_, node), inputs| {
            match node.outputs.first().and_then(|output| constants.get(output)) {
                Some(weight) => Ok(vec![builder.weight(weight.clone())]),
                None => builder.replay(node.work.clone(), inputs, whole.output_types(node)),
            }
        })?;
        let mut graph = builder.finish(outputs);
        let needed = needed_inputs(&graph);
        let sources = whole.inputs.iter().filter(|input| !constants.contains_key(input)).zip(&graph.inputs);
        let sources = sources.filter(|(_, input)| needed.contains(input)).map(|(&source, _)| source).collect();
        graph.inputs.retain(|input| needed.contains(input));
        graph.nodes.retain(|node| !matches!(node.work, Work::Input) || needed.contains(&node.outputs[0]));
        Ok((graph, sources))
    }
}

/// The inputs that are read, and those that alone tell a size which some work needs.
fn needed_inputs(graph: &Graph) -> HashSet<Value> {
    let (inputs, work): (Vec<_>, Vec<_>) = graph.nodes.iter().partition(|node| matches!(node.work, Work::Input));
    let mut untold: HashSet<_> = work.iter().flat_map(|node| graph.symbols_of(node)).collect();
    let uses = graph.uses();
    let (read, unread): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|node| uses[node.outputs[0].0] > 0);
    let mut needed = HashSet::default();
    for node in read.into_iter().chain(unread) {
        let told = graph.symbols_of(node).iter().filter(|&symbol| untold.remove(symbol)).count();
        if told > 0 || uses[node.outputs[0].0] > 0 {
            needed.insert(node.outputs[0]);
        }
    }
    needed
}
