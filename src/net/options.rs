//! The settings of a net.

use std::sync::Arc;

use framework::graph::Kernels;
use framework::operators::Operators;
use framework::plan::Machine;
use saber::device::Device;
use saber::{Result, ensure};

use crate::{PrecisionKind, Target};

/// The settings of a [`Net`](crate::Net) or a [`Worker`](crate::Worker).
///
/// ```
/// let options = anakin::Options::new().threads(2).memory_cap(1 << 30);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) threads: Option<usize>,
    pub(super) memory_cap: Option<usize>,
    pub(super) plain: bool,
    pub(crate) nets: Option<usize>,
    pub(crate) queue: Option<usize>,
    /// The chosen device, or `Some(None)` for the CPU.
    device: Option<Option<Device>>,
}

impl Options {
    /// All the cores that the process may use, and no memory cap.
    pub fn new() -> Self {
        Self::default()
    }

    /// The threads of a prediction, the caller's included. With 1, no thread is started.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// How many requests a worker runs at once, each with an arena of its own. The default is one for each thread.
    pub fn nets(self, nets: usize) -> Self {
        Self { nets: Some(nets), ..self }
    }

    /// How many submitted requests may wait for a worker. The default is 64.
    pub fn queue(self, requests: usize) -> Self {
        Self { queue: Some(requests), ..self }
    }

    /// Runs a net of the target `OpenCl` or `Auto` on this device.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(Some(device)), ..self }
    }

    /// Runs a net of the target `Auto` on the CPU, without looking for a GPU.
    pub fn cpu(self) -> Self {
        Self { device: Some(None), ..self }
    }

    pub(crate) fn device_for<T: Target>(&self, precision: PrecisionKind) -> Result<Option<Device>> {
        let needs_cpu = precision == PrecisionKind::Fp64;
        let chosen = self.device.or((needs_cpu && !T::IS_DEVICE).then_some(None));
        let device = chosen.map_or_else(T::default_device, Ok)?;
        ensure!(device.is_none() || !needs_cpu, Unsupported, "the precision fp64 runs on CPUs only");
        ensure!(
            device.is_none() || !T::IS_HOST,
            Device,
            "the target {} cannot use a device; use OpenCl or Auto",
            T::NAME
        );
        ensure!(
            device.is_some() || !T::IS_DEVICE,
            Device,
            "the target {} cannot use the CPU; use Cpu or Auto",
            T::NAME
        );
        Ok(device)
    }

    /// What they ask for, on `device`.
    pub(crate) fn machine(&self, operators: Arc<Operators>, device: Option<Device>) -> Result<Machine> {
        let host = Machine::host(operators, self.threads)?;
        Ok(Machine {
            kernels: if self.plain { Kernels::Plain } else { host.kernels },
            device: device.filter(|_| !self.plain),
            memory_cap: self.memory_cap.unwrap_or(usize::MAX),
            ..host
        })
    }

    /// Refuses a model, or an input size, whose weights and planned values need more than `bytes`.
    pub fn memory_cap(self, bytes: usize) -> Self {
        Self { memory_cap: Some(bytes), ..self }
    }

    /// Runs the plain interpreter, which computes each element by its definition, hundreds of times slower.
    /// It takes the graph as it is, optimized or not, and is what the tuned kernels are tested against.
    pub fn plain_interpreter(self) -> Self {
        Self { plain: true, ..self }
    }
}
