//! The requests that wait for a worker's threads.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use saber::{Result, ensure};

use super::pending::Answer;
use crate::{Input, Interrupt, Target};

pub(super) struct Request<T: Target> {
    pub inputs: Vec<(String, Input<'static>)>,
    pub interrupt: Arc<Interrupt>,
    pub answer: oneshot::Sender<Answer<T>>,
}

pub(super) struct Queue<T: Target> {
    capacity: usize,
    /// The requests, and whether more may come.
    line: Mutex<(VecDeque<Request<T>>, bool)>,
    changed: Condvar,
}

impl<T: Target> Queue<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, line: Mutex::new((VecDeque::new(), true)), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, (VecDeque<Request<T>>, bool)> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, request: Request<T>) -> Result<()> {
        let requests = &mut self.lock().0;
        ensure!(requests.len() < self.capacity, Busy, "the worker's queue is full");
        requests.push_back(request);
        self.changed.notify_one();
        Ok(())
    }

    /// Waits for the next request; `None` once the queue is closed and empty.
    pub fn pop(&self) -> Option<Request<T>> {
        let line = self.changed.wait_while(self.lock(), |(requests, is_open)| *is_open && requests.is_empty());
        line.unwrap_or_else(PoisonError::into_inner).0.pop_front()
    }

    /// Takes the request of this interrupt out, unless it has been started.
    pub fn withdraw(&self, interrupt: &Arc<Interrupt>) -> Option<Request<T>> {
        let requests = &mut self.lock().0;
        requests.remove(requests.iter().position(|request| Arc::ptr_eq(&request.interrupt, interrupt))?)
    }

    pub fn close(&self) {
        self.lock().1 = false;
        self.changed.notify_all();
    }
}
