//! Chooses the chains, and their bands, by an estimate of cycles from shapes, cache sizes and threads.

use std::ops::Range;

use super::link::{Link, rows_of_each};
use crate::cpu::problem::Split;
use crate::cpu::products::winograd;
use crate::cpu::{MOST_OPERANDS, depthwise};
use crate::{Primitive, Term};

/// Longer chains gain little, and take longer to plan.
const MOST_LINKS: usize = 8;
/// Once bands fit a core's cache, and cost this much more than fewer did, no more are tried.
const HOPELESS: f64 = 1.1;
/// The shared cache that a prediction can count on.
const SHARED_CACHE_BYTES: f64 = 12e6;
/// The bytes that a core moves in a cycle, from the shared cache and from memory.
const SHARED_CACHE_RATE: f64 = 16.0;
const MEMORY_RATE: f64 = 6.0;
/// The cycles lost when threads meet, with the lines that then change cores; and those of starting a routine.
const MEETING_CYCLES: f64 = 14000.0;
const START_CYCLES: f64 = 600.0;

/// Links that run as one step.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Their positions.
    pub links: Range<usize>,
    /// How many bands each image is cut into, if there are several links.
    pub bands: usize,
}

/// Cuts a list of links, with `None` for other work, into the steps that are expected to take the least time.
pub fn plan(links: &[Option<Link>], threads: usize) -> Vec<Plan> {
    let image_links: Vec<_> = links.iter().map(|link| link.as_ref().filter(|link| link.is_per_image())).collect();
    // For each number of links, the cycles of the best way to run that many, and its last step.
    let mut best = vec![(0.0, Plan { links: 0..0, bands: 1 })];
    for end in 1..=links.len() {
        let alone = image_links[end - 1].map_or(0.0, |link| Machine::of(link, threads).alone(link));
        let (mut choice, mut chain) = ((best[end - 1].0 + alone, Plan { links: end - 1..end, bands: 1 }), Vec::new());
        for (first, link) in
            (end.saturating_sub(MOST_LINKS)..end).rev().map_while(|first| Some((first, image_links[first]?)))
        {
            chain.insert(0, link);
            if chain.len() > 1 && chain.iter().map(|link| link.job.operands.len()).sum::<usize>() <= MOST_OPERANDS {
                let (machine, height) = (Machine::of(link, threads), chain[chain.len() - 1].job.result.shape[2]);
                let costs = band_counts(height, threads)
                    .map_while(|bands| Some((bands, machine.chained(&chain, first, bands)?)));
                let mut least = f64::INFINITY;
                for (bands, (cycles, fits_cache)) in costs {
                    if best[first].0 + cycles < choice.0 && has_whole_edges(&chain, first, bands) {
                        choice = (best[first].0 + cycles, Plan { links: first..end, bands });
                    }
                    least = least.min(cycles);
                    if fits_cache && cycles > HOPELESS * least {
                        break;
                    }
                }
            }
        }
        best.push(choice);
    }
    let last_steps = std::iter::successors(best.last(), |(_, plan)| best.get(plan.links.start))
        .take_while(|(_, plan)| !plan.links.is_empty());
    let mut plans: Vec<_> = last_steps.map(|(_, plan)| plan.clone()).collect();
    plans.reverse();
    plans
}

/// Whether the first and the last band read some rows of each operand. A window may lie wholly in the padding.
fn has_whole_edges(chain: &[&Link], first: usize, bands: usize) -> bool {
    let split = Split::exactly(chain[chain.len() - 1].job.result.shape[2], bands);
    [0, bands - 1].into_iter().all(|band| rows_of_each(chain, first, split.range(band)).is_some())
}

/// One band, then ever more, in multiples of the threads.
fn band_counts(height: usize, threads: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |&bands: &usize| Some((bands + bands.div_ceil(2)).next_multiple_of(threads)))
        .take_while(move |&bands| bands <= height)
}

/// An operand or the result of a link, with the bytes of all of it and of one task's part.
struct Flow {
    is_written: bool,
    is_inside: bool,
    whole: f64,
    band: f64,
}

struct Machine {
    threads: usize,
    /// The part of a core's own cache that values can fill, beside weights and what streams through.
    own_cache_bytes: f64,
}

impl Machine {
    fn of(link: &Link, threads: usize) -> Self {
        let isa = link.job.kernel.isa;
        Self { threads, own_cache_bytes: 0.6 * isa.cache_bytes() as f64 }
    }

    /// The cycles of moving a byte, where each thread works on `bytes`.
    fn byte_cycles(&self, bytes: f64) -> f64 {
        match bytes {
            _ if bytes <= self.own_cache_bytes => 0.0,
            _ if bytes * self.threads as f64 <= SHARED_CACHE_BYTES => 1.0 / SHARED_CACHE_RATE,
            _ => 1.0 / MEMORY_RATE,
        }
    }

    /// The cycles on one core of some rows of some images of the result, beside `traffic` cycles of moving values.
    fn cycles(&self, link: &Link, images: usize, rows: usize, traffic: f64) -> f64 {
        let (job, primitive) = (&link.job, &link.job.kernel.primitive);
        let shape = [images, job.result.shape[1], rows, job.result.shape[3]];
        let vectors = (images * rows * shape[3] * shape[1].div_ceil(job.kernel.isa.lanes())) as f64;
        let expr = if let Primitive::Map(expr) = primitive { Some(expr) } else { primitive.epilogue() };
        let functions =
            expr.map_or(0, |expr| expr.terms().iter().filter(|term| matches!(term.0, Term::Unary(..))).count());
        let (work, weights) = match (primitive, &job.kernel.weights) {
            (Primitive::Conv { window, groups, .. }, Some(weights)) => {
                let depth = weights.shape[1..].iter().product::<usize>() as f64;
                let is_depthwise = depthwise::applies(primitive, (&weights.shape, job.dtype(1)), job.kernel.isa);
                let gain = if job.kernel.multiplies_codes() { job.kernel.isa.gain_of_codes() } else { 1.0 };
                let direct = vectors * if is_depthwise { depth } else { depth / 2.0 / gain };
                let transformed =
                    winograd::choose(job.kernel.isa, window, *groups, weights, &shape).map(|choice| choice.cycles);
                (transformed.unwrap_or(direct), weights.bytes())
            }
            (Primitive::Pool { window, .. }, _) => (vectors * window.kernel.iter().product::<usize>() as f64, 0),
            (Primitive::Reduce { .. }, _) => (vectors * (job.operands[0].count() / job.result.count()) as f64 / 2.0, 0),
            _ => (0.0, 0),
        };
        let (arithmetic, traffic) =
            (work + vectors * (1 + 5 * functions) as f64, traffic + weights as f64 / SHARED_CACHE_RATE);
        // The two overlap, but never wholly.
        arithmetic.max(traffic) + 0.3 * arithmetic.min(traffic) + START_CYCLES
    }

    /// The bytes of all images of the result, and of each operand that is not packed.
    fn bytes(link: &Link) -> impl Iterator<Item = (Option<usize>, f64)> {
        let operands =
            link.job.operands.iter().enumerate().filter(|(operand, _)| !link.job.kernel.has_packed(*operand));
        let all = operands.map(|(operand, geometry)| (Some(operand), geometry)).chain([(None, &link.job.result)]);
        all.map(|(operand, geometry)| {
            let dtype = operand.map_or(link.job.kernel.result_type, |operand| link.job.dtype(operand));
            (operand, dtype.bytes_of(&geometry.shape) as f64)
        })
    }

    fn meeting(&self) -> f64 {
        if self.threads > 1 { MEETING_CYCLES } else { 0.0 }
    }

    fn alone(&self, link: &Link) -> f64 {
        let (shape, threads) = (&link.job.result.shape, self.threads as f64);
        let bytes: f64 = Self::bytes(link).map(|(_, bytes)| bytes).sum();
        let cycles = |each: f64| self.cycles(link, shape[0], shape[2], bytes * self.byte_cycles(each));
        (cycles(bytes / threads) / threads + self.meeting()).min(cycles(bytes))
    }

    /// The cycles, and whether what a band keeps stays in the core's own cache.
    fn chained(&self, chain: &[&Link], first: usize, bands: usize) -> Option<(f64, bool)> {
        let shape = &chain[chain.len() - 1].job.result.shape;
        let (images, split) = (shape[0], Split::exactly(shape[2], bands));
        // The middle needs the most rows.
        let middle = split.range(bands / 2).start.min(shape[2] - shape[2].div_ceil(bands));
        let rows = rows_of_each(chain, first, middle..middle + shape[2].div_ceil(bands))?;
        let flows = |number: usize| {
            let (link, rows) = (chain[number], &rows[number]);
            Self::bytes(link).map(move |(operand, whole)| {
                let (read, height) = operand.map_or((rows.len(), link.job.result.shape[2]), |i| {
                    (link.rows_read(i, rows).len(), link.height(i))
                });
                let is_inside = operand.map_or(number + 1 < chain.len(), |i| link.inner_source(i, first).is_some());
                Flow {
                    is_written: operand.is_none(),
                    is_inside,
                    whole,
                    band: whole * read as f64 / (height * images) as f64,
                }
            })
        };
        let all = || (0..chain.len()).flat_map(flows);
        let inside =
            self.byte_cycles(all().filter(|flow| flow.is_inside && flow.is_written).map(|flow| flow.band).sum());
        let outside = self.byte_cycles(
            all().filter(|flow| !flow.is_inside).map(|flow| flow.whole).sum::<f64>() / self.threads as f64,
        );
        let link_cycles = |number: usize| {
            let traffic = flows(number).map(|flow| flow.band * if flow.is_inside { inside } else { outside }).sum();
            self.cycles(chain[number], 1, rows[number].len(), traffic)
        };
        let tasks = images * bands;
        let cycles = tasks.div_ceil(self.threads) as f64 * (0..chain.len()).map(link_cycles).sum::<f64>();
        Some((cycles + if tasks > 1 { self.meeting() } else { 0.0 }, inside == 0.0))
    }
}
