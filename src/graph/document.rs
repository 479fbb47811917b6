//! What a [`Graph`](super::Graph) holds, whatever its target: the named model, and perhaps its optimized form.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use framework::build::Builder;
use framework::graph::Graph;
use framework::lower::{Lowering, declared_type, inline_functions};
use framework::operators::Operators;
use framework::precision::{Precision, Recipe};
use framework::{passes, saved};
use parser::{Declared, Model, Port};
use saber::cpu::Team;
use saber::{Result, ensure};

use super::Tie;
use super::compose::split_domain;
use crate::interface::Ports;
use crate::operator::Implementation;

#[derive(Clone, Default)]
pub(crate) struct Document {
    /// Has no nodes if the file was optimized.
    pub model: Model,
    /// For each input that was reshaped, its type with all those sizes free that ever differed or were free.
    pub loosened: HashMap<String, Declared>,
    /// Before the recipe narrows it.
    pub optimized: Option<Arc<Graph>>,
    /// And after that, if that is done since either changed.
    pub narrowed: Option<Arc<Graph>>,
    pub recipe: Recipe,
    /// The precision of `optimized` if that came from a file, and so cannot be made again.
    pub packed: Option<Precision>,
    pub operators: Arc<Operators>,
    /// By the names of their inputs.
    pub ties: BTreeMap<String, Tie>,
}

/// The key in a packed file's metadata that names any other precision than the model's own.
const PRECISION: &str = "anakin.precision";

impl Document {
    pub(super) fn new(precision: Precision) -> Self {
        Self { recipe: Recipe::new(precision), ..Self::default() }
    }

    pub(super) fn open(&mut self, mut model: Model) -> Result<()> {
        let (mut optimized, mut packed, wanted) = (None, None, self.recipe.precision);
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
            packed = Some(model.metadata.remove(PRECISION).map_or(Ok(Precision::Fp32), |name| name.parse())?);
        }
        let mut opened = Self { model, optimized, packed, operators: self.operators.clone(), ..Self::new(wanted) };
        opened.read_ties()?;
        *self = opened;
        if ![Precision::Fp32, self.precision()].contains(&wanted) {
            log::warn!("the model runs in {}, which it was packed with, and not in {wanted}", self.precision());
        }
        Ok(())
    }

    /// A packed file keeps its precision, but one of `Fp32` can still be narrowed.
    pub fn precision(&self) -> Precision {
        match (self.packed, self.recipe.precision) {
            (Some(Precision::Fp32), wanted) if wanted != Precision::Fp64 => wanted,
            (packed, wanted) => packed.unwrap_or(wanted),
        }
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
        if self.packed.is_none() && self.optimized.is_some() {
            changed.optimize_again()?;
        }
        *self = changed;
        Ok(())
    }

    pub(super) fn optimize(&mut self) -> Result<()> {
        let optimized = self.floats(true)?;
        self.narrowed = Some(self.narrow(&optimized, None)?);
        self.optimized = Some(optimized);
        Ok(())
    }

    pub(super) fn optimize_again(&mut self) -> Result<()> {
        (self.optimized, self.narrowed) = (None, None);
        self.optimize()
    }

    /// The graph of primitives at its precision: the optimized one if there is one, and else a new one that is
    /// optimized if asked, or if it is to be narrowed.
    pub fn primitives(&self, optimized: bool, team: Option<&Team>) -> Result<Arc<Graph>> {
        self.narrow(&self.floats(optimized || self.recipe.narrows())?, team)
    }

    /// The same before it is narrowed.
    pub(super) fn floats(&self, optimized: bool) -> Result<Arc<Graph>> {
        if let Some(graph) = &self.optimized {
            return Ok(graph.clone());
        }
        ensure!(!self.model.graph.outputs.is_empty(), State, "the graph has no outputs; load a model first");
        let graph = self.recipe.precision.prepare(self.lower()?)?;
        Ok(Arc::new(if optimized { passes::optimize(&graph)? } else { graph }))
    }

    /// With no team, it uses all cores.
    fn narrow(&self, floats: &Arc<Graph>, team: Option<&Team>) -> Result<Arc<Graph>> {
        if self.narrowed.is_some() || !self.recipe.narrows() || !self.can_be_narrowed() {
            return Ok(self.narrowed.as_ref().unwrap_or(floats).clone());
        }
        let team = team.map_or_else(|| Team::new(Team::cores()), |team| Ok(team.clone()))?;
        self.recipe.apply(Graph::clone(floats), &team).map(Arc::new)
    }

    pub(super) fn can_be_narrowed(&self) -> bool {
        self.packed.is_none_or(|packed| packed == Precision::Fp32)
    }

    pub(super) fn set_node_precision(&mut self, name: &str, precision: Precision) -> Result<()> {
        let is_settled = !self.can_be_narrowed() || self.precision() == Precision::Fp64;
        ensure!(!is_settled, State, "the precisions of the nodes of a graph in {} are settled", self.precision());
        let floats = self.floats(true)?;
        self.recipe.set_node(&floats, name, precision)?;
        (self.optimized, self.narrowed) = (Some(floats), None);
        Ok(())
    }

    /// Sizes that the caller fixed stay symbols where nothing needs them, so that they can be changed again later.
    pub fn lower(&self) -> Result<Graph> {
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
        let mut metadata = self.model.metadata.clone();
        self.write_ties(&mut metadata);
        if self.optimized.is_none() {
            return parser::saved::save(&Model { metadata, ..self.model.clone() }, path);
        }
        let optimized = self.primitives(true, None)?;
        let graph =
            parser::Graph { inputs: self.inputs().list, outputs: self.outputs().list, ..saved::encode(&optimized) };
        metadata.remove(PRECISION);
        metadata
            .extend((self.precision() != Precision::Fp32).then(|| (PRECISION.into(), self.precision().to_string())));
        parser::saved::save(&Model { graph, opsets: self.model.opsets.clone(), metadata, ..Model::default() }, path)
    }
}
