//! Memory that is kept for the next result of about its size, which then needs no zeroing and no page faults.

use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Array, Buffer};
use crate::Result;

/// The most that the process keeps. More spares larger results their page faults.
const MOST_BYTES: usize = 128 << 20;
/// More make each search longer.
const MOST_BUFFERS: usize = 16;

/// The newest comes last.
fn spares() -> MutexGuard<'static, Vec<Buffer>> {
    static SPARES: Mutex<Vec<Buffer>> = Mutex::new(Vec::new());
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Joins the spares when it is dropped.
struct Loan(Buffer);

impl Drop for Loan {
    fn drop(&mut self) {
        let mut spares = spares();
        spares.push(std::mem::take(&mut self.0));
        while spares.len() > MOST_BUFFERS || spares.iter().map(Buffer::size).sum::<usize>() > MOST_BYTES {
            spares.remove(0);
        }
    }
}

impl Buffer {
    /// `len` bytes that are about to be overwritten. They are zeros, or what an earlier such buffer held.
    pub(super) fn spare(len: usize) -> Result<Self> {
        if !(Array::LEAST_SPARE_BYTES..=MOST_BYTES).contains(&len) {
            return Self::zeroed(len);
        }
        let found = {
            let mut spares = spares();
            spares.iter().rposition(|spare| (len..=len + len / 4).contains(&spare.size())).map(|at| spares.remove(at))
        };
        let buffer = found.map_or_else(|| Self::zeroed(len), Ok)?;
        let start = NonNull::new(buffer.start()).expect("a buffer has an address");
        // SAFETY: the loan keeps at least `len` initialized bytes on a cache line, and never reads or writes them.
        Ok(unsafe { Self::foreign(start, len, Box::new(Loan(buffer))) })
    }
}
