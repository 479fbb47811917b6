//! Splits an epilogue into what a kernel does in registers, and a rest that runs on its result while that is in cache.

use std::ops::Range;

use super::rescale::Rescale;
use super::{Sweep, Target};
use crate::cpu::problem::{Memory, Problem};
use crate::cpu::rows::{Rows, columns};
use crate::cpu::vector::*;
use crate::{Binary, DataType, Expr, ExprBuilder, Result, Term};

/// `rest(clamp(sum + bias + residual))`, or for the sums of codes `rest(rescale(sum))`, with any part missing.
pub(in crate::cpu) struct Epilogue {
    /// Operands and their rows. All rows of the bias are the same, and those of the residual evenly spaced.
    bias: Option<(usize, Rows)>,
    residual: Option<(usize, Rows)>,
    clamp: Option<[f32; 2]>,
    rescale: Option<Rescale>,
    rest: Option<Sweep>,
    /// The type, position and pitch of a result that cannot hold the sums, which the kernel then keeps apart.
    apart: Option<(DataType, usize, usize)>,
}

/// The part of an epilogue that is done in registers, from one row and column on.
#[derive(Clone, Copy, Default)]
pub(in crate::cpu) struct Fused {
    pub bias: Option<*const f32>,
    /// With its stride from row to row.
    pub residual: Option<(*const f32, isize)>,
    pub clamp: Option<[f32; 2]>,
}

impl Epilogue {
    /// `expr` on a result of `shape`, whose axes the kernel nests in `order`. Its operands start at `first`.
    /// Nothing is left to the kernel unless it `fuses`. The sums of codes are given to it as floats.
    pub fn new(
        problem: &Problem,
        expr: &Expr,
        first: usize,
        (shape, order): (&[usize], &[usize]),
        fuses: bool,
    ) -> Result<Self> {
        let arranged = problem.operands[first..]
            .iter()
            .map(|operand| Ok(operand.broadcast(shape)?.permuted(order.iter().copied())));
        let extras = arranged.collect::<Result<Vec<_>>>()?;
        let mut epilogue = Self { bias: None, residual: None, clamp: None, rescale: None, rest: None, apart: None };
        let (has_codes, on_floats) = (problem.zero_point.is_some(), problem.zero_point.map(|_| on_floats(expr)));
        let expr = on_floats.as_ref().unwrap_or(expr);
        let only_reader = |id: usize| expr.readers(id).next().filter(|_| fuses && !has_codes && expr.uses(id) == 1);
        let mut done = expr.terms().iter().position(|&(term, _)| term == Term::Input(0)).unwrap_or(usize::MAX);
        if has_codes {
            let operands: Vec<_> = (first..).zip(&problem.types[first..]).zip(&extras).collect();
            let found = Rescale::find(expr, done, problem.isa, |number| {
                let ((operand, &dtype), geometry) = operands[number - 1];
                (operand, dtype, geometry)
            });
            (epilogue.rescale, done) = found.map_or((None, done), |(rescale, end)| (Some(rescale), end));
            let (result, pitch) = problem.spaced_result_rows(order[order.len() - 1])?;
            epilogue.apart =
                (problem.result_type != DataType::F32).then_some((problem.result_type, result.offset, pitch));
        }
        while let Some(next) = only_reader(done)
            && let Term::Binary(Binary::Add, a, b) = expr.term(next)
            && let Term::Input(number @ 1..) = expr.term(if a == done { b } else { a })
            && let (operand, rows) = (first + number - 1, Rows::of(&extras[number - 1]))
            && problem.types[operand] == DataType::F32
            && columns(&extras[number - 1]).1 == 1
            && rows.is_even()
        {
            let slot =
                if rows.stride() == 0 && epilogue.bias.is_none() { &mut epilogue.bias } else { &mut epilogue.residual };
            if slot.is_some() {
                break;
            }
            (*slot, done) = (Some((operand, rows)), next);
        }
        let sum = done;
        while let Some(next) = only_reader(done)
            && let Some((bounds, _)) = expr.as_clamp(next).filter(|clamp| clamp.1 == sum)
        {
            (epilogue.clamp, done) = (Some(bounds), next);
        }

        let builder = ExprBuilder::default();
        let rest = builder.rewrite(expr, |id, _| (id == done).then(|| builder.input(0, DataType::F32))).finish();
        let inputs =
            extras.iter().enumerate().map(|(i, geometry)| Some((first + i, problem.types[first + i], geometry)));
        epilogue.rest = (!rest.is_identity()).then(|| Sweep::new(&rest, [None].into_iter().chain(inputs), problem.isa));
        Ok(epilogue)
    }

    /// About the cycles of the rest, for each vector.
    pub fn cost(&self) -> usize {
        self.rescale.as_ref().map_or(0, Rescale::cost) + self.rest.as_ref().map_or(0, Sweep::cost)
    }

    /// Whether the kernel must write its sums to memory of its own, for [`Epilogue::finish`] to take them from.
    pub fn needs_room(&self) -> bool {
        self.apart.is_some()
    }

    #[inline]
    pub fn fused(&self, memory: &Memory<'_>, row: usize, column: usize) -> Fused {
        let start = |(operand, rows): &(usize, Rows)| {
            memory.floats(*operand).wrapping_offset(rows.position(row)).wrapping_add(column)
        };
        Fused {
            bias: self.bias.as_ref().map(start),
            residual: self.residual.as_ref().map(|residual| (start(residual), residual.1.stride())),
            clamp: self.clamp,
        }
    }

    /// Applies the rest to the sums of a rectangle of the result, which start at `start` and have rows `stride` apart.
    ///
    /// # Safety
    /// As for [`Sweep::apply`].
    #[inline]
    pub unsafe fn finish(
        &self,
        memory: &Memory<'_>,
        (start, stride): (*mut f32, usize),
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let sums = Target::floats(start, stride);
        let target = self.apart.map_or(sums, |(dtype, position, pitch)| {
            Target { start: memory.result, dtype, stride: pitch as isize, step: 1 }
                .from(rows.start, position + columns.start)
        });
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(rescale) = &self.rescale {
                let to = if self.rest.is_some() { sums } else { target };
                rescale.apply(memory, [sums, to], rows.clone(), columns.clone());
            }
            if let Some(rest) = &self.rest {
                rest.apply(memory, [sums, target], rows, columns);
            }
        }
    }
}

/// An epilogue of `i32` sums, for the same sums as `f32`.
fn on_floats(expr: &Expr) -> Expr {
    let builder = ExprBuilder::default();
    let sums = builder.input(0, DataType::F32);
    let converted = builder.rewrite(expr, |id, _| match expr.terms()[id] {
        (Term::Input(0), dtype) => Some(sums.cast(dtype)),
        (Term::Cast(x), DataType::F32) if expr.term(x) == Term::Input(0) => Some(sums),
        _ => None,
    });
    converted.finish()
}

impl Fused {
    /// The same from a later row on.
    #[inline(always)]
    pub fn below(self, rows: usize) -> Self {
        Self {
            residual: self.residual.map(|(start, stride)| (start.wrapping_offset(rows as isize * stride), stride)),
            ..self
        }
    }

    /// The bias of `count` columns, or zero.
    ///
    /// # Safety
    /// The columns must lie inside the result.
    #[inline(always)]
    pub unsafe fn bias<S: Lanes>(&self, simd: S, column: usize, count: usize) -> Vector<S> {
        match self.bias {
            // SAFETY: the caller's promise.
            Some(bias) => unsafe { simd.load_first(bias.add(column), count) },
            None => simd.splat(0.0),
        }
    }

    /// What is stored for a sum that has its bias.
    ///
    /// # Safety
    /// The row and the columns must lie inside the result.
    #[inline(always)]
    pub unsafe fn end<S: Lanes>(
        &self,
        simd: S,
        mut sum: Vector<S>,
        row: usize,
        column: usize,
        count: usize,
    ) -> Vector<S> {
        if let Some((residual, stride)) = self.residual {
            // SAFETY: the caller's promise.
            sum += unsafe { simd.load_first(residual.offset(row as isize * stride).add(column), count) };
        }
        match self.clamp {
            Some(bounds) => math::clamp(simd, sum, bounds),
            None => sum,
        }
    }
}
