//! One row times weights in blocks, in integers: a token of a decoder. The row is rounded to 16 bits, so one
//! instruction multiplies twice as many codes as in floats, and none is converted.

use std::ops::Range;
use std::sync::Arc;

use super::Weights;
use super::blocks::{Blocks, LEAD_BYTES};
use super::driver::Operands;
use super::tile::{CACHE_LINE, Run, widest};
use super::weights::Form;
use crate::cpu::Team;
use crate::cpu::maps::Epilogue;
use crate::cpu::problem::{Memory, Problem, Routine, Split};
use crate::cpu::reduce::fold_row;
use crate::cpu::vector::*;
use crate::{Arithmetic, Result};

/// The elements of the row that share a step. Fewer lose less to an outlier, and convert their sums more often.
const GROUP: usize = 32;
/// The step of a group of zeros, whose inverse is finite.
const LEAST_STEP: f32 = 1e-36;

/// A group of the row, rounded.
#[repr(C)]
struct Group {
    /// Each has the factors of two codes that lie half a word apart, in the order in which they are read.
    pairs: [i32; GROUP / 2],
    step: f32,
    /// The sum of the rounded elements.
    total: f32,
}

pub(super) struct Fixed {
    isa: Isa,
    weights: Arc<Weights>,
    /// The positions of the row, of its groups in the scratch, and of the result.
    row: isize,
    groups: usize,
    result: usize,
    depth: usize,
    epilogue: Epilogue,
    /// Over the panels.
    split: Split,
}

impl Fixed {
    pub fn applies(isa: Isa, operands: &Operands, weights: &Weights) -> bool {
        let is_one_row = operands.matrices * operands.rows == 1 && operands.skipped == 0;
        isa.2 == Arithmetic::Fixed
            && is_one_row
            && matches!((&weights.form, &operands.runs[..]), (Form::Blocks(blocks), [Run { offset: 0, length }])
                if blocks.block.is_multiple_of(GROUP) && length.is_multiple_of(blocks.block))
    }

    pub fn new(problem: &mut Problem, operands: &Operands, weights: &Arc<Weights>, epilogue: Epilogue) -> Result<Self> {
        let (depth, panels) = (operands.runs[0].length, blocks_of(weights).panels[0]);
        Ok(Self {
            isa: problem.isa,
            weights: weights.clone(),
            row: operands.left.position(0),
            groups: problem.reserve(&[depth / GROUP, size_of::<Group>() / size_of::<f32>()])?,
            result: problem.result.offset,
            depth,
            epilogue,
            split: Split::new(panels.count, depth * panels.columns / problem.isa.lanes(), problem.threads),
        })
    }

    /// Computes the columns of one panel, which is `VECTORS` wide.
    #[inline(always)]
    unsafe fn panel<S: Lanes, const BITS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        panel: usize,
    ) {
        let (blocks, half, zero) = (blocks_of(&self.weights), 16 / BITS, simd.splat(0.0));
        let (mut from, mut group) =
            (blocks.words_at(panel, 0, BITS as u32), memory.scratch().wrapping_add(self.groups).cast::<Group>());
        let (mut sums, columns) = ([zero; VECTORS], blocks.panels[0].columns_of(panel));
        // SAFETY: the caller's promise; the scratch holds a group for each part of the depth.
        unsafe {
            for block in 0..self.depth / blocks.block {
                let (mut products, mut total) = ([zero; VECTORS], 0.0);
                for _ in 0..blocks.block / GROUP {
                    let mut whole = [Words::<S>::splat(simd, 0); VECTORS];
                    for pairs in (*group).pairs.chunks_exact(half) {
                        for (v, whole) in whole.iter_mut().enumerate() {
                            if (v * size_of::<Vector<S>>()).is_multiple_of(CACHE_LINE) {
                                simd.prefetch_near(from.wrapping_byte_add(LEAD_BYTES).cast());
                            }
                            let word = simd.load(from).to_bits();
                            for (place, &pair) in pairs.iter().enumerate() {
                                let codes = (word >> (place * BITS) as u32) & (0x1_0001 * ((1 << BITS) - 1));
                                *whole =
                                    simd.add_pairs(*whole, codes.bitcast(), Words::<S>::splat(simd, pair).bitcast());
                            }
                            from = from.add(S::LANES);
                        }
                    }
                    for (product, whole) in products.iter_mut().zip(whole) {
                        *product = simd.splat((*group).step).mul_add(whole.to_float::<Vector<S>>(), *product);
                    }
                    (total, group) = (total + (*group).total, group.add(1));
                }
                for (v, sum) in sums.iter_mut().enumerate() {
                    let [scale, zero] = blocks.grid(simd, (panel, block), v * S::LANES);
                    *sum = (-zero).mul_add(simd.splat(total), products[v]).mul_add(scale, *sum);
                }
            }
            let fused = self.epilogue.fused(memory, 0, 0);
            for (sum, column) in sums.into_iter().zip(columns.clone().step_by(S::LANES)) {
                let count = columns.end - column;
                let sum = fused.end(simd, sum + fused.bias(simd, column, count), 0, column, count);
                simd.store_first(memory.output().add(self.result + column), count, sum);
            }
        }
    }

    #[inline(always)]
    unsafe fn panels<S: Lanes, const BITS: usize>(&self, simd: S, memory: &Memory<'_>, panels: Range<usize>) {
        for panel in panels {
            // SAFETY: the caller's promise.
            unsafe {
                match blocks_of(&self.weights).panels[0].pitch(panel) / S::LANES {
                    1 => self.panel::<S, BITS, 1>(simd, memory, panel),
                    3 if const { widest(S::REGISTERS) > 2 } => self.panel::<S, BITS, 3>(simd, memory, panel),
                    4 if const { widest(S::REGISTERS) > 2 } => self.panel::<S, BITS, 4>(simd, memory, panel),
                    _ => self.panel::<S, BITS, 2>(simd, memory, panel),
                }
            }
        }
    }
}

#[inline(always)]
fn blocks_of(weights: &Weights) -> &Blocks {
    if let Form::Blocks(blocks) = &weights.form { blocks } else { unreachable!("only such weights apply") }
}

/// Rounds a group for codes of `BITS`. An element that is not finite leaves its total so.
#[inline(always)]
fn round<S: Lanes, const BITS: usize>(simd: S, elements: &[f32; GROUP]) -> Group {
    // SAFETY: the group is whole vectors.
    let largest = unsafe {
        fold_row(
            simd,
            elements.as_ptr(),
            GROUP,
            0.0,
            #[inline(always)]
            |x| x.abs(),
            #[inline(always)]
            |a, b| math::max(simd, a, b),
        )
    };
    let (step, half, mut whole) = (largest / f32::from(i16::MAX) + LEAST_STEP, 16 / BITS, [0; GROUP]);
    for (whole, elements) in whole.chunks_exact_mut(S::LANES).zip(elements.chunks_exact(S::LANES)) {
        let steps = Vector::<S>::from_slice(simd, elements) * simd.splat(step.recip());
        whole.copy_from_slice(steps.round_ties_even().to_int::<Words<S>>().as_slice());
    }
    let mut pairs = [0; GROUP / 2];
    for (number, pair) in pairs.iter_mut().enumerate() {
        let first = number / half * 2 * half + number % half;
        *pair = whole[first] & 0xffff | whole[first + half] << 16;
    }
    Group { pairs, step, total: whole.into_iter().fold(0, i32::wrapping_add) as f32 * step }
}

impl Routine for Fixed {
    unsafe fn run(&self, memory: &Memory<'_>, team: &Team) -> Result<()> {
        let blocks = blocks_of(&self.weights);
        // SAFETY: the caller's promise; the scratch has room for the groups, and each panel belongs to one task.
        unsafe {
            let row = std::slice::from_raw_parts(memory.floats(0).offset(self.row), self.depth).as_chunks().0;
            dispatch!(self.isa, simd => for (number, elements) in row.iter().enumerate() {
                let group = if blocks.bits == 4 { round::<_, 4>(simd, elements) } else { round::<_, 8>(simd, elements) };
                memory.scratch().add(self.groups).cast::<Group>().add(number).write(group);
            });
            self.split.run(team, |panels, _| {
                let columns =
                    blocks.panels[0].columns_of(panels.start).start..blocks.panels[0].columns_of(panels.end - 1).end;
                dispatch!(self.isa, simd => match blocks.bits {
                    4 => self.panels::<_, 4>(simd, memory, panels),
                    _ => self.panels::<_, 8>(simd, memory, panels),
                });
                self.epilogue.finish(
                    memory,
                    (memory.output().add(self.result + columns.start), columns.len()),
                    0..1,
                    columns,
                );
            });
        }
        Ok(())
    }
}
