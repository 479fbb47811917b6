//! Command queues, and the events that order work across them.

use std::sync::{Arc, Mutex};

use ocl::core::{self as cl, CommandExecutionStatus};
use smallvec::SmallVec;

use super::memory::Buffer;
use super::{Context, lock};
use crate::device::{Event, Progress};
use crate::{Result, Storage};

/// Runs its commands in order.
pub(super) struct Queue {
    pub raw: cl::CommandQueue,
    /// Held from queueing a command to recording it, so that the histories follow the queue's own order.
    turn: Mutex<()>,
    context: &'static Context,
}

/// A queued command.
pub(super) struct Command {
    queue: Arc<Queue>,
    pub event: cl::Event,
}

/// The last write to a buffer, and each queue's last read since.
#[derive(Default)]
pub(super) struct History {
    write: Option<Arc<Command>>,
    reads: SmallVec<[Arc<Command>; 2]>,
}

/// What a command must wait for, and where its own event goes.
pub(super) struct Order<'a> {
    pub after: Option<&'a [cl::Event]>,
    pub event: Option<&'a mut cl::Event>,
}

impl Queue {
    pub fn new(context: &'static Context) -> Result<Arc<Self>> {
        let raw = cl::create_command_queue(&context.raw, context.id, None)?;
        Ok(Arc::new(Self { raw, turn: Mutex::default(), context }))
    }

    /// Queues a command, which must not block, behind whatever conflicts with it on other queues.
    pub fn submit(
        self: &Arc<Self>,
        reads: &[&Buffer],
        writes: &[&Buffer],
        enqueue: impl FnOnce(&cl::CommandQueue, Order<'_>) -> cl::Result<()>,
    ) -> Result<Arc<Command>> {
        let _turn = lock(&self.turn);
        let mut after = SmallVec::<[cl::Event; 4]>::new();
        for (position, buffer) in reads.iter().chain(writes).enumerate() {
            let mut history = lock(&buffer.history);
            let is_foreign = |command: &Arc<Command>| !Arc::ptr_eq(&command.queue, self);
            history.write.take_if(|write| is_foreign(write) && write.has_succeeded());
            let readers = if position < reads.len() { &[] } else { &history.reads[..] };
            for command in history.write.iter().chain(readers).filter(|command| is_foreign(command)) {
                // A queue may hold its commands back until it is flushed.
                cl::flush(&command.queue.raw)?;
                after.push(command.event.clone());
            }
        }
        let mut event = cl::Event::null();
        enqueue(&self.raw, Order { after: (!after.is_empty()).then_some(&after), event: Some(&mut event) })?;
        let command = Arc::new(Command { queue: self.clone(), event });
        for buffer in reads {
            let reads = &mut lock(&buffer.history).reads;
            reads.retain(|read| !Arc::ptr_eq(&read.queue, self) && !read.has_succeeded());
            reads.push(command.clone());
        }
        for buffer in writes {
            *lock(&buffer.history) = History { write: Some(command.clone()), reads: SmallVec::new() };
        }
        Ok(command)
    }
}

impl Command {
    fn has_succeeded(&self) -> bool {
        matches!(cl::event_status(&self.event), Ok(CommandExecutionStatus::Complete))
    }

    /// Has the device start on it.
    pub fn started(self: Arc<Self>) -> Result<Event> {
        cl::flush(&self.queue.raw)?;
        Ok(Event(self))
    }
}

impl Progress for Command {
    fn is_done(&self) -> bool {
        matches!(cl::event_status(&self.event), Ok(CommandExecutionStatus::Complete) | Err(_))
    }

    fn wait(&self) -> Result<()> {
        cl::wait_for_event(&self.event)?;
        self.queue.context.uploads.release();
        Ok(())
    }
}

/// The host memory that queued commands still read.
#[derive(Default)]
pub(super) struct Uploads(Mutex<Vec<(Arc<Command>, Storage)>>);

impl Uploads {
    pub fn keep(&self, command: Arc<Command>, source: Storage) {
        self.release();
        lock(&self.0).push((command, source));
    }

    /// Lets go of what has been read, so that its owner can write it with no copy.
    pub fn release(&self) {
        let ended: Vec<_> = lock(&self.0).extract_if(.., |(command, _)| command.is_done()).collect();
        // Freeing pinned memory calls the driver, which is not done under the lock.
        drop(ended);
    }
}
