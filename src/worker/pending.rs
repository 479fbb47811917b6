//! The answer to a request that is queued or running.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use saber::{Result, error};

use crate::{Cpu, Interrupt, Outputs, Target};

pub(super) type Answer<T> = Result<Outputs<'static, T>>;

/// What [`Worker::submit`](crate::Worker::submit) gives. [Wait](Self::wait) for it, or await it under any runtime.
/// Dropping it cancels the request.
#[must_use = "dropping it cancels the request"]
pub struct Pending<T: Target = Cpu> {
    answer: oneshot::AsyncReceiver<Answer<T>>,
    interrupt: Arc<Interrupt>,
}

impl<T: Target> Pending<T> {
    pub(super) fn new(answer: oneshot::Receiver<Answer<T>>, interrupt: Arc<Interrupt>) -> Self {
        Self { answer: answer.into_future(), interrupt }
    }

    /// Blocks until the answer is there.
    pub fn wait(self) -> Answer<T> {
        pollster::block_on(self)
    }

    /// Asks the request to stop. Its answer is an error, unless it was done by then.
    pub fn cancel(&self) {
        self.interrupt.cancel();
    }
}

impl<T: Target> Future for Pending<T> {
    type Output = Answer<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = Pin::new(&mut self.answer).poll(context);
        answer.map(|answer| answer.unwrap_or_else(|_| Err(error!(State, "the request's thread panicked"))))
    }
}

impl<T: Target> Drop for Pending<T> {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl<T: Target> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("interrupt", &self.interrupt).finish_non_exhaustive()
    }
}
