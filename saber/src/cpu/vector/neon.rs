//! NEON, which every 64-bit ARM processor has.

use std::arch::aarch64::*;
use std::arch::asm;

use fearless_simd::aarch64::Neon;
use fearless_simd::{Level, SimdBase, SimdInto};

use super::{Lanes, Token, Vector, Words};

pub type Baseline = Neon;

pub fn tokens() -> impl IntoIterator<Item = Option<Token>> {
    [Level::new().as_neon().map(Token::Baseline)]
}

/// `$instruction` on the registers of a sum, a vector, and one lane of the factors.
///
/// Given an intrinsic, the compiler splits the factors into scalars and spills them. The assembly is not marked `pure`,
/// so that it also keeps the order that fits the registers.
macro_rules! by_lane {
    ($instruction:literal, $operands:expr, $lane:expr) => {
        by_lane!($instruction, $operands, $lane; 0 1 2 3)
    };
    ($instruction:literal, $operands:expr, $lane:expr; $($each:literal)+) => {{
        let [mut sum, x, factors]: [float32x4_t; 3] = $operands;
        match $lane {
            $($each => asm!(
                $instruction, inout(vreg) sum, in(vreg) x, in(vreg) factors, const $each, options(nomem, nostack),
            ),)+
            lane => unreachable!("a vector has no lane {lane}"),
        }
        sum
    }};
}

/// Adds the four products of each word of signed bytes with one word of `factors`, which are signed or else unsigned.
/// All are the bits of floats.
///
/// # Safety
/// The CPU must have dotprod for signed factors, and i8mm for unsigned ones.
#[inline(always)]
pub unsafe fn dot_by_lane<S: Lanes, const SIGNED: bool>(simd: S, operands: [Vector<S>; 3], lane: usize) -> Vector<S> {
    // SAFETY: NEON's are the only vectors here. The rest is the caller's promise, and only these registers are touched.
    unsafe {
        let operands = operands.map(|vector| vld1q_f32(vector.as_slice().as_ptr()));
        let sum = if SIGNED {
            by_lane!(".arch_extension dotprod\nsdot {:v}.4s, {:v}.16b, {:v}.4b[{}]", operands, lane)
        } else {
            by_lane!(".arch_extension i8mm\nsudot {:v}.4s, {:v}.16b, {:v}.4b[{}]", operands, lane)
        };
        simd.load((&raw const sum).cast())
    }
}

impl Lanes for Neon {
    const NAME: &str = "neon";
    const REGISTERS: usize = 32;
    const MULTIPLIES_BY_LANE: bool = true;

    #[inline(always)]
    fn mul_add_lane(self, x: Vector<Self>, factors: Vector<Self>, lane: usize, sum: Vector<Self>) -> Vector<Self> {
        let operands = [sum.into(), x.into(), factors.into()];
        // SAFETY: the token proves the instruction set, and only the named registers are touched.
        unsafe { by_lane!("fmla {:v}.4s, {:v}.4s, {:v}.s[{}]", operands, lane) }.simd_into(self)
    }

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> Vector<Self> {
        let floats: float32x4_t;
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe {
            asm!("fcvtl {:v}.4s, {:v}.4h", out(vreg) floats, in(vreg) vld1_u16(from), options(pure, nomem, nostack))
        };
        floats.simd_into(self)
    }

    #[inline(always)]
    fn add_pairs(self, sums: Words<Self>, a: Self::i16s, b: Self::i16s) -> Words<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe { vpadalq_s16(sums.into(), vmulq_s16(a.into(), b.into())) }.simd_into(self)
    }
}
