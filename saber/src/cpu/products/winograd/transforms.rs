//! The three transforms, each on a line of vectors, and how one is applied to a patch.

use crate::cpu::vector::*;

/// The side of a patch in the result, and in the input.
pub const OUT: usize = 4;
pub const IN: usize = 6;
/// The taps of a filter that a patch takes along an axis.
pub const TAPS: usize = 3;
/// The points are 0, ±A, ±B and infinity. These round several times less than the textbook's 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;

/// Evaluates the polynomial of three taps at each point, and divides by that point's Lagrange denominator.
#[inline(always)]
pub fn transform_filter<S: Lanes>(simd: S, [g0, g1, g2]: [Vector<S>; 3]) -> [Vector<S>; IN] {
    let mut points = [g0 * simd.splat(1.0 / (A * A * B * B)), g2, g2, g2, g2, g2];
    for (i, (p, q)) in [(A, B), (-A, B), (B, A), (-B, A)].into_iter().enumerate() {
        points[1 + i] = g2.mul_add(simd.splat(p), g1).mul_add(simd.splat(p), g0)
            * simd.splat(1.0 / (2.0 * p * p * (p * p - q * q)));
    }
    points
}

#[inline(always)]
pub fn transform_input<S: Lanes>(simd: S, d: [Vector<S>; IN]) -> [Vector<S>; IN] {
    let mut points = d;
    for (i, end) in [(0, 0), (1, IN - 1)] {
        points[end] = d[i].mul_add(simd.splat(A * A * B * B), d[i + 2].mul_add(simd.splat(-A * A - B * B), d[i + 4]));
    }
    for (i, p, q) in [(1, A, B), (3, B, A)] {
        let (even, odd) = (d[2].mul_add(simd.splat(-q * q), d[4]), d[1].mul_add(simd.splat(-q * q), d[3]));
        (points[i], points[i + 1]) = (odd.mul_add(simd.splat(p), even), odd.mul_add(simd.splat(-p), even));
    }
    points
}

#[inline(always)]
pub fn interpolate<S: Lanes>(simd: S, m: [Vector<S>; IN]) -> [Vector<S>; OUT] {
    let (even, odd) = ([m[1] + m[2], m[3] + m[4]], [m[1] - m[2], m[3] - m[4]]);
    [
        m[0] + even[0] + even[1],
        odd[0].mul_add(simd.splat(A), odd[1] * simd.splat(B)),
        even[0].mul_add(simd.splat(A * A), even[1] * simd.splat(B * B)),
        odd[0].mul_add(simd.splat(A * A * A), odd[1].mul_add(simd.splat(B * B * B), m[5])),
    ]
}

/// The elements of a patch whose side has `length`.
pub const fn area(is_square: bool, length: usize) -> usize {
    if is_square { length * length } else { length }
}

/// Applies a transform to a line, or to the columns of a square and then to its rows, and hands each result to `store`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices are positions in the square")]
pub fn apply<S: Lanes, const SQUARE: bool, const FROM: usize, const TO: usize>(
    simd: S,
    load: impl Fn(usize, usize) -> Vector<S>,
    transform: impl Fn([Vector<S>; FROM]) -> [Vector<S>; TO],
    store: impl Fn(usize, usize, Vector<S>),
) {
    let (mut halfway, mut line) = ([[simd.splat(0.0); TO]; FROM], [simd.splat(0.0); FROM]);
    if !SQUARE {
        unrolled!(column < FROM => line[column % FROM] = load(0, column));
        let done = transform(line);
        unrolled!(column < TO => store(0, column, done[column % TO]));
        return;
    }
    unrolled!(column < FROM => {
        for row in 0..FROM {
            line[row] = load(row, column);
        }
        halfway[column % FROM] = transform(line);
    });
    unrolled!(row < TO => {
        for column in 0..FROM {
            line[column] = halfway[column][row % TO];
        }
        let done = transform(line);
        for column in 0..TO {
            store(row, column, done[column]);
        }
    });
}
