//! NEON, which every 64-bit ARM processor has.

use std::arch::aarch64::float32x4_t;
use std::arch::asm;

use fearless_simd::aarch64::Neon;
use fearless_simd::{Level, SimdInto};

use super::{Lanes, Token, Vector};

pub type Baseline = Neon;

pub fn tokens() -> impl IntoIterator<Item = Option<Token>> {
    [Level::new().as_neon().map(Token::Baseline)]
}

impl Lanes for Neon {
    const NAME: &str = "neon";
    const REGISTERS: usize = 32;
    const MULTIPLIES_BY_LANE: bool = true;

    /// Given the intrinsic, the compiler splits the factors into scalars and spills them. The assembly is not marked
    /// `pure`, so that it also keeps the order that fits the registers.
    #[inline(always)]
    fn mul_add_lane(self, x: Vector<Self>, factors: Vector<Self>, lane: usize, sum: Vector<Self>) -> Vector<Self> {
        let [x, factors, mut sum]: [float32x4_t; 3] = [x.into(), factors.into(), sum.into()];
        macro_rules! by_lane {
            ($($lane:literal)+) => {
                match lane {
                    // SAFETY: the token proves the instruction set, and only the named registers are touched.
                    $($lane => unsafe {
                        asm!(
                            "fmla {:v}.4s, {:v}.4s, {:v}.s[{}]",
                            inout(vreg) sum, in(vreg) x, in(vreg) factors, const $lane,
                            options(nomem, nostack),
                        )
                    },)+
                    _ => unreachable!("a vector has no lane {lane}"),
                }
            };
        }
        by_lane!(0 1 2 3);
        sum.simd_into(self)
    }
}
