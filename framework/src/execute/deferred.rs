//! Lowers a deferred region for the inputs that a run brings, and remembers the result.

use std::sync::{Arc, Mutex, PoisonError};

use saber::{Datum, Elements, Result, ensure};

use super::recent::Recent;
use super::{Data, Feed, Runner};
use crate::build::Inner;
use crate::graph::{Kernels, Need, Region, Type};
use crate::lower::Lowering;
use crate::passes::optimize;
use crate::plan::{Call, Machine, Program, Source};

/// How many regions may lie inside each other. Each level takes stack space, and lowers the rest of the model again.
const DEEPEST: usize = 64;

/// What a program assumes about one input.
enum Assumption {
    /// It is a constant of the outer program.
    Nothing,
    /// It has this type, but for the sizes that are not fixed.
    Type(Type),
    Value(Datum),
}

impl Assumption {
    fn holds(&self, feed: Feed<'_>) -> bool {
        match (self, feed) {
            (Self::Nothing, _) => true,
            (Self::Type(ty), Feed::Datum(datum @ (Datum::Sequence(_) | Datum::Absent))) => *ty == Type::of(datum),
            (Self::Type(Type::Tensor(expected, dims)), _) => feed.tensor().is_ok_and(|(dtype, shape, _)| {
                let sizes_fit =
                    dims.iter().zip(shape).all(|(dim, &size)| dim.fixed().is_none_or(|fixed| fixed == size));
                dtype == *expected && dims.len() == shape.len() && sizes_fit
            }),
            (Self::Value(value), Feed::Datum(datum)) => value == datum,
            (Self::Value(Datum::Tensor(array)), Feed::Tensor(dtype, shape, Elements::Bytes(bytes))) => {
                (array.dtype(), array.shape(), array.bytes()) == (dtype, shape, bytes)
            }
            _ => false,
        }
    }
}

/// A region, compiled for inputs that meet some assumptions.
pub(crate) struct Specialization {
    assumptions: Vec<Assumption>,
    program: Arc<Program>,
}

pub(super) struct Running {
    specialization: Arc<Specialization>,
    runner: Runner,
}

/// A runner of the region for the call's inputs. `shared` lets the clones of a net share the weights of one.
pub(super) fn runner<'r>(
    region: &Region,
    shared: &Mutex<Recent<Arc<Specialization>>>,
    own: &'r mut Recent<Running>,
    call: &Call,
    data: &Data<'_, '_>,
) -> Result<&'r mut Runner> {
    let fits =
        |known: &Specialization| known.assumptions.iter().zip(&call.inputs).all(|(a, &input)| a.holds(data.get(input)));
    let start = || {
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let weighed = |specialization: Arc<Specialization>| {
            let bytes = specialization.program.weight_bytes;
            (specialization, bytes)
        };
        let found =
            shared.find_or(|known| fits(known), || specialize(region, call, data).map(Arc::new).map(weighed))?;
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
        let datum = data.get(source).to_datum()?;
        let is_constant = matches!(source, Source::Constant(_));
        let (value, assumption) = match &datum {
            Datum::Tensor(array) if is_constant || need == Need::Elements => {
                inner.builder.graph_input(Type::Unknown);
                (
                    inner.builder.weight(array.clone()),
                    if is_constant { Assumption::Nothing } else { Assumption::Value(datum) },
                )
            }
            _ => {
                let value = match outer {
                    Type::Tensor(..) if need == Need::Rank => inner.input(outer),
                    _ => {
                        let free = |size: &_| {
                            if need == Need::Rank { inner.builder.unknown_size() } else { Clone::clone(size) }
                        };
                        let ty = Type::of(&datum).map_dims(free);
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
    let graph = if machine.kernels == Kernels::Plain { graph } else { optimize(&graph)? };
    Ok(Specialization { assumptions, program: Program::compile(&graph, &machine)? })
}
