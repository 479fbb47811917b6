//! Gives a runner all the memory for its largest inputs at once. It computes nothing, and so reaches every branch.

use std::sync::Arc;

use saber::{Context, Result, Shape, Store, bail, ensure};

use super::{Argument, Arguments, Conditions, Data, Feed, Runner, Slot, call, repeat};
use crate::graph::Bindings;
use crate::plan::{Call, Callee, Source, Stage};

/// A loop with so high a count is one that only its condition ends.
const ENDLESS: i64 = i32::MAX as i64;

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
    let refusal = "which static memory cannot plan for";
    match &call.callee {
        Callee::Copy | Callee::Move => data.copy(call.inputs[0], call.outputs[0].0)?,
        Callee::Deferred(..) => bail!(Unsupported, "it is lowered at run time, {refusal}"),
        Callee::Measure(_) => bail!(Unsupported, "a size depends on the data and has no bound, {refusal}"),
        Callee::Host(..) | Callee::Op(_) => bail!(Unsupported, "it allocates its own results, {refusal}"),
        Callee::If(branches) => {
            state.runners = branches.iter().map(Arc::clone).map(Runner::new).collect();
            for branch in &mut state.runners {
                branch.reserve(call.inputs.len() - 1, &|position| data.get(call.inputs[1 + position]))?;
                for (position, (slot, _)) in call.outputs.iter().enumerate() {
                    // A branch writes to the slots of its caller.
                    let mut own = Slot::default();
                    branch.swap_output(position, &mut own);
                    widen(&mut data.slots[*slot], &own)?;
                }
            }
        }
        Callee::Loop { body, carried, count } => {
            let count = match (call.inputs[0], count) {
                (constant @ Source::Constant(_), _) => data.on_host(constant)?.number()?.i64(),
                (_, count) => count.as_ref().map_or(Ok(ENDLESS), |count| count.evaluate(bindings))?,
            };
            let is_bounded = count < ENDLESS || *carried == call.outputs.len();
            ensure!(is_bounded, Unsupported, "it stacks results and its count has no bound, {refusal}");
            state.runners = vec![Runner::new(body.clone())];
            let body = &mut state.runners[0];
            repeat::start(call, *carried, &mut state.stacks, data)?;
            body.reserve(call.inputs.len(), &|position| repeat::argument(call, *carried, &0, data, position))?;
            for (position, ((slot, _), next)) in call.outputs.iter().zip(body.outputs().skip(1)).enumerate() {
                let (dtype, shape, _) = Feed::Datum(next.on_host(None)?).tensor()?;
                if position >= *carried {
                    data.slots[*slot].recycle(dtype, &[&[count.max(0) as usize], shape].concat())?;
                } else if Argument::Slot(&data.slots[*slot]).form().ok() != Some((dtype, shape)) {
                    bail!(Unsupported, "a value changes its shape from one iteration to the next, {refusal}");
                }
            }
        }
    }
    call.outputs.iter().try_for_each(|(slot, ty)| Argument::Slot(&data.slots[*slot]).teach(bindings, ty))
}

/// Makes `slot` as large as `other` on each axis, where it is smaller.
fn widen(slot: &mut Slot, other: &Slot) -> Result<()> {
    let other = other.on_host(None)?.tensor()?;
    let mut shape = Shape::from(other.shape());
    if let Ok((dtype, known)) = Argument::Slot(slot).form() {
        let agree = (dtype, known.len()) == (other.dtype(), shape.len());
        ensure!(agree, Unsupported, "its branches give different types, which static memory cannot plan for");
        shape.iter_mut().zip(known).for_each(|(size, known)| *size = (*size).max(*known));
    }
    slot.recycle(other.dtype(), &shape).map(drop)
}
