//! The transformed filters, which are up to four times the size of the packed ones.
//!
//! Small or much-used ones are kept. Others are transformed anew on each run, a few channels at a time, which costs
//! less than fetching them from memory.

use std::ops::Range;
use std::sync::Arc;

use super::transforms::{IN, TAPS, apply, area, transform_filter};
use crate::cpu::Team;
use crate::cpu::plane::Plane;
use crate::cpu::problem::{Memory, OwnScratch, Problem, pieces};
use crate::cpu::products::Weights;
use crate::cpu::products::panels::Panels;
use crate::cpu::products::width::Floats;
use crate::cpu::vector::*;
use crate::{Buffer, Result};

/// Transformed filters of up to this many floats are kept, and so are those that serve this many patches in a run.
const KEPT_FLOATS: usize = 640 << 10;
const KEPT_PATCHES: usize = 400;

pub struct Filters<const SQUARE: bool> {
    isa: Isa,
    weights: Arc<Weights>,
    /// Of one point's matrix, which has the channels of each part in turn.
    pub panels: Panels,
    channels: usize,
    /// The row and the column of the first tap of each part of the window that a patch takes.
    pub parts: Vec<[usize; 2]>,
    kernel: [usize; 2],
    /// Where each thread transforms a chunk, unless the filters are kept.
    scratch: Option<OwnScratch>,
}

/// Some channels of one panel, transformed.
pub struct Chunk<const SQUARE: bool> {
    start: *const f32,
    /// The floats from one point's matrix to the next.
    pitch: usize,
    /// The packed filters that are needed next and the bytes from one tap to the next, unless the filters are kept.
    next: Option<(*const u8, usize)>,
    /// The bytes of one tap of them.
    bytes: usize,
}

impl<const SQUARE: bool> Chunk<SQUARE> {
    /// The floats of one point's matrix that are transformed at a time. Those of all must stay in the second-level
    /// cache.
    const FLOATS: usize = if SQUARE { 2048 } else { 4096 };
    /// An odd number of cache lines keeps the points out of each other's cache sets.
    const PITCH: usize = Self::FLOATS + MOST_LANES;
    /// The next chunk is fetched all the while: these of its taps during a transform, and the rest during the products.
    const EARLY_TAPS: usize = if SQUARE { 5 } else { 0 };

    pub fn matrix(&self, point: usize) -> *const f32 {
        self.start.wrapping_add(point * self.pitch)
    }

    /// What to fetch while a point's matrix is used, and what share of that matrix's size it has.
    pub fn ahead(&self, point: usize) -> (*const u8, usize) {
        let share = area(SQUARE, IN) / (area(SQUARE, TAPS) - Self::EARLY_TAPS);
        match self.next {
            None => (self.matrix(point + 1).cast(), 1),
            Some((next, pitch)) => (
                next.wrapping_add((Self::EARLY_TAPS + point / share) * pitch + point % share * self.bytes / share),
                share,
            ),
        }
    }
}

pub fn are_kept(floats: usize, patches: usize) -> bool {
    floats <= KEPT_FLOATS || patches >= KEPT_PATCHES
}

impl<const SQUARE: bool> Filters<SQUARE> {
    const POINTS: usize = area(SQUARE, IN);

    pub fn new(problem: &mut Problem, plane: &Plane, weights: &Arc<Weights>, patches: usize) -> Result<Self> {
        let (kernel, channels, rows) =
            ([plane.y.kernel, plane.x.kernel], plane.channels, if SQUARE { 1 } else { plane.y.kernel });
        let parts: Vec<_> =
            (0..rows).flat_map(|row| (0..kernel[1]).step_by(TAPS).map(move |column| [row, column])).collect();
        let panels = Panels::new(parts.len() * channels, weights.shape[0], problem.isa);
        let is_fresh = !are_kept(Self::POINTS * panels.depth * panels.columns, patches);
        let scratch = is_fresh.then(|| problem.reserve_each(Self::POINTS * Chunk::<SQUARE>::PITCH)).transpose()?;
        Ok(Self { isa: problem.isa, weights: weights.clone(), panels, channels, parts, kernel, scratch })
    }

    pub fn are_kept(&self) -> bool {
        self.scratch.is_none()
    }

    /// The depth in pieces that are each within one part, and no longer than `most`.
    fn pieces(&self, most: usize) -> impl Iterator<Item = Range<usize>> {
        pieces(0..self.panels.depth, self.channels).flat_map(move |part| pieces(part, most))
    }

    /// The ranges of the depth that are multiplied at a time.
    pub fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        let (whole, most) =
            (self.are_kept().then_some(0..self.panels.depth), Chunk::<SQUARE>::FLOATS / self.panels.width);
        whole.into_iter().chain(self.pieces(most).take_while(|_| !self.are_kept()))
    }

    /// Transforms the filters if they are to be kept and are not yet; `false` if there is no memory for that.
    pub fn prepare(&self, team: &Team) -> bool {
        let transform_all = || {
            let mut kept = Buffer::zeroed(Self::POINTS * self.panels.floats() * size_of::<f32>()).ok()?;
            let memory = Memory { operands: &[], result: kept.as_mut_ptr(), scratch: std::ptr::null_mut() };
            team.run(self.panels.count, &|panel, _| {
                let (start, pitch) = (Self::POINTS * self.panels.position(panel, 0), self.panels.pitch(panel));
                for part in self.pieces(self.channels) {
                    let to = memory.output().wrapping_add(start + part.start * pitch);
                    // SAFETY: the buffer has room for the panel's matrices, which are this task's alone.
                    unsafe { self.transform(panel, part, to, self.panels.depth * pitch) };
                }
            });
            Some(kept)
        };
        !self.are_kept() || self.weights.winograd[usize::from(SQUARE)].get_or_init(transform_all).is_some()
    }

    fn floats(&self) -> &Floats {
        self.weights.floats().expect("only floats are transformed")
    }

    /// The first tap of a row of a panel's depth, and the bytes from one tap to the next.
    fn packed(&self, panel: usize, depth: usize) -> (*const u8, usize) {
        let ([row, column], [height, width]) = (self.parts[depth / self.channels], self.kernel);
        let start = panel * self.panels.width * height * width * self.channels;
        let position =
            start + ((row * width + column) * self.channels + depth % self.channels) * self.panels.pitch(panel);
        (self.floats().at(position), self.channels * self.panels.pitch(panel) * self.floats().width.bytes())
    }

    /// The same for what follows the depth before `end`.
    fn after(&self, panel: usize, end: usize) -> (*const u8, usize) {
        if end < self.panels.depth { self.packed(panel, end) } else { self.packed((panel + 1) % self.panels.count, 0) }
    }

    /// Writes a matrix for each point, `pitch` floats apart. The depth lies within one part.
    unsafe fn transform(&self, panel: usize, depth: Range<usize>, to: *mut f32, pitch: usize) {
        let ((from, taps), (next, next_taps)) = (self.packed(panel, depth.start), self.after(panel, depth.end));
        let width = if SQUARE { TAPS } else { self.kernel[1] - self.parts[depth.start / self.channels][1] };
        let stored = self.floats().width;
        dispatch!(self.isa, simd => for at in (0..depth.len() * self.panels.pitch(panel)).step_by(simd.lanes()) {
            for tap in 0..Chunk::<SQUARE>::EARLY_TAPS {
                simd.prefetch(next.wrapping_add(tap * next_taps + at * stored.bytes()));
            }
            apply::<_, SQUARE, _, _>(
                simd,
                // SAFETY: the panel holds a matrix of whole vectors for each tap of the window.
                #[inline(always)] |y, x| if x < width { unsafe { stored.load(simd, from.add((TAPS * y + x) * taps + at * stored.bytes())) } } else { simd.splat(0.0) },
                #[inline(always)] |taps| transform_filter(simd, taps),
                // SAFETY: the caller has room for one for each point.
                #[inline(always)] |y, x, vector| unsafe { simd.store(to.add((IN * y + x) * pitch + at), vector) },
            );
        });
    }

    /// # Safety
    /// The filters must be prepared, `memory` hold the scratch, and `depth` be one of the chunks.
    pub unsafe fn chunk(&self, memory: &Memory<'_>, thread: usize, panel: usize, depth: Range<usize>) -> Chunk<SQUARE> {
        let floats = depth.len() * self.panels.pitch(panel);
        let Some(scratch) = self.scratch else {
            let kept = self.weights.winograd[usize::from(SQUARE)]
                .get()
                .and_then(Option::as_ref)
                .expect("the filters were prepared");
            let start = kept.as_ptr().cast::<f32>().wrapping_add(Self::POINTS * self.panels.position(panel, 0));
            return Chunk { start, pitch: floats, next: None, bytes: 0 };
        };
        let (to, next, pitch) = (scratch.of(memory, thread), self.after(panel, depth.end), Chunk::<SQUARE>::PITCH);
        // SAFETY: the thread's own scratch holds a chunk.
        unsafe { self.transform(panel, depth, to, pitch) };
        Chunk { start: to, pitch, next: Some(next), bytes: floats * self.floats().width.bytes() }
    }
}
