//! The register tile that does every product's arithmetic.

use super::blocks::Blocks;
use super::kinds::{self, Kind};
use super::width::Width;
use crate::cpu::maps::Fused;
use crate::cpu::vector::*;

/// The widest tile, in vectors, and the tallest, in rows. More rows would not leave their pointers in registers.
const MOST_VECTORS: usize = 4;
const MOST_ROWS: usize = 12;
/// Fewer rows wait for their weights as long as these would compute.
pub(super) const FEWEST_ROWS: usize = 4;
pub(super) const CACHE_LINE: usize = 64;
/// A shallower tile ends before the lines of its result could arrive.
const WORTH_FETCHING: usize = 40;

/// The vectors of the widest panel: as many as leave room for six rows of sums.
pub(super) const fn widest(registers: usize) -> usize {
    if registers >= 32 { MOST_VECTORS } else { 2 }
}

/// The rows of the tallest tile for a panel of `vectors`. A quarter of the registers hold the operands; or, where
/// each row keeps a register of factors, two are left for the panel.
pub(super) const fn tallest<S: Lanes>(vectors: usize) -> usize {
    let rows = if S::MULTIPLIES_BY_LANE { (S::REGISTERS - 2) / (vectors + 1) } else { S::REGISTERS * 3 / 4 / vectors };
    height_within(if rows < MOST_ROWS { rows } else { MOST_ROWS })
}

/// The same for a kind of panel.
const fn tallest_of<S: Lanes, K: Kind<S>>(vectors: usize) -> usize {
    let rows = tallest::<S>(if K::IS_NARROW { widest(S::REGISTERS) } else { vectors });
    let rows = if K::NEEDS_REGISTERS { height_within(rows * 2 / 3) } else { rows };
    if K::CODE_BITS > 0 { rows / 2 } else { rows }
}

/// The height of the tallest tile of at most `rows`. There are tiles of 1 to 6, 8 and 12 rows.
const fn height_within(rows: usize) -> usize {
    match rows {
        ..=6 => rows,
        7 => 6,
        _ => rows / 4 * 4,
    }
}

/// Neighbouring elements of each row of the left operand, from `offset` past the row's position.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub offset: isize,
    pub length: usize,
}

/// One row of whole vectors for each element of a strip's runs.
#[derive(Clone, Copy)]
pub(super) enum Panel<'a> {
    /// Each tile widens narrow floats again, so those suit few rows.
    Floats(*const u8, Width),
    /// Words of four `i8`, for a left operand of such words of `u8`.
    Codes {
        start: *const u8,
        /// The sum of each column, and the left operand's zero point.
        sums: (*const i32, u8),
        /// Whether the results are stored as `f32`, and not as `i32`.
        converts: bool,
    },
    /// A panel by its number, for one run of its depth.
    Blocks(&'a Blocks, usize),
}

impl Panel<'_> {
    pub fn of(floats: *const f32) -> Self {
        Self::Floats(floats.cast(), Width::Single)
    }
}

/// Some rows of the left operand times one panel of the right.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub left: *const f32,
    /// The position of each row in `left`.
    pub rows: &'a [isize],
    pub runs: &'a [Run],
    pub panel: Panel<'a>,
    pub columns: usize,
    pub result: *mut f32,
    pub stride: usize,
    /// Whether the sums start from what the result holds, and not from zero.
    pub resumes: bool,
    pub fused: Fused,
    /// The weights that are needed next, and how many bytes of them to ask for with each row of the panel.
    pub ahead: (*const u8, usize),
}

impl Strip<'_> {
    /// Spreads the fetching of `bytes` for each row of the panel, from `next` on, over `tiles` passes through it.
    pub fn prefetch(next: *const u8, bytes: usize, tiles: usize) -> (*const u8, usize) {
        (next, if tiles == 1 { bytes } else { bytes.div_ceil(tiles).min(2 * CACHE_LINE) })
    }

    /// Computes the strip in tiles that are as tall as the registers allow, and gives the end of what was prefetched.
    ///
    /// # Safety
    /// The strip must lie inside its operands and its result, and be no wider than the widest panel.
    pub unsafe fn multiply(&self, isa: Isa) -> *const u8 {
        // SAFETY: the caller's promise.
        dispatch!(isa, simd => unsafe {
            match self.panel {
                Panel::Floats(_, Width::Single) => self.tiles::<_, kinds::Singles>(simd),
                Panel::Floats(_, Width::Brain) => self.tiles::<_, kinds::Brains>(simd),
                #[cfg(target_arch = "aarch64")]
                Panel::Floats(_, Width::Half) if isa.2 == crate::Arithmetic::Halves => self.tiles::<_, kinds::Halves<true>>(simd),
                Panel::Floats(_, Width::Half) => self.tiles::<_, kinds::Halves<false>>(simd),
                Panel::Blocks(blocks, _) if blocks.bits == 4 => self.tiles::<_, kinds::InBlocks<4>>(simd),
                Panel::Blocks(..) => self.tiles::<_, kinds::InBlocks<8>>(simd),
                Panel::Codes { .. } => match isa.1 {
                    Dot::Own => self.tiles::<_, kinds::Codes>(simd),
                    #[cfg(target_arch = "aarch64")]
                    Dot::Dotprod => self.tiles::<_, kinds::DotCodes<true>>(simd),
                    #[cfg(target_arch = "aarch64")]
                    Dot::I8mm => self.tiles::<_, kinds::DotCodes<false>>(simd),
                },
            }
        })
    }

    #[inline(always)]
    unsafe fn tiles<S: Lanes, K: Kind<S>>(mut self, simd: S) -> *const u8 {
        let vectors = self.columns.div_ceil(S::LANES);
        let tallest = tallest_of::<S, K>(vectors);
        while !self.rows.is_empty() {
            // A tile of very few rows waits on its loads, so the last two share what is left.
            let left = self.rows.len();
            let wanted =
                if left > tallest && left < tallest + tallest / 2 { left.div_ceil(2) } else { left.min(tallest) };
            let height = height_within(wanted);
            let count = if left >= 2 * tallest { (left - tallest / 2) / tallest } else { 1 };
            macro_rules! choose {
                ($($vectors:literal: $($rows:literal)+;)+) => {
                    match (vectors, height) {
                        $($(($vectors, $rows) if const { $vectors <= widest(S::REGISTERS) && $rows <= tallest_of::<S, K>($vectors) } => {
                            // SAFETY: the caller's promise.
                            unsafe { run_tiles::<S, K, $rows, $vectors>(simd, &self, count) }
                        })+)+
                        _ => unreachable!("no tile has {height} rows of {vectors} vectors"),
                    }
                };
            }
            self.ahead.0 = choose!(1: 1 2 3 4 5 6 8 12; 2: 1 2 3 4 5 6 8 12; 3: 1 2 3 4 5 6 8; 4: 1 2 3 4 5 6;);
            let done = height * count;
            (self.rows, self.result, self.fused) =
                (&self.rows[done..], self.result.wrapping_add(done * self.stride), self.fused.below(done));
        }
        self.ahead.0
    }
}

/// Each shape of tile is a function of its own, so that nothing else competes for its registers.
#[inline(never)]
unsafe fn run_tiles<S: Lanes, K: Kind<S>, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    strip: &Strip<'_>,
    count: usize,
) -> *const u8 {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut ahead = strip.ahead.0;
            for (number, rows) in strip.rows.as_chunks::<ROWS>().0[..count].iter().enumerate() {
                // SAFETY: the caller's promise.
                ahead = unsafe { tile::<S, K, ROWS, VECTORS>(simd, strip, number * ROWS, rows, ahead) };
            }
            ahead
        },
    )
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "rows and vectors index several arrays at once")]
unsafe fn tile<S: Lanes, K: Kind<S>, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    strip: &Strip<'_>,
    top: usize,
    rows: &[isize; ROWS],
    mut ahead: *const u8,
) -> *const u8 {
    let count = |v: usize| if v + 1 < VECTORS { S::LANES } else { strip.columns - v * S::LANES };
    let result = |row: usize, v: usize| strip.result.wrapping_add((top + row) * strip.stride + v * S::LANES);
    macro_rules! each_sum {
        (|$row:ident, $v:ident| $body:expr) => {
            for $row in 0..ROWS {
                for $v in 0..VECTORS {
                    $body;
                }
            }
        };
    }
    // SAFETY: the strip lies inside its operands and its result.
    unsafe {
        let mut sums = [[simd.splat(0.0); VECTORS]; ROWS];
        if K::HAS_CODES
            && let Panel::Codes { sums: (columns, zero), .. } = strip.panel
        {
            let factor = K::LEFT_OFFSET - i32::from(zero);
            each_sum!(|row, v| sums[row][v] =
                (simd.load(columns.add(v * S::LANES).cast()).bitcast::<Words<S>>() * factor).bitcast());
        } else if strip.resumes {
            each_sum!(|row, v| sums[row][v] = simd.load_first(result(row, v), count(v)));
        }

        // The lines that the end of the tile needs can arrive while it multiplies.
        if !K::HAS_CODES && (strip.runs.len() > 1 || strip.runs[0].length >= WORTH_FETCHING) {
            each_sum!(|row, v| if (v * S::LANES * size_of::<f32>()).is_multiple_of(CACHE_LINE) {
                simd.prefetch(result(row, v).cast());
            });
            if let Some((residual, stride)) = strip.fused.residual {
                each_sum!(|row, v| if (v * S::LANES * size_of::<f32>()).is_multiple_of(CACHE_LINE) {
                    simd.prefetch(
                        residual.wrapping_offset((top + row) as isize * stride).wrapping_add(v * S::LANES).cast(),
                    );
                });
            }
        }

        let (bytes, step) = (S::LANES * if K::IS_NARROW { size_of::<u16>() } else { size_of::<f32>() }, strip.ahead.1);
        let mut left = [strip.left; ROWS];
        for row in 0..ROWS {
            left[row] = strip.left.wrapping_offset(rows[row]);
        }
        let (mut panel, runs) = match strip.panel {
            Panel::Blocks(blocks, panel) if K::CODE_BITS > 0 => {
                blocks.multiply::<S, K, ROWS, VECTORS>(simd, (panel, strip.runs[0]), &left, &mut sums);
                (ahead, &[][..])
            }
            #[cfg(target_arch = "aarch64")]
            Panel::Floats(start, _) if K::SUMS_HALVES => {
                let products = super::halves::multiply::<S, ROWS, VECTORS>(simd, start.cast(), strip.runs, &left);
                if let Some(products) = &products {
                    each_sum!(|row, v| sums[row][v] += products[row][v]);
                }
                (start, if products.is_some() { &[] } else { strip.runs })
            }
            Panel::Floats(start, _) | Panel::Codes { start, .. } if K::CODE_BITS == 0 => (start, strip.runs),
            _ => unreachable!("the kind was chosen by the panel"),
        };
        for run in runs {
            let (mut k, end) = (run.offset, run.offset + run.length as isize);
            while S::MULTIPLIES_BY_LANE && !K::NEEDS_REGISTERS && k + S::LANES as isize <= end {
                let mut factors = [simd.splat(0.0); ROWS];
                for row in 0..ROWS {
                    factors[row] = K::factors(simd.load_unaligned(left[row].wrapping_offset(k)));
                }
                unrolled!(lane < S::LANES => {
                    simd.prefetch(ahead);
                    // The factors leave no room for a whole row of the panel, so its vectors come one by one.
                    for v in 0..VECTORS {
                        let right = K::load(simd, panel.add(v * bytes));
                        for row in 0..ROWS {
                            sums[row][v] = K::multiply_add_lane(simd, right, factors[row], lane, sums[row][v]);
                        }
                    }
                    (panel, ahead) = (panel.add(VECTORS * bytes), ahead.wrapping_add(step));
                });
                k += S::LANES as isize;
            }
            for k in k..end {
                let mut right = [simd.splat(0.0); VECTORS];
                for v in 0..VECTORS {
                    right[v] = K::load(simd, panel.add(v * bytes));
                }
                simd.prefetch(ahead);
                if VECTORS * bytes > CACHE_LINE * if K::IS_NARROW { 1 } else { 2 } {
                    simd.prefetch(ahead.wrapping_add(CACHE_LINE));
                }
                for row in 0..ROWS {
                    let factor = K::factors(simd.splat(left[row].wrapping_offset(k).read_unaligned()));
                    for v in 0..VECTORS {
                        sums[row][v] = K::multiply_add(simd, right[v], factor, sums[row][v]);
                    }
                }
                (panel, ahead) = (panel.add(VECTORS * bytes), ahead.wrapping_add(step));
            }
        }

        // One test for the whole tile, and not one for each sum.
        let Fused { bias, residual, clamp } = if K::HAS_CODES { Fused::default() } else { strip.fused };
        if K::HAS_CODES && matches!(strip.panel, Panel::Codes { converts: true, .. }) {
            each_sum!(|row, v| sums[row][v] = sums[row][v].bitcast::<Words<S>>().to_float());
        }
        if bias.is_some() {
            // Added last, so that a large one does not swallow the products one by one.
            each_sum!(|row, v| sums[row][v] += strip.fused.bias(simd, v * S::LANES, count(v)));
        }
        if residual.is_some() {
            each_sum!(|row, v| sums[row][v] =
                Fused { clamp: None, ..strip.fused }.end(simd, sums[row][v], top + row, v * S::LANES, count(v)));
        }
        if let Some(bounds) = clamp {
            each_sum!(|row, v| sums[row][v] = math::clamp(simd, sums[row][v], bounds));
        }
        each_sum!(|row, v| simd.store_first(result(row, v), count(v), sums[row][v]));
    }
    ahead
}
