//! The backend for OpenCL 1.2 devices.
//!
//! A kernel's source is a `.cl` file under a header of types and tile sizes, with its expression printed in. Sizes and
//! strides are arguments. Every buffer remembers the events that last touched it, which orders work across queues.

mod cache;
mod failures;
mod kernels;
mod memory;
mod platform;
mod programs;
mod queue;
mod stream;
mod tuning;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ocl::core::{self as cl, Status};

pub use platform::open_with;
pub(crate) use platform::{describe, open};
pub use tuning::{Kind, Settings};

use crate::cpu::WeightSource;
use crate::device::{Backend, Block, Device, DeviceInfo, Kernel, Operand, Stream};
use crate::{Arithmetic, Buffer, Error, Primitive, Result, error};

/// An open device.
struct Context {
    info: DeviceInfo,
    id: cl::DeviceId,
    raw: cl::Context,
    abilities: platform::Abilities,
    tuning: tuning::Tuning,
    programs: programs::Programs,
    pool: memory::Pool,
    uploads: queue::Uploads,
    shared: OnceLock<Result<stream::Queues>>,
}

impl Context {
    fn shared(&'static self) -> Result<&'static stream::Queues> {
        self.shared.get_or_init(|| stream::Queues::new(self, 1, true)).as_ref().map_err(Clone::clone)
    }
}

impl Backend for Context {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&'static self, bytes: usize) -> Result<Block> {
        Ok(Block { device: Device(self), len: bytes, memory: Arc::new(self.take_memory(bytes)?) })
    }

    fn pinned(&'static self, bytes: usize) -> Result<Buffer> {
        self.shared()?.pinned(bytes)
    }

    fn trim(&self) {
        self.pool.trim();
    }

    fn supports(&self, primitive: &Primitive, operands: &[Operand]) -> bool {
        kernels::supports(&self.abilities, primitive, operands)
    }

    fn kernel(
        &'static self,
        primitive: &Primitive,
        operands: &[Operand],
        weights: Option<&dyn WeightSource>,
        arithmetic: Arithmetic,
    ) -> Result<Arc<dyn Kernel>> {
        Ok(Arc::new(kernels::Compiled::new(self, primitive, operands, weights, arithmetic)?))
    }

    fn stream(&'static self, lanes: usize) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::Queues::new(self, lanes.max(1), lanes > 1)?))
    }

    fn shared_stream(&'static self) -> Result<&'static dyn Stream> {
        Ok(self.shared()?)
    }
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl From<cl::Error> for Error {
    fn from(cause: cl::Error) -> Self {
        match cause.api_status() {
            Some(status @ (Status::CL_MEM_OBJECT_ALLOCATION_FAILURE | Status::CL_OUT_OF_HOST_MEMORY)) => {
                error!(Limit, "the OpenCL device has too little memory ({status:?})")
            }
            Some(status) => error!(Device, "the OpenCL driver reports {status:?}"),
            None => error!(Device, "the OpenCL driver reports: {cause}"),
        }
    }
}
