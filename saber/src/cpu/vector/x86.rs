//! AVX-512, AVX2, and the SSE2 that every x86-64 processor has.

use std::arch::x86_64::*;

use fearless_simd::x86::{Avx2, Avx512, Sse2};
use fearless_simd::{Level, SimdInto};

use super::{Lanes, MOST_LANES, Token, Vector, Words};

pub type Baseline = Sse2;

pub fn tokens() -> impl IntoIterator<Item = Option<Token>> {
    let level = Level::new();
    [level.as_avx512().map(Token::Avx512), level.as_avx2().map(Token::Avx2), level.as_sse2().map(Token::Baseline)]
}

impl Lanes for Sse2 {
    const NAME: &str = "baseline";
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn add_pairs(self, sums: Words<Self>, a: Self::i16s, b: Self::i16s) -> Words<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe { _mm_add_epi32(sums.into(), _mm_madd_epi16(a.into(), b.into())) }.simd_into(self)
    }
}

#[inline(always)]
fn first_bits(count: usize) -> __mmask16 {
    ((1_u32 << count.min(16)) - 1) as __mmask16
}

impl Lanes for Avx512 {
    const NAME: &str = "avx512";
    const REGISTERS: usize = 32;
    const HAS_DOT: bool = true;

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> Vector<Self> {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) }.simd_into(self)
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> Words<Self> {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe { _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_bits(count), from.cast())) }.simd_into(self)
    }

    #[inline(always)]
    unsafe fn store_bytes(self, to: *mut u8, count: usize, words: Words<Self>) {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe { _mm_mask_storeu_epi8(to.cast(), first_bits(count), _mm512_cvtepi32_epi8(words.into())) }
    }

    #[inline(always)]
    fn add_pairs(self, sums: Words<Self>, a: Self::i16s, b: Self::i16s) -> Words<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe { _mm512_add_epi32(sums.into(), _mm512_madd_epi16(a.into(), b.into())) }.simd_into(self)
    }

    #[inline(always)]
    fn dot(self, sums: Words<Self>, unsigned: Words<Self>, signed: Words<Self>) -> Words<Self> {
        // SAFETY: the token proves the instruction set, which includes VNNI.
        unsafe { _mm512_dpbusd_epi32(sums.into(), unsigned.into(), signed.into()) }.simd_into(self)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize) -> Vector<Self> {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe { _mm512_maskz_loadu_ps(first_bits(count), from) }.simd_into(self)
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, vector: Vector<Self>) {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe { _mm512_mask_storeu_ps(to, first_bits(count), vector.into()) }
    }

    #[inline(always)]
    fn flip_lanes(self, x: Vector<Self>, bits: usize) -> Vector<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe {
            let lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
            _mm512_permutexvar_ps(_mm512_xor_si512(lanes, _mm512_set1_epi32(bits as i32)), x.into())
        }
        .simd_into(self)
    }

    #[inline(always)]
    fn fraction(self, x: Vector<Self>) -> Vector<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe { _mm512_reduce_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(x.into()) }.simd_into(self)
    }

    #[inline(always)]
    fn scale(self, x: Vector<Self>, n: Vector<Self>) -> Vector<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe { _mm512_scalef_ps(x.into(), n.into()) }.simd_into(self)
    }
}

/// Eight lanes from position `8 - count` on are a mask of the first `count`.
static MASKS: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];

impl Lanes for Avx2 {
    const NAME: &str = "avx2";
    const REGISTERS: usize = 16;

    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> Vector<Self> {
        // SAFETY: the token proves the instruction set, which includes F16C, and the caller the lanes.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) }.simd_into(self)
    }

    #[inline(always)]
    fn lowest_bytes(self, words: Words<Self>) -> [u8; MOST_LANES] {
        // SAFETY: the token proves the instruction set.
        bytemuck::cast(unsafe {
            let halves = _mm256_shuffle_epi8(words.into(), _mm256_set1_epi32(0x0c08_0400));
            _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves))
        })
    }

    #[inline(always)]
    fn add_pairs(self, sums: Words<Self>, a: Self::i16s, b: Self::i16s) -> Words<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe { _mm256_add_epi32(sums.into(), _mm256_madd_epi16(a.into(), b.into())) }.simd_into(self)
    }

    #[inline(always)]
    fn flip_lanes(self, x: Vector<Self>, bits: usize) -> Vector<Self> {
        // SAFETY: the token proves the instruction set.
        unsafe {
            let lanes = _mm256_xor_si256(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(bits as i32));
            _mm256_permutevar8x32_ps(x.into(), lanes)
        }
        .simd_into(self)
    }

    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize) -> Vector<Self> {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe {
            if count >= 8 {
                return self.load(from);
            }
            _mm256_maskload_ps(from, _mm256_loadu_si256(MASKS.as_ptr().add(8 - count).cast())).simd_into(self)
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, vector: Vector<Self>) {
        // SAFETY: the token proves the instruction set, and the caller the lanes.
        unsafe {
            if count >= 8 {
                return self.store(to, vector);
            }
            _mm256_maskstore_ps(to, _mm256_loadu_si256(MASKS.as_ptr().add(8 - count).cast()), vector.into());
        }
    }
}
