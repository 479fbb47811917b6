//! Turns a compiler's drafts into a program: builds its kernels and reads its constants.

use std::ops::Range;
use std::sync::Arc;

use parser::Weight;
use saber::cpu::{Isa, Kernel, WeightSource, WeightStore};
use saber::{Array, Datum, Result};

use super::compile::{Compiler, Draft};
use super::{Program, Segment, Source, Stage};
use crate::graph::Kernels;

impl Compiler<'_> {
    /// Builds the kernels and reads the other constants, on all threads.
    pub(super) fn finish(self, outputs: Vec<Source>) -> Result<Program> {
        let Self { graph, machine, buffers, stages, requests, weights, slots, .. } = self;
        let weight_bytes = bytes_of(&weights);
        machine.check_memory(weight_bytes)?;
        let mut requests: Vec<_> = requests.into_iter().collect();
        requests.sort_unstable_by_key(|&(_, number)| number);
        let isa = if let Kernels::Tuned(isa) = machine.kernels { isa } else { Isa::detect() };
        let packed = requests.iter().filter_map(|(request, _)| request.weights.map(|constant| &weights[constant]));
        let store = WeightStore::new(bytes_of(packed))?;
        let kernels = machine.team.try_map(&requests, |(request, _)| {
            let weights = request.weights.map(|constant| Unread(&weights[constant]));
            Kernel::new(
                &request.primitive,
                &request.operands,
                weights.as_ref().map(|weight| (weight as &dyn WeightSource, &store)),
                isa,
            )
            .map(Arc::new)
        })?;
        let buffers: Vec<_> = buffers.into_iter().map(|(buffer, _)| buffer).collect();
        let stages: Vec<_> = stages
            .into_iter()
            .map(|draft| match draft {
                Draft::Segment(steps, checks) => Stage::Segment(Segment::new(steps, checks, &buffers, &kernels)),
                Draft::Call(call) => Stage::Call(call),
            })
            .collect();

        let mut read: Vec<_> = weights.iter().map(|_| None).collect();
        let sources = stages.iter().flat_map(|stage| match stage {
            Stage::Segment(segment) => segment.sources(),
            Stage::Call(call) => call.inputs.clone(),
        });
        for source in sources.chain(outputs.iter().copied()) {
            if let Source::Constant(constant) = source {
                read[constant] = Some(&weights[constant]);
            }
        }
        let constants = machine
            .team
            .try_map(&read, |weight| weight.map_or(Ok(Datum::Absent), |weight| weight.load().map(Datum::from)))?;
        let inputs = graph.inputs.iter().map(|&input| graph.type_of(input).clone()).collect();
        Ok(Program {
            machine: machine.clone(),
            inputs,
            stages,
            outputs,
            constants,
            slots,
            symbols: graph.symbols,
            weight_bytes,
        })
    }
}

fn bytes_of<'a>(weights: impl IntoIterator<Item = &'a Weight>) -> usize {
    weights.into_iter().map(|weight| weight.count() * weight.dtype().size()).fold(0, usize::saturating_add)
}

struct Unread<'a>(&'a Weight);

impl WeightSource for Unread<'_> {
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn slab_axis(&self) -> Option<usize> {
        self.0.slab_axis()
    }

    fn read(&self, slab: Option<Range<usize>>) -> Result<Array> {
        slab.map_or_else(|| self.0.load(), |range| self.0.load_slab(range))
    }
}
