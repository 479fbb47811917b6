//! Softmax and norm: the kernels that read a row several times.

use super::Team;
use super::maps::Epilogue;
use super::problem::{Memory, Problem, Routine, Split, pieces};
use super::reduce::fold_row;
use super::rows::Rows;
use super::vector::*;
use crate::{Expr, Result, Shape};

/// The epilogue runs after about this many floats, while they are still in the first-level cache.
const BAND_FLOATS: usize = 2048;

#[derive(Clone, Copy)]
enum Function {
    Softmax,
    LogSoftmax,
    Norm { centred: bool, epsilon: f32 },
}

struct Rowwise {
    isa: Isa,
    function: Function,
    operand: Rows,
    result: usize,
    length: usize,
    epilogue: Epilogue,
    split: Split,
}

pub(super) fn bind_softmax(problem: &mut Problem, log: bool) -> Result<Box<dyn Routine>> {
    bind(problem, if log { Function::LogSoftmax } else { Function::Softmax }, &Expr::identity(problem.result_type))
}

pub(super) fn bind_norm(
    problem: &mut Problem,
    centred: bool,
    epsilon: f32,
    epilogue: &Expr,
) -> Result<Box<dyn Routine>> {
    bind(problem, Function::Norm { centred, epsilon }, epilogue)
}

fn bind(problem: &mut Problem, function: Function, epilogue: &Expr) -> Result<Box<dyn Routine>> {
    let last = problem.result.rank() - 1;
    problem.make_contiguous(0, last)?;
    let result = problem.result_rows(last)?;
    let epilogue = Epilogue::new(problem, epilogue, 1, (&result.shape, &(0..=last).collect::<Shape>()), false)?;
    let (length, rows) = (result.shape[last], result.count() / result.shape[last]);
    let split = Split::new(rows, rows.saturating_mul(60 + length / 2), problem.threads);
    Ok(Box::new(Rowwise {
        isa: problem.isa,
        function,
        operand: Rows::of(&problem.operands[0]),
        result: result.offset,
        length,
        epilogue,
        split,
    }))
}

impl Routine for Rowwise {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let (length, band) = (self.length, BAND_FLOATS.div_ceil(self.length));
        self.split.run(team, |rows, _| {
            for rows in pieces(rows, band) {
                let start = memory.output().wrapping_add(self.result + rows.start * length);
                // SAFETY: the rows lie inside the operand and the result, and belong to this task alone.
                unsafe {
                    dispatch!(self.isa, simd => for (i, position) in self.operand.positions(rows.clone()).enumerate() {
                        let (from, to) = (memory.floats(0).offset(position), start.add(i * length));
                        match self.function {
                            Function::Softmax => divide(simd, to, length, exponentials(simd, from, to, length)),
                            Function::LogSoftmax => log_softmax(simd, from, to, length),
                            Function::Norm { centred, epsilon } => norm(simd, (from, to), length, centred, epsilon),
                        }
                    });
                    self.epilogue.finish(memory, (start, length), rows, 0..length);
                }
            }
        });
        Ok(())
    }
}

/// # Safety
/// `length` floats must be readable at `from`.
#[inline(always)]
pub(super) unsafe fn peak<S: Lanes>(simd: S, from: *const f32, length: usize) -> f32 {
    // SAFETY: the caller's promise. A NaN that this loses still reaches the sum.
    unsafe {
        fold_row(
            simd,
            from,
            length,
            f32::NEG_INFINITY,
            #[inline(always)]
            |x| x,
            #[inline(always)]
            |a, b| a.max(b),
        )
    }
}

#[inline(always)]
unsafe fn sum<S: Lanes>(simd: S, from: *const f32, length: usize, map: impl Fn(Vector<S>) -> Vector<S>) -> f32 {
    // SAFETY: the caller's promise.
    unsafe {
        fold_row(
            simd,
            from,
            length,
            0.0,
            map,
            #[inline(always)]
            |a, b| a + b,
        )
    }
}

#[inline(always)]
unsafe fn map_row<S: Lanes>(
    simd: S,
    (from, to): (*const f32, *mut f32),
    length: usize,
    map: impl Fn(Vector<S>) -> Vector<S>,
) {
    // SAFETY: the caller's promise.
    for_each_vector!(S::LANES, length, |at, count| unsafe {
        simd.store_first(to.add(at), count, map(simd.load_first(from.add(at), count)))
    });
}

/// Writes `exp(x - max(x))` of a row, and gives its sum.
///
/// # Safety
/// `length` floats must be readable at `from` and writable at `to`, which may be the same.
#[inline(always)]
pub(super) unsafe fn exponentials<S: Lanes>(simd: S, from: *const f32, to: *mut f32, length: usize) -> f32 {
    // SAFETY: the caller's promise.
    unsafe { exponentials_below(simd, (from, to), length, peak(simd, from, length)) }
}

/// The same with a `peak` that no element is above.
///
/// # Safety
/// As for [`exponentials`].
#[inline(always)]
pub(super) unsafe fn exponentials_below<S: Lanes>(
    simd: S,
    (from, to): (*const f32, *mut f32),
    length: usize,
    peak: f32,
) -> f32 {
    // SAFETY: the caller's promise.
    unsafe {
        let (peak, zero) = (simd.splat(peak), simd.splat(0.0));
        let mut total = zero;
        for_each_vector!(S::LANES, length, |at, count| {
            let power = math::quick_exp(simd, simd.load_first(from.add(at), count) - peak);
            simd.store_first(to.add(at), count, power);
            total += if count < S::LANES { simd.keep_first(count, power, zero) } else { power };
        });
        total.reduce_sum()
    }
}

/// # Safety
/// `length` floats must be writable at `row`.
#[inline(always)]
pub(super) unsafe fn divide<S: Lanes>(simd: S, row: *mut f32, length: usize, divisor: f32) {
    let factor = simd.splat(1.0 / divisor);
    // SAFETY: the caller's promise.
    unsafe {
        map_row(
            simd,
            (row, row),
            length,
            #[inline(always)]
            |x| x * factor,
        )
    }
}

#[inline(always)]
unsafe fn log_softmax<S: Lanes>(simd: S, from: *const f32, to: *mut f32, length: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let peak = simd.splat(peak(simd, from, length));
        let total = simd.splat(
            sum(
                simd,
                from,
                length,
                #[inline(always)]
                |x| math::quick_exp(simd, x - peak),
            )
            .ln(),
        );
        map_row(
            simd,
            (from, to),
            length,
            #[inline(always)]
            |x| x - peak - total,
        );
    }
}

#[inline(always)]
unsafe fn norm<S: Lanes>(simd: S, (from, to): (*const f32, *mut f32), length: usize, centred: bool, epsilon: f32) {
    // SAFETY: the caller's promise.
    unsafe {
        let mean = simd.splat(if centred {
            sum(
                simd,
                from,
                length,
                #[inline(always)]
                |x| x,
            ) / length as f32
        } else {
            0.0
        });
        let variance = sum(
            simd,
            from,
            length,
            #[inline(always)]
            |x| (x - mean) * (x - mean),
        ) / length as f32;
        let factor = simd.splat(1.0 / (variance + epsilon).sqrt());
        map_row(
            simd,
            (from, to),
            length,
            #[inline(always)]
            |x| (x - mean) * factor,
        );
    }
}
