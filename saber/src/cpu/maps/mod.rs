//! Maps and epilogues: expressions evaluated over blocks that stay in the first-level cache.

/// Evaluates `$body` with `$dtype` as a constant for the common types, so that its conversions are vectorized.
macro_rules! specialized {
    ($dtype:ident => $body:expr) => {
        specialized!($dtype => $body; F32 Bool U8 I8 I32 I64)
    };
    ($dtype:ident => $body:expr; $($common:ident)+) => {
        match $dtype {
            $(DataType::$common => {
                let $dtype = DataType::$common;
                $body
            })+
            _ => $body,
        }
    };
}

mod block;
mod epilogue;
mod program;
mod sweep;
mod wide;

pub(super) use epilogue::{Epilogue, Fused};
pub(super) use sweep::{Sweep, Target};
pub(super) use wide::bind as bind_wide;

use super::Team;
use super::problem::{Memory, Problem, Routine, Split};
use super::rows::{Rows, align, columns};
use super::transfer::Transfer;
use crate::{DataType, Expr, Geometry, Result, View, ViewMut};

/// A long row is cut into pieces of this many elements, so that threads can share it.
const PIECE: usize = 1024;

struct Map {
    sweep: Sweep,
    result: Rows,
    result_type: DataType,
    columns: (usize, isize),
    /// How many units a row is cut into.
    pieces: usize,
    split: Split,
}

pub(super) fn bind(problem: &mut Problem, expr: &Expr) -> Result<Box<dyn Routine>> {
    let operands = problem.operands.iter().map(|operand| operand.broadcast(&problem.result.shape));
    let mut all = [Ok(problem.result.clone())].into_iter().chain(operands).collect::<Result<Vec<_>>>()?;
    align(&mut all);
    let (result, columns) = (&all[0], columns(&all[0]));
    let sweep = Sweep::new(
        expr,
        all[1..].iter().enumerate().map(|(i, geometry)| Some((i, problem.types[i], geometry))),
        problem.isa,
    );
    let rows = result.count() / columns.0;
    let pieces = if rows < 4 * problem.threads { columns.0.div_ceil(PIECE) } else { 1 };
    let split = Split::new(rows * pieces, (result.count() / 8).saturating_mul(sweep.cost()), problem.threads);
    Ok(Box::new(Map { sweep, result: Rows::of(result), result_type: problem.result_type, columns, pieces, split }))
}

impl Routine for Map {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let ((length, step), pieces) = (self.columns, self.pieces);
        self.split.run(team, |mut units, _| {
            while !units.is_empty() {
                let (row, piece) = (units.start / pieces, units.start % pieces);
                let (position, run) = self.result.locate(row);
                let taken = units.len().min(if pieces == 1 { run } else { pieces - piece });
                let (rows, columns) = if pieces == 1 {
                    (taken, 0..length)
                } else {
                    (1, piece * PIECE..length.min((piece + taken) * PIECE))
                };
                let start = memory
                    .output()
                    .cast::<u8>()
                    .wrapping_offset((position + columns.start as isize * step) * self.result_type.size() as isize);
                let target = Target { start, dtype: self.result_type, stride: self.result.stride(), step };
                // SAFETY: the rows and columns lie inside the result, and belong to this task alone.
                unsafe { self.sweep.apply(memory, target, row..row + rows, columns) };
                units.start += taken;
            }
        });
        Ok(())
    }
}

/// The routine of a map that changes nothing.
pub(super) fn copy(problem: &mut Problem) -> Result<Box<dyn Routine>> {
    let (from, to, dtype) =
        (problem.operands[0].broadcast(&problem.result.shape)?, problem.result.clone(), problem.result_type);
    Ok(if dtype.size() == 4 {
        Box::new(Transfer::new(&from, &to, problem.isa, problem.threads))
    } else {
        Box::new(Copy { from, to, dtype })
    })
}

/// A copy of elements of any other size.
struct Copy {
    from: Geometry,
    to: Geometry,
    dtype: DataType,
}

impl Routine for Copy {
    unsafe fn run(&self, memory: &Memory<'_>, _: &Team) -> Result<()> {
        let Self { from, to, dtype } = self;
        let length = |geometry: &Geometry| geometry.extent().unwrap_or(0) * dtype.size();
        // SAFETY: the caller's promise.
        let (source, target) = unsafe {
            (
                std::slice::from_raw_parts(memory.operands[0], length(from)),
                std::slice::from_raw_parts_mut(memory.result, length(to)),
            )
        };
        crate::copy(
            View { dtype: *dtype, geometry: from, bytes: source },
            ViewMut { dtype: *dtype, geometry: to, bytes: target },
        )
    }
}
