//! Gives a runner all the memory for its largest inputs at once. It computes nothing, and so reaches every branch.

use saber::{Context, Result, Store, bail, ensure};

use super::{Argument, Arguments, Conditions, Data, Feed, Runner, Slot, call, repeat};
use crate::graph::Bindings;
use crate::plan::{Call, Callee, Stage};

const REFUSAL: &str = "which static memory cannot plan for";

impl Runner {
    /// Plans for inputs of these shapes. Smaller ones will reuse the places that are planned now.
    pub fn reserve(&mut self, count: usize, inputs: Arguments<'_, '_>) -> Result<()> {
        self.learn_sizes(count, inputs)?;
        let Self { program, slots, bindings, states, memory, .. } = self;
        let mut data = Data { program, inputs, slots, conditions: Conditions::default() };
        for (stage, state) in program.stages.iter().zip(states) {
            match stage {
                Stage::Host(segment) => memory.reserve(segment, &mut state.host, bindings, &mut data)?,
                Stage::Device(_) => bail!(Device, "static memory is for CPUs"),
                Stage::Call(call) => reserve(call, &mut state.call, bindings, &mut data).within(|| &call.origin)?,
            }
        }
        Ok(())
    }

    /// Moves all that it has reserved to `store`.
    pub fn move_into(&mut self, store: &Store) -> Result<()> {
        self.memory.move_into(store)?;
        self.slots.iter_mut().try_for_each(|slot| slot.move_into(store, slot.capacity()))?;
        self.states.iter_mut().flat_map(|state| &mut state.call.runners).try_for_each(|runner| runner.move_into(store))
    }
}

fn reserve(call: &Call, state: &mut call::State, bindings: &mut Bindings, data: &mut Data<'_, '_>) -> Result<()> {
    match &call.callee {
        Callee::Copy | Callee::Move => data.copy(call.inputs[0], call.outputs[0].0)?,
        Callee::Deferred(..) => bail!(Unsupported, "it is lowered at run time, {REFUSAL}"),
        Callee::Measure(_) => bail!(Unsupported, "a size depends on the data and has no bound, {REFUSAL}"),
        Callee::Host(..) | Callee::Op(_) => bail!(Unsupported, "it allocates its own results, {REFUSAL}"),
        Callee::If(_) => {
            for branch in &mut state.runners {
                branch.reserve(call.inputs.len() - 1, &|position| data.get(call.inputs[1 + position]))?;
                for (position, (slot, _)) in call.outputs.iter().enumerate() {
                    // A branch writes to the slots of its caller.
                    let mut own = Slot::default();
                    branch.swap_output(position, &mut own);
                    keep_larger(&mut data.slots[*slot], own)?;
                }
            }
        }
        Callee::Loop { carried, .. } => {
            let count = call.trip_count(data.program, bindings);
            let is_bounded = count.is_some() || *carried == call.outputs.len();
            ensure!(is_bounded, Unsupported, "it stacks results and its count has no bound, {REFUSAL}");
            let body = &mut state.runners[0];
            repeat::start(call, *carried, &mut state.stacks, data)?;
            body.reserve(call.inputs.len(), &|position| repeat::argument(call, *carried, &0, data, position))?;
            for (position, ((slot, _), next)) in call.outputs.iter().zip(body.outputs().skip(1)).enumerate() {
                let (dtype, shape, _) = Feed::Datum(next.on_host(None)?).tensor()?;
                if position >= *carried {
                    data.slots[*slot].recycle(dtype, &[&[count.unwrap_or(0)], shape].concat())?;
                } else if Argument::Slot(&data.slots[*slot]).form().ok() != Some((dtype, shape)) {
                    bail!(Unsupported, "a value changes its shape from one iteration to the next, {REFUSAL}");
                }
            }
        }
    }
    call.outputs.iter().try_for_each(|(slot, ty)| Argument::Slot(&data.slots[*slot]).teach(bindings, ty))
}

/// Leaves the larger of two branches' results in `slot`.
fn keep_larger(slot: &mut Slot, other: Slot) -> Result<()> {
    let covers = |a: &Slot, b: &Slot| match (Argument::Slot(a).form(), Argument::Slot(b).form()) {
        (Ok(a), Ok(b)) => (a.0, a.1.len()) == (b.0, b.1.len()) && a.1.iter().zip(b.1).all(|(a, b)| a >= b),
        (_, b) => b.is_err(),
    };
    if covers(&other, slot) {
        *slot = other;
    } else {
        ensure!(covers(slot, &other), Unsupported, "no branch gives the larger result on every axis, {REFUSAL}");
    }
    Ok(())
}
