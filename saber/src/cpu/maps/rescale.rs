//! The usual epilogue of integer sums, in one pass: scales and a bias, then perhaps a rounding to codes, a residual,
//! and another rounding.
//!
//! Constants are multiplied out, so a value within a last bit of a tie may round the other way than by the definition.
//! No product is fused with a sum, so every instruction set gives the same bits.

use std::ops::Range;

use super::block::{Target, codes};
use crate::cpu::problem::Memory;
use crate::cpu::rows::{Rows, columns};
use crate::cpu::vector::*;
use crate::{Binary, DataType, Expr, Geometry, Term, TermId, Unary};

/// Adding this rounds a small float, and leaves the integer in the lowest bits.
const ROUNDER: f32 = 12_582_912.0;
const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
/// Constants are multiplied out only while they stay this far from the ends of the range of `f32`.
const MODERATE: Range<f64> = 1e-20..1e20;

/// `clamp(x * factor + shift)`
#[derive(Clone, Copy, PartialEq)]
struct Stage {
    factor: f64,
    shift: f64,
    bounds: [f64; 2],
    rounds: bool,
}

impl Stage {
    const PLAIN: Self = Self { factor: 1.0, shift: 0.0, bounds: UNBOUNDED, rounds: false };

    fn only_adds_whole(self) -> bool {
        self == Self { shift: self.shift.round(), ..Self::PLAIN }
    }
}

/// An operand, and a constant that multiplies it.
#[derive(Clone)]
struct Operand {
    number: usize,
    dtype: DataType,
    rows: Rows,
    factor: f64,
}

impl Operand {
    #[inline(always)]
    fn start(&self, memory: &Memory<'_>, position: isize, column: usize) -> *const u8 {
        memory.operands[self.number].wrapping_offset((position + column as isize) * self.dtype.size() as isize)
    }
}

/// `second(first((x + addend) * scale * row_scale + bias) + residual) + third.shift`. The factor of a stage multiplies
/// only what it is given from before, and its shift comes last.
#[derive(Clone)]
pub(super) struct Rescale {
    isa: Isa,
    /// Three vectors with an element for each column.
    addend: Option<Operand>,
    scale: Option<Operand>,
    bias: Option<Operand>,
    row_scale: Option<Operand>,
    residual: Option<Operand>,
    stages: [Stage; 3],
    /// The last stage that does more than add a whole number after a rounding.
    last: usize,
}

impl Rescale {
    /// As much of `expr` from the term `sums` on as fits this form, and the term that this gives.
    /// `describe` gives an input's operand and type, and its geometry with the columns last.
    pub fn find<'a>(
        expr: &Expr,
        sums: TermId,
        isa: Isa,
        describe: impl Fn(usize) -> (usize, DataType, &'a Geometry),
    ) -> Option<(Self, TermId)> {
        let (addend, scale, bias, row_scale, residual) = Default::default();
        let mut found = Self { isa, addend, scale, bias, row_scale, residual, stages: [Stage::PLAIN; 3], last: 0 };
        let mut done = sums;
        while let Some(next) = expr.readers(done).next().filter(|_| expr.uses(done) == 1)
            && let Some(longer) = found.clone().followed_by(expr, [done, next], &describe)
        {
            (found, done) = (longer, next);
        }
        (done != sums).then_some((found, done))
    }

    fn followed_by<'a>(
        mut self,
        expr: &Expr,
        [done, next]: [TermId; 2],
        describe: impl Fn(usize) -> (usize, DataType, &'a Geometry),
    ) -> Option<Self> {
        let open = self.last + usize::from(self.stages[self.last].rounds);
        let other = |a: TermId, b: TermId| if a == done { b } else { a };
        match expr.terms()[next] {
            (Term::Cast(_), DataType::U8 | DataType::I8) => {
                let is_small = self.stages[self.last].bounds.iter().all(|bound| bound.abs() < 1e6);
                return (open > self.last && is_small && self.stages[open].shift.abs() < 1e6).then_some(self);
            }
            (Term::Unary(Unary::Round, _), DataType::F32) => self.stages[open].rounds = true,
            (Term::Binary(function, a, b), DataType::F32) => match expr.constant(other(a, b)) {
                Some(constant) => self.with_constant(open, function, constant, a == done)?,
                None => {
                    let (input, factor, shift) = affine(expr, other(a, b))?;
                    let (number, dtype, geometry) = describe(input);
                    let operand = Operand { number, dtype, rows: Rows::of(geometry), factor };
                    return self.with_operand(open, function, operand, shift, columns(geometry).1);
                }
            },
            _ => return None,
        }
        if open == self.last || !self.stages[open].only_adds_whole() {
            self.last = open;
        }
        (self.last < 2).then_some(self)
    }

    fn with_constant(&mut self, open: usize, function: Binary, constant: f64, is_second: bool) -> Option<()> {
        let follows_rounding = open > self.last && constant.fract() == 0.0;
        let (stage, shift) = (&mut self.stages[open], |stage: &mut Stage, by: f64| {
            (stage.shift, stage.bounds) = (stage.shift + by, stage.bounds.map(|bound| bound + by));
        });
        match function {
            _ if !constant.is_finite() => return None,
            Binary::Add => shift(stage, constant),
            Binary::Sub if is_second => shift(stage, -constant),
            Binary::Mul | Binary::Div if is_second || function == Binary::Mul => {
                let by = if function == Binary::Mul { constant } else { constant.recip() };
                MODERATE.contains(&(stage.factor * by)).then_some(())?;
                (stage.factor, stage.shift) = (stage.factor * by, stage.shift * by);
                stage.bounds = stage.bounds.map(|bound| bound * by);
                let added = if open == 0 { &mut self.bias } else { &mut self.residual };
                added.iter_mut().for_each(|added| added.factor *= by);
            }
            Binary::Min | Binary::Max => {
                // A whole bound gives the same before a rounding as after it.
                let (stage, bound) =
                    if follows_rounding { (self.last, constant - stage.shift) } else { (open, constant) };
                let limit = if function == Binary::Min { f64::min } else { f64::max };
                self.stages[stage].bounds = self.stages[stage].bounds.map(|old| limit(old, bound));
            }
            _ => return None,
        }
        Some(())
    }

    fn with_operand(
        mut self,
        open: usize,
        function: Binary,
        operand: Operand,
        shift: f64,
        step: isize,
    ) -> Option<Self> {
        let first = self.stages[0];
        let is_early = open == 0 && first.bounds == UNBOUNDED && operand.dtype == DataType::F32 && shift == 0.0;
        let is_vector = is_early && step == 1 && operand.rows.is_even() && operand.rows.stride() == 0;
        let can_scale = is_early && self.bias.is_none() && first.shift == 0.0 && operand.factor == 1.0;
        let is_bare = first == Stage::PLAIN && can_scale && self.scale.is_none() && self.row_scale.is_none();
        let slot = match function {
            Binary::Mul if can_scale && is_vector => &mut self.scale,
            Binary::Mul if can_scale && step == 0 => &mut self.row_scale,
            Binary::Add if is_vector && is_bare => &mut self.addend,
            Binary::Add if is_vector => &mut self.bias,
            Binary::Add if step == 1 && open < 2 && self.stages[1].bounds == UNBOUNDED => {
                (self.last, self.stages[1].shift) = (1, self.stages[1].shift + shift);
                &mut self.residual
            }
            _ => return None,
        };
        slot.replace(operand).is_none().then_some(self)
    }

    /// About the cycles for each vector.
    pub fn cost(&self) -> usize {
        5 + 4 * self.last
    }

    /// Writes `rows` and `columns` of the result to `target`. It and the `sums` start at the first of each.
    ///
    /// # Safety
    /// The rectangle must lie inside the result's shape and both targets, and `memory` hold the operands.
    pub unsafe fn apply(&self, memory: &Memory<'_>, targets: [Target; 2], rows: Range<usize>, columns: Range<usize>) {
        // SAFETY: the caller's promise.
        dispatch!(self.isa, simd => unsafe { self.strips(simd, memory, targets, rows, columns) })
    }

    #[inline(always)]
    unsafe fn strips<S: Lanes>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        targets: [Target; 2],
        rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let mut column = columns.start;
        while column < columns.end {
            let (targets, left) = (targets.map(|target| target.from(0, column - columns.start)), columns.end - column);
            // SAFETY: the caller's promise.
            column += unsafe {
                match left / S::LANES {
                    4.. if S::REGISTERS >= 32 => self.strip::<S, 4>(simd, memory, targets, &rows, (column, S::LANES)),
                    3 if S::REGISTERS >= 32 => self.strip::<S, 3>(simd, memory, targets, &rows, (column, S::LANES)),
                    2.. => self.strip::<S, 2>(simd, memory, targets, &rows, (column, S::LANES)),
                    _ => self.strip::<S, 1>(simd, memory, targets, &rows, (column, left.min(S::LANES))),
                }
            };
        }
    }

    /// Does `VECTORS` of `count` columns each, whose factors stay in registers, and gives how many that are.
    #[inline(always)]
    unsafe fn strip<S: Lanes, const VECTORS: usize>(
        &self,
        simd: S,
        memory: &Memory<'_>,
        [sums, target]: [Target; 2],
        rows: &Range<usize>,
        (column, count): (usize, usize),
    ) -> usize {
        let (splat, [first, second, _]) = (
            #[inline(always)]
            |number: f64| simd.splat(number as f32),
            self.stages,
        );
        let (bounds, rounds) =
            ([first, second].map(|stage| stage.bounds.map(|bound| bound as f32)), self.stages[self.last].rounds);
        let (zero, has_second) = (self.stages[self.last + 1].shift, self.last == 1);
        let [factor, shift, added, zeros] = [
            splat(second.factor),
            splat(second.shift),
            splat(self.residual.as_ref().map_or(0.0, |residual| residual.factor)),
            splat(zero),
        ];
        let (has_addend, whole_zero) = (self.addend.is_some(), zero as i32);
        macro_rules! each {
            (|$v:ident| $body:expr) => {
                for $v in 0..VECTORS {
                    $body;
                }
            };
        }
        // SAFETY: the columns and the rows lie inside the operands and both targets.
        unsafe {
            let mut vectors = [[splat(0.0); VECTORS], [splat(1.0); VECTORS], [splat(0.0); VECTORS]];
            for (vectors, operand) in vectors.iter_mut().zip([&self.addend, &self.scale, &self.bias]) {
                if let Some(operand) = operand {
                    let from = operand.start(memory, operand.rows.position(0), column).cast::<f32>();
                    each!(|v| vectors[v] = simd.load_first(from.add(v * S::LANES), count) * splat(operand.factor));
                }
            }
            let [addends, mut scales, mut biases] = vectors;
            each!(|v| (scales[v], biases[v]) = (scales[v] * splat(first.factor), biases[v] + splat(first.shift)));
            let mut row_scales = self.row_scale.as_ref().map(|operand| (operand, operand.rows.positions(rows.clone())));
            let mut residuals = self.residual.as_ref().map(|operand| (operand, operand.rows.positions(rows.clone())));
            let (mut from, mut to) = (sums.start.cast::<f32>(), target.start);
            for _ in rows.clone() {
                let mut x = [splat(0.0); VECTORS];
                each!(|v| x[v] = simd.load_first(from.add(v * S::LANES), count));
                if has_addend {
                    each!(|v| x[v] += addends[v]);
                }
                each!(|v| x[v] *= scales[v]);
                if let Some((operand, positions)) = &mut row_scales {
                    let scale = simd.splat(*operand.start(memory, positions.next().unwrap_or(0), 0).cast::<f32>());
                    each!(|v| x[v] *= scale);
                }
                each!(|v| x[v] = math::clamp(simd, x[v] + biases[v], bounds[0]));
                if has_second {
                    if first.rounds {
                        each!(|v| x[v] = x[v].round_ties_even());
                    }
                    each!(|v| x[v] *= factor);
                    if let Some((operand, positions)) = &mut residuals {
                        let from = operand.start(memory, positions.next().unwrap_or(0), column);
                        match operand.dtype {
                            DataType::F32 => {
                                each!(|v| x[v] += simd.load_first(from.cast::<f32>().add(v * S::LANES), count) * added)
                            }
                            DataType::U8 => {
                                each!(|v| x[v] += codes(simd, DataType::U8, from.add(v * S::LANES), count) * added)
                            }
                            _ => each!(|v| x[v] += codes(simd, DataType::I8, from.add(v * S::LANES), count) * added),
                        }
                    }
                    each!(|v| x[v] = math::clamp(simd, x[v] + shift, bounds[1]));
                }
                if target.dtype == DataType::F32 {
                    if rounds {
                        each!(|v| x[v] = x[v].round_ties_even() + zeros);
                    }
                    each!(|v| simd.store_first(to.cast::<f32>().add(v * S::LANES), count, x[v]));
                    to = to.wrapping_offset(target.stride * size_of::<f32>() as isize);
                } else {
                    each!(|v| {
                        let rounded: Words<S> = (x[v] + simd.splat(ROUNDER)).bitcast();
                        simd.store_bytes(to.add(v * S::LANES), count, rounded + whole_zero);
                    });
                    to = to.wrapping_offset(target.stride);
                }
                from = from.wrapping_offset(sums.stride);
            }
        }
        VECTORS * count
    }
}

/// `(input, factor, shift)`, if the term at `id` is `input * factor + shift` for an input of floats or codes.
fn affine(expr: &Expr, id: TermId) -> Option<(usize, f64, f64)> {
    match expr.terms()[id] {
        (Term::Input(number @ 1..), DataType::F32 | DataType::U8 | DataType::I8) => Some((number, 1.0, 0.0)),
        (Term::Cast(x), DataType::F32) => affine(expr, x),
        (Term::Binary(function, x, constant), DataType::F32) => {
            let ((number, factor, shift), constant) = (affine(expr, x)?, expr.constant(constant)?);
            match function {
                Binary::Sub if constant.is_finite() => Some((number, factor, shift - constant)),
                Binary::Mul if MODERATE.contains(&constant) => Some((number, factor * constant, shift * constant)),
                _ => None,
            }
        }
        _ => None,
    }
}
