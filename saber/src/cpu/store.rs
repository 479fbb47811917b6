//! Memory for packed weights.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::data::HUGE_PAGE;
use crate::{Buffer, Result};

const CACHE_LINE: usize = 64;
/// Weights of this many bytes get a whole huge page. Small pages would crowd some sets of the second-level cache, and
/// leave others empty.
const LEAST_ON_HUGE_PAGE: usize = HUGE_PAGE / 4;
/// Each store leaves a part of its last page unused, which fewer bytes than these would not make up for.
const LEAST_OF_A_THREAD: usize = 2 * HUGE_PAGE;

/// One block that many weights are packed into, so that even small ones lie on huge pages.
/// Pages that no weight reaches are never touched, and take no memory.
#[derive(Default)]
pub struct WeightStore {
    block: Arc<Buffer>,
    used: AtomicUsize,
}

impl WeightStore {
    /// A store for weights of `bytes` in all. Those that outgrow it get memory of their own.
    pub fn new(bytes: usize) -> Result<Self> {
        let least = if bytes >= LEAST_ON_HUGE_PAGE { HUGE_PAGE } else { 0 };
        Ok(Self { block: Arc::new(Buffer::zeroed(bytes.saturating_add(bytes / 8).max(least))?), used: 0.into() })
    }

    /// One or more stores for `threads` to pack `bytes` into. Threads that touch a new page together each zero it.
    pub fn for_threads(bytes: usize, threads: usize) -> Result<Vec<Self>> {
        let count = (bytes / LEAST_OF_A_THREAD).clamp(1, threads);
        (0..count).map(|_| Self::new(bytes.min((bytes / count).saturating_mul(2)))).collect()
    }

    /// Zeros that start on a cache line.
    pub(super) fn take(&self, len: usize) -> Result<Share> {
        let fits =
            |used: usize| used.checked_add(len.next_multiple_of(CACHE_LINE)).filter(|&end| end <= self.block.size());
        Ok(match self.used.fetch_update(Relaxed, Relaxed, fits) {
            Ok(start) => Share { block: self.block.clone(), start, len },
            Err(_) => Share { block: Arc::new(Buffer::zeroed(len)?), start: 0, len },
        })
    }
}

/// A part of a block that nothing else refers to.
pub(in crate::cpu) struct Share {
    block: Arc<Buffer>,
    start: usize,
    len: usize,
}

impl Share {
    pub fn start(&self) -> *mut u8 {
        self.block.start().wrapping_add(self.start)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the store gave this range of the block out once, and nobody borrows the block as a whole.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}
