//! Lowers a deferred region for the inputs that a run brings, and remembers the result.

use std::sync::{Arc, Mutex, PoisonError};

use saber::{Array, Result, ensure};

use super::recent::Recent;
use super::{Argument, Data, Feed, Runner};
use crate::build::Inner;
use crate::graph::{Kernels, Need, Region, Type};
use crate::lower::Lowering;
use crate::passes::optimize;
use crate::plan::{Call, Machine, Program, Source};
use crate::precision::Recipe;

/// How many regions may lie inside each other. Each level takes stack space, and lowers the rest of the model again.
const DEEPEST: usize = 64;

/// What a program assumes about one input.
enum Assumption {
    /// It is a constant of the outer program.
    Nothing,
    /// It has this type, but for the sizes that are not fixed.
    Type(Type),
    Value(Array),
}

impl Assumption {
    /// An input whose value is assumed must be on the host by now.
    fn holds(&self, argument: Argument<'_>) -> bool {
        match (self, argument.form()) {
            (Self::Nothing, _) => true,
            (Self::Type(ty), Err(datum)) => *ty == Type::of(datum),
            (Self::Type(Type::Tensor(expected, dims)), Ok((dtype, shape))) => {
                let sizes_fit =
                    dims.iter().zip(shape).all(|(dim, &size)| dim.fixed().is_none_or(|fixed| fixed == size));
                dtype == *expected && dims.len() == shape.len() && sizes_fit
            }
            (Self::Type(_), Ok(_)) => false,
            (Self::Value(array), _) => {
                argument.on_host(None).and_then(Feed::tensor).is_ok_and(|(dtype, shape, elements)| {
                    (array.dtype(), array.shape(), array.elements()) == (dtype, shape, elements)
                })
            }
        }
    }
}

/// A region, compiled for inputs that meet some assumptions.
pub(crate) struct Specialization {
    assumptions: Vec<Assumption>,
    pub program: Arc<Program>,
}

pub(super) struct Running {
    specialization: Arc<Specialization>,
    pub runner: Runner,
}

/// A runner of the region for the call's inputs. `shared` lets the clones of a net share the weights of one.
pub(super) fn runner<'r>(
    region: &Region,
    shared: &Mutex<Recent<Arc<Specialization>>>,
    own: &'r mut Recent<Running>,
    call: &Call,
    data: &Data<'_, '_>,
) -> Result<&'r mut Runner> {
    for (&input, _) in call.inputs.iter().zip(&region.needs).filter(|(_, need)| **need == Need::Elements) {
        data.on_host(input)?;
    }
    let fits =
        |known: &Specialization| known.assumptions.iter().zip(&call.inputs).all(|(a, &input)| a.holds(data.get(input)));
    let start = |_: Option<&Running>| {
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let weighed = |specialization: Arc<Specialization>| {
            let bytes = specialization.program.weight_bytes;
            (specialization, bytes)
        };
        let found =
            shared.find_or(|known| fits(known), |_| specialize(region, call, data).map(Arc::new).map(weighed))?;
        let (specialization, bytes) = weighed(found.clone());
        Ok((Running { runner: Runner::new(specialization.program.clone()), specialization }, bytes))
    };
    own.find_or(|running| fits(&running.specialization), start).map(|running| &mut running.runner)
}

fn specialize(region: &Region, call: &Call, data: &Data<'_, '_>) -> Result<Specialization> {
    let machine = Machine { depth: data.program.machine.depth + 1, ..data.program.machine.clone() };
    ensure!(machine.depth <= DEEPEST, Limit, "more than {DEEPEST} operators in a row depend on values of the run");
    let (mut inner, mut assumptions, mut given) = (Inner::default(), Vec::new(), Vec::new());
    for (((port, &need), &source), outer) in
        region.graph.inputs.iter().zip(&region.needs).zip(&call.inputs).zip(&call.input_types)
    {
        let found = data.get(source).type_of();
        let is_constant = matches!(source, Source::Constant(_));
        let (value, assumption) = match found {
            Type::Tensor(..) if is_constant || need == Need::Elements => {
                let array = data.on_host(source)?.to_datum()?.tensor()?.clone();
                inner.builder.graph_input(Type::Unknown);
                (
                    inner.builder.weight(array.clone()),
                    if is_constant { Assumption::Nothing } else { Assumption::Value(array) },
                )
            }
            _ => {
                let value = match outer {
                    Type::Tensor(..) if need == Need::Rank => inner.input(outer),
                    _ => {
                        let free = |size: &_| {
                            if need == Need::Rank { inner.builder.unknown_size() } else { Clone::clone(size) }
                        };
                        let ty = found.map_dims(free);
                        inner.builder.graph_input(ty)
                    }
                };
                (value, Assumption::Type(inner.builder.type_of(value).clone()))
            }
        };
        given.push((port.name.as_str(), value));
        assumptions.push(assumption);
    }
    let lowering = Lowering { operators: &machine.operators, opsets: &region.opsets };
    let outputs = lowering.lower(&mut inner.builder, &region.graph, given)?;
    let graph = inner.builder.finish(outputs);
    let (recipe, graph) = (Recipe::new(machine.precision), machine.precision.prepare(graph)?);
    let graph =
        if machine.kernels == Kernels::Plain { graph } else { recipe.apply(optimize(&graph)?, &machine.team)? };
    Ok(Specialization { assumptions, program: Program::compile(&graph, &machine)? })
}
