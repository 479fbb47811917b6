//! A matrix of floats that is kept as codes of 4 or 8 bits, with a scale and a zero point for each block of a column.
//!
//! A word holds the codes of neighbouring rows. Few rows of the left operand multiply the codes where they lie, as the
//! time goes into reading them; for more, a chunk is first turned into floats.

use std::ops::Range;

use super::kinds::Kind;
use super::panels::Panels;
use super::tile::{CACHE_LINE, Run};
use super::width::{Floats, Width};
use crate::cpu::reduce::fold_row;
use crate::cpu::vector::*;
use crate::{Buffer, DataType, Quantized, Result, Store};

/// How far ahead the words are fetched. Decoding takes so many instructions that the CPU does not get that far by itself.
pub(super) const LEAD_BYTES: usize = 3072;

pub(in crate::cpu) struct Blocks {
    pub(super) bits: u32,
    /// The rows of a block.
    pub(super) block: usize,
    /// Of the words, and of the scales or the zeros.
    pub(super) panels: [Panels; 2],
    words: Buffer,
    scales: Floats,
    zeros: Floats,
}

impl Blocks {
    /// `None` unless the weights are a matrix whose blocks are whole words.
    pub(super) fn pack(weights: &Quantized, store: &Store, isa: Isa) -> Result<Option<Self>> {
        let Quantized { codes, scales, zeros } = weights;
        let Some([[depth, columns], [blocks, across]]) = weights.in_steps() else { return Ok(None) };
        let bits = if codes.dtype().bits() > 4 { DataType::U8 } else { DataType::U4 }.bits();
        // Signed codes and their zero points are moved up alike.
        let (per_word, offset) = (32 / bits, u8::from(codes.dtype().is_signed()) << (bits - 1));
        let panels = [depth / per_word, blocks].map(|rows| Panels::new(rows, columns, isa));
        let mut words = store.take(panels[0].floats() * size_of::<u32>())?;
        let all: &mut [u32] = bytemuck::cast_slice_mut(&mut words[..]);
        dispatch!(isa, _simd => for (row, codes) in codes.bytes().chunks(columns).enumerate() {
            for (panel, codes) in codes.chunks(panels[0].width).enumerate() {
                for (word, &code) in all[panels[0].position(panel, row / per_word)..].iter_mut().zip(codes) {
                    *word |= u32::from(code.wrapping_add(offset)) << (row % per_word * bits);
                }
            }
        });
        let parameters = |values: &[f32], offset: f32| {
            let mut packed = vec![0.0; panels[1].floats()];
            for (block, values) in values.chunks(across).enumerate() {
                for panel in 0..panels[1].count {
                    let places = packed[panels[1].position(panel, block)..].iter_mut().zip(panels[1].columns_of(panel));
                    places.for_each(|(place, column)| {
                        *place = values[if across == columns { column } else { column / (columns / across) }] + offset
                    });
                }
            }
            let width = Width::ALL.into_iter().find(|width| width.holds(&packed, isa)).unwrap_or(Width::Single);
            let mut floats = Floats::zeroed(packed.len(), width, store)?;
            floats.write(0, packed.len(), isa, |floats| floats.copy_from_slice(&packed));
            Result::<_>::Ok(floats)
        };
        let (scales, zeros) = (parameters(scales.as_slice()?, 0.0)?, parameters(zeros.as_slice()?, offset.into())?);
        Ok(Some(Self { bits: bits as u32, block: depth / blocks, panels, words, scales, zeros }))
    }

    pub(super) fn bytes(&self) -> usize {
        self.panels[0].floats() * size_of::<u32>()
            + self.panels[1].floats() * (self.scales.width.bytes() + self.zeros.width.bytes())
    }

    /// Cuts some rows at the ends of blocks. Each part comes with the number of its block.
    #[inline(always)]
    fn parts(&self, rows: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let size = self.block;
        (rows.start / size..rows.end.div_ceil(size))
            .map(move |block| (block, rows.start.max(block * size)..rows.end.min((block + 1) * size)))
    }

    #[inline(always)]
    pub(super) fn words_at(&self, panel: usize, row: usize, bits: u32) -> *const f32 {
        self.words
            .start()
            .cast_const()
            .cast::<f32>()
            .wrapping_add(self.panels[0].position(panel, row * bits as usize / 32))
    }

    /// The scales and the zeros of a vector of columns, which must exist.
    #[inline(always)]
    pub(super) unsafe fn grid<S: Lanes>(
        &self,
        simd: S,
        (panel, block): (usize, usize),
        column: usize,
    ) -> [Vector<S>; 2] {
        let (position, Self { scales, zeros, .. }) = (self.panels[1].position(panel, block) + column, self);
        // SAFETY: the caller's promise.
        unsafe {
            simd.prefetch_near(scales.at(position).wrapping_add(LEAD_BYTES / 4));
            simd.prefetch_near(zeros.at(position).wrapping_add(LEAD_BYTES / 4));
            [scales.width.load(simd, scales.at(position)), zeros.width.load(simd, zeros.at(position))]
        }
    }

    /// Writes some rows of a panel as floats, and fetches as many words after them.
    ///
    /// # Safety
    /// The rows must exist and be whole words, and `to` have room for them.
    pub(super) unsafe fn widen(&self, isa: Isa, panel: usize, rows: Range<usize>, to: *mut f32) {
        let (pitch, per_word, mask) = (self.panels[0].pitch(panel), 32 / self.bits as usize, (1 << self.bits) - 1);
        let lead = rows.len() / per_word * pitch;
        dispatch!(isa, simd => for (block, part) in self.parts(rows.clone()) {
            for column in (0..pitch).step_by(simd.lanes()) {
                // SAFETY: the caller's promise.
                unsafe {
                    let [scale, zero] = self.grid(simd, (panel, block), column);
                    let (mut from, mut to) = (self.words_at(panel, part.start, self.bits).add(column), to.add((part.start - rows.start) * pitch + column));
                    for _ in 0..part.len() / per_word {
                        simd.prefetch(from.wrapping_add(lead).cast());
                        let mut word = simd.load(from).to_bits();
                        for _ in 0..per_word {
                            simd.store(to, (as_floats(simd, (word & mask).bitcast()) - zero) * scale);
                            (word, to) = (word >> self.bits, to.wrapping_add(pitch));
                        }
                        from = from.wrapping_add(pitch);
                    }
                }
            }
        });
    }

    /// Adds the products of a run of some rows with a panel to `sums`.
    ///
    /// The codes are shifted down in pairs, and the upper one of a pair is only masked. A single row sums those apart,
    /// so that its additions overlap; more rows make their factors that much smaller. The zero point and the scale are
    /// applied once for each block.
    ///
    /// # Safety
    /// The run must lie inside the rows and the panel, which is `VECTORS` wide.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "rows and vectors index several arrays at once")]
    pub(super) unsafe fn multiply<S: Lanes, K: Kind<S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        (panel, run): (usize, Run),
        left: &[*const f32; ROWS],
        sums: &mut [[Vector<S>; VECTORS]; ROWS],
    ) {
        let (per_word, first) =
            (const { 32 / if K::CODE_BITS > 0 { K::CODE_BITS as usize } else { 1 } }, run.offset as usize);
        let shrink = 1.0 / (1 << K::CODE_BITS) as f32;
        let mut from = self.words_at(panel, first, K::CODE_BITS);
        // SAFETY: the caller's promise.
        unsafe {
            for (block, part) in self.parts(first..first + run.length) {
                let mut products = [[[simd.splat(0.0); VECTORS]; ROWS]; 2];
                for k in part.clone().step_by(per_word) {
                    let mut words = [simd.splat(0.0).to_bits(); VECTORS];
                    for v in 0..VECTORS {
                        if (v * size_of::<Vector<S>>()).is_multiple_of(CACHE_LINE) {
                            simd.prefetch_near(from.add(v * S::LANES).wrapping_byte_add(LEAD_BYTES).cast());
                        }
                        words[v] = simd.load(from.add(v * S::LANES)).to_bits();
                    }
                    unrolled!(code < 8 => if code < per_word {
                        let place = code % 2;
                        let (mut factors, products) = ([simd.splat(0.0); ROWS], &mut products[if ROWS == 1 { place } else { 0 }]);
                        for row in 0..ROWS {
                            factors[row] = simd.splat(*left[row].add(k + code) * if ROWS > 1 && place == 1 { shrink } else { 1.0 });
                        }
                        for v in 0..VECTORS {
                            let pair = words[v] >> ((code - place) as u32 * K::CODE_BITS);
                            let codes = as_floats(simd, (pair & (((1 << K::CODE_BITS) - 1) << (place as u32 * K::CODE_BITS))).bitcast());
                            for row in 0..ROWS {
                                products[row][v] = factors[row].mul_add(codes, products[row][v]);
                            }
                        }
                    });
                    from = from.add(VECTORS * S::LANES);
                }
                let mut totals = [simd.splat(0.0); ROWS];
                for row in 0..ROWS {
                    let total = fold_row(
                        simd,
                        left[row].add(part.start),
                        part.len(),
                        0.0,
                        #[inline(always)]
                        |x| x,
                        #[inline(always)]
                        |a, b| a + b,
                    );
                    totals[row] = simd.splat(total);
                }
                for v in 0..VECTORS {
                    let [scale, zero] = self.grid(simd, (panel, block), v * S::LANES);
                    for row in 0..ROWS {
                        let mut product = (-zero).mul_add(totals[row], products[0][row][v]);
                        if ROWS == 1 {
                            product = products[1][row][v].mul_add(simd.splat(shrink), product);
                        }
                        sums[row][v] = product.mul_add(scale, sums[row][v]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn as_floats<S: Lanes>(_: S, words: Words<S>) -> Vector<S> {
    words.to_float()
}
