//! Buffers on the device, and the pool that spares the driver most allocations.

use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ocl::core::{self as cl, MemFlags};

use super::queue::History;
use super::{Context, lock};
use crate::device::{Block, Device};
use crate::{Result, ensure, error};

/// A larger pool saves more allocations, and keeps more memory from other programs.
const MOST_SPARE_BYTES: usize = 64 << 20;
const MOST_SPARE_BUFFERS: usize = 256;

pub(super) struct Buffer {
    pub raw: cl::Mem,
    bytes: usize,
    /// It stays with the buffer in the pool, so the next owner waits for the work of the last.
    pub history: Mutex<History>,
}

/// A buffer that goes back to its pool.
pub(super) struct Loan {
    buffer: ManuallyDrop<Buffer>,
    pool: &'static Pool,
}

#[derive(Default)]
pub(super) struct Pool {
    /// The oldest comes first.
    spare: Mutex<Vec<Buffer>>,
    /// The bytes of all buffers. Drivers allocate lazily, and would report a shortage late or never.
    allocated: AtomicU64,
}

impl Pool {
    pub fn trim(&self) {
        self.keep_at_most(&mut lock(&self.spare), 0);
    }

    fn keep_at_most(&self, spare: &mut Vec<Buffer>, bytes: usize) {
        while spare.len() > MOST_SPARE_BUFFERS || spare.iter().map(|buffer| buffer.bytes).sum::<usize>() > bytes {
            self.allocated.fetch_sub(spare.remove(0).bytes as u64, Relaxed);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let (mut spare, buffer) = (lock(&self.pool.spare), unsafe { ManuallyDrop::take(&mut self.buffer) });
        // One that is too large to keep goes first, and leaves the others alone.
        let position = if buffer.bytes > MOST_SPARE_BYTES { 0 } else { spare.len() };
        spare.insert(position, buffer);
        self.pool.keep_at_most(&mut spare, MOST_SPARE_BYTES);
    }
}

impl Context {
    pub(super) fn take_memory(&'static self, bytes: usize) -> Result<Loan> {
        let (name, largest, pool) = (&self.info.name, self.abilities.largest_buffer, &self.pool);
        ensure!(bytes as u64 <= largest, Limit, "a tensor takes {bytes} bytes, and a buffer of {name} holds {largest}");
        // Sizes go in steps of a sixteenth or less, so that a tensor which grows by little finds its old buffer.
        let step = (bytes.next_power_of_two() / 32).max(256);
        let bytes = (bytes.max(1).next_multiple_of(step) as u64).min(largest) as usize;
        let mut spare = lock(&pool.spare);
        if let Some(position) = spare.iter().position(|buffer| buffer.bytes == bytes) {
            return Ok(Loan { buffer: ManuallyDrop::new(spare.remove(position)), pool });
        }
        let needed = || pool.allocated.load(Relaxed) + bytes as u64;
        if needed() > self.info.memory {
            pool.keep_at_most(&mut spare, 0);
        }
        let memory = self.info.memory;
        ensure!(needed() <= memory, Limit, "{name} has {memory} bytes of memory, and {} are needed", needed());
        let is_mappable = self.info.shares_host_memory;
        let raw = self.create_buffer(bytes, if is_mappable { MemFlags::ALLOC_HOST_PTR } else { MemFlags::empty() })?;
        pool.allocated.fetch_add(bytes as u64, Relaxed);
        Ok(Loan { buffer: ManuallyDrop::new(Buffer { raw, bytes, history: Mutex::default() }), pool })
    }

    pub(super) fn create_buffer(&self, bytes: usize, flags: MemFlags) -> Result<cl::Mem> {
        // SAFETY: no host memory is given.
        Ok(unsafe { cl::create_buffer::<_, u8>(&self.raw, MemFlags::READ_WRITE | flags, bytes, None) }?)
    }

    /// The buffer of a block, which must be of this device and reach to `end`.
    pub(super) fn readable<'a>(&'static self, block: &'a Block, end: usize) -> Result<&'a Buffer> {
        ensure!(end <= block.len, Shape, "{end} bytes are needed of a block of {}", block.len);
        let loan = block.memory.downcast_ref::<Loan>().filter(|_| block.device == Device(self));
        let (own, other) = (&self.info.name, &block.device.info().name);
        loan.map(|loan| &*loan.buffer).ok_or_else(|| error!(Device, "a tensor is on {other}, not on {own}"))
    }

    /// The same for a block that nothing else can read.
    pub(super) fn writable<'a>(&'static self, block: &'a mut Block, end: usize) -> Result<&'a Buffer> {
        ensure!(!block.is_shared(), State, "a shared block cannot be written");
        self.readable(block, end)
    }
}
