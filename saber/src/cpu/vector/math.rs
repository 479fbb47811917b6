//! Elementary functions on vectors. The polynomials are minimax fits, each good to about 1e-7. NaN stays NaN.
//!
//! `a.max(b)` and `a.min(b)` give NaN where `b` is NaN on every instruction set, so a bound always comes first.

use std::f32::consts::{LOG2_E, SQRT_2};

use super::*;

/// Below this, `exp` is subnormal, which some CPUs compute very slowly.
const LOWEST_EXPONENT: f32 = -87.3;

/// `coefficients[0] + coefficients[1] * x + ..`
#[inline(always)]
fn polynomial<S: Lanes, const N: usize>(simd: S, x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = simd.splat(coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, simd.splat(coefficients[i]));
    }
    sum
}

#[inline(always)]
pub fn clamp<S: Lanes>(simd: S, x: Vector<S>, [low, high]: [f32; 2]) -> Vector<S> {
    simd.splat(high).min(simd.splat(low).max(x))
}

/// `exp` from `LOWEST_EXPONENT` to 89.
#[inline(always)]
fn exp_in_range<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    // Adding 1.5 * 2^23 rounds to a whole number; ln 2 is split so that its first product is exact.
    let rounder = simd.splat(12_582_912.0);
    let n = x.mul_add(simd.splat(LOG2_E), rounder) - rounder;
    let rest = n.mul_add(simd.splat(2.121_944_4e-4), n.mul_add(simd.splat(-0.693_359_4), x));
    simd.scale(polynomial(simd, rest, [1.0, 0.999_999_7, 0.499_991_5, 0.166_676_36, 0.041_897_93, 0.008_290_315]), n)
}

#[inline(always)]
pub fn exp<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    exp_without_overflow(simd, simd.splat(89.0).min(x))
}

/// `exp` where `x` is never above 89.
#[inline(always)]
pub fn exp_without_overflow<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let lowest = simd.splat(LOWEST_EXPONENT);
    x.simd_lt(lowest).select(simd.splat(0.0), exp_in_range(simd, lowest.max(x)))
}

/// `numerator * sigmoid(x)`
#[inline(always)]
pub fn gated<S: Lanes>(simd: S, numerator: Vector<S>, x: Vector<S>) -> Vector<S> {
    numerator / (exp_in_range(simd, clamp(simd, -x, [LOWEST_EXPONENT, 89.0])) + simd.splat(1.0))
}

#[inline(always)]
pub fn tanh<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let (size, square, one) = (simd.splat(10.0).min(x.abs()), x * x, simd.splat(1.0));
    let near =
        (x * square).mul_add(polynomial(simd, square, [-0.333_329_47, 0.133_207_25, -0.052_671_81, 0.016_437_575]), x);
    let far = one - simd.splat(2.0) / (exp_in_range(simd, size + size) + one);
    size.simd_lt(simd.splat(0.55)).select(near, far.copysign(x))
}

/// From here on, the normal distribution's tail is below 1e-18.
const TAIL_END: f32 = 9.0;

/// `erfc(x / √2)`, from 0 to `TAIL_END`.
#[inline(always)]
fn tails<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let logarithm = [
        -0.797_885_9,
        -0.318_292,
        -0.036_413_524,
        4.939_966_4e-3,
        -1.328_788_2e-4,
        -1.118_003_5e-4,
        2.338_526_8e-5,
        -1.618_463e-6,
    ];
    exp_in_range(simd, x * polynomial(simd, x, logarithm))
}

#[inline(always)]
pub fn erf<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let series = [std::f32::consts::FRAC_2_SQRT_PI, -0.376_126_08, 0.112_828_23, -0.026_757_188, 0.004_717_997_7];
    let far = simd.splat(1.0) - tails(simd, simd.splat(TAIL_END).min(x.abs() * simd.splat(SQRT_2)));
    x.abs().simd_lt(simd.splat(0.5)).select(x * polynomial(simd, x * x, series), far.copysign(x))
}

#[inline(always)]
pub fn gelu<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let size = simd.splat(TAIL_END).min(x.abs());
    (size * simd.splat(-0.5)).mul_add(tails(simd, size), simd.splat(0.0).max(x))
}

/// The larger one, or NaN if either is.
#[inline(always)]
pub fn max<S: Lanes>(_: S, a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.is_nan().select(a, a.max(b))
}

/// The smaller one, or NaN if either is.
#[inline(always)]
pub fn min<S: Lanes>(_: S, a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.is_nan().select(a, a.min(b))
}
