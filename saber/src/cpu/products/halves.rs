//! The sums of a tile in ARM's `f16` arithmetic, which has twice the lanes.

use std::arch::aarch64::*;
use std::arch::asm;

use super::tile::Run;
use crate::Arithmetic;
use crate::cpu::vector::*;

/// Eight `f16`.
type Halves = uint16x8_t;
const HALVES: usize = 8;

/// The products of `runs` of the rows `left` with a panel of `f16`. Gives `None` where those are out of the range of
/// `f16`, or the panel is no whole registers of it.
///
/// # Safety
/// The CPU must have FEAT_FP16, and the runs lie inside the rows and the panel, which is `VECTORS` wide.
#[inline(always)]
pub(super) unsafe fn multiply<S: Lanes, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    mut panel: *const u16,
    runs: &[Run],
    left: &[*const f32; ROWS],
) -> Option<[[Vector<S>; VECTORS]; ROWS]> {
    if VECTORS % 2 == 1 {
        return None;
    }
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = [[vdupq_n_f32(0.0); VECTORS]; ROWS];
        for run in runs {
            for start in (0..run.length).step_by(Arithmetic::HALVES_IN_BURST) {
                let (mut burst, mut factors) = ([[vdupq_n_u16(0); VECTORS]; ROWS], [vdupq_n_u16(0); ROWS]);
                let mut k = run.offset + start as isize;
                let end = k + Arithmetic::HALVES_IN_BURST.min(run.length - start) as isize;
                macro_rules! step {
                    ($($lane:literal)+) => {$(
                        for v in 0..VECTORS / 2 {
                            let right = vld1q_u16(panel);
                            for row in 0..ROWS {
                                burst[row][v] = multiply_add::<$lane>(right, factors[row], burst[row][v]);
                            }
                            panel = panel.add(HALVES);
                        }
                        k += 1;
                    )+};
                }
                while k + HALVES as isize <= end {
                    for row in 0..ROWS {
                        let floats = left[row].wrapping_offset(k);
                        factors[row] = narrow([vld1q_f32(floats), vld1q_f32(floats.add(HALVES / 2))]);
                    }
                    step!(0 1 2 3 4 5 6 7);
                }
                while k < end {
                    for row in 0..ROWS {
                        factors[row] = narrow([vld1q_dup_f32(left[row].wrapping_offset(k)); 2]);
                    }
                    step!(0);
                }
                for row in 0..ROWS {
                    for v in 0..VECTORS / 2 {
                        let [low, high] = widen(burst[row][v]);
                        sums[row][2 * v] = vaddq_f32(sums[row][2 * v], low);
                        sums[row][2 * v + 1] = vaddq_f32(sums[row][2 * v + 1], high);
                    }
                }
            }
        }
        // The maximum keeps a NaN.
        let largest = |row: &[float32x4_t; VECTORS]| {
            vmaxvq_f32(row.iter().fold(vdupq_n_f32(0.0), |largest, &sum| vmaxq_f32(largest, vabsq_f32(sum))))
        };
        let are_in_range = sums.iter().all(|row| (Arithmetic::LEAST_IN_HALVES..f32::INFINITY).contains(&largest(row)));
        are_in_range.then(|| sums.map(|row| row.map(|sum| simd.load((&raw const sum).cast()))))
    }
}

/// # Safety
/// The CPU must have FEAT_FP16.
#[inline(always)]
unsafe fn multiply_add<const LANE: usize>(x: Halves, factors: Halves, mut sums: Halves) -> Halves {
    // SAFETY: the caller's promise, and only these registers are touched.
    unsafe {
        asm!(
            ".arch_extension fp16\nfmla {:v}.8h, {:v}.8h, {:v}.h[{}]",
            inout(vreg) sums, in(vreg) x, in(vreg_low16) factors, const LANE, options(nomem, nostack),
        )
    };
    sums
}

#[inline(always)]
fn narrow([low, high]: [float32x4_t; 2]) -> Halves {
    let halves;
    // SAFETY: NEON has these, and only the named registers are touched.
    unsafe {
        asm!(
            "fcvtn {0:v}.4h, {1:v}.4s\nfcvtn2 {0:v}.8h, {2:v}.4s",
            out(vreg) halves, in(vreg) low, in(vreg) high, options(nomem, nostack),
        )
    };
    halves
}

#[inline(always)]
fn widen(halves: Halves) -> [float32x4_t; 2] {
    let (low, high);
    // SAFETY: NEON has these, and only the named registers are touched.
    unsafe {
        asm!(
            "fcvtl {0:v}.4s, {2:v}.4h\nfcvtl2 {1:v}.4s, {2:v}.8h",
            out(vreg) low, out(vreg) high, in(vreg) halves, options(nomem, nostack),
        )
    };
    [low, high]
}
