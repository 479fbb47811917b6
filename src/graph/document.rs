//! What a [`Graph`](super::Graph) holds, whatever its target: the named model, and perhaps its optimized form.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use framework::build::Builder;
use framework::graph::Graph;
use framework::lower::{Lowering, declared_type, inline_functions};
use framework::operators::Operators;
use framework::{passes, saved};
use parser::{Declared, Model, Port};
use saber::{Result, ensure};

use super::compose::split_domain;
use crate::interface::Ports;
use crate::operator::Implementation;

#[derive(Clone, Default)]
pub(crate) struct Document {
    /// Has no nodes if the file was optimized.
    pub(super) model: Model,
    /// For each input that was reshaped, its type with all those sizes free that ever differed or were free.
    pub(super) loosened: HashMap<String, Declared>,
    pub(super) optimized: Option<Arc<Graph>>,
    /// Whether `optimized` came from a file, and so cannot be made again.
    pub(super) is_packed: bool,
    pub operators: Arc<Operators>,
}

impl Document {
    pub(super) fn open(&mut self, mut model: Model) -> Result<()> {
        let mut optimized = None;
        if model.saved && saved::is_encoded(&model.graph) {
            let graph = saved::decode(&model.graph)?;
            let fits =
                (graph.inputs.len(), graph.outputs.len()) == (model.graph.inputs.len(), model.graph.outputs.len());
            ensure!(
                fits && model.graph.initializers.is_empty(),
                Format,
                "the saved graph does not fit its inputs and outputs"
            );
            (optimized, model.graph.nodes) = (Some(Arc::new(graph)), Vec::new());
        }
        *self = Self {
            model,
            loosened: HashMap::new(),
            is_packed: optimized.is_some(),
            optimized,
            operators: self.operators.clone(),
        };
        Ok(())
    }

    pub fn inputs(&self) -> Ports {
        let constants: HashSet<_> = self.model.graph.initializers.iter().map(|(name, _)| name.clone()).collect();
        let fed = self.model.graph.inputs.iter().filter(|port| !constants.contains(&port.name));
        Ports::new("input", fed.cloned().collect(), constants)
    }

    pub fn outputs(&self) -> Ports {
        Ports::new("output", self.model.graph.outputs.clone(), HashSet::new())
    }

    /// After an error the document is as it was.
    pub(super) fn register_operator(&mut self, operator: &str, implementation: Implementation) -> Result<()> {
        let (domain, name) = split_domain(operator);
        ensure!(!name.is_empty(), Name, "{operator:?} is not an operator's name, such as acme.Warp");
        let mut changed = self.clone();
        implementation.add_to(Arc::make_mut(&mut changed.operators), domain, name);
        // It may replace an operator that is lowered already.
        if !self.is_packed && changed.optimized.take().is_some() {
            changed.optimize()?;
        }
        *self = changed;
        Ok(())
    }

    pub(super) fn optimize(&mut self) -> Result<()> {
        self.optimized = Some(self.primitives(true)?);
        Ok(())
    }

    /// The graph of primitives: the optimized one if there is one, and else a new one that is optimized if asked.
    pub fn primitives(&self, optimized: bool) -> Result<Arc<Graph>> {
        if let Some(graph) = &self.optimized {
            return Ok(graph.clone());
        }
        ensure!(!self.model.graph.outputs.is_empty(), State, "the graph has no outputs; load a model first");
        let graph = self.lower()?;
        Ok(Arc::new(if optimized { passes::optimize(&graph)? } else { graph }))
    }

    /// Sizes that the caller fixed stay symbols where nothing needs them, so that they can be changed again later.
    fn lower(&self) -> Result<Graph> {
        let lowering = Lowering { operators: &self.operators, opsets: &self.model.opsets };
        let graph = inline_functions(&self.model, &self.operators)?;
        lowering.check_support(&graph)?;
        let inputs = self.inputs().list;
        let lower = |declared: &dyn Fn(&Port) -> Declared| {
            let mut builder = Builder::default();
            let given = inputs.iter().map(|port| {
                let ty = declared_type(&mut builder, &declared(port));
                (port.name.as_str(), builder.graph_input(ty))
            });
            let given: Vec<_> = given.collect();
            lowering.lower(&mut builder, &graph, given).map(|outputs| builder.finish(outputs))
        };
        let exact = lower(&|port| port.declared.clone())?;
        if self.loosened.is_empty() {
            return Ok(exact);
        }
        let loose = lower(&|port| self.loosened.get(&port.name).unwrap_or(&port.declared).clone());
        Ok(loose.ok().filter(|loose| !loose.has_deferred_regions()).unwrap_or(exact))
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        ensure!(!self.model.graph.outputs.is_empty(), State, "the graph has no outputs; load a model first");
        let Some(optimized) = &self.optimized else { return parser::saved::save(&self.model, path) };
        let graph =
            parser::Graph { inputs: self.inputs().list, outputs: self.outputs().list, ..saved::encode(optimized) };
        let (opsets, metadata) = (self.model.opsets.clone(), self.model.metadata.clone());
        parser::saved::save(&Model { graph, opsets, metadata, ..Model::default() }, path)
    }
}
