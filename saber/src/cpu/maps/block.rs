//! Executes one instruction over a block of rows and columns.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::program::Operation;
use crate::cpu::vector::*;
use crate::{Binary, DataType, Number, Unary};

/// Floats whose vector at a row and a column starts at `start + row * stride + (column & columns)`.
#[derive(Clone, Copy)]
pub(super) struct Floats {
    pub start: *mut f32,
    pub stride: isize,
    /// All ones, or zero where one vector serves every column.
    pub columns: usize,
}

impl Floats {
    pub fn rows(start: *mut f32, stride: isize) -> Self {
        Self { start, stride, columns: usize::MAX }
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_offset(row as isize * self.stride).wrapping_add(column & self.columns)
    }
}

/// Elements of any type, `stride` apart from row to row and `step` apart from column to column.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Target {
    pub start: *mut u8,
    pub dtype: DataType,
    pub stride: isize,
    pub step: isize,
}

impl Target {
    /// Rows of floats.
    #[inline]
    pub fn floats(start: *mut f32, stride: usize) -> Self {
        Self { start: start.cast(), dtype: DataType::F32, stride: stride as isize, step: 1 }
    }

    /// The same elements from another first row and column.
    #[inline(always)]
    pub(super) fn from(self, row: usize, column: usize) -> Self {
        let elements = row as isize * self.stride + column as isize * self.step;
        Self { start: self.start.wrapping_offset(elements * self.dtype.size() as isize), ..self }
    }

    pub(super) fn is_direct(dtype: DataType, step: isize) -> bool {
        dtype == DataType::F32 && step == 1
    }
}

/// The rows and columns that an instruction covers. Every method needs all of them to exist in what it is given.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub rows: usize,
    pub columns: usize,
}

impl Block {
    #[inline(always)]
    unsafe fn vectors<S: Lanes, const N: usize>(
        self,
        simd: S,
        arguments: &[Floats; 3],
        result: Floats,
        function: impl Fn([Vector<S>; N]) -> Vector<S>,
    ) {
        let arguments = *arguments;
        for row in 0..self.rows {
            let (mut from, to) = ([result.start; N], result.at(row, 0));
            for i in 0..N {
                from[i] = arguments[i].at(row, 0);
            }
            // SAFETY: the block exists in the arguments and the result.
            for_each_vector!(S::LANES, self.columns, |at, count| unsafe {
                let mut loaded = [simd.splat(0.0); N];
                for i in 0..N {
                    loaded[i] = simd.load_first(from[i], count);
                    from[i] = from[i].wrapping_add(S::LANES & arguments[i].columns);
                }
                simd.store_first(to.add(at), count, function(loaded));
            });
        }
    }

    /// The same for a function that has no vector form.
    #[inline(never)]
    unsafe fn numbers(self, [a, b]: [Floats; 2], result: Floats, function: &dyn Fn(Number, Number) -> Number) {
        for (row, column) in (0..self.rows).flat_map(|row| (0..self.columns).map(move |column| (row, column))) {
            // SAFETY: the block exists in the arguments and the result.
            unsafe {
                *result.at(row, column) =
                    function((*a.at(row, column)).into(), (*b.at(row, column)).into()).float() as f32
            };
        }
    }

    /// Converts elements to floats.
    #[inline(always)]
    pub unsafe fn load<S: Lanes>(self, simd: S, source: Target, result: Floats) {
        let dtype = source.dtype;
        for row in 0..self.rows {
            let (source, to) = (source.from(row, 0), result.at(row, 0));
            if source.step == 1 && dtype == DataType::F16 {
                // SAFETY: the block exists in the source and the result, which are apart.
                unsafe {
                    from_raw_parts(source.start.cast::<f16>(), self.columns)
                        .convert_to_f32_slice(from_raw_parts_mut(to, self.columns))
                };
                continue;
            } else if source.step == 1 && (dtype.is_code() || dtype == DataType::Bool) {
                // SAFETY: the block exists in the source and the result.
                for_each_vector!(S::LANES, self.columns, |at, count| unsafe {
                    simd.store_first(to.add(at), count, codes(simd, dtype, source.start.add(at), count));
                });
                continue;
            }
            // SAFETY: the block exists in the source and the result.
            specialized!(dtype => unsafe {
                let element = |i: usize, step: isize| {
                    dtype.load(from_raw_parts(source.start.offset(i as isize * step * dtype.size() as isize), dtype.size()), 0).float() as f32
                };
                match source.step {
                    0 => {
                        let repeated = simd.splat(element(0, 0));
                        for_each_vector!(S::LANES, self.columns, |at, count| simd.store_first(to.add(at), count, repeated));
                    }
                    1 => for i in 0..self.columns { *to.add(i) = element(i, 1) },
                    step => for i in 0..self.columns { *to.add(i) = element(i, step) },
                }
            });
        }
    }

    /// Converts floats to the target's type.
    #[inline(always)]
    pub unsafe fn store<S: Lanes>(self, simd: S, source: Floats, target: Target) {
        let dtype = target.dtype;
        for row in 0..self.rows {
            let (from, target) = (source.at(row, 0), target.from(row, 0));
            if target.step == 1 && dtype == DataType::F16 {
                // SAFETY: the block exists in the source and the target, which are apart.
                unsafe {
                    from_raw_parts_mut(target.start.cast::<f16>(), self.columns)
                        .convert_from_f32_slice(from_raw_parts(from, self.columns))
                };
                continue;
            } else if target.step == 1 && dtype.is_code() {
                // SAFETY: the block exists in the source and the target.
                for_each_vector!(S::LANES, self.columns, |at, count| unsafe {
                    let (words, unused) =
                        (wrapped(simd, simd.load_first(from.add(at), count)), 32 - dtype.bits() as u32);
                    let codes =
                        if dtype.is_signed() { words << unused >> unused } else { words & ((1 << dtype.bits()) - 1) };
                    simd.store_bytes(target.start.add(at), count, codes);
                });
                continue;
            }
            // SAFETY: the block exists in the source and the target.
            if target.step == 1 && unsafe { self.store_words(simd, from, target) } {
                continue;
            }
            specialized!(dtype => for i in 0..self.columns {
                // SAFETY: the block exists in the source and the target.
                unsafe {
                    let element = target.start.offset(i as isize * target.step * dtype.size() as isize);
                    dtype.store_inline(from_raw_parts_mut(element, dtype.size()), 0, (*from.add(i)).into());
                }
            });
        }
    }

    /// Converts one contiguous row to booleans, or to integers if `i32` holds all of it, and says whether it has.
    #[inline(always)]
    unsafe fn store_words<S: Lanes>(self, simd: S, from: *const f32, Target { start, dtype, .. }: Target) -> bool {
        let (zero, one, mut fits) = (simd.splat(0.0), Words::<S>::splat(simd, 1), true);
        // SAFETY: the caller's promise.
        unsafe {
            match dtype {
                DataType::Bool => for_each_vector!(S::LANES, self.columns, |at, count| {
                    let is_false = simd.load_first(from.add(at), count).simd_eq(zero);
                    simd.store_bytes(start.add(at), count, is_false.select(Words::<S>::splat(simd, 0), one));
                }),
                DataType::I32 | DataType::I64 => for_each_vector!(S::LANES, self.columns, |at, count| {
                    let x = simd.load_first(from.add(at), count);
                    let words: Words<S> = x.to_int();
                    let words = words.as_slice()[..count].iter().zip(at..);
                    fits &= x.abs().simd_lt(simd.splat(i32::MAX as f32)).all_true();
                    match dtype {
                        DataType::I32 => words.for_each(|(&word, i)| *start.cast::<i32>().add(i) = word),
                        _ => words.for_each(|(&word, i)| *start.cast::<i64>().add(i) = word.into()),
                    }
                }),
                _ => return false,
            }
        }
        fits
    }

    #[inline(always)]
    pub unsafe fn execute<S: Lanes>(self, simd: S, operation: Operation, arguments: &[Floats; 3], result: Floats) {
        let (zero, one) = (simd.splat(0.0), simd.splat(1.0));
        macro_rules! each {
            (|$($argument:ident),+| $value:expr) => {
                self.vectors(simd, arguments, result, #[inline(always)] |[$($argument),+]| $value)
            };
        }
        let ([a, b, _], f32) = (*arguments, DataType::F32);
        // SAFETY: the block exists in the arguments and the result.
        unsafe {
            match operation {
                Operation::Load(_) | Operation::Move => each!(|x| x),
                Operation::MultiplyAdd => each!(|a, b, c| a.mul_add(b, c)),
                Operation::Clamp(bounds) => each!(|x| math::clamp(simd, x, bounds)),
                Operation::Select => each!(|condition, a, b| condition.simd_eq(zero).select(b, a)),
                Operation::Round(DataType::Bool) => each!(|x| x.simd_eq(zero).select(zero, one)),
                Operation::Round(DataType::F16) => each!(|x| math::round_to_half(simd, x)),
                Operation::Round(dtype) => self.numbers([a, a], result, &|x, _| dtype.cast(x)),
                Operation::Unary(function) => match function {
                    Unary::Neg => each!(|x| -x),
                    Unary::Not => each!(|x| one - x),
                    Unary::Abs => each!(|x| x.abs()),
                    Unary::Floor => each!(|x| x.floor()),
                    Unary::Ceil => each!(|x| x.ceil()),
                    Unary::Round => each!(|x| x.round_ties_even()),
                    Unary::Sqrt => each!(|x| x.sqrt()),
                    Unary::Exp => each!(|x| math::exp(simd, x)),
                    Unary::Tanh => each!(|x| math::tanh(simd, x)),
                    Unary::Erf => each!(|x| math::erf(simd, x)),
                    Unary::Sigmoid => each!(|x| math::gated(simd, one, x)),
                    Unary::Silu => each!(|x| math::gated(simd, x, x)),
                    Unary::HardSwish => {
                        each!(|x| x * math::clamp(simd, x.mul_add(simd.splat(1.0 / 6.0), simd.splat(0.5)), [0.0, 1.0]))
                    }
                    Unary::Log => each!(|x| rare::log(simd, x)),
                    Unary::Log1p => each!(|x| rare::log1p(simd, x)),
                    Unary::Expm1 => each!(|x| rare::expm1(simd, x)),
                    Unary::Sin => each!(|x| rare::wave(simd, x, 0.0, f64::sin)),
                    Unary::Cos => each!(|x| rare::wave(simd, x, 0.5, f64::cos)),
                    Unary::Atan => each!(|x| rare::atan(simd, x)),
                    Unary::Asin => each!(|x| rare::atan(simd, x / ((one - x) * (one + x)).sqrt())),
                    Unary::Acos => each!(|x| rare::atan(simd, ((one - x) / (one + x)).sqrt()) * simd.splat(2.0)),
                    Unary::Sign => each!(|x| x.abs().simd_gt(zero).select(one.copysign(x), x)),
                    Unary::Gelu => each!(|x| math::gelu(simd, x)),
                    _ => self.numbers([a, a], result, &|x, _| function.apply(x, f32)),
                },
                Operation::Binary(function) => match function {
                    Binary::Add => each!(|a, b| a + b),
                    Binary::Sub => each!(|a, b| a - b),
                    Binary::Mul | Binary::And => each!(|a, b| a * b),
                    Binary::Div => each!(|a, b| a / b),
                    Binary::Min => each!(|a, b| math::min(simd, a, b)),
                    Binary::Max | Binary::Or => each!(|a, b| math::max(simd, a, b)),
                    Binary::Xor => each!(|a, b| (a - b).abs()),
                    Binary::Equal => each!(|a, b| a.simd_eq(b).select(one, zero)),
                    Binary::Less => each!(|a, b| a.simd_lt(b).select(one, zero)),
                    Binary::LessEqual => each!(|a, b| a.simd_le(b).select(one, zero)),
                    Binary::Pow => each!(|a, b| rare::pow(simd, a, b)),
                    _ => self.numbers([a, b], result, &|a, b| function.apply(a, b).unwrap_or(a)),
                },
            }
        }
    }
}

/// Loads `count` integers that each take a byte.
///
/// # Safety
/// They must be readable at `from`.
#[inline(always)]
pub(super) unsafe fn codes<S: Lanes>(simd: S, dtype: DataType, from: *const u8, count: usize) -> Vector<S> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { simd.load_bytes(from, count) };
    if dtype.is_signed() { bytes << 24 >> 24 } else { bytes }.to_float()
}

/// Words whose lowest bytes are the casts of floats. A float beyond `i32` is a multiple of 256, and one beyond `i128`
/// saturates that.
#[inline(always)]
fn wrapped<S: Lanes>(simd: S, x: Vector<S>) -> Words<S> {
    let huge = x.simd_ge(simd.splat(i128::MAX as f32)).select(simd.splat(-1.0), simd.splat(0.0));
    x.abs().simd_lt(simd.splat(i32::MAX as f32)).select(x, huge).to_int()
}
