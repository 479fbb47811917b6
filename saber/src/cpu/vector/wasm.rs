//! WebAssembly's SIMD128. A module cannot ask for it at run time, so the build decides.

use std::arch::wasm32::{f32x4_pmax, f32x4_pmin, i32x4_add, i32x4_dot_i16x8};

use fearless_simd::wasm32::WasmSimd128;
use fearless_simd::{Level, SimdInto};

use super::{Lanes, Token, Vector, Words};

pub type Baseline = WasmSimd128;

pub fn tokens() -> impl IntoIterator<Item = Option<Token>> {
    [Level::new().as_wasm_simd128().map(Token::Baseline)]
}

// The plain maximum and minimum are several instructions on an x86 host, and the relaxed ones may drop NaN.
impl Lanes for WasmSimd128 {
    const NAME: &str = "simd128";
    /// The fewest that a host has.
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn add_pairs(self, sums: Words<Self>, a: Self::i16s, b: Self::i16s) -> Words<Self> {
        i32x4_add(sums.into(), i32x4_dot_i16x8(a.into(), b.into())).simd_into(self)
    }

    #[inline(always)]
    fn at_least(self, bound: Vector<Self>, x: Vector<Self>) -> Vector<Self> {
        f32x4_pmax(x.into(), bound.into()).simd_into(self)
    }

    #[inline(always)]
    fn at_most(self, bound: Vector<Self>, x: Vector<Self>) -> Vector<Self> {
        f32x4_pmin(x.into(), bound.into()).simd_into(self)
    }
}
