//! The packed form of a product's right operand.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::tile::{tallest, widest};
use crate::Geometry;
use crate::cpu::problem::pieces;
use crate::cpu::rows::Rows;
use crate::cpu::transfer::Transfer;
use crate::cpu::vector::*;

/// The rows that are packed together. More write longer runs of each panel, and read more streams at once.
const BAND: usize = 8;

/// Matrices of `depth` rows, each cut into panels of a few vectors that a tile reads from start to end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Panels {
    pub depth: usize,
    pub columns: usize,
    /// The columns of each panel but the last.
    pub width: usize,
    pub count: usize,
    /// The rows of the tile that suits that width.
    pub tile_rows: usize,
    lanes: usize,
}

impl Panels {
    /// As few panels as will do, of nearly equal width.
    pub fn new(depth: usize, columns: usize, isa: Isa) -> Self {
        dispatch!(isa, simd => Self::on(simd, depth, columns))
    }

    fn on<S: Lanes>(_: S, depth: usize, columns: usize) -> Self {
        let (vectors, lanes) = (columns.div_ceil(S::LANES), S::LANES);
        let width = vectors.div_ceil(vectors.div_ceil(widest(S::REGISTERS)));
        Self {
            depth,
            columns,
            width: width * lanes,
            count: vectors.div_ceil(width),
            tile_rows: tallest::<S>(width),
            lanes,
        }
    }

    #[inline]
    pub fn columns_of(&self, panel: usize) -> Range<usize> {
        panel * self.width..self.columns.min((panel + 1) * self.width)
    }

    /// The floats in each row of a panel: whole vectors.
    #[inline]
    pub fn pitch(&self, panel: usize) -> usize {
        (self.columns_of(panel).len() + self.lanes - 1) & !(self.lanes - 1)
    }

    /// The position of row `k` of a panel, in its matrix.
    #[inline]
    pub fn position(&self, panel: usize, k: usize) -> usize {
        panel * self.width * self.depth + k * self.pitch(panel)
    }

    /// The floats of one packed matrix.
    #[inline]
    pub fn floats(&self) -> usize {
        self.depth * self.columns.next_multiple_of(self.lanes)
    }
}

/// Copies matrices into panels. Lanes past the last column are left as they are, and never stored from.
pub(super) struct Packer {
    pub panels: Panels,
    pub matrices: usize,
    /// Whether each matrix is one panel as it lies.
    pub lies_packed: bool,
    sources: Rows,
    /// The rows of one matrix.
    rows: Rows,
    column_stride: isize,
    isa: Isa,
    /// For a whole panel, and for the last one.
    transfers: [Transfer; 2],
}

impl Packer {
    /// The first `leading` axes of `source` number the matrices, the last one the columns, and the others the rows.
    pub fn new(source: &Geometry, leading: usize, isa: Isa) -> Self {
        let matrix = Geometry { offset: 0, ..source.permuted(leading..source.rank()) };
        let last = matrix.rank() - 1;
        let panels = Panels::new(matrix.shape[..last].iter().product(), matrix.shape[last], isa);
        let transfers = [0, panels.count - 1].map(|panel| {
            let (from, mut padded) =
                (matrix.clone().narrowed(last, 0, panels.columns_of(panel).len()), matrix.shape.clone());
            padded[last] = panels.pitch(panel);
            Transfer::new(&from, &Geometry::dense(&padded).narrowed(last, 0, from.shape[last]), isa, 1)
        });
        let matrices = source.shape[..leading].iter().product();
        Self {
            panels,
            matrices,
            lies_packed: panels.count == 1 && panels.pitch(0) == panels.columns && matrix.is_dense(),
            sources: Rows::over(source, 0..leading),
            rows: Rows::of(&matrix),
            column_stride: matrix.strides[last],
            isa,
            transfers,
        }
    }

    /// The position of a matrix in the source. Matrices that are repeated share one.
    pub fn source(&self, matrix: usize) -> isize {
        self.sources.position(matrix)
    }

    /// Whether [`Packer::pack_rows`] applies.
    pub fn has_contiguous_rows(&self) -> bool {
        self.column_stride == 1
    }

    /// Packs some rows of one matrix into all of its panels. That reads the source in order, which a panel does not.
    ///
    /// # Safety
    /// `from` must hold the source, and `to` have room for the matrix.
    pub unsafe fn pack_rows(&self, from: *const f32, matrix: usize, rows: Range<usize>, to: *mut f32) {
        let (panels, first) = (self.panels, from.wrapping_offset(self.source(matrix)));
        dispatch!(self.isa, simd => for band in pieces(rows, BAND) {
            let mut sources = [MaybeUninit::uninit(); BAND];
            let sources = self.rows.list(band.clone(), &mut sources);
            for panel in 0..panels.count {
                let (columns, pitch) = (panels.columns_of(panel), panels.pitch(panel));
                let mut to = to.wrapping_add(panels.position(panel, band.start));
                for &source in &*sources {
                    // SAFETY: the caller's promise; the rows of a panel are whole vectors.
                    for_each_vector!(simd.lanes(), columns.len(), |at, count| unsafe {
                        simd.store(to.add(at), simd.load_first(first.offset(source).add(columns.start + at), count));
                    });
                    to = to.wrapping_add(pitch);
                }
            }
        });
    }

    /// Packs one panel of one matrix.
    ///
    /// # Safety
    /// `from` must hold the source, and `to` have room for the panel.
    pub unsafe fn pack(&self, from: *const f32, matrix: usize, panel: usize, to: *mut f32) {
        let first = self.source(matrix) + (panel * self.panels.width) as isize * self.column_stride;
        // SAFETY: the caller's promise.
        unsafe { self.transfers[usize::from(panel + 1 == self.panels.count)].copy(from.offset(first), to) };
    }
}
