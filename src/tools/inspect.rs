//! What a model is made of, and what running it would take.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use framework::graph::Work;
use framework::lower::{Lowering, for_each_node, inline_functions, nodes_in};
use parser::{Attribute, Declared, Port, Size};
use saber::{DataType, Result, Shape, ensure};
use serde::Serialize;

use super::Survey;
use super::outline::{self, NodeReport, name_of};
use crate::graph::Document;
use crate::{Graph, Net, Options, Precision, SyncRun, Target};

pub(crate) type Form = (DataType, Shape);

/// The most that a processor does in a second, for an estimate. `anakin profile` shows what its best steps reach.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ceilings {
    /// Multiply-adds.
    pub multiply_adds: f64,
    /// Bytes from memory.
    pub bytes: f64,
}

/// What [`Graph::inspect`] finds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The inputs.
    pub inputs: Vec<PortReport>,
    /// The outputs.
    pub outputs: Vec<PortReport>,
    /// The precision that it runs at.
    pub precision: &'static str,
    /// How many nodes have each operator, those of subgraphs too. A packed file has only those that steps are named for.
    pub operators: BTreeMap<String, usize>,
    /// The nodes of each operator that is not supported.
    pub unsupported: BTreeMap<String, Vec<String>>,
    /// The elements of all constants.
    pub parameters: u64,
    /// The nodes of the main graph; none for a packed file.
    pub nodes: Vec<NodeReport>,
    /// The nodes that became parts of others; none for a packed file.
    pub fusions: Vec<Fusion>,
    /// The steps and their memory. It is empty if there is a `refusal`.
    pub plan: Survey,
    /// Why the model cannot run, or not at these sizes.
    pub refusal: Option<String>,
    /// The packed weights.
    pub weight_bytes: usize,
    /// Of one prediction, in the steps whose sizes are known.
    pub multiply_adds: u64,
    /// What the estimate is for.
    pub ceilings: Ceilings,
    /// The sum, over those steps, of the longer of the times that their arithmetic and their bytes take at the ceilings.
    pub estimated_seconds: f64,
}

/// An input or an output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PortReport {
    /// Its name.
    pub name: String,
    /// Its name by position, unless the model uses that for another.
    pub alias: Option<String>,
    /// Its type, as the model declares it.
    pub declared: String,
    /// For an input, the shape that the plan is for.
    pub shape: Option<Vec<usize>>,
    /// The other end of its tie.
    pub tied_to: Option<String>,
}

/// Nodes that run as a part of another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fusion {
    /// The node that their step is named for.
    pub into: String,
    /// Those nodes.
    pub nodes: BTreeSet<String>,
}

impl<T: Target, P: Precision> Graph<T, P> {
    /// Describes the model, and plans it with no run: for inputs of these `shapes`, or else of the
    /// [sample shapes](Self::sample_shape). A model that cannot be planned still gives all the rest.
    pub fn inspect(&self, shapes: &[(&str, &[usize])], options: &Options, ceilings: Ceilings) -> Result<Inspection> {
        options.device_for::<T>(self.precision())?;
        self.document.inspect(shapes, ceilings, &|forms| {
            let net = Net::<T, P, SyncRun>::with_options(self, options)?;
            Ok((net.survey(forms)?, net.memory().weights))
        })
    }

    /// A shape that an input takes, if its rank is declared. A free size is the one that a Caffe or Paddle file states,
    /// or else 1.
    pub fn sample_shape(&self, input: &str) -> Result<Option<Vec<usize>>> {
        Ok(self.document.sample_form(&self.input(input)?).map(|(_, shape)| shape.into_vec()))
    }
}

/// The plan and the bytes of the weights, for inputs of some forms.
type Planner<'a> = &'a dyn Fn(&mut [Option<Form>]) -> Result<(Survey, usize)>;

impl Document {
    fn sample_form(&self, port: &Port) -> Option<Form> {
        let Declared::Tensor(dtype, Some(sizes)) = &port.declared else { return None };
        let stated = self.model.metadata.get(&format!("declared_shape.{}", port.name));
        let size = |(axis, size): (usize, &Size)| match size {
            Size::Fixed(size) => *size,
            Size::Free(_) => stated.and_then(|stated| stated.split('x').nth(axis)?.parse().ok()).unwrap_or(1),
        };
        Some((*dtype, sizes.iter().enumerate().map(size).collect()))
    }

    fn inspect(&self, shapes: &[(&str, &[usize])], ceilings: Ceilings, planner: Planner<'_>) -> Result<Inspection> {
        ensure!(ceilings.multiply_adds > 0.0 && ceilings.bytes > 0.0, Value, "the ceilings must be above 0");
        let (graph, inputs) = (inline_functions(&self.model, &self.operators)?, self.inputs());
        let lowering = Lowering { operators: &self.operators, opsets: &self.model.opsets };
        let mut forms: Vec<_> = inputs
            .list
            .iter()
            .map(|port| self.sample_form(port).filter(|_| !self.ties.contains_key(&port.name)))
            .collect();
        for &(name, shape) in shapes {
            let position = inputs.find(name)?;
            if let Declared::Tensor(dtype, _) = inputs.list[position].declared {
                forms[position] = inputs.check(position, Ok((dtype, shape))).map(|()| Some((dtype, shape.into())))?;
            }
        }
        let ((plan, weight_bytes), refusal) = match planner(&mut forms) {
            Ok(planned) => (planned, None),
            Err(error) => (Default::default(), Some(error.to_string())),
        };
        let (mut operators, mut parameters) = (BTreeMap::new(), 0);
        match self.optimized.as_ref().filter(|_| self.packed.is_some()) {
            Some(packed) => count_packed(packed, &mut operators, &mut parameters, &mut HashSet::new()),
            None => count_named(&graph, &mut operators, &mut parameters),
        }
        let steps = || plan.steps.iter().map(|planned| (&planned.step, planned.runs));
        let seconds = |step: &super::StepReport| {
            (step.multiply_adds as f64 / ceilings.multiply_adds).max(step.bytes as f64 / ceilings.bytes)
        };
        Ok(Inspection {
            inputs: self.ports(true, &forms),
            outputs: self.ports(false, &[]),
            precision: self.precision().name(),
            operators,
            unsupported: (lowering.unsupported(&graph).into_iter())
                .map(|(operator, nodes)| (operator, nodes.into_iter().map(name_of).collect()))
                .collect(),
            parameters,
            nodes: outline::nodes(&graph, lowering, &Vec::from_iter(inputs.list.iter().zip(forms))),
            fusions: if refusal.is_none() && self.packed.is_none() { self.fusions(&plan)? } else { Vec::new() },
            refusal,
            weight_bytes,
            multiply_adds: steps()
                .map(|(step, runs)| step.multiply_adds.saturating_mul(runs))
                .fold(0, u64::saturating_add),
            ceilings,
            estimated_seconds: steps().fold(0.0, |sum, (step, runs)| sum + seconds(step) * runs as f64),
            plan,
        })
    }

    fn ports(&self, are_inputs: bool, forms: &[Option<Form>]) -> Vec<PortReport> {
        let ports = if are_inputs { self.inputs() } else { self.outputs() };
        let ends = self
            .ties
            .values()
            .map(|tie| if are_inputs { [&tie.input, &tie.output] } else { [&tie.output, &tie.input] });
        let report = |(position, port): (usize, &Port)| {
            let tied_to = ends.clone().find(|[own, _]| **own == port.name).map(|[_, other]| other.clone());
            let shape = forms.get(position).and_then(|form| Some(form.as_ref()?.1.to_vec()));
            PortReport {
                name: port.name.clone(),
                alias: ports.alias(position),
                declared: port.declared.to_string(),
                shape,
                tied_to,
            }
        };
        ports.list.iter().enumerate().map(report).collect()
    }

    /// Follows each node that has no step of its own to one that has.
    fn fusions(&self, plan: &Survey) -> Result<Vec<Fusion>> {
        let notes = framework::passes::fusions(&self.lower()?)?;
        let named = |origin| nodes_in(origin).next().map(|(name, _)| name);
        let pairs = notes.iter().filter_map(|[part, whole]| named(part).zip(named(whole)));
        let into: HashMap<_, _> = pairs.filter(|(part, whole)| part != whole).collect();
        let order = plan.steps.iter().flat_map(|planned| &planned.step.nodes).map(String::as_str);
        let (positions, mut groups): (HashMap<_, _>, _) = (order.zip(0..).collect(), BTreeMap::new());
        for &part in into.keys().filter(|part| !positions.contains_key(*part)) {
            let mut way = std::iter::successors(Some(part), |part| into.get(part).copied()).take(into.len() + 1);
            if let Some((whole, position)) = way.find_map(|node| positions.get_key_value(node)) {
                let group = || Fusion { into: (*whole).to_owned(), nodes: BTreeSet::new() };
                groups.entry(position).or_insert_with(group).nodes.insert(part.to_owned());
            }
        }
        Ok(groups.into_values().collect())
    }
}

fn count_named(graph: &parser::Graph, operators: &mut BTreeMap<String, usize>, parameters: &mut u64) {
    let own = |graph: &parser::Graph| graph.initializers.iter().map(|(_, weight)| weight.count() as u64).sum::<u64>();
    *parameters += own(graph);
    for_each_node(graph, &mut |node| {
        *operators.entry(node.full_operator()).or_default() += 1;
        for attribute in node.attributes.values() {
            *parameters += match attribute {
                Attribute::Tensor(weight) => weight.count() as u64,
                Attribute::Graph(inner) => own(inner),
                _ => 0,
            };
        }
    });
}

fn count_packed<'a>(
    graph: &'a framework::graph::Graph,
    operators: &mut BTreeMap<String, usize>,
    parameters: &mut u64,
    seen: &mut HashSet<&'a str>,
) {
    for node in &graph.nodes {
        match &node.work {
            Work::Constant(weight) => *parameters += weight.count() as u64,
            work => {
                for (_, operator) in nodes_in(&node.origin).filter(|(name, _)| seen.insert(name)) {
                    *operators.entry(operator.to_owned()).or_default() += 1;
                }
                work.subgraphs().iter().for_each(|inner| count_packed(inner, operators, parameters, seen));
            }
        }
    }
}
