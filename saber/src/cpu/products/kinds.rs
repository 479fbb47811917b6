//! What a tile does differently for each kind of panel. Its registers hold integers as the bits of floats.

use crate::cpu::vector::*;

pub(super) trait Kind<S: Lanes> {
    /// Whether a weight takes two bytes, and not four.
    const IS_NARROW: bool = false;
    /// Whether both operands are words of codes, and the sums integers.
    const HAS_CODES: bool = false;
    /// What [`Kind::factors`] takes from each code.
    const LEFT_OFFSET: i32 = 0;
    /// Whether a multiplication takes several instructions, whose values crowd the sums.
    const NEEDS_REGISTERS: bool = false;
    /// The bits of each weight, if they are quantized in blocks.
    const CODE_BITS: u32 = 0;
    /// Whether the tile first tries arithmetic in `f16`.
    #[cfg(target_arch = "aarch64")]
    const SUMS_HALVES: bool = false;

    /// # Safety
    /// A vector of weights must be readable at `from`.
    #[inline(always)]
    unsafe fn load(simd: S, from: *const u8) -> Vector<S> {
        // SAFETY: the caller's promise.
        unsafe { simd.load(from.cast()) }
    }

    /// Elements of the left operand, as they are multiplied.
    #[inline(always)]
    fn factors(loaded: Vector<S>) -> Vector<S> {
        loaded
    }

    /// `factor` is the same in every lane.
    #[inline(always)]
    fn multiply_add(_: S, weights: Vector<S>, factor: Vector<S>, sums: Vector<S>) -> Vector<S> {
        factor.mul_add(weights, sums)
    }

    #[inline(always)]
    fn multiply_add_lane(simd: S, weights: Vector<S>, factors: Vector<S>, lane: usize, sums: Vector<S>) -> Vector<S> {
        simd.mul_add_lane(weights, factors, lane, sums)
    }
}

pub(super) struct Singles;

impl<S: Lanes> Kind<S> for Singles {}

pub(super) struct Brains;

impl<S: Lanes> Kind<S> for Brains {
    const IS_NARROW: bool = true;

    #[inline(always)]
    unsafe fn load(simd: S, from: *const u8) -> Vector<S> {
        // SAFETY: the caller's promise.
        unsafe { simd.load_bf16(from.cast()) }
    }
}

pub(super) struct Halves<const SUMS_HALVES: bool>;

impl<S: Lanes, const SUMS_HALVES: bool> Kind<S> for Halves<SUMS_HALVES> {
    const IS_NARROW: bool = true;
    #[cfg(target_arch = "aarch64")]
    const SUMS_HALVES: bool = SUMS_HALVES;

    #[inline(always)]
    unsafe fn load(simd: S, from: *const u8) -> Vector<S> {
        // SAFETY: the caller's promise.
        unsafe { simd.load_f16(from.cast()) }
    }
}

pub(super) struct InBlocks<const BITS: u32>;

impl<S: Lanes, const BITS: u32> Kind<S> for InBlocks<BITS> {
    const IS_NARROW: bool = true;
    const CODE_BITS: u32 = BITS;
}

pub(super) struct Codes;

impl<S: Lanes> Kind<S> for Codes {
    const HAS_CODES: bool = true;
    const NEEDS_REGISTERS: bool = !S::HAS_DOT;

    #[inline(always)]
    fn multiply_add(simd: S, weights: Vector<S>, factor: Vector<S>, sums: Vector<S>) -> Vector<S> {
        simd.dot(sums.bitcast(), factor.bitcast(), weights.bitcast()).bitcast()
    }
}

/// Codes on ARM's dotprod, which needs both operands `SIGNED`, or else on its i8mm.
#[cfg(target_arch = "aarch64")]
pub(super) struct DotCodes<const SIGNED: bool>;

#[cfg(target_arch = "aarch64")]
impl<S: Lanes, const SIGNED: bool> Kind<S> for DotCodes<SIGNED> {
    const HAS_CODES: bool = true;
    const LEFT_OFFSET: i32 = if SIGNED { 128 } else { 0 };

    #[inline(always)]
    fn factors(loaded: Vector<S>) -> Vector<S> {
        if SIGNED { (loaded.bitcast::<S::u8s>() ^ 0x80).bitcast() } else { loaded }
    }

    #[inline(always)]
    fn multiply_add(simd: S, weights: Vector<S>, factor: Vector<S>, sums: Vector<S>) -> Vector<S> {
        Self::multiply_add_lane(simd, weights, factor, 0, sums)
    }

    #[inline(always)]
    fn multiply_add_lane(simd: S, weights: Vector<S>, factors: Vector<S>, lane: usize, sums: Vector<S>) -> Vector<S> {
        // SAFETY: a strip takes this kind only for an `Isa` that was found to have the extension.
        unsafe { dot_by_lane::<S, SIGNED>(simd, [sums, weights, factors], lane) }
    }
}
