//! One block of memory that many buffers are cut from.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::buffer::{Buffer, CACHE_LINE, HUGE_PAGE};
use crate::Result;

/// Weights of this many bytes get a whole huge page. Small pages would crowd some sets of the second-level cache, and
/// leave others empty.
const LEAST_ON_HUGE_PAGE: usize = HUGE_PAGE / 4;
/// Each store leaves a part of its last page unused, which fewer bytes than these would not make up for.
const LEAST_OF_A_THREAD: usize = 2 * HUGE_PAGE;

/// A block that is handed out in parts, and freed with the last of them. Parts that outgrow it get memory of their own.
#[derive(Debug, Default)]
pub struct Store {
    block: Arc<Buffer>,
    asked: AtomicUsize,
    is_lent: bool,
}

impl Store {
    /// A store for weights of `bytes` in all, so that even small ones lie on huge pages.
    /// Pages that no weight reaches are never touched, and take no memory.
    pub fn new(bytes: usize) -> Result<Self> {
        let least = if bytes >= LEAST_ON_HUGE_PAGE { HUGE_PAGE } else { 0 };
        Ok(Self { block: Arc::new(Buffer::zeroed(bytes.saturating_add(bytes / 8).max(least))?), ..Self::default() })
    }

    /// One or more stores for `threads` to pack `bytes` into. Threads that touch a new page together each zero it.
    pub fn for_threads(bytes: usize, threads: usize) -> Result<Vec<Self>> {
        let count = (bytes / LEAST_OF_A_THREAD).clamp(1, threads);
        (0..count).map(|_| Self::new(bytes.min((bytes / count).saturating_mul(2)))).collect()
    }

    /// A store in the caller's memory, of any alignment and contents.
    pub fn lent(block: &'static mut [u8]) -> Self {
        let skipped = (block.as_ptr().addr().wrapping_neg() % CACHE_LINE).min(block.len());
        let aligned = NonNull::from(&mut block[skipped..]);
        // SAFETY: the borrow is exclusive, and never ends.
        let block = unsafe { Buffer::foreign(aligned.cast(), aligned.len(), Box::new(())) };
        Self { block: Arc::new(block), asked: 0.into(), is_lent: true }
    }

    /// Whether the block is the caller's, who counts on nothing being added to it later.
    pub(crate) fn is_lent(&self) -> bool {
        self.is_lent
    }

    /// The size of a block, of any alignment, that holds all the parts so far.
    pub fn needed_bytes(&self) -> usize {
        self.asked.load(Relaxed).saturating_add(CACHE_LINE)
    }

    /// Zeros that start on a cache line.
    pub fn take(&self, len: usize) -> Result<Buffer> {
        let end = |start: usize| start.saturating_add(len.checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX));
        let (Ok(start) | Err(start)) = self.asked.fetch_update(Relaxed, Relaxed, |start| Some(end(start)));
        let first = NonNull::new(self.block.start().wrapping_add(start));
        let Some(first) = first.filter(|_| len > 0 && end(start) <= self.block.size()) else {
            return Buffer::zeroed(len);
        };
        // SAFETY: each range of the block is given out once, and nobody borrows the block as a whole.
        let mut part = unsafe { Buffer::foreign(first, len, Box::new(self.block.clone())) };
        if self.is_lent {
            part.fill(0);
        }
        Ok(part)
    }
}
