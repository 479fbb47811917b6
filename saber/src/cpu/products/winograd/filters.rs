//! The transformed filters, which are four times the size of the packed ones.
//!
//! Small or much-used ones are kept. Others are transformed anew on each run, a few channels at a time, which costs
//! less than fetching them from memory.

use std::ops::Range;
use std::sync::Arc;

use super::transforms::{IN, POINTS, both_ways, transform_filter};
use crate::cpu::Team;
use crate::cpu::problem::{Memory, OwnScratch, Problem};
use crate::cpu::products::Weights;
use crate::cpu::products::panels::Panels;
use crate::cpu::vector::*;
use crate::{Buffer, Result};

/// Transformed filters of up to this many floats are kept, and so are those that serve this many patches in a run.
const KEPT_FLOATS: usize = 640 << 10;
const KEPT_PATCHES: usize = 400;
/// The floats of one point's matrix that are transformed at a time. All 36 must stay in the second-level cache.
const CHUNK_FLOATS: usize = 2048;
/// An odd number of cache lines keeps the points out of each other's cache sets.
const CHUNK_PITCH: usize = CHUNK_FLOATS + MOST_LANES;
/// The next chunk is fetched all the while: these of its nine taps during a transform, and the rest during the products.
const EARLY_TAPS: usize = 5;

pub struct Filters {
    isa: Isa,
    weights: Arc<Weights>,
    /// Of one point's matrix. The packed panels have nine times the depth.
    pub panels: Panels,
    /// Where each thread transforms a chunk, unless the filters are kept.
    scratch: Option<OwnScratch>,
}

/// Some channels of one panel, transformed.
pub struct Chunk {
    start: *const f32,
    /// The floats from one point's matrix to the next.
    pitch: usize,
    /// The packed filters that are needed next and the floats from one tap to the next, unless the filters are kept.
    next: Option<(*const f32, usize)>,
    floats: usize,
}

impl Chunk {
    pub fn matrix(&self, point: usize) -> *const f32 {
        self.start.wrapping_add(point * self.pitch)
    }

    /// What to fetch while a point's matrix is used, and what share of that matrix's size it has.
    pub fn ahead(&self, point: usize) -> (*const u8, usize) {
        const SHARE: usize = POINTS / (9 - EARLY_TAPS);
        match self.next {
            None => (self.matrix(point + 1).cast(), 1),
            Some((next, pitch)) => (
                next.wrapping_add((EARLY_TAPS + point / SHARE) * pitch + point % SHARE * self.floats / SHARE).cast(),
                SHARE,
            ),
        }
    }
}

pub fn are_kept(channels: usize, filters: usize, patches: usize) -> bool {
    POINTS * channels * filters <= KEPT_FLOATS || patches >= KEPT_PATCHES
}

impl Filters {
    pub fn new(problem: &mut Problem, weights: &Arc<Weights>, patches: usize) -> Result<Self> {
        let panels = Panels::new(weights.shape[1], weights.shape[0], problem.isa);
        let is_fresh = !are_kept(panels.depth, panels.columns, patches);
        let scratch = is_fresh.then(|| problem.reserve_each(POINTS * CHUNK_PITCH)).transpose()?;
        Ok(Self { isa: problem.isa, weights: weights.clone(), panels, scratch })
    }

    pub fn are_kept(&self) -> bool {
        self.scratch.is_none()
    }

    /// The most channels of a chunk.
    pub fn chunk_depth(&self) -> usize {
        if self.are_kept() { self.panels.depth } else { CHUNK_FLOATS / self.panels.width }
    }

    /// Transforms the filters if they are to be kept and are not yet; `false` if there is no memory for that.
    pub fn prepare(&self, team: &Team) -> bool {
        let transform_all = || {
            let mut kept = Buffer::zeroed(POINTS * self.panels.floats() * size_of::<f32>()).ok()?;
            let memory = Memory { operands: &[], result: kept.as_mut_ptr(), scratch: std::ptr::null_mut() };
            team.run(self.panels.count, &|panel, _| {
                let (to, depth) =
                    (memory.output().wrapping_add(POINTS * self.panels.position(panel, 0)), self.panels.depth);
                // SAFETY: the buffer has room for the panel's 36 matrices, which are this task's alone.
                unsafe { self.transform(panel, 0..depth, to, depth * self.panels.pitch(panel)) };
            });
            Some(kept)
        };
        !self.are_kept() || self.weights.winograd.get_or_init(transform_all).is_some()
    }

    /// The first tap of a channel of a panel, and the floats from one tap to the next.
    fn packed(&self, panel: usize, channel: usize) -> (*const f32, usize) {
        let position = 9 * self.panels.position(panel, 0) + channel * self.panels.pitch(panel);
        (self.weights.start::<f32>().wrapping_add(position), self.panels.depth * self.panels.pitch(panel))
    }

    /// The same for what follows the channels before `end`.
    fn after(&self, panel: usize, end: usize) -> (*const f32, usize) {
        if end < self.panels.depth { self.packed(panel, end) } else { self.packed((panel + 1) % self.panels.count, 0) }
    }

    /// Writes 36 matrices, `pitch` floats apart.
    unsafe fn transform(&self, panel: usize, channels: Range<usize>, to: *mut f32, pitch: usize) {
        let ((from, taps), (next, next_taps)) = (self.packed(panel, channels.start), self.after(panel, channels.end));
        dispatch!(self.isa, simd => for at in (0..channels.len() * self.panels.pitch(panel)).step_by(simd.lanes()) {
            for tap in 0..EARLY_TAPS {
                simd.prefetch(next.wrapping_add(tap * next_taps + at).cast());
            }
            both_ways(
                simd,
                // SAFETY: the panel holds nine matrices of whole vectors.
                #[inline(always)] |y, x| unsafe { simd.load(from.add((3 * y + x) * taps + at)) },
                #[inline(always)] |taps| transform_filter(simd, taps),
                // SAFETY: the caller has room for 36 of them.
                #[inline(always)] |y, x, vector| unsafe { simd.store(to.add((IN * y + x) * pitch + at), vector) },
            );
        });
    }

    /// # Safety
    /// The filters must be prepared, `memory` hold the scratch, and `channels` be one chunk.
    pub unsafe fn chunk(&self, memory: &Memory<'_>, thread: usize, panel: usize, channels: Range<usize>) -> Chunk {
        let floats = channels.len() * self.panels.pitch(panel);
        let Some(scratch) = self.scratch else {
            let kept = self.weights.winograd.get().and_then(Option::as_ref).expect("the filters were prepared");
            let start = kept.as_ptr().cast::<f32>().wrapping_add(POINTS * self.panels.position(panel, 0));
            return Chunk { start, pitch: floats, next: None, floats };
        };
        let to = scratch.of(memory, thread);
        let next = self.after(panel, channels.end);
        // SAFETY: the thread's own scratch holds a chunk.
        unsafe { self.transform(panel, channels, to, CHUNK_PITCH) };
        Chunk { start: to, pitch: CHUNK_PITCH, next: Some(next), floats }
    }
}
