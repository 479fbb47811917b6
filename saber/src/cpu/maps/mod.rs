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
mod pairs;
mod program;
mod quantize;
mod rescale;
mod sweep;
mod wide;

pub(super) use epilogue::{Epilogue, Fused};
pub(super) use sweep::{Sweep, Target};

use self::quantize::Quantize;
use super::Team;
use super::problem::{Memory, Problem, Routine, Split};
use super::rows::{Rows, align, columns};
use crate::{DataType, Expr, Result};

/// A long row is cut into pieces of this many elements, so that threads can share it.
const PIECE: usize = 1024;

struct Map {
    sweep: Sweep,
    /// Runs in place of the sweep.
    quantize: Option<Quantize>,
    result: Rows,
    result_type: DataType,
    columns: (usize, isize),
    /// How many units a row is cut into.
    pieces: usize,
    split: Split,
}

/// `is_float` says whether `expr` computes in `f32`.
pub(super) fn bind(problem: &mut Problem, expr: &Expr, is_float: bool) -> Result<Box<dyn Routine>> {
    if let Some(routine) = pairs::bind(problem, expr)? {
        return Ok(routine);
    } else if !is_float {
        return wide::bind(problem, expr);
    }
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
    let quantize = Quantize::find(expr, result, &all[1..], problem.isa);
    let cost = if quantize.is_some() { Quantize::COST } else { sweep.cost() };
    let split = Split::new(rows * pieces, (result.count() / 8).saturating_mul(cost), problem.threads);
    Ok(Box::new(Map {
        sweep,
        quantize,
        result: Rows::of(result),
        result_type: problem.result_type,
        columns,
        pieces,
        split,
    }))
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
                unsafe {
                    match &self.quantize {
                        Some(quantize) => quantize.apply(memory, target, row..row + rows, columns),
                        None => self.sweep.apply(memory, [target; 2], row..row + rows, columns),
                    }
                }
                units.start += taken;
            }
        });
        Ok(())
    }
}

/// The routine of a map that changes nothing.
pub(super) fn copy(problem: &mut Problem) -> Result<Box<dyn Routine>> {
    let from = problem.operands[0].broadcast(&problem.result.shape)?;
    Ok(super::transfer::copy(&from, &problem.result, problem.result_type, problem.isa, problem.threads))
}
