//! Attention, a band of queries at a time, so that the scores never leave the cache.

use std::ops::Range;

use super::matmul::{left_rows, matrix_numbers, packer};
use super::panels::{Packer, Panels};
use super::tile::{Panel, Run, Strip};
use crate::cpu::Team;
use crate::cpu::maps::{Epilogue, Fused};
use crate::cpu::problem::{Memory, OwnScratch, Problem, Routine, Split};
use crate::cpu::rows::{Rows, columns};
use crate::cpu::rowwise::{divide, exponentials};
use crate::cpu::vector::*;
use crate::{Expr, Result, Shape, ensure};

/// The queries of one band: a multiple of every tile's height.
const BAND: usize = 24;

/// The keys or the values.
struct Side {
    packer: Packer,
    /// For each head, the number of its matrix.
    numbers: Rows,
    /// Its place in a thread's scratch.
    place: usize,
}

impl Side {
    /// The panels of a head. `packed` is the source of those that the scratch holds.
    ///
    /// # Safety
    /// `from` must hold the operand, and `scratch` be the thread's own.
    unsafe fn panels(
        &self,
        from: *const f32,
        head: usize,
        scratch: *mut f32,
        packed: &mut Option<isize>,
    ) -> *const f32 {
        let (Self { packer, .. }, to) = (self, scratch.wrapping_add(self.place));
        let matrix = self.numbers.position(head) as usize;
        if packer.lies_packed {
            return from.wrapping_offset(packer.source(matrix));
        }
        if packed.replace(packer.source(matrix)) != Some(packer.source(matrix)) {
            for panel in 0..packer.panels.count {
                // SAFETY: the caller's promise; the scratch has room for one matrix.
                unsafe { packer.pack(from, matrix, panel, to.add(packer.panels.position(panel, 0))) };
            }
        }
        to
    }
}

struct Attention {
    isa: Isa,
    queries: Rows,
    sides: [Side; 2],
    scores: Epilogue,
    zero_nan: bool,
    result: Rows,
    result_stride: usize,
    /// The queries of one head.
    rows: usize,
    /// Starts with the scores of a band, whose rows are `pitch` apart.
    scratch: OwnScratch,
    pitch: usize,
    /// Over all bands of all heads.
    split: Split,
}

pub(in crate::cpu) fn bind(problem: &mut Problem, scores: &Expr, zero_nan: bool) -> Result<Box<dyn Routine>> {
    problem.make_contiguous(0, problem.operands[0].rank() - 1)?;
    let (result, rank) = (problem.result.clone(), problem.result.rank());
    ensure!(
        columns(&result).1 == 1 && result.strides[rank - 2] >= 0,
        Shape,
        "the result is not laid out as the kernel asked"
    );
    if let Some(routine) = super::decoding::bind(problem, scores, zero_nan)? {
        return Ok(routine);
    }
    let (batch, rows) = (&result.shape[..rank - 2], result.shape[rank - 2]);
    let [keys, values] = [1, 2].map(|operand| packer(&problem.operands[operand], problem.isa));
    let (count, pitch) = (keys.panels.columns, keys.panels.columns.next_multiple_of(MOST_LANES));
    let places = [BAND * pitch, BAND * pitch + keys.panels.floats().next_multiple_of(MOST_LANES)];
    let each = (places[1] + values.panels.floats()).next_multiple_of(MOST_LANES);
    let shape = [&result.shape[..rank - 1], &[count]].concat();
    let heads: usize = batch.iter().product();
    let cycles = (heads * rows.max(8))
        .saturating_mul(count.div_ceil(problem.isa.lanes()))
        .saturating_mul((keys.panels.depth + values.panels.columns) / 2 + 20);
    // Each task packs its keys anew, which takes longer than one band's arithmetic.
    let (units, are_shared) =
        (heads * rows.div_ceil(BAND), heads > 1 && keys.source(0) == keys.source(1.min(keys.matrices - 1)));
    let tasks = Split::new(units, cycles, problem.threads).tasks;
    let split = Split::exactly(units, if rows <= BAND && are_shared { tasks.min(problem.threads) } else { tasks });
    let side = |packer, operand: usize| {
        Result::<_>::Ok(Side {
            packer,
            numbers: matrix_numbers(&problem.operands[operand], batch)?,
            place: places[operand - 1],
        })
    };
    Ok(Box::new(Attention {
        isa: problem.isa,
        queries: left_rows(&problem.operands[0], &result)?,
        sides: [side(keys, 1)?, side(values, 2)?],
        scores: Epilogue::new(problem, scores, 3, (&shape, &(0..rank).collect::<Shape>()), false)?,
        zero_nan,
        result: Rows::of(&result),
        result_stride: result.strides[rank - 2] as usize,
        rows,
        scratch: problem.reserve_each(each)?,
        pitch,
        split,
    }))
}

impl Routine for Attention {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let bands = self.rows.div_ceil(BAND);
        self.split.run(team, |units, thread| {
            let (scratch, mut packed) = (self.scratch.of(memory, thread), [None; 2]);
            for (head, band) in units.map(|unit| (unit / bands, unit % bands)) {
                // SAFETY: the caller's promise; the thread has its own scratch, and the task its own rows.
                unsafe {
                    let panels =
                        [0, 1].map(|i| self.sides[i].panels(memory.floats(1 + i), head, scratch, &mut packed[i]));
                    let rows = head * self.rows + band * BAND..head * self.rows + self.rows.min((band + 1) * BAND);
                    self.band(memory, scratch, panels, rows);
                }
            }
        });
        Ok(())
    }
}

impl Attention {
    unsafe fn band(&self, memory: &Memory<'_>, scores: *mut f32, panels: [*const f32; 2], rows: Range<usize>) {
        let ([keys, values], pitch, height) = (&self.sides, self.pitch, rows.len());
        let (count, width) = (keys.packer.panels.columns, values.packer.panels.columns);
        let result = memory.output().wrapping_offset(self.result.position(rows.start));
        let (mut positions, mut totals) = ([0; BAND], [0.0; BAND]);
        positions.iter_mut().zip(self.queries.positions(rows.clone())).for_each(|(slot, position)| *slot = position);
        // SAFETY: the rows lie inside the queries and the result, and the scratch holds their scores and both sides.
        unsafe {
            multiply(
                self.isa,
                (memory.floats(0), &positions[..height]),
                (panels[0], &keys.packer.panels),
                (scores, pitch),
            );
            self.scores.finish(memory, (scores, pitch), rows, 0..count);
            dispatch!(self.isa, simd => for row in 0..height {
                totals[row] = exponentials(simd, scores.add(row * pitch), scores.add(row * pitch), count);
                if self.zero_nan && totals[row].is_nan() {
                    scores.add(row * pitch).write_bytes(0, count);
                    totals[row] = 1.0;
                }
                positions[row] = (row * pitch) as isize;
            });
            multiply(
                self.isa,
                (scores, &positions[..height]),
                (panels[1], &values.packer.panels),
                (result, self.result_stride),
            );
            dispatch!(self.isa, simd => for (row, &total) in totals[..height].iter().enumerate() {
                divide(simd, result.add(row * self.result_stride), width, total);
            });
        }
    }
}

/// A whole product of rows that are already in cache.
unsafe fn multiply(
    isa: Isa,
    (left, rows): (*const f32, &[isize]),
    (right, panels): (*const f32, &Panels),
    (result, stride): (*mut f32, usize),
) {
    for panel in 0..panels.count {
        let (columns, start) = (panels.columns_of(panel), right.wrapping_add(panels.position(panel, 0)));
        let strip = Strip {
            left,
            rows,
            runs: &[Run { offset: 0, length: panels.depth }],
            panel: Panel::of(start),
            columns: columns.len(),
            result: result.wrapping_add(columns.start),
            stride,
            resumes: false,
            fused: Fused::default(),
            ahead: (start.cast(), 0),
        };
        // SAFETY: the caller's promise.
        unsafe { strip.multiply(isa) };
    }
}
