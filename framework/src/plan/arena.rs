//! Places values in one block of memory by their lifetimes.

use std::collections::BTreeMap;
use std::ops::Range;

/// Every value starts on a cache line.
const ALIGNMENT: usize = 64;

/// Hands out ranges, and takes them back.
#[derive(Default)]
pub(super) struct Arena {
    /// The start and end of each gap below `size`. No two touch.
    gaps: BTreeMap<usize, usize>,
    pub(super) size: usize,
}

impl Arena {
    /// The lowest gap that fits, which keeps the memory in use small and so in cache.
    pub(super) fn take(&mut self, bytes: usize) -> Range<usize> {
        let padded = bytes.next_multiple_of(ALIGNMENT);
        let fitting = self.gaps.iter().find(|&(start, &end)| end - start >= padded || end == self.size);
        let (start, end) = fitting.map_or((self.size, self.size), |(&start, &end)| (start, end));
        self.gaps.remove(&start);
        if start.saturating_add(padded) < end {
            self.gaps.insert(start + padded, end);
        }
        self.size = self.size.max(start.saturating_add(padded));
        start..start.saturating_add(bytes)
    }

    pub(super) fn give_back(&mut self, range: &Range<usize>) {
        let (mut start, mut end) = (range.start, range.start.saturating_add(range.len().next_multiple_of(ALIGNMENT)));
        if start == end {
            return;
        }
        end = self.gaps.remove(&end).unwrap_or(end);
        if let Some((&before, _)) = self.gaps.range(..start).next_back().filter(|&(_, &gap_end)| gap_end == start) {
            start = before;
        }
        self.gaps.insert(start, end);
    }
}
