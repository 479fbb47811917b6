//! Runs the nodes that work on whole data.

use saber::{Datum, Result, ensure};

use super::recent::Recent;
use super::{Argument, Data, Runner, deferred, repeat};
use crate::graph::{Bindings, evaluate};
use crate::lower::Settings;
use crate::operators::HostCall;
use crate::plan::{Call, Callee, Source};

/// What a call keeps from run to run.
#[derive(Default)]
pub(super) struct State {
    /// Those of the branches, or of the loop's body.
    pub runners: Vec<Runner>,
    pub stacks: Vec<repeat::Stack>,
    regions: Recent<deferred::Running>,
    count: u64,
}

impl State {
    pub(super) fn new(call: &Call) -> Self {
        Self { runners: call.subgraphs().iter().cloned().map(Runner::new).collect(), ..Self::default() }
    }

    /// The count stays, so that random numbers do not start again.
    pub(super) fn trim(&mut self) {
        self.runners.iter_mut().chain(self.regions.iter_mut().map(|region| &mut region.runner)).for_each(Runner::trim);
        self.stacks.clear();
    }

    pub(super) fn bytes(&self) -> usize {
        self.runners.iter().chain(self.regions.iter().map(|region| &region.runner)).map(Runner::bytes).sum()
    }

    pub(super) fn run(&mut self, call: &Call, bindings: &mut Bindings, data: &mut Data<'_, '_>) -> Result<()> {
        let (machine, link) = (&data.program.machine, data.conditions.link);
        let input = |position: usize| data.get(call.inputs[position]);
        let owned_inputs =
            || call.inputs.iter().map(|&source| data.on_host(source)?.to_datum()).collect::<Result<Vec<_>>>();
        match &call.callee {
            Callee::Copy => data.copy(call.inputs[0], call.outputs[0].0)?,
            Callee::Move => {
                let Source::Slot(loan) = call.inputs[0] else { unreachable!("only a loan is moved") };
                data.slots.swap(loan, call.outputs[0].0);
            }
            Callee::Measure(symbols) => {
                let (dtype, shape, elements) = input(0).on_host(link)?.tensor()?;
                let fits = dtype.is_integer() && shape.iter().product::<usize>() == symbols.len();
                ensure!(fits, Shape, "expected {} integers, found {dtype} {shape:?}", symbols.len());
                symbols
                    .iter()
                    .enumerate()
                    .for_each(|(i, &symbol)| bindings.set(symbol, dtype.load(elements.bytes(), i).i64()));
            }
            Callee::Op(op) => {
                let arrays = owned_inputs()?.iter().map(|datum| datum.tensor().cloned()).collect::<Result<Vec<_>>>()?;
                let (slot, ty) = &call.outputs[0];
                data.slots[*slot] = Datum::from(evaluate(op, &arrays, ty, bindings, machine.kernels)?).into();
            }
            Callee::Host(function, attributes) => {
                for (_, ty) in &call.outputs {
                    if let Ok((dtype, dims)) = ty.tensor()
                        && let Ok(shape) = bindings.shape(dims)
                    {
                        machine.check_memory(dtype.bytes_of(&shape))?;
                    }
                }
                let results = function(&HostCall {
                    inputs: &owned_inputs()?,
                    settings: Settings::new(attributes),
                    count: self.count,
                    team: &machine.team,
                })?;
                self.count += 1;
                expect_outputs(call, results.len())?;
                call.outputs.iter().zip(results).for_each(|((slot, _), result)| data.slots[*slot] = result.into());
            }
            Callee::If(_) => {
                let branch = &mut self.runners[usize::from(!input(0).on_host(link)?.number()?.is_true())];
                run_inner(call, &call.inputs[1..], branch, data)?;
            }
            Callee::Loop { carried, .. } => {
                repeat::run(call, *carried, &mut self.runners[0], &mut self.stacks, bindings, data)?;
            }
            Callee::Deferred(region, shared) => {
                let runner = deferred::runner(region, shared, &mut self.regions, call, data)?;
                run_inner(call, &call.inputs, runner, data)?;
            }
        }
        call.outputs.iter().try_for_each(|(slot, ty)| Argument::Slot(&data.slots[*slot]).teach(bindings, ty))
    }
}

pub(super) fn expect_outputs(call: &Call, count: usize) -> Result<()> {
    ensure!(count == call.outputs.len(), Model, "expected {} results, found {count}", call.outputs.len());
    Ok(())
}

/// Runs a subgraph, which writes to the call's own slots and has the loans among `inputs` for that time.
fn run_inner(call: &Call, inputs: &[Source], inner: &mut Runner, data: &mut Data<'_, '_>) -> Result<()> {
    expect_outputs(call, inner.outputs().len())?;
    let exchange = |inner: &mut Runner, data: &mut Data<'_, '_>| {
        for (position, (slot, _)) in call.outputs.iter().enumerate() {
            inner.swap_output(position, &mut data.slots[*slot]);
        }
        for (position, input) in inputs.iter().enumerate().take(inner.program.loans.len()) {
            if let Source::Slot(slot) = input {
                inner.swap_loan(position, &mut data.slots[*slot]);
            }
        }
    };
    exchange(inner, data);
    let result = inner.run(inputs.len(), &|position| data.get(inputs[position]), data.conditions);
    exchange(inner, data);
    result
}
