//! Chains of image layers, run band by band.
//!
//! A task takes a few rows of one image through every layer of a chain, and keeps what lies between the layers in its
//! own scratch. That stays in the core's cache, and no thread waits for another. Rows that two bands both need are
//! computed twice; the cost model weighs the one against the other.

mod cost;
mod link;

use std::ops::Range;
use std::sync::Arc;

pub use cost::{Plan, plan};
pub use link::{Link, can_link};

use super::problem::{Memory, OwnScratch, Routine, Split};
use super::rows::memory_order;
use super::step::Operands;
use super::vector::MOST_LANES;
use super::{Job, Kernel, Step, Team};
use crate::{Geometry, Result, element_count, error};

/// Where an operand of a link is.
#[derive(Clone, Copy)]
enum Source {
    /// The step's operand of this number, with the bytes from one image to the next.
    Outside(usize, isize),
    Scratch,
}

struct Chain {
    /// For each band, a routine for each link.
    bands: Vec<Vec<Box<dyn Routine>>>,
    sources: Vec<Vec<Source>>,
    images: usize,
    image_bytes: isize,
    /// The floats at the start of a thread's scratch that hold results.
    results: usize,
    scratch: OwnScratch,
}

impl Plan {
    /// One step for the plan's links, out of all the `links` that it was made from. Its operands are those of the
    /// links, in order, less the ones that an earlier link of the plan gives.
    pub fn bind(&self, links: &[Option<Link>], threads: usize) -> Result<Step> {
        let broken = || error!(Shape, "the links do not form a chain");
        let chain: Vec<_> = links
            .get(self.links.clone())
            .and_then(|links| links.iter().map(Option::as_ref).collect())
            .ok_or_else(broken)?;
        let (first, last) = (self.links.start, &chain.last().ok_or_else(broken)?.job);
        if chain.len() == 1 {
            return last.clone().bind(threads);
        }
        chain.iter().all(|link| link.is_per_image()).then_some(()).ok_or_else(broken)?;
        let split = Split::exactly(last.result.shape[2], self.bands);
        let rows = (0..split.tasks)
            .map(|band| link::rows_of_each(&chain, first, split.range(band)))
            .collect::<Option<Vec<_>>>()
            .ok_or_else(broken)?;

        let (mut operands, mut sources, mut places, mut results) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (number, Link { job, .. }) in chain.iter().enumerate() {
            let source = |operand: usize| {
                if chain[number].inner_source(operand, first).is_some() {
                    return Ok(Source::Scratch);
                }
                operands.push(job.extent(operand)?);
                Ok(Source::Outside(
                    operands.len() - 1,
                    chain[number].image_stride(operand) * job.dtype(operand).size() as isize,
                ))
            };
            sources.push((0..job.operands.len()).map(source).collect::<Result<_>>()?);
            places.push(results);
            let tallest =
                rows.iter().map(|rows| rows[number].len()).max().filter(|_| number + 1 < chain.len()).unwrap_or(0);
            let bytes = job.kernel.result_type.bytes_of(&[job.result.shape[1], tallest, job.result.shape[3]]);
            results += bytes.div_ceil(size_of::<f32>()).next_multiple_of(MOST_LANES);
        }

        let mut scratch = 0;
        let mut bind_band = |rows: &Vec<Range<usize>>| {
            let kept = |number: usize| {
                let whole = &chain[number].job.result;
                let shape = [1, whole.shape[1], rows[number].len(), whole.shape[3]];
                let offset = places[number] * (size_of::<f32>() / chain[number].job.kernel.result_type.size());
                Geometry { offset, ..Geometry::nested(&shape, &memory_order(whole)) }
            };
            let bind_link = |(number, link): (usize, &&Link)| {
                let operand = |operand: usize| {
                    let read = link.rows_read(operand, &rows[number]);
                    match link.inner_source(operand, first) {
                        Some(source) => kept(source).narrowed(2, read.start - rows[source].start, read.len()),
                        None => link.band_of(operand, read),
                    }
                };
                let is_last = number + 1 == chain.len();
                let result = if is_last {
                    last.result.clone().narrowed(0, 0, 1).narrowed(2, rows[number].start, rows[number].len())
                } else {
                    kept(number)
                };
                let kernel = Kernel { primitive: link.primitive_for(&rows[number]), ..Kernel::clone(&link.job.kernel) };
                let (routine, floats) =
                    Job::new(Arc::new(kernel), (0..link.job.operands.len()).map(operand).collect(), result)?
                        .routine(1)?;
                scratch = floats.max(scratch);
                Ok(routine)
            };
            chain.iter().enumerate().map(bind_link).collect::<Result<Vec<_>>>()
        };
        let bands = rows.iter().map(&mut bind_band).collect::<Result<_>>()?;
        let (images, image_bytes) =
            (last.result.shape[0], last.result.strides[0] * last.kernel.result_type.size() as isize);
        let scratch = OwnScratch::new(0, results + scratch);
        Ok(Step {
            routine: Box::new(Chain { bands, sources, images, image_bytes, results, scratch }),
            operands,
            result: last.result_extent()?,
            scratch_floats: element_count(&[threads, scratch.pitch])?,
            threads,
            jobs: chain.iter().map(|link| link.job.clone()).collect(),
        })
    }
}

impl Chain {
    unsafe fn band(&self, memory: &Memory<'_>, image: isize, band: usize, own: *mut f32) -> Result<()> {
        for (number, (routine, sources)) in self.bands[band].iter().zip(&self.sources).enumerate() {
            let pointer = |source: &Source| match *source {
                Source::Outside(operand, stride) => memory.operands[operand].wrapping_offset(image * stride),
                Source::Scratch => own.cast_const().cast(),
            };
            let operands: Operands = sources.iter().map(pointer).collect();
            let is_last = number + 1 == self.sources.len();
            let result = if is_last { memory.result.wrapping_offset(image * self.image_bytes) } else { own.cast() };
            // SAFETY: each routine was bound to parts of the step's operands and result, and of this scratch.
            unsafe {
                routine
                    .run(&Memory { operands: &operands, result, scratch: own.add(self.results) }, &Team::default())?
            };
        }
        Ok(())
    }
}

impl Routine for Chain {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (bands, tasks) = (self.bands.len(), self.images * self.bands.len());
        // SAFETY: the caller's promise; a band of an image belongs to one task, and a thread has its own scratch.
        Split::exactly(tasks, tasks).try_run(team, |Range { start: task, .. }, thread| unsafe {
            self.band(memory, (task / bands) as isize, task % bands, self.scratch.of(memory, thread))
        })
    }
}
