//! Devices with memory of their own: what a backend for one implements, and what the rest of the engine uses of it.
//!
//! Work is queued on a [`Stream`]. A backend orders all work that touches one [`Block`], on whichever streams, as it
//! was queued, so callers never wait for an event to be right.

mod block;
mod download;

use std::any::Any;
use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

pub use block::{Block, DeviceArray};
pub use download::Download;

use crate::cpu::WeightSource;
#[cfg(feature = "opencl")]
use crate::opencl::{describe, open};
use crate::{Arithmetic, Buffer, DataType, Geometry, Primitive, Result, Storage, error};

/// What a device says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its position in [`Device::list`].
    pub index: usize,
    /// Its name.
    pub name: String,
    /// The name of its OpenCL platform.
    pub platform: String,
    /// The version of its driver.
    pub driver: String,
    /// Whether it is a GPU.
    pub is_gpu: bool,
    /// Whether its memory is the host's, so that mapping a tensor copies nothing.
    pub shares_host_memory: bool,
    /// Its compute units.
    pub compute_units: usize,
    /// The bytes of its memory.
    pub memory: u64,
}

/// An OpenCL device. All handles on one device share a context, which lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static dyn Backend);

#[cfg(not(feature = "opencl"))]
fn describe<T>() -> Result<T> {
    Err(error!(Unsupported, "this build has no OpenCL; build it with the cargo feature: --features opencl"))
}

#[cfg(not(feature = "opencl"))]
fn open(_: usize) -> Result<Device> {
    describe()
}

impl Device {
    /// Every device of every platform: discrete GPUs, then other GPUs, then the rest. An error if there is none.
    pub fn list() -> Result<Vec<DeviceInfo>> {
        describe()
    }

    /// The first device of the [list](Self::list).
    pub fn first() -> Result<Self> {
        open(0)
    }

    /// The device with this index, or else the first whose name or platform contains this text, in any case.
    pub fn find(index_or_name: &str) -> Result<Self> {
        let (devices, text) = (Self::list()?, index_or_name.to_lowercase());
        let by_index = text.parse().ok().and_then(|index: usize| devices.get(index));
        // A small number is in many a name, and is far more likely a wrong index.
        let is_index = text.len() < 3 && text.parse::<usize>().is_ok();
        let is_named = |device: &&DeviceInfo| {
            !is_index && [&device.name, &device.platform].iter().any(|name| name.to_lowercase().contains(&text))
        };
        let found = by_index.or_else(|| devices.iter().find(is_named)).ok_or_else(|| {
            let names: Vec<_> = devices.iter().map(|device| format!("{}: {}", device.index, device.name)).collect();
            error!(Device, "there is no OpenCL device {index_or_name:?}; the devices are {names:?}")
        })?;
        open(found.index)
    }

    /// The first GPU, if this build has OpenCL and the machine a GPU that opens.
    pub fn gpu() -> Option<Self> {
        let found = Self::list().and_then(|devices| devices[0].is_gpu.then(Self::first).transpose());
        found.inspect_err(|error| log::debug!("no GPU: {error}")).ok().flatten()
    }

    /// What it says of itself.
    pub fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    /// The engine's own way in.
    #[doc(hidden)]
    pub fn backend(self) -> &'static dyn Backend {
        self.0
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::addr_eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({}: {})", self.info().index, self.info().name)
    }
}

/// What is known of an operand before the run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The element type.
    pub dtype: DataType,
    /// The size of each axis, where no input changes it.
    pub sizes: Vec<Option<usize>>,
}

/// The driver of one device.
pub trait Backend: Send + Sync {
    /// What the device says of itself.
    fn info(&self) -> &DeviceInfo;

    /// At least `bytes` of memory with any contents.
    fn allocate(&'static self, bytes: usize) -> Result<Block>;

    /// Zeros in host memory that the device can reach without the help of the CPU.
    fn pinned(&'static self, bytes: usize) -> Result<Buffer>;

    /// Gives back the memory that is kept for reuse.
    fn trim(&self);

    /// Whether [`Backend::kernel`] has one for this.
    fn supports(&self, primitive: &Primitive, operands: &[Operand]) -> bool;

    /// Builds all the code that operands of any size will need. `weights` is the second operand of a product or a
    /// convolution, if it is constant.
    fn kernel(
        &'static self,
        primitive: &Primitive,
        operands: &[Operand],
        weights: Option<&dyn WeightSource>,
        arithmetic: Arithmetic,
    ) -> Result<Arc<dyn Kernel>>;

    /// A stream of `lanes` queues for kernels. With more than one, transfers get queues of their own.
    fn stream(&'static self, lanes: usize) -> Result<Box<dyn Stream>>;

    /// The stream for work that belongs to no net.
    fn shared_stream(&'static self) -> Result<&'static dyn Stream>;
}

/// A primitive that is ready for operands of any size.
pub trait Kernel: Send + Sync {
    /// Whether it holds its own copy of an operand.
    fn has_packed(&self, operand: usize) -> bool;

    /// Checks the geometries, and works out the arguments. It compiles nothing.
    fn bind(&self, operands: &[Geometry], result: &Geometry) -> Result<Box<dyn Step>>;
}

/// A kernel with its sizes.
pub trait Step: Any + Send + Sync + fmt::Display {}

/// Queues of work. The blocks must be of the stream's device, and one that is written must not be shared.
pub trait Stream: Send + Sync {
    /// Queues a step on a lane. `inputs` leaves out what the kernel has packed, and `origin` names it in a failure.
    fn run(&self, step: &dyn Step, lane: usize, inputs: &[&Block], result: &mut Block, origin: &Arc<str>)
    -> Result<()>;

    /// Queues a strided copy of elements of `size` bytes.
    fn copy(&self, size: usize, source: (&Block, &Geometry), target: (&mut Block, &Geometry)) -> Result<Event>;

    /// Queues the zeroing of a range of bytes.
    fn zero(&self, block: &mut Block, range: Range<usize>) -> Result<Event>;

    /// Writes `bytes` from `start` on, and waits for that.
    fn write(&self, bytes: &[u8], block: &mut Block, start: usize) -> Result<()>;

    /// Queues the writing of a range of the bytes of `source`, which is kept until then.
    fn upload(&self, source: &Storage, range: Range<usize>, block: &mut Block, start: usize) -> Result<Event>;

    /// Fills `bytes` from `start` on, and waits for that.
    fn read(&self, block: &Block, start: usize, bytes: &mut [u8]) -> Result<()>;

    /// Queues the reading of a range into the bytes of `target` from `start` on. The download takes those over.
    fn download(&self, block: &Block, range: Range<usize>, target: &mut Storage, start: usize) -> Result<Download>;

    /// Lends a range of bytes to the host.
    fn map(&self, block: &Block, range: Range<usize>, read: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// The same for writing.
    fn map_mut(&self, block: &mut Block, range: Range<usize>, write: &mut dyn FnMut(&mut [u8])) -> Result<()>;

    /// Has the device start on what is queued.
    fn flush(&self) -> Result<()>;

    /// Waits for the steps that can fail on a value, and gives the first such failure since the last call.
    fn check(&self) -> Result<()>;

    /// Forgets those failures, without waiting.
    fn forget_failures(&self) -> Result<()>;

    /// Waits for everything, then checks.
    fn finish(&self) -> Result<()>;
}

/// The end of queued work.
pub trait Progress: Send + Sync {
    /// Whether the work has ended, well or not.
    fn is_done(&self) -> bool;

    /// Blocks until it has.
    fn wait(&self) -> Result<()>;
}

/// A shared [`Progress`].
#[derive(Clone)]
pub struct Event(pub(crate) Arc<dyn Progress>);

impl Deref for Event {
    type Target = dyn Progress;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_done() { "done" } else { "queued" })
    }
}
