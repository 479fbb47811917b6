//! Elementary functions on vectors. The polynomials are minimax fits, each good to about 1e-7. NaN stays NaN.

use std::f32::consts::{LOG2_E, SQRT_2};

use super::*;

/// Lower powers of two are subnormal, which some CPUs compute very slowly.
const LOWEST_POWER: f32 = -126.0;
/// `2^x` from 0 to 1.
const POWER: [f32; 6] = [1.0, 0.693_151_3, 0.240_164_44, 0.055_799_913, 0.009_017_029, 0.001_867_130_5];

/// `coefficients[0] + coefficients[1] * x + ..`
#[inline(always)]
pub fn polynomial<S: Lanes, const N: usize>(simd: S, x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = simd.splat(coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        sum = sum.mul_add(x, simd.splat(coefficients[i]));
    }
    sum
}

#[inline(always)]
pub fn clamp<S: Lanes>(simd: S, x: Vector<S>, [low, high]: [f32; 2]) -> Vector<S> {
    simd.at_most(simd.splat(high), simd.at_least(simd.splat(low), x))
}

/// `2^x`, for `x` from `LOWEST_POWER` on.
#[inline(always)]
fn exp2<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    simd.scale(polynomial(simd, simd.fraction(x), POWER), x)
}

/// `e^x`, with an error that grows with `|x|`, as the exponent is rounded. That suits sums in which large terms rule.
#[inline(always)]
pub fn quick_exp<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let (power, lowest) = (x * simd.splat(LOG2_E), simd.splat(LOWEST_POWER));
    power.simd_lt(lowest).select(simd.splat(0.0), exp2(simd, simd.at_least(lowest, power)))
}

#[inline(always)]
pub fn exp<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let x = clamp(simd, x, [-88.0, 89.0]);
    let n = (x * simd.splat(LOG2_E)).floor();
    // ln 2 is split so that its first product is exact.
    let rest = n.mul_add(simd.splat(2.121_944_4e-4), n.mul_add(simd.splat(-0.693_359_4), x));
    let power =
        simd.scale(polynomial(simd, rest * simd.splat(LOG2_E), POWER), simd.at_least(simd.splat(LOWEST_POWER), n));
    n.simd_lt(simd.splat(LOWEST_POWER)).select(simd.splat(0.0), power)
}

/// `numerator * sigmoid(x)`
#[inline(always)]
pub fn gated<S: Lanes>(simd: S, numerator: Vector<S>, x: Vector<S>) -> Vector<S> {
    numerator / (exp2(simd, simd.at_least(simd.splat(LOWEST_POWER), x * simd.splat(-LOG2_E))) + simd.splat(1.0))
}

#[inline(always)]
pub fn tanh<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let (size, square, one) = (simd.at_most(simd.splat(10.0), x.abs()), x * x, simd.splat(1.0));
    let near =
        (x * square).mul_add(polynomial(simd, square, [-0.333_329_47, 0.133_207_25, -0.052_671_81, 0.016_437_575]), x);
    let far = one - simd.splat(2.0) / (exp2(simd, size * simd.splat(2.0 * LOG2_E)) + one);
    size.simd_lt(simd.splat(0.55)).select(near, far.copysign(x))
}

/// From here on, the normal distribution's tail is below 1e-18.
const TAIL_END: f32 = 9.0;

/// `erfc(x / √2)`, from 0 to `TAIL_END`.
#[inline(always)]
fn tails<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let logarithm = [
        -1.151_106,
        -0.459_198_3,
        -0.052_533_61,
        7.126_865_4e-3,
        -1.917_036_1e-4,
        -1.612_938e-4,
        3.373_781e-5,
        -2.334_948_5e-6,
    ];
    exp2(simd, x * polynomial(simd, x, logarithm))
}

#[inline(always)]
pub fn erf<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let series = [std::f32::consts::FRAC_2_SQRT_PI, -0.376_126_08, 0.112_828_23, -0.026_757_188, 0.004_717_997_7];
    let far = simd.splat(1.0) - tails(simd, simd.at_most(simd.splat(TAIL_END), x.abs() * simd.splat(SQRT_2)));
    x.abs().simd_lt(simd.splat(0.5)).select(x * polynomial(simd, x * x, series), far.copysign(x))
}

#[inline(always)]
pub fn gelu<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let size = simd.at_most(simd.splat(TAIL_END), x.abs());
    (size * simd.splat(-0.5)).mul_add(tails(simd, size), simd.at_least(simd.splat(0.0), x))
}

/// The larger one, or NaN if either is.
#[inline(always)]
pub fn max<S: Lanes>(simd: S, a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.is_nan().select(a, simd.at_least(a, b))
}

/// The smaller one, or NaN if either is.
#[inline(always)]
pub fn min<S: Lanes>(simd: S, a: Vector<S>, b: Vector<S>) -> Vector<S> {
    a.is_nan().select(a, simd.at_most(a, b))
}

/// The nearest `f16`.
#[inline(always)]
pub fn round_to_half<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let (size, infinity) = (x.abs(), simd.splat(f32::INFINITY));
    // A number 2^13 times as large has the steps of an `f16`, and no steps are finer than those of a half.
    let coarse =
        clamp(simd, Vector::<S>::from_bits(size.to_bits() & infinity.to_bits()) * simd.splat(8192.0), [0.5, 1e12]);
    let rounded = size + coarse - coarse;
    rounded.simd_gt(simd.splat(65504.0)).select(infinity, rounded).copysign(x)
}
