//! Runs a compiled expression over any rectangle of its result.

use std::mem::MaybeUninit;
use std::ops::Range;

pub(in crate::cpu) use super::block::Target;
use super::block::{Block, Floats};
use super::program::{Operation, Place, Program};
use crate::cpu::problem::Memory;
use crate::cpu::rows::{Rows, columns};
use crate::cpu::vector::*;
use crate::{DataType, Expr, Geometry, MAX_INPUTS};

/// The floats of all registers together. They share the first-level cache with the operands.
const REGISTER_FLOATS: usize = 3072;
/// The most floats of one block. Larger blocks spread the cost of decoding an instruction.
const BLOCK_FLOATS: usize = 1024;

#[repr(align(64))]
struct Registers(MaybeUninit<[f32; REGISTER_FLOATS]>);

struct Input {
    operand: usize,
    dtype: DataType,
    rows: Rows,
    step: isize,
}

/// An expression whose inputs are laid out as rows and columns.
pub(in crate::cpu) struct Sweep {
    isa: Isa,
    program: Program,
    /// `None` reads the sums that an epilogue starts from.
    inputs: Vec<Option<Input>>,
    block_floats: usize,
}

impl Sweep {
    /// Each input is an operand's number, type and geometry, broadcast to the result and with the columns last.
    pub fn new<'a>(
        expr: &Expr,
        inputs: impl Iterator<Item = Option<(usize, DataType, &'a Geometry)>>,
        isa: Isa,
    ) -> Self {
        let input =
            |(operand, dtype, geometry)| Input { operand, dtype, rows: Rows::of(geometry), step: columns(geometry).1 };
        let inputs: Vec<_> =
            inputs.enumerate().map(|(number, given)| given.filter(|_| expr.reads(number)).map(input)).collect();
        let program = Program::new(
            expr,
            |number| inputs[number].as_ref().is_none_or(|input| Target::is_direct(input.dtype, input.step)),
            |number| inputs[number].as_ref().is_some_and(|input| input.step == 0),
        );
        // One more register holds a result that must be converted.
        let block_floats = (REGISTER_FLOATS / (program.registers + 1) / MOST_LANES * MOST_LANES).min(BLOCK_FLOATS);
        Self { isa, program, inputs, block_floats }
    }

    /// About the cycles for each vector.
    pub fn cost(&self) -> usize {
        self.program.cost()
    }

    /// Writes the result's `rows` and `columns` to `target`. It and the `sums` start at the first of each.
    ///
    /// # Safety
    /// The rectangle must lie inside the result's shape and the target, and `memory` hold the inputs.
    pub unsafe fn apply(
        &self,
        memory: &Memory<'_>,
        [sums, target]: [Target; 2],
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let mut registers = Registers(MaybeUninit::uninit());
        let (mut sources, mut row) = ([target; MAX_INPUTS], rows.start);
        while row < rows.end {
            let (target, mut run) = (target.from(row - rows.start, 0), rows.end - row);
            for (source, input) in sources.iter_mut().zip(&self.inputs) {
                *source = input.as_ref().map_or(
                    sums.from(row - rows.start, 0),
                    |&Input { operand, dtype, ref rows, step }| {
                        let (position, even) = rows.locate(row);
                        run = run.min(even);
                        let start =
                            memory.operands[operand].cast_mut().wrapping_offset(position * dtype.size() as isize);
                        Target { start, dtype, stride: rows.stride(), step }.from(0, columns.start)
                    },
                );
            }
            // Rows that follow each other with no gap are one long row, whose vectors are all full.
            let is_flat = sources[..self.inputs.len()]
                .iter()
                .chain([&target])
                .all(|each| each.stride == each.step * columns.len() as isize);
            let (height, length) = if is_flat { (1, run * columns.len()) } else { (run, columns.len()) };
            let width = length.next_multiple_of(MOST_LANES).min(self.block_floats);
            let (registers, band) =
                (Floats::rows(registers.0.as_mut_ptr().cast(), width as isize), self.block_floats / width);
            dispatch!(self.isa, simd => for top in (0..height).step_by(band) {
                for left in (0..length).step_by(width) {
                    let block = Block { rows: band.min(height - top), columns: width.min(length - left) };
                    // SAFETY: the block lies inside the rectangle, and fits a register.
                    unsafe { self.run_block(simd, block, &sources, (top, left), target.from(top, left), registers) };
                }
            });
            row += run;
        }
    }

    /// The block starts at row `top` and column `left` of each source.
    #[inline(always)]
    unsafe fn run_block<S: Lanes>(
        &self,
        simd: S,
        block: Block,
        sources: &[Target],
        (top, left): (usize, usize),
        target: Target,
        registers: Floats,
    ) {
        let register =
            |number: usize| Floats { start: registers.start.wrapping_add(number * self.block_floats), ..registers };
        let in_place = |target: Target| Floats::rows(target.start.cast(), target.stride);
        let is_direct = Target::is_direct(target.dtype, target.step);
        let floats = |place: Place| match place {
            Place::Input(number) => in_place(sources[number].from(top, left)),
            Place::Constant(number) => {
                Floats { start: self.program.constants[number].as_ptr().cast_mut(), stride: 0, columns: 0 }
            }
            Place::Register(number) => register(number),
            Place::Repeated(number) => Floats { columns: 0, ..register(number) },
            Place::Result if is_direct => in_place(target),
            Place::Result => register(self.program.registers),
        };
        // SAFETY: the caller's promise; the program writes each register before it reads it.
        unsafe {
            for instruction in &self.program.instructions {
                let ([a, b, c], result) = (instruction.arguments, floats(instruction.result));
                match instruction.operation {
                    Operation::Load(number) => {
                        let columns = if result.columns == 0 { S::LANES } else { block.columns };
                        Block { columns, ..block }.load(simd, sources[number].from(top, left), result)
                    }
                    operation => block.execute(simd, operation, &[floats(a), floats(b), floats(c)], result),
                }
            }
            if !is_direct {
                block.store(simd, floats(Place::Result), target);
            }
        }
    }
}
