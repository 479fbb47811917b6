//! Stopping a run from outside.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use saber::{Result, ensure};

/// Stops the predictions that are given it: at a deadline, or when any thread calls [`Interrupt::cancel`].
///
/// A prediction looks at it before each step and each iteration of a loop.
#[derive(Debug, Default)]
pub struct Interrupt {
    is_cancelled: AtomicBool,
    deadline: Option<Instant>,
}

impl Interrupt {
    /// One with no deadline.
    pub const fn new() -> Self {
        Self { is_cancelled: AtomicBool::new(false), deadline: None }
    }

    /// One with a deadline.
    pub const fn at(deadline: Instant) -> Self {
        Self { is_cancelled: AtomicBool::new(false), deadline: Some(deadline) }
    }

    /// One whose deadline is this long from now.
    pub fn after(time: Duration) -> Self {
        Instant::now().checked_add(time).map_or_else(Self::new, Self::at)
    }

    /// Stops the predictions that run with it, and all that are given it later.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// The error of a prediction that it stops now.
    #[inline]
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_cancelled.load(Relaxed), Cancelled, "the prediction was cancelled");
        ensure!(self.deadline.is_none_or(|deadline| Instant::now() < deadline), Deadline, "the deadline has passed");
        Ok(())
    }
}
