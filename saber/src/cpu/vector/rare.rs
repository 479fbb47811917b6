//! The elementary functions that fewer models need. Arguments beyond a formula's range go by the scalar definition.

use std::f32::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, LN_2, SQRT_2};

use super::math::{exp, polynomial};
use super::*;

/// Beyond this, π in three parts no longer reduces an angle exactly enough.
const LARGEST_ANGLE: f32 = 8192.0;

/// `value`, except that lanes whose `x` is not `inside` the range get `function(x)`.
#[inline(always)]
fn or_scalar<S: Lanes>(inside: S::mask32s, mut value: Vector<S>, x: Vector<S>, function: fn(f64) -> f64) -> Vector<S> {
    if inside.any_false() {
        for lane in (0..S::LANES).filter(|&lane| !inside.test(lane)) {
            value.as_mut_slice()[lane] = function(x.as_slice()[lane].into()) as f32;
        }
    }
    value
}

/// The logarithm of a positive normal number, and which lanes are such.
#[inline(always)]
fn normal_log<S: Lanes>(simd: S, x: Vector<S>) -> (S::mask32s, Vector<S>) {
    // The exponent is taken so that the rest lies between √½ and √2, where the series of atanh is short.
    let exponent = (x.to_bits() - simd.splat(FRAC_1_SQRT_2).to_bits()) & simd.splat(f32::NEG_INFINITY).to_bits();
    let (rest, one) = (Vector::<S>::from_bits(x.to_bits() - exponent), simd.splat(1.0));
    let (power, s): (Vector<S>, _) = (exponent.bitcast::<S::i32s>().to_float(), (rest - one) / (rest + one));
    let series = s * polynomial(simd, s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let is_normal = x.simd_ge(simd.splat(f32::MIN_POSITIVE)) & x.simd_le(simd.splat(f32::MAX));
    (is_normal, power.mul_add(simd.splat(LN_2 / 8_388_608.0), series))
}

#[inline(always)]
pub fn log<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let (inside, value) = normal_log(simd, x);
    or_scalar::<S>(inside, value, x, f64::ln)
}

#[inline(always)]
pub fn log1p<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let (one, sum) = (simd.splat(1.0), x + simd.splat(1.0));
    let (inside, value) = normal_log(simd, sum);
    // The second term puts back what the sum rounded away.
    or_scalar::<S>(inside, value + (x - (sum - one)) / sum, x, f64::ln_1p)
}

#[inline(always)]
pub fn expm1<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    let series = [1.0, 1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0, 1.0 / 5040.0, 1.0 / 40320.0];
    x.abs().simd_lt(simd.splat(0.5)).select(x * polynomial(simd, x, series), exp(simd, x) - simd.splat(1.0))
}

/// `sin(x + phase * π)`, which `function` also computes.
#[inline(always)]
pub fn wave<S: Lanes>(simd: S, x: Vector<S>, phase: f32, function: fn(f64) -> f64) -> Vector<S> {
    let turns = x.mul_add(simd.splat(FRAC_1_PI), simd.splat(phase)).round_ties_even();
    let mut angle = x;
    for part in [-3.140_625, -9.675_026e-4, -1.509_958e-7] {
        angle = (turns - simd.splat(phase)).mul_add(simd.splat(part), angle);
    }
    let series =
        [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -1.0 / 39_916_800.0, 1.0 / 6_227_020_800.0];
    let (sine, half) = (angle * polynomial(simd, angle * angle, series), turns * simd.splat(0.5));
    or_scalar::<S>(
        x.abs().simd_lt(simd.splat(LARGEST_ANGLE)),
        half.simd_eq(half.floor()).select(sine, -sine),
        x,
        function,
    )
}

#[inline(always)]
pub fn atan<S: Lanes>(simd: S, x: Vector<S>) -> Vector<S> {
    // The angle is turned by none, one or two eighths of a circle, to within a sixteenth of zero.
    let (size, one) = (x.abs(), simd.splat(1.0));
    let (is_steep, is_middling) = (size.simd_gt(simd.splat(SQRT_2 + 1.0)), size.simd_gt(simd.splat(SQRT_2 - 1.0)));
    let rest = is_steep.select(-one, is_middling.select(size - one, size))
        / is_steep.select(size, is_middling.select(size + one, one));
    let turn = is_steep.select(simd.splat(FRAC_PI_2), is_middling.select(simd.splat(FRAC_PI_4), simd.splat(0.0)));
    let series = [1.0, -1.0 / 3.0, 1.0 / 5.0, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0, 1.0 / 13.0, -1.0 / 15.0, 1.0 / 17.0];
    rest.mul_add(polynomial(simd, rest * rest, series), turn).copysign(x)
}

/// It works in `f64`, so that a power which `f32` holds is exact.
#[inline(always)]
pub fn pow<S: Lanes>(simd: S, base: Vector<S>, power: Vector<S>) -> Vector<S> {
    let (size, zero, half) = (base.abs(), simd.splat(0.0), power * simd.splat(0.5));
    let mut value = size;
    for (value, &power) in value.as_mut_slice().iter_mut().zip(power.as_slice()) {
        *value = positive_power(f64::from(*value), power.into()) as f32;
    }
    value = (size.simd_eq(zero) & power.simd_gt(zero)).select(zero, value);
    let is_whole = power.simd_eq(power.floor());
    value = (is_whole & !half.simd_eq(half.floor())).select(value.copysign(base), value);
    let is_finite = size.simd_le(simd.splat(f32::MAX)) & power.abs().simd_le(simd.splat(f32::MAX));
    let inside = is_finite & (size.simd_gt(zero) | power.simd_ge(zero)) & (base.simd_ge(zero) | is_whole);
    if inside.any_false() {
        for lane in (0..S::LANES).filter(|&lane| !inside.test(lane)) {
            value.as_mut_slice()[lane] = base.as_slice()[lane].powf(power.as_slice()[lane]);
        }
    }
    value
}

/// `2^(power * log2(base))` to about 1e-10, in steps with no branch, which the compiler vectorizes.
#[inline(always)]
fn positive_power(base: f64, power: f64) -> f64 {
    use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
    /// A whole number that is added to this lies in its last bits.
    const SHIFTER: f64 = (3_u64 << 51) as f64;
    /// Beyond this power of two, `f32` has only zero and infinity.
    const MOST: f64 = 200.0;

    let biased = (base.to_bits() + (1.0_f64.to_bits() - FRAC_1_SQRT_2.to_bits())) >> 52;
    let rest = f64::from_bits(base.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    let (exponent, s) = (f64::from_bits(SHIFTER.to_bits() + biased) - (SHIFTER + 1023.0), (rest - 1.0) / (rest + 1.0));
    let atanh = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(1.0 / 15.0, |sum, odd| sum * (s * s) + 1.0 / odd) * s;
    let twos = (power * (exponent + atanh * (2.0 * LOG2_E))).clamp(-MOST, MOST);
    let (shifted, factorials) = (twos + SHIFTER, [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]);
    let x = (twos - (shifted - SHIFTER)) * LN_2;
    let exp = factorials.iter().fold(1.0 / 362_880.0, |sum: f64, factorial| sum * x + 1.0 / factorial);
    f64::from_bits(exp.to_bits().wrapping_add(shifted.to_bits() << 52))
}
