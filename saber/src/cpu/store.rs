//! Memory for packed weights.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Buffer, Result};

const CACHE_LINE: usize = 64;

/// One block that the weights of a whole model are packed into, so that even small ones lie on huge pages.
/// Pages that no weight reaches are never touched, and take no memory.
#[derive(Default)]
pub struct WeightStore {
    block: Arc<Buffer>,
    used: AtomicUsize,
}

impl WeightStore {
    /// A store for weights of `bytes` in all. Those that outgrow it get memory of their own.
    pub fn new(bytes: usize) -> Result<Self> {
        Ok(Self { block: Arc::new(Buffer::zeroed(bytes.saturating_add(bytes / 8))?), used: 0.into() })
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
pub(super) struct Share {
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
