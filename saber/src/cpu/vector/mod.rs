//! The vector abstraction that every tuned kernel is written over, once for all instruction sets.

mod isa;
pub(super) mod math;
#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
#[cfg_attr(all(target_arch = "wasm32", target_feature = "simd128"), path = "wasm.rs")]
#[cfg_attr(
    not(any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        all(target_arch = "wasm32", target_feature = "simd128")
    )),
    path = "scalar.rs"
)]
mod native;
pub(super) mod rare;
mod subnormals;

pub(super) use fearless_simd::prelude::*;
pub(super) use isa::Dot;
pub use isa::Isa;
pub(super) use isa::Token;
pub(super) use isa::dispatch;
#[cfg(target_arch = "aarch64")]
pub(super) use native::dot_by_lane;
pub(super) use subnormals::Flushing;

/// A register of floats.
pub(super) type Vector<S> = <S as Simd>::f32s;

/// A register of 32-bit integers, or of words that each hold several narrower ones.
pub(super) type Words<S> = <S as Simd>::i32s;

/// The lanes of the widest instruction set.
pub(super) const MOST_LANES: usize = 16;

/// An instruction set, with the few operations that `fearless_simd` lacks.
pub(super) trait Lanes: Simd {
    const LANES: usize = <Self::f32s as SimdBase<Self>>::LEN;
    const NAME: &str;
    /// How many vector registers there are.
    const REGISTERS: usize;
    /// Whether [`Lanes::mul_add_lane`] is one instruction, so that one load brings the factors of several.
    const MULTIPLIES_BY_LANE: bool = false;

    /// Whether [`Lanes::dot`] is one instruction, and so needs no registers of its own.
    const HAS_DOT: bool = false;

    #[inline(always)]
    fn lanes(self) -> usize {
        Self::LANES
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        Self::f32s::splat(self, value)
    }

    /// # Safety
    /// A whole vector must be readable at `from`.
    #[inline(always)]
    unsafe fn load(self, from: *const f32) -> Vector<Self> {
        // SAFETY: the caller's promise.
        Self::f32s::from_slice(self, unsafe { std::slice::from_raw_parts(from, Self::LANES) })
    }

    /// The same from any address, as words of bytes may lie at.
    ///
    /// # Safety
    /// A whole vector must be readable at `from`.
    #[inline(always)]
    unsafe fn load_unaligned(self, from: *const f32) -> Vector<Self> {
        // SAFETY: the caller's promise.
        Self::u8s::from_slice(self, unsafe { std::slice::from_raw_parts(from.cast(), size_of::<Vector<Self>>()) })
            .bitcast()
    }

    /// # Safety
    /// A whole vector must be writable at `to`.
    #[inline(always)]
    unsafe fn store(self, to: *mut f32, vector: Vector<Self>) {
        // SAFETY: the caller's promise.
        unsafe { to.copy_from_nonoverlapping(vector.as_slice().as_ptr(), Self::LANES) }
    }

    /// Loads the first `count` lanes, or all if there are fewer. The others are zero.
    ///
    /// # Safety
    /// Those lanes must be readable at `from`.
    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize) -> Vector<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= Self::LANES {
                return self.load(from);
            }
            Self::f32s::from_fn(self, |lane| if lane < count { *from.add(lane) } else { 0.0 })
        }
    }

    /// Stores the first `count` lanes, or all if there are fewer.
    ///
    /// # Safety
    /// Those lanes must be writable at `to`.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize, vector: Vector<Self>) {
        // SAFETY: the caller's promise.
        unsafe {
            if count >= Self::LANES {
                return self.store(to, vector);
            }
            (0..Self::LANES).filter(|&lane| lane < count).for_each(|lane| *to.add(lane) = vector.as_slice()[lane]);
        }
    }

    /// Loads the upper halves of floats, whose lower halves are zero.
    ///
    /// # Safety
    /// One for each lane must be readable at `from`.
    #[inline(always)]
    unsafe fn load_bf16(self, from: *const u16) -> Vector<Self> {
        // SAFETY: the caller's promise.
        Self::f32s::from_fn(self, |lane| f32::from_bits(u32::from(unsafe { *from.add(lane) }) << 16))
    }

    /// Loads finite `f16`.
    ///
    /// # Safety
    /// One for each lane must be readable at `from`.
    #[inline(always)]
    unsafe fn load_f16(self, from: *const u16) -> Vector<Self> {
        // SAFETY: the caller's promise.
        let signed = unsafe { self.load_bf16(from) };
        let size: Words<Self> = signed.abs().bitcast::<Words<Self>>() >> 16;
        let normal: Vector<Self> = ((size << 13) + ((127 - 15) << 23)).bitcast();
        let steps: Vector<Self> = size.to_float();
        steps.simd_lt(self.splat(1024.0)).select(steps * self.splat(1.0 / 16_777_216.0), normal).copysign(signed)
    }

    /// Loads the first `count` bytes, or one for each lane if there are fewer lanes.
    ///
    /// # Safety
    /// They must be readable at `from`.
    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> Words<Self> {
        // SAFETY: the caller's promise.
        let byte = |lane: usize| i32::from(unsafe { *from.add(lane) });
        if count >= Self::LANES {
            return Self::i32s::from_fn(self, byte);
        }
        Self::i32s::from_fn(self, |lane| if lane < count { byte(lane) } else { 0 })
    }

    /// Stores the lowest byte of the first `count` lanes, or of all if there are fewer.
    ///
    /// # Safety
    /// They must be writable at `to`.
    #[inline(always)]
    unsafe fn store_bytes(self, to: *mut u8, count: usize, words: Words<Self>) {
        let bytes = self.lowest_bytes(words);
        // SAFETY: the caller's promise.
        unsafe {
            if count >= Self::LANES {
                return to.copy_from_nonoverlapping(bytes.as_ptr(), Self::LANES);
            }
            to.copy_from_nonoverlapping(bytes.as_ptr(), count);
        }
    }

    #[inline(always)]
    fn lowest_bytes(self, words: Words<Self>) -> [u8; MOST_LANES] {
        std::array::from_fn(|lane| words.as_slice().get(lane).map_or(0, |&word| word as u8))
    }

    /// Adds the two products of each word's signed halves. Except on x86-64, no product may be beyond 16 bits.
    #[inline(always)]
    fn add_pairs(self, sums: Words<Self>, a: Self::i16s, b: Self::i16s) -> Words<Self> {
        let products: Words<Self> = (a * b).bitcast();
        sums + (products >> 16) + (products << 16 >> 16)
    }

    /// Adds the four products of each word's bytes. Even and odd bytes go apart, as their sum could saturate 16 bits.
    #[inline(always)]
    fn dot(self, sums: Words<Self>, unsigned: Words<Self>, signed: Words<Self>) -> Words<Self> {
        let (unsigned, signed): (Self::u16s, Self::i16s) = (unsigned.bitcast(), signed.bitcast());
        let even = self.add_pairs(sums, (unsigned & 0xff).bitcast(), signed << 8 >> 8);
        self.add_pairs(even, (unsigned >> 8).bitcast(), signed >> 8)
    }

    /// `vector` with `filler` in the lanes from `count` on.
    #[inline(always)]
    fn keep_first(self, count: usize, vector: Vector<Self>, filler: Vector<Self>) -> Vector<Self> {
        Self::f32s::from_fn(self, |lane| lane as f32).simd_lt(self.splat(count as f32)).select(vector, filler)
    }

    /// `x * factors[lane] + sum`, for a `lane` that is a constant.
    #[inline(always)]
    fn mul_add_lane(self, x: Vector<Self>, factors: Vector<Self>, lane: usize, sum: Vector<Self>) -> Vector<Self> {
        x.mul_add(self.splat(factors.as_slice()[lane]), sum)
    }

    /// Lane `i` of the result is lane `i ^ bits` of `x`, for `bits` below the number of lanes.
    #[inline(always)]
    fn flip_lanes(self, x: Vector<Self>, bits: usize) -> Vector<Self> {
        Self::f32s::from_fn(self, |lane| x.as_slice()[(lane ^ bits) % Self::LANES])
    }

    /// The larger one, or NaN where `x` is NaN.
    #[inline(always)]
    fn at_least(self, bound: Vector<Self>, x: Vector<Self>) -> Vector<Self> {
        bound.max(x)
    }

    /// The smaller one, or NaN where `x` is NaN.
    #[inline(always)]
    fn at_most(self, bound: Vector<Self>, x: Vector<Self>) -> Vector<Self> {
        bound.min(x)
    }

    /// `x - floor(x)`, and 0 for infinity.
    #[inline(always)]
    fn fraction(self, x: Vector<Self>) -> Vector<Self> {
        let finite = self.at_most(self.splat(f32::MAX), x);
        finite - finite.floor()
    }

    /// `x * 2^floor(n)`, for `n` from -126 on.
    #[inline(always)]
    fn scale(self, x: Vector<Self>, n: Vector<Self>) -> Vector<Self> {
        // Adding 2^23 + 127 leaves the biased exponent in the low bits, and that of 128 is infinity's.
        x * Self::f32s::from_bits(
            (self.at_most(self.splat(128.0), n.floor()) + self.splat(8_388_735.0)).to_bits() << 23,
        )
    }

    /// Starts to bring a cache line into the second-level cache. Any address will do.
    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        prefetch::<false>(address);
    }

    /// The same into the first-level cache.
    #[inline(always)]
    fn prefetch_near(self, address: *const u8) {
        prefetch::<true>(address);
    }
}

#[inline(always)]
fn prefetch<const IS_NEAR: bool>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if IS_NEAR { _mm_prefetch::<_MM_HINT_T0>(address.cast()) } else { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        // The operations 0 and 2 keep a line for loads, in the first and in the second level.
        std::arch::asm!("prfm #{}, [{}]", const if IS_NEAR { 0 } else { 2 }, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Runs `$body` for each whole vector of `$length` floats and then for the rest, with `$at` and `$count` set.
/// The body is compiled twice, so that the first copy needs no masks.
macro_rules! for_each_vector {
    ($lanes:expr, $length:expr, |$at:ident, $count:ident| $body:expr) => {{
        let (length, mut $at): (usize, usize) = ($length, 0);
        while $at + $lanes <= length {
            let $count = $lanes;
            $body;
            $at += $lanes;
        }
        if $at < length {
            let $count = length - $at;
            $body;
        }
    }};
}
pub(super) use for_each_vector;

/// Evaluates `$body` with `$i` as each constant below `$count`, which is at most 20.
macro_rules! unrolled {
    ($i:ident < $count:expr => $body:expr) => {
        unrolled!($i < $count => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19)
    };
    ($i:ident < $count:expr => $body:expr; $($n:literal)+) => {
        $(if const { $n < $count } {
            let $i: usize = $n;
            $body;
        })+
    };
}
pub(super) use unrolled;
