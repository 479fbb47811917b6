//! Host memory that a device is still writing.

use super::Event;
use crate::{Result, Storage};

/// Storage that nobody can reach until its transfer has ended.
#[derive(Debug)]
pub struct Download {
    pub(crate) target: Storage,
    pub(crate) event: Event,
}

impl Download {
    /// The end of the transfer.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Waits for the elements.
    pub fn wait(&self) -> Result<&Storage> {
        self.event.wait().map(|()| &self.target)
    }

    /// The bytes of the storage.
    pub fn size(&self) -> usize {
        if let Storage::Bytes(buffer) = &self.target { buffer.size() } else { 0 }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        _ = self.event.wait();
    }
}
