//! Arrays of four floats in place of registers, for every other processor.

use fearless_simd::Fallback;

use super::*;

pub type Baseline = Fallback;

pub fn tokens() -> impl IntoIterator<Item = Option<Token>> {
    [Some(Token::Baseline(Fallback::new()))]
}

// The maximum and minimum of scalars drop NaN.
impl Lanes for Fallback {
    const NAME: &str = "scalar";
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn at_least(self, bound: Vector<Self>, x: Vector<Self>) -> Vector<Self> {
        x.simd_lt(bound).select(bound, x)
    }

    #[inline(always)]
    fn at_most(self, bound: Vector<Self>, x: Vector<Self>) -> Vector<Self> {
        bound.simd_lt(x).select(bound, x)
    }
}
