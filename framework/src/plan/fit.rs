//! Fits the kernels of a segment on the host to one set of sizes.
//!
//! A decoder changes a few sizes at each token. So steps are fitted in groups that no chain can leave, and a group
//! whose sizes are as they were is taken over from the binding before.

use std::ops::Range;
use std::sync::Arc;

use saber::cpu::chain::{self, Link, Plan};
use saber::cpu::{self, Job};
use saber::{Context, DataType, Result, Shape};
use smallvec::SmallVec;

use super::bind_host::{BoundStep, HostSegment, Step};
use super::layout::Layout;
use super::segment::{Listed, Task};
use crate::graph::Bindings;

/// One step or a chain of them, ready to run wherever its values are placed.
pub(crate) struct Work {
    pub(crate) action: Action,
    pub(crate) origin: Arc<str>,
    /// The positions of its steps in the segment, and among those that are fitted.
    pub(crate) numbers: SmallVec<[usize; 2]>,
    pub(super) parts: Range<usize>,
    bands: usize,
    /// Of the buffer that it writes.
    pub(super) shape: Shape,
}

pub(crate) enum Action {
    Write(DataType, Listed),
    Kernel(cpu::Step),
    /// A chain that was planned for more images than none.
    Nothing,
}

/// Which steps may form chains.
#[derive(Clone, Copy)]
pub(super) enum Chains<'a> {
    None,
    Any,
    /// Those that hold for smaller sizes too. A chain does for fewer images, but not for smaller ones.
    OfFixedImages,
    /// Those of these steps.
    Like(&'a [BoundStep]),
}

pub(super) struct Fitter<'a> {
    pub segment: &'a HostSegment,
    pub steps: &'a [&'a Step],
    /// For each buffer, the last step that touches it.
    pub last_use: &'a [usize],
    pub bindings: &'a Bindings,
    pub threads: usize,
    pub chains: Chains<'a>,
}

/// The work among `bound` that covers a group of steps.
fn covering<'a>(bound: &'a [BoundStep], group: &Range<usize>) -> impl Iterator<Item = &'a Arc<Work>> {
    let [first, end] = [group.start, group.end].map(|step| bound.partition_point(|own| own.work.parts.start < step));
    bound[first..end].iter().map(|step| &step.work)
}

impl Fitter<'_> {
    /// `earlier` has the same steps, as they were bound to other sizes.
    pub fn fit(&self, earlier: Option<(&Bindings, &[BoundStep])>) -> Result<Vec<Arc<Work>>> {
        let mut writers = vec![(0, 0); self.segment.buffers.len()];
        for (position, step) in self.steps.iter().enumerate() {
            writers[step.output.buffer] = (writers[step.output.buffer].0 + 1, position);
        }
        let only_writer = |buffer: usize| (writers[buffer].0 == 1).then_some(writers[buffer].1);
        let can_link =
            |step: &Step| matches!(&step.task, Task::Kernel(kernel) if chain::can_link(kernel, step.output.dims.len()));
        let (mut all, mut group) = (Vec::with_capacity(self.steps.len()), 0..0);
        // Batches that are equal at the largest sizes need not be at smaller ones.
        let keep_pace =
            |a: &Step, b: &Step| !matches!(self.chains, Chains::OfFixedImages) || a.output.dims[0] == b.output.dims[0];
        let may_follow =
            |a: &&Step, b: &&Step| can_link(a) && can_link(b) && self.is_private(a, &only_writer) && keep_pace(a, b);
        for steps in self.steps.chunk_by(may_follow) {
            group = group.end..group.end + steps.len();
            let is_unchanged = |old: &Bindings| {
                steps.iter().flat_map(|step| &step.symbols).all(|&symbol| old.get(symbol) == self.bindings.get(symbol))
            };
            match earlier.filter(|(old, _)| is_unchanged(old)) {
                Some((_, bound)) => all.extend(covering(bound, &group).cloned()),
                None => self.fit_group(&group, &only_writer, &mut all)?,
            }
        }
        Ok(all)
    }

    fn fit_group(
        &self,
        group: &Range<usize>,
        only_writer: &dyn Fn(usize) -> Option<usize>,
        all: &mut Vec<Arc<Work>>,
    ) -> Result<()> {
        let steps = &self.steps[group.clone()];
        let link = |step: &&Step| self.link(step, group.start, only_writer).within(|| &step.origin);
        let links = steps.iter().map(link).collect::<Result<Vec<_>>>()?;
        let plans = match self.chains {
            Chains::Like(bound) => {
                let plan = |work: &Arc<Work>| Plan {
                    links: work.parts.start - group.start..work.parts.end - group.start,
                    bands: work.bands,
                };
                covering(bound, group).map(plan).collect()
            }
            _ => chain::plan(&links, self.threads),
        };
        for plan in plans {
            let (last, origin) = (steps[plan.links.end - 1], steps[plan.links.start].origin.clone());
            let buffer = &self.segment.buffers[last.output.buffer];
            let is_empty = || self.bindings.shape(&last.output.dims).is_ok_and(|shape| shape.contains(&0));
            let action = match &last.task {
                _ if plan.links.len() > 1 && is_empty() => Ok(Action::Nothing),
                Task::Table(table) => table.evaluate(self.bindings).map(|table| Action::Write(buffer.dtype, table)),
                Task::Kernel(_) => plan.bind(&links, self.threads).map(Action::Kernel),
            };
            let (action, shape) = (action.within(|| &origin)?, self.bindings.shape(&buffer.dims).within(|| &origin)?);
            let parts = group.start + plan.links.start..group.start + plan.links.end;
            let numbers = steps[plan.links].iter().map(|step| step.number).collect();
            all.push(Arc::new(Work { action, origin, numbers, parts, bands: plan.bands, shape }));
        }
        Ok(())
    }

    /// Whether a step's result may stay inside a chain.
    fn is_private(&self, step: &Step, only_writer: &dyn Fn(usize) -> Option<usize>) -> bool {
        let has_fixed_images = |layout: &Layout| layout.dims.iter().skip(1).all(|dim| dim.known().is_some());
        let may_chain = match self.chains {
            Chains::None => false,
            Chains::Any | Chains::Like(_) => true,
            Chains::OfFixedImages => step.inputs.iter().chain([&step.output]).all(has_fixed_images),
        };
        let written = step.output.buffer;
        may_chain && self.segment.buffers[written].home.is_none() && only_writer(written).is_some()
    }

    /// The job of a step that has a kernel. Positions count from the step `first`.
    fn link(&self, step: &Step, first: usize, only_writer: &dyn Fn(usize) -> Option<usize>) -> Result<Option<Link>> {
        let Task::Kernel(kernel) = &step.task else { return Ok(None) };
        let operands = step.inputs.iter().map(|input| input.bind(self.bindings)).collect::<Result<_>>()?;
        Ok(Some(Link {
            job: Job::new(kernel.clone(), operands, step.output.bind(self.bindings)?)?,
            sources: step.inputs.iter().map(|input| only_writer(input.buffer)?.checked_sub(first)).collect(),
            last_reader: if self.is_private(step, only_writer) {
                self.last_use[step.output.buffer] - first
            } else {
                usize::MAX
            },
        }))
    }
}
