//! The steps that a program would run for some input sizes, and the memory of their values, found with no run.

use std::ops::Range;

use foldhash::HashMap;
use saber::{Context, DataType, Result, Shape};
use serde::Serialize;

use super::bind_host::Sizing;
use super::report::{Described, StepReport};
use super::segment::Segment;
use super::{Call, Callee, Home, Place, Program, Source, Stage};
use crate::graph::{Bindings, Type};

/// The plan of a program.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// In the order in which they run.
    pub steps: Vec<PlannedStep>,
    /// The values in the arena.
    pub lifetimes: Vec<Lifetime>,
    /// The most that a run of steps needs of the arena. A branch or a loop's body has an arena of its own.
    pub arena_bytes: usize,
    /// The most that a kernel needs beside that.
    pub scratch_bytes: usize,
}

/// A step among the others.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlannedStep {
    /// What it does.
    #[serde(flatten)]
    pub step: StepReport,
    /// The steps whose results it reads.
    pub after: Vec<usize>,
    /// How often a prediction runs it: 0 in the cheaper branch of an If, and the count in a loop, if that is known.
    pub runs: u64,
    /// Whether its sizes are known before the run.
    pub is_sized: bool,
}

/// A value's bytes in the arena, from the step that writes it to the last that reads it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Lifetime {
    /// Its place.
    pub bytes: Range<usize>,
    /// The positions of those steps.
    pub steps: Range<usize>,
}

/// A datum outside the arena.
#[derive(Clone, Default)]
struct Known {
    form: Option<(DataType, Shape)>,
    writers: Vec<usize>,
}

/// Steps of a segment that run as one, and where in the arena they write.
type Placed = (Vec<usize>, Option<Range<usize>>);

struct Walk<'a> {
    program: &'a Program,
    survey: &'a mut Survey,
    inputs: &'a [Known],
    slots: Vec<Known>,
    bindings: Bindings,
    /// Whether it is a subgraph, which may be one that is never run for these sizes.
    is_inner: bool,
}

impl Program {
    /// An input with no form has sizes that are not known.
    pub fn survey(&self, inputs: impl Iterator<Item = Option<(DataType, Shape)>>) -> Result<Survey> {
        let (inputs, mut survey): (Vec<_>, _) =
            (inputs.map(|form| Known { form, writers: Vec::new() }).collect(), Survey::default());
        self.walk(&inputs, &mut survey, false)?;
        survey.lifetimes.sort_by_key(|lifetime| lifetime.steps.start);
        Ok(survey)
    }

    /// Gives the outputs.
    fn walk(&self, inputs: &[Known], survey: &mut Survey, is_inner: bool) -> Result<Vec<Known>> {
        let slots = vec![Known::default(); self.slots];
        let mut walk = Walk { program: self, survey, inputs, slots, bindings: Bindings::default(), is_inner };
        walk.bindings.reset(self.symbols);
        for ((input, ty), loan) in inputs.iter().zip(&self.inputs).zip(&self.loans) {
            walk.learn(input, ty)?;
            loan.iter().for_each(|&slot| walk.slots[slot] = input.clone());
        }
        self.stages.iter().try_for_each(|stage| walk.stage(stage))?;
        Ok(self.outputs.iter().map(|&slot| walk.slots[slot].clone()).collect())
    }
}

impl Walk<'_> {
    fn learn(&mut self, known: &Known, ty: &Type) -> Result<()> {
        let learned = known.form.as_ref().map(|(dtype, shape)| self.bindings.learn_tensor(ty, *dtype, shape));
        learned.filter(|_| !self.is_inner).unwrap_or(Ok(()))
    }

    fn get(&self, source: Source) -> Known {
        match source {
            Source::Input(position) => self.inputs.get(position).cloned().unwrap_or_default(),
            Source::Slot(slot) => self.slots[slot].clone(),
            Source::Constant(constant) => {
                let form = crate::execute::Argument::Slot(&self.program.constants[constant]).form().ok();
                Known { form: form.map(|(dtype, shape)| (dtype, shape.into())), writers: Vec::new() }
            }
        }
    }

    fn stage(&mut self, stage: &Stage) -> Result<()> {
        let machine = &self.program.machine;
        match stage {
            Stage::Call(call) => self.call(call).within(|| &call.origin),
            Stage::Host(segment) => {
                let placed = segment.bind(&self.bindings, machine.team.threads(), Sizing::Free, None).map(|binding| {
                    self.survey.scratch_bytes = self.survey.scratch_bytes.max(binding.scratch_bytes);
                    let room = |place: &Place| if let Place::Arena(range) = place { Some(range.clone()) } else { None };
                    binding.steps.iter().map(|step| (step.work.numbers.to_vec(), room(&step.output))).collect()
                });
                self.segment(segment, placed)
            }
            Stage::Device(segment) => {
                let placed = segment.bind(&self.bindings, machine.lanes).map(|binding| {
                    let mut end = 0;
                    let lay = |home: &Home| {
                        matches!(home, Home::Arena(_)).then(|| (end..end + home.bytes(), end += home.bytes()).0)
                    };
                    let rooms: Vec<_> = binding.blocks.iter().map(lay).collect();
                    binding.steps.iter().map(|step| (vec![step.number], rooms[step.output].clone())).collect()
                });
                self.segment(segment, placed)
            }
        }
    }

    fn segment<K: Described>(&mut self, segment: &Segment<K>, placed: Result<Vec<Placed>>) -> Result<()> {
        let is_sized = placed.is_ok();
        let placed = match placed {
            Err(_) if self.is_inner || segment.key(&self.bindings).contains(&None) => {
                (0..segment.steps.len()).map(|number| (vec![number], None)).collect()
            }
            placed => placed?,
        };
        let outside = |home: Option<Source>| home.map(|source| self.get(source).writers).unwrap_or_default();
        let mut writers: Vec<_> =
            segment.buffers.iter().map(|buffer| outside(buffer.extends.map(Source::Slot).or(buffer.home))).collect();
        let mut lifetimes = HashMap::default();
        for (numbers, room) in placed {
            let (position, written) =
                (self.survey.steps.len(), segment.steps[numbers[numbers.len() - 1]].output.buffer);
            let read = numbers.iter().flat_map(|&number| &segment.steps[number].inputs).map(|layout| layout.buffer);
            let after = read.clone().flat_map(|buffer| writers[buffer].clone()).collect();
            self.add(segment.report(&numbers, &self.bindings, &self.program.machine), after, is_sized);
            writers[written].push(position);
            if let Some(bytes) = room {
                self.survey.arena_bytes = self.survey.arena_bytes.max(bytes.end);
                lifetimes.entry(written).or_insert(Lifetime { bytes, steps: position..position });
            }
            for buffer in read.chain([written]) {
                lifetimes.entry(buffer).and_modify(|lifetime| lifetime.steps.end = position + 1);
            }
            let buffer = &segment.buffers[written];
            if let Some(Source::Slot(slot)) = buffer.home {
                let form = self.bindings.shape(&buffer.dims).ok().map(|shape| (buffer.dtype, shape));
                self.slots[slot] = Known { form, writers: writers[written].clone() };
            }
        }
        self.survey.lifetimes.extend(lifetimes.into_values());
        Ok(())
    }

    fn add(&mut self, step: StepReport, mut after: Vec<usize>, is_sized: bool) {
        after.sort_unstable();
        after.dedup();
        self.survey.steps.push(PlannedStep { step, after, runs: 1, is_sized });
    }

    /// The outputs of a subgraph, and the positions of its steps.
    fn inner(&mut self, program: &Program, inputs: &[Known]) -> Result<(Vec<Known>, Range<usize>)> {
        let first = self.survey.steps.len();
        program.walk(inputs, self.survey, true).map(|outputs| (outputs, first..self.survey.steps.len()))
    }

    fn repeat(&mut self, steps: Range<usize>, times: u64) {
        self.survey.steps[steps].iter_mut().for_each(|step| step.runs = step.runs.saturating_mul(times));
    }

    fn call(&mut self, call: &Call) -> Result<()> {
        let mut inputs: Vec<_> = call.inputs.iter().map(|&source| self.get(source)).collect();
        let mut results = match &call.callee {
            Callee::If(branches) => {
                let mut both = [self.inner(&branches[0], &inputs[1..])?, self.inner(&branches[1], &inputs[1..])?];
                let cost = |planned: &PlannedStep| {
                    (planned.step.multiply_adds as f64 + planned.step.bytes as f64) * planned.runs as f64
                };
                both.sort_by_key(|(_, steps)| self.survey.steps[steps.clone()].iter().map(cost).sum::<f64>() as u64);
                let [(cheaper, skipped), (mut results, _)] = both;
                self.repeat(skipped, 0);
                results.iter_mut().zip(cheaper).for_each(|(result, other)| result.writers.extend(other.writers));
                results
            }
            Callee::Loop { body, carried, .. } => {
                (inputs[0].form, inputs[1].form) = (None, None);
                let (mut results, steps) = self.inner(body, &inputs)?;
                let count = call.trip_count(self.program, &self.bindings);
                self.repeat(steps, count.unwrap_or(1) as u64);
                results.drain(..results.len().min(1));
                for stacked in results.iter_mut().skip(*carried) {
                    stacked.form = stacked
                        .form
                        .take()
                        .zip(count)
                        .map(|((dtype, shape), count)| (dtype, [&[count], &shape[..]].concat().into()));
                }
                results
            }
            Callee::Move => inputs,
            _ => {
                let form =
                    |ty: &Type| ty.tensor().and_then(|(dtype, dims)| Ok((dtype, self.bindings.shape(dims)?))).ok();
                let writers = vec![self.survey.steps.len()];
                let results: Vec<_> =
                    call.outputs.iter().map(|(_, ty)| Known { form: form(ty), writers: writers.clone() }).collect();
                if let Some(step) = call.report() {
                    let is_sized = results.iter().all(|result| result.form.is_some());
                    self.add(step, inputs.into_iter().flat_map(|input| input.writers).collect(), is_sized);
                }
                results
            }
        };
        for ((slot, ty), result) in call.outputs.iter().zip(&mut results) {
            // A size that the two branches give differently is that of the one which is counted.
            _ = self.learn(result, ty);
            self.slots[*slot] = std::mem::take(result);
        }
        Ok(())
    }
}
