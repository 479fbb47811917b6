//! The values that kernels cannot compute with, on their way to the host.

use std::sync::Arc;

use crate::device::{Block, Stream};
use crate::{Binary, Number, Result, plain};

/// As `buffers.cl` writes it: a ticket, the size of an axis or -1, and the two halves of an index.
type Status = [i32; 4];

pub(super) struct Failures {
    /// Zeros, until a kernel fails.
    pub status: Block,
    /// The node of each ticket that was given out since the last check. Tickets count from 1.
    origins: Vec<Arc<str>>,
}

impl Failures {
    pub const BYTES: usize = size_of::<Status>();

    /// `status` must be zeroed.
    pub fn new(status: Block) -> Self {
        Self { status, origins: Vec::new() }
    }

    pub fn ticket(&mut self, origin: &Arc<str>) -> i32 {
        let known = self.origins.iter().rposition(|known| Arc::ptr_eq(known, origin));
        1 + known.unwrap_or_else(|| {
            self.origins.push(origin.clone());
            self.origins.len() - 1
        }) as i32
    }

    pub fn forget(&mut self, stream: &dyn Stream) -> Result<()> {
        if !self.origins.is_empty() {
            stream.zero(&mut self.status, 0..Self::BYTES)?;
            self.origins.clear();
        }
        Ok(())
    }

    /// Gives the error that the plain kernels give for the same value. It stays until it is forgotten.
    pub fn check(&mut self, stream: &dyn Stream) -> Result<()> {
        let mut status = Status::default();
        if !self.origins.is_empty() {
            stream.read(&self.status, 0, bytemuck::bytes_of_mut(&mut status))?;
        }
        let [ticket, size, low, high] = status;
        let Some(origin) = self.origins.get((ticket as usize).wrapping_sub(1)) else {
            self.origins.clear();
            return Ok(());
        };
        let failure = match usize::try_from(size) {
            Ok(size) => plain::resolve_index(i64::from(high) << 32 | i64::from(low as u32), size).map(drop),
            Err(_) => Binary::Div.apply(Number::Int(1), Number::Int(0)).map(drop),
        };
        failure.map_err(|error| error.within(origin))
    }
}
