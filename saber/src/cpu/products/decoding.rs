//! Attention for a few queries, as in decoding. Keys and values are read where they lie, as packing them would take
//! longer than the arithmetic.
//!
//! The keys are cut into parts, so that threads can share even one head. Each part has a softmax of its own, and the
//! parts are weighed against each other at the end.

use std::ops::Range;

use super::matmul::left_rows;
use crate::cpu::Team;
use crate::cpu::maps::Epilogue;
use crate::cpu::problem::{Memory, OwnScratch, Problem, Routine, Split};
use crate::cpu::rows::{Rows, columns};
use crate::cpu::rowwise::{exponentials_below, peak};
use crate::cpu::vector::*;
use crate::{Expr, Geometry, Result, Shape};

/// With more queries for one matrix of keys, packing that pays.
const MOST_QUERIES: usize = 8;
/// The keys of a part. They and their values stay in the first-level cache from one query to the next.
const PART: usize = 64;
/// Vectors of a result that are summed in one pass over the values.
const CHAINS: usize = 4;

/// The keys or the values.
struct Side {
    /// The first row for each head.
    heads: Rows,
    stride: isize,
    length: usize,
}

impl Side {
    /// `rows` has a contiguous row for each key.
    fn new(rows: &Geometry, batch: &[usize]) -> Result<Self> {
        let matrix = rows.rank() - 2;
        let heads = Rows::over(&rows.broadcast(&[batch, &rows.shape[matrix..]].concat())?, 0..batch.len());
        Ok(Self { heads, stride: rows.strides[matrix], length: rows.shape[matrix + 1] })
    }

    /// Prefetches a row of the matrix at `start`.
    #[inline(always)]
    fn fetch<S: Lanes>(&self, simd: S, start: *const f32, row: usize) {
        for at in (0..self.length).step_by(MOST_LANES) {
            simd.prefetch(start.wrapping_offset(row as isize * self.stride).wrapping_add(at).cast());
        }
    }

    /// How many heads in a row share their matrix.
    fn sharers(&self, heads: usize) -> usize {
        if self.heads.stride() == 0 { self.heads.locate(0).1.min(heads) } else { 1 }
    }
}

struct Decoding {
    isa: Isa,
    queries: Rows,
    sides: [Side; 2],
    scores: Epilogue,
    zero_nan: bool,
    result: Rows,
    /// The queries of one head, and of a group of heads with the same keys.
    rows: [usize; 2],
    groups: usize,
    keys: usize,
    scratch: OwnScratch,
    /// The place of what each part gives for each query: a row of sums, its largest score, and its total weight.
    partial: usize,
    /// Over the groups of each part in turn, which is the order of a cache in memory; and over the queries.
    splits: [Split; 2],
}

/// The routine, if the problem is one for it.
pub(super) fn bind(problem: &mut Problem, scores: &Expr, zero_nan: bool) -> Result<Option<Box<dyn Routine>>> {
    let (result, rank) = (problem.result.clone(), problem.result.rank());
    let (batch, swapped) = (&result.shape[..rank - 2], problem.operands[1].rank() - 2);
    let lying = [problem.operands[1].permuted((0..swapped).chain([swapped + 1, swapped])), problem.operands[2].clone()];
    let (sides, heads) = ([Side::new(&lying[0], batch)?, Side::new(&lying[1], batch)?], batch.iter().product());
    let rows = [1, sides[0].sharers(heads)].map(|heads| heads * result.shape[rank - 2]);
    if rows[1] > MOST_QUERIES || lying.iter().any(|rows| columns(rows).1 != 1) {
        return Ok(None);
    }
    let (keys, queries, lanes) = (lying[0].shape[swapped], heads * rows[0], problem.isa.lanes());
    let (parts, groups, width) = (keys.div_ceil(PART), queries / rows[1], sides[1].length);
    let cycles = (queries * keys).saturating_mul((sides[0].length + width) / lanes + 4);
    let shape = [&result.shape[..rank - 1], &[keys]].concat();
    Ok(Some(Box::new(Decoding {
        isa: problem.isa,
        queries: left_rows(&problem.operands[0], &result)?,
        sides,
        scores: Epilogue::new(problem, scores, 3, (&shape, &(0..rank).collect::<Shape>()), false)?,
        zero_nan,
        result: Rows::of(&result),
        rows,
        groups,
        keys,
        scratch: problem.reserve_each(MOST_QUERIES * PART)?,
        partial: problem.reserve(&[parts, queries, width + 2])?,
        splits: [
            Split::new(parts * groups, cycles, problem.threads),
            Split::new(queries, queries * parts * (10 + width / lanes), problem.threads),
        ],
    })))
}

impl Routine for Decoding {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        self.splits[0].run(team, |units, thread| {
            // SAFETY: the caller's promise; a unit has partial results of its own, and a thread its own scores.
            units.for_each(|unit| unsafe { self.weigh(memory, unit, self.scratch.of(memory, thread)) });
        });
        self.splits[1].run(team, |queries, _| {
            // SAFETY: all parts are done, and each row of the result belongs to one task.
            dispatch!(self.isa, simd => for query in queries.clone() { unsafe { self.join(simd, memory, query) } });
        });
        Ok(())
    }
}

impl Decoding {
    /// The queries, the number of the part and its keys.
    fn unit(&self, unit: usize) -> (Range<usize>, usize, Range<usize>) {
        let (part, first) = (unit / self.groups, unit % self.groups * self.rows[1]);
        (first..first + self.rows[1], part, part * PART..self.keys.min((part + 1) * PART))
    }

    #[inline(always)]
    fn row(&self, memory: &Memory<'_>, side: usize, query: usize, key: usize) -> *const f32 {
        let Side { heads, stride, .. } = &self.sides[side];
        memory.floats(1 + side).wrapping_offset(heads.position(query / self.rows[0]) + key as isize * stride)
    }

    /// The floats from a query's partial result for one part to that for the next.
    #[inline(always)]
    fn part_stride(&self) -> usize {
        self.groups * self.rows[1] * (self.sides[1].length + 2)
    }

    #[inline(always)]
    fn partial(&self, memory: &Memory<'_>, query: usize, part: usize) -> *mut f32 {
        memory.scratch().wrapping_add(self.partial + part * self.part_stride() + query * (self.sides[1].length + 2))
    }

    unsafe fn weigh(&self, memory: &Memory<'_>, unit: usize, scores: *mut f32) {
        let ((queries, part, keys), (next_queries, _, next_keys)) = (self.unit(unit), self.unit(unit + 1));
        let ([depth, width], count) = ([0, 1].map(|side| self.sides[side].length), keys.len());
        let next = [0, 1].map(|side| self.row(memory, side, next_queries.start, next_keys.start));
        // SAFETY: the queries and the keys lie inside the operands, and the scratch has room for their scores.
        unsafe {
            dispatch!(self.isa, simd => for (i, query) in queries.clone().enumerate() {
                let left = memory.floats(0).offset(self.queries.position(query));
                let (first, stride) = (self.row(memory, 0, query, keys.start), self.sides[0].stride);
                for key in (0..count).step_by(simd.lanes()) {
                    // The queries take turns in fetching the rows of the next unit.
                    for row in (key + i..key + simd.lanes()).step_by(queries.len()) {
                        self.sides[0].fetch(simd, next[0], row);
                        self.sides[1].fetch(simd, next[1], row);
                    }
                    let rows = (first.offset(key as isize * stride), stride);
                    simd.store(scores.add(i * PART + key), dots(simd, (left, depth), rows, count - key));
                }
            });
            self.scores.finish(memory, (scores, PART), queries.clone(), keys.clone());
            dispatch!(self.isa, simd => for (i, query) in queries.clone().enumerate() {
                let (weights, to) = (scores.add(i * PART), self.partial(memory, query, part));
                let largest = peak(simd, weights, count);
                *to.add(width) = largest;
                // A part that is wholly masked weighs nothing.
                *to.add(width + 1) = exponentials_below(simd, (weights, weights), count, largest.max(f32::MIN));
                let values = (self.row(memory, 1, query, keys.start), self.sides[1].stride);
                mix(simd, values, count, (to, width), #[inline(always)] |key| *weights.add(key));
            });
        }
    }

    #[inline(always)]
    unsafe fn join<S: Lanes>(&self, simd: S, memory: &Memory<'_>, query: usize) {
        let (parts, width) = (self.keys.div_ceil(PART), self.sides[1].length);
        let [largest, total] =
            [0, 1].map(|i| move |part: usize| self.partial(memory, query, part).wrapping_add(width + i));
        // SAFETY: the query's partial results are all written, and are this task's alone.
        unsafe {
            let (overall, mut sum) = ((0..parts).map(|part| *largest(part)).fold(f32::NEG_INFINITY, f32::max), 0.0);
            for part in 0..parts {
                // From here on it is the part's weight.
                *largest(part) = (*largest(part) - overall).exp();
                sum += *largest(part) * *total(part);
            }
            let to = memory.output().offset(self.result.position(query));
            if self.zero_nan && sum.is_nan() {
                return to.write_bytes(0, width);
            }
            let sums = (self.partial(memory, query, 0).cast_const(), self.part_stride() as isize);
            mix(
                simd,
                sums,
                parts,
                (to, width),
                #[inline(always)]
                |part| *largest(part) / sum,
            );
        }
    }
}

/// In each lane, the product of `left` with one of `count` rows. The last row fills the lanes beyond.
#[inline(always)]
unsafe fn dots<S: Lanes>(
    simd: S,
    (left, depth): (*const f32, usize),
    (rows, stride): (*const f32, isize),
    count: usize,
) -> Vector<S> {
    let mut sums = [simd.splat(0.0); MOST_LANES];
    // SAFETY: the caller's promise.
    for_each_vector!(S::LANES, depth, |at, lanes| unsafe {
        let (left, mut row) = (simd.load_first(left.add(at), lanes), rows.add(at));
        for (i, sum) in sums[..S::LANES].iter_mut().enumerate() {
            *sum = left.mul_add(simd.load_first(row, lanes), *sum);
            row = row.offset(if i + 1 < count { stride } else { 0 });
        }
    });
    // Each round halves the vectors, and the lanes that each row has in them.
    for round in 1..=S::LANES.ilog2() {
        for i in 0..S::LANES >> round {
            let (low, high) = sums[i].interleave(sums[i + (S::LANES >> round)]);
            sums[i] = low + high;
        }
    }
    sums[0]
}

/// Writes the weighted sum of `count` rows of `width`.
#[inline(always)]
unsafe fn mix<S: Lanes>(
    simd: S,
    (rows, stride): (*const f32, isize),
    count: usize,
    (to, width): (*mut f32, usize),
    weight: impl Fn(usize) -> f32,
) {
    for left in (0..width).step_by(CHAINS * S::LANES) {
        let counts: [usize; CHAINS] = std::array::from_fn(|i| width.saturating_sub(left + i * S::LANES));
        let mut sums = [simd.splat(0.0); CHAINS];
        for row in 0..count {
            let (from, weight) =
                (rows.wrapping_offset(row as isize * stride).wrapping_add(left), simd.splat(weight(row)));
            for i in 0..CHAINS {
                // SAFETY: the caller's promise.
                sums[i] =
                    unsafe { simd.load_first(from.wrapping_add(i * S::LANES), counts[i]) }.mul_add(weight, sums[i]);
            }
        }
        for i in 0..CHAINS {
            // SAFETY: the caller's promise.
            unsafe { simd.store_first(to.wrapping_add(left + i * S::LANES), counts[i], sums[i]) };
        }
    }
}
