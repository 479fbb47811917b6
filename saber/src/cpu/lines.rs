//! Running results, positions of extremes, products, and the reductions of other types than `f32`: plain loops over
//! each line, which the compiler vectorizes.

use std::marker::PhantomData;

use super::Team;
use super::problem::{Memory, Problem, Routine, Split};
use super::rows::{Rows, memory_order};
use super::vector::{Isa, dispatch};
use crate::{Binary, DataType, Geometry, Reduction, Result};

/// Independent results in flight.
const CHAINS: usize = 16;
/// The most running sums that advance together. More read longer runs, and cost a short line more to set up.
const ABREAST: usize = 128;

/// An element, which is summed and multiplied in 64 bits as the plain kernel does.
trait Lane: Copy + PartialOrd + Send + Sync + 'static {
    type Wide: Copy + From<Self> + From<i8>;

    fn add(a: Self::Wide, b: Self::Wide) -> Self::Wide;
    fn multiply(a: Self::Wide, b: Self::Wide) -> Self::Wide;
    fn quotient(total: Self::Wide, divisor: usize) -> Self;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! lanes {
    ($($lane:ty),+ => $wide:ty, $add:expr, $multiply:expr) => {$(
        impl Lane for $lane {
            type Wide = $wide;

            #[inline(always)]
            fn add(a: $wide, b: $wide) -> $wide {
                $add(a, b)
            }

            #[inline(always)]
            fn multiply(a: $wide, b: $wide) -> $wide {
                $multiply(a, b)
            }

            #[inline(always)]
            fn quotient(total: $wide, divisor: usize) -> Self {
                (total / divisor as $wide) as Self
            }
        }
    )+};
}
lanes!(f32, f64 => f64, std::ops::Add::add, std::ops::Mul::mul);
lanes!(i32, i64 => i64, i64::wrapping_add, i64::wrapping_mul);

#[derive(Clone, Copy)]
enum Work {
    /// The lines are contiguous.
    Reduce(Reduction),
    /// With the steps along a line of the operand and of the result.
    RunningSum([isize; 2]),
}

struct Lines<T> {
    isa: Isa,
    work: Work,
    /// The start of each line.
    operand: Rows,
    result: Rows,
    length: usize,
    split: Split,
    lane: PhantomData<T>,
}

fn has_lanes(dtype: DataType) -> bool {
    matches!(dtype, DataType::F32 | DataType::F64 | DataType::I32 | DataType::I64)
}

pub(super) fn bind_reduce(
    problem: &mut Problem,
    reduction: Reduction,
    axes: &[usize],
) -> Result<Option<Box<dyn Routine>>> {
    // The sum for a mean of integers may pass 64 bits.
    if !has_lanes(problem.types[0]) || reduction == Reduction::Mean && problem.types[0].is_integer() {
        return Ok(None);
    }
    let mut kept = memory_order(&problem.result);
    kept.extend((0..problem.result.rank()).filter(|axis| problem.result.shape[*axis] == 1 && !axes.contains(axis)));
    if !problem.operands[0].permuted(axes.iter().copied()).is_dense() {
        problem.stage(0, &[&kept[..], axes].concat())?;
    }
    Ok(Some(bind(problem, Work::Reduce(reduction), &kept)))
}

pub(super) fn bind_cumulate(problem: &Problem, function: Binary, axis: usize) -> Option<Box<dyn Routine>> {
    let (mut others, steps) =
        (memory_order(&problem.result), [&problem.operands[0], &problem.result].map(|x| x.strides[axis]));
    others.retain(|other| *other != axis);
    (function == Binary::Add && has_lanes(problem.types[0])).then(|| bind(problem, Work::RunningSum(steps), &others))
}

/// There is a line for each index of the axes `outer`.
fn bind(problem: &Problem, work: Work, outer: &[usize]) -> Box<dyn Routine> {
    let starts = |geometry: &Geometry| Rows::over(&geometry.permuted(outer.iter().copied()), 0..outer.len());
    let (x, count) = (&problem.operands[0], outer.iter().map(|&axis| problem.result.shape[axis]).product());
    let (isa, operand, result, length) = (problem.isa, starts(x), starts(&problem.result), x.count() / count);
    let split = Split::new(count, x.count(), problem.threads);
    macro_rules! of {
        ($lane:ty) => {
            Box::new(Lines::<$lane> { isa, work, operand, result, length, split, lane: PhantomData })
        };
    }
    match problem.types[0] {
        DataType::F32 => of!(f32),
        DataType::F64 => of!(f64),
        DataType::I32 => of!(i32),
        _ => of!(i64),
    }
}

/// Joins the elements in no particular order. `start` may be joined many times.
#[inline(always)]
fn fold<T: Copy, A: Copy + From<T>>(line: &[T], start: A, join: impl Fn(A, A) -> A) -> A {
    let (whole, rest) = line.as_chunks::<CHAINS>();
    let mut totals = [start; CHAINS];
    for chunk in whole {
        for i in 0..CHAINS {
            totals[i] = join(totals[i], chunk[i].into());
        }
    }
    totals.into_iter().chain(rest.iter().map(|&x| x.into())).fold(start, join)
}

/// The largest or the smallest element, or a NaN.
#[inline(always)]
fn extreme<T: Lane>(line: &[T], largest: bool) -> T {
    match largest {
        true => fold(line, line[0], |best, x: T| if (x > best) | x.is_nan() { x } else { best }),
        false => fold(line, line[0], |best, x: T| if (x < best) | x.is_nan() { x } else { best }),
    }
}

/// The position of the first element that is `wanted`, which one is, or NaN.
#[inline(always)]
fn find<T: Lane>(line: &[T], wanted: T) -> usize {
    let is_hit = |&x: &T| (x == wanted) | x.is_nan();
    let misses = |chunk: &&[T; CHAINS]| !chunk.iter().fold(false, |any, x| any | is_hit(x));
    let skipped = line.as_chunks().0.iter().take_while(misses).count() * CHAINS;
    skipped + line[skipped..].iter().take_while(|x| !is_hit(x)).count()
}

impl<T: Lane> Lines<T> {
    /// Runs along `count` lines that lie side by side.
    ///
    /// # Safety
    /// They must start at `from` and at `to`.
    #[inline(always)]
    unsafe fn accumulate(&self, (from, to): (*const T, *mut T), [read, written]: [isize; 2], count: usize) {
        let mut totals = [T::Wide::from(0_i8); ABREAST];
        for step in 0..self.length as isize {
            for (i, total) in totals[..count].iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                unsafe {
                    let x = T::Wide::from(*from.offset(step * read).add(i));
                    *total = if step == 0 { x } else { T::add(*total, x) };
                    *to.offset(step * written).add(i) = T::quotient(*total, 1);
                }
            }
        }
    }

    /// # Safety
    /// A line of the operand must start at `from`, and `to` be its position in the result at `result`.
    #[inline(always)]
    unsafe fn reduce(&self, reduction: Reduction, from: *const T, result: *mut u8, to: isize) {
        // SAFETY: the caller's promise.
        unsafe {
            let line = std::slice::from_raw_parts(from, self.length);
            *result.cast::<T>().offset(to) = match reduction {
                Reduction::Sum | Reduction::Mean => {
                    let divisor = if reduction == Reduction::Mean { self.length } else { 1 };
                    T::quotient(fold(line, T::Wide::from(0_i8), T::add), divisor)
                }
                // In order, as a zero keeps what follows it from overflowing.
                Reduction::Product => {
                    T::quotient(line.iter().fold(T::Wide::from(1_i8), |product, &x| T::multiply(product, x.into())), 1)
                }
                Reduction::Max | Reduction::Min => extreme(line, reduction == Reduction::Max),
                Reduction::ArgMax | Reduction::ArgMin => {
                    let position = find(line, extreme(line, reduction == Reduction::ArgMax));
                    return *result.cast::<i64>().offset(to) = position as i64;
                }
            };
        }
    }
}

impl<T: Lane> Routine for Lines<T> {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let are_abreast = self.operand.stride() == 1 && self.result.stride() == 1;
        self.split.run(team, |mut lines, _| {
            dispatch!(self.isa, _simd => while !lines.is_empty() {
                let [(from, left), (to, right)] = [&self.operand, &self.result].map(|rows| rows.locate(lines.start));
                // SAFETY: the caller's promise; each line of the result belongs to one task.
                lines.start += unsafe {
                    let from = memory.operands[0].cast::<T>().offset(from);
                    match self.work {
                        Work::Reduce(reduction) => {
                            self.reduce(reduction, from, memory.result, to);
                            1
                        }
                        Work::RunningSum(steps) => {
                            let count = if are_abreast { lines.len().min(left).min(right).min(ABREAST) } else { 1 };
                            self.accumulate((from, memory.result.cast::<T>().offset(to)), steps, count);
                            count
                        }
                    }
                };
            });
        });
        Ok(())
    }
}
