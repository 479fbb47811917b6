//! Things that callers borrow one at a time, in the order in which they came.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use saber::Result;

use crate::Interrupt;

/// How often a caller that waits looks at its interrupt.
const PATIENCE: Duration = Duration::from_millis(2);

pub(super) struct Pool<T>(Mutex<Counter<T>>);

/// One of the two lists is empty.
struct Counter<T> {
    /// The last one was used last, and has the warmest memory.
    idle: Vec<T>,
    waiting: VecDeque<oneshot::Sender<T>>,
}

/// Goes back to its pool when it is dropped.
pub(super) struct Loan<'a, T>(&'a Pool<T>, Option<T>);

impl<T> Pool<T> {
    pub fn new(idle: Vec<T>) -> Self {
        Self(Mutex::new(Counter { idle, waiting: VecDeque::new() }))
    }

    fn lock(&self) -> MutexGuard<'_, Counter<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn borrow(&self, interrupt: Option<&Interrupt>) -> Result<Loan<'_, T>> {
        let (sender, turn) = oneshot::channel();
        let mut counter = self.lock();
        if let Some(item) = counter.idle.pop() {
            return Ok(Loan(self, Some(item)));
        }
        counter.waiting.push_back(sender);
        drop(counter);
        let Some(interrupt) = interrupt else { return Ok(Loan(self, turn.recv().ok())) };
        loop {
            if let Ok(item) = turn.recv_timeout(PATIENCE) {
                return Ok(Loan(self, Some(item)));
            }
            if let Err(error) = interrupt.check() {
                // While the lock is held, nothing can arrive between the last look and the end of the wait.
                let counter = self.lock();
                let late = Loan(self, turn.try_recv().ok());
                drop((turn, counter, late));
                return Err(error);
            }
        }
    }

    /// Visits those that are not lent.
    pub fn for_each_idle(&self, visit: impl FnMut(&mut T)) {
        self.lock().idle.iter_mut().for_each(visit);
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        let Some(mut item) = self.1.take() else { return };
        let mut counter = self.0.lock();
        while let Some(next) = counter.waiting.pop_front() {
            match next.send(item) {
                Ok(()) => return,
                Err(gone) => item = gone.into_inner(),
            }
        }
        counter.idle.push(item);
    }
}

const HELD: &str = "a pool answers everybody who waits";

impl<T> Deref for Loan<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.1.as_ref().expect(HELD)
    }
}

impl<T> DerefMut for Loan<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.1.as_mut().expect(HELD)
    }
}
