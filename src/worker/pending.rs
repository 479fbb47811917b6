//! The answer to a request that is queued or running.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use saber::{Result, error};

use super::queue::Queue;
use crate::{Cpu, Interrupt, Outputs, Target};

pub(super) type Answer<T> = Result<Outputs<'static, T>>;

/// What [`Worker::submit`](crate::Worker::submit) gives. [Wait](Self::wait) for it, or await it under any runtime.
/// Dropping it cancels the request.
#[must_use = "dropping it cancels the request"]
pub struct Pending<T: Target = Cpu> {
    answer: oneshot::AsyncReceiver<Answer<T>>,
    interrupt: Arc<Interrupt>,
    /// Until the answer is taken.
    queue: Option<Arc<Queue<T>>>,
}

impl<T: Target> Pending<T> {
    pub(super) fn new(answer: oneshot::Receiver<Answer<T>>, interrupt: Arc<Interrupt>, queue: Arc<Queue<T>>) -> Self {
        Self { answer: answer.into_future(), interrupt, queue: Some(queue) }
    }

    /// Blocks until the answer is there.
    pub fn wait(self) -> Answer<T> {
        pollster::block_on(self)
    }

    /// Takes the request out of the queue, or asks it to stop. Its answer is an error, unless it was done by then.
    pub fn cancel(&self) {
        self.interrupt.cancel();
        if let Some((request, error)) =
            self.queue.as_ref().and_then(|queue| queue.withdraw(&self.interrupt)).zip(self.interrupt.check().err())
        {
            _ = request.answer.send(Err(error));
        }
    }
}

impl<T: Target> Future for Pending<T> {
    type Output = Answer<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = Pin::new(&mut self.answer).poll(context);
        self.queue.take_if(|_| answer.is_ready());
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
