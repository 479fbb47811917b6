//! The map from floats to codes, in one pass. It divides as the definition does, and so gives the same codes.

use std::ops::Range;

use super::Target;
use crate::cpu::problem::Memory;
use crate::cpu::rows::{Rows, columns};
use crate::cpu::vector::*;
use crate::{Binary, DataType, Expr, Geometry, Term, TermId, Unary};

/// A number that serves a whole row.
enum Parameter {
    Constant(f32),
    Operand(usize, DataType, Rows),
}

impl Parameter {
    fn find(expr: &Expr, id: TermId, operands: &[Geometry]) -> Option<Self> {
        match expr.terms()[id] {
            (Term::Cast(x), DataType::F32) => Self::find(expr, x, operands),
            (Term::Input(number), dtype) if columns(&operands[number]).1 == 0 => {
                Some(Self::Operand(number, dtype, Rows::of(&operands[number])))
            }
            _ => expr.constant(id).map(|constant| Self::Constant(constant as f32)),
        }
    }

    /// # Safety
    /// `memory` must hold the operands, and the row lie inside the result.
    #[inline(always)]
    unsafe fn read(&self, memory: &Memory<'_>, row: usize) -> f32 {
        match self {
            Self::Constant(constant) => *constant,
            Self::Operand(number, dtype, rows) => {
                let start = memory.operands[*number].wrapping_offset(rows.position(row) * dtype.size() as isize);
                // SAFETY: the caller's promise.
                dtype.load(unsafe { std::slice::from_raw_parts(start, dtype.size()) }, 0).float() as f32
            }
        }
    }
}

/// `clamp(round(x / scale) + zero)`, as bytes.
pub(super) struct Quantize {
    isa: Isa,
    x: (usize, Rows),
    scale: Parameter,
    zero: Parameter,
    bounds: [f32; 2],
}

impl Quantize {
    /// About the cycles for each vector.
    pub const COST: usize = 4;

    /// The geometries are broadcast to the result, and have the columns last.
    pub fn find(expr: &Expr, result: &Geometry, operands: &[Geometry], isa: Isa) -> Option<Self> {
        let (Term::Cast(code), dtype) = expr.terms()[expr.result()] else { return None };
        let (bounds, shifted) = expr.as_clamp(code).filter(|_| dtype.is_code())?;
        let (rounded, zero) = match expr.term(shifted) {
            Term::Binary(Binary::Add, rounded, zero) => (rounded, Parameter::find(expr, zero, operands)?),
            _ => (shifted, Parameter::Constant(0.0)),
        };
        let Term::Unary(Unary::Round, steps) = expr.term(rounded) else { return None };
        let Term::Binary(Binary::Div, x, scale) = expr.term(steps) else { return None };
        let (Term::Input(x), DataType::F32) = expr.terms()[x] else { return None };
        let (scale, (lowest, highest)) = (Parameter::find(expr, scale, operands)?, dtype.limits());
        let saturates = bounds.iter().all(|&bound| (lowest.float()..=highest.float()).contains(&bound.into()));
        (saturates && columns(result).1 == 1 && columns(&operands[x]).1 == 1).then(|| Self {
            isa,
            x: (x, Rows::of(&operands[x])),
            scale,
            zero,
            bounds,
        })
    }

    /// # Safety
    /// As for [`Sweep::apply`](super::Sweep::apply).
    pub unsafe fn apply(&self, memory: &Memory<'_>, target: Target, rows: Range<usize>, columns: Range<usize>) {
        dispatch!(self.isa, simd => for row in rows.clone() {
            let from = memory.floats(self.x.0).wrapping_offset(self.x.1.position(row)).wrapping_add(columns.start);
            let (to, bounds) = (target.from(row - rows.start, 0).start, self.bounds);
            // SAFETY: the caller's promise.
            unsafe {
                let (scale, zero) = (simd.splat(self.scale.read(memory, row)), simd.splat(self.zero.read(memory, row)));
                for_each_vector!(simd.lanes(), columns.len(), |at, count| {
                    let steps = (simd.load_first(from.add(at), count) / scale).round_ties_even();
                    let code = math::clamp(simd, steps + zero, bounds);
                    simd.store_bytes(to.add(at), count, code.simd_eq(code).select(code, simd.splat(0.0)).to_int());
                });
            }
        });
    }
}
