//! The kinds of device that hold tensors and run nets.

use std::fmt::Debug;

use saber::Result;
use saber::device::Device;

mod sealed {
    pub trait Sealed {}
}

/// A kind of device, chosen by type.
pub trait Target: sealed::Sealed + Copy + Debug + Default + Send + Sync + 'static {
    /// The target's name in messages.
    const NAME: &'static str;

    /// Whether it never uses a device.
    #[doc(hidden)]
    const IS_HOST: bool = false;

    /// Whether it always does.
    #[doc(hidden)]
    const IS_DEVICE: bool = false;

    /// The device that is taken where none is given.
    #[doc(hidden)]
    fn default_device() -> Result<Option<Device>>;
}

/// A target whose memory is the program's own, so that its tensors can be borrowed as slices.
pub trait Host: Target {}

/// A target whose tensors can be made on a given [`Device`].
pub trait OnDevice: Target {}

/// An OpenCL device; by default the [first](Device::first). Without the cargo feature `opencl`, using one is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenCl;

/// A [GPU](Device::gpu) if there is one and else the CPU, or what a net's [`Options`](crate::Options) name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Auto;

/// A 32-bit or 64-bit x86 processor.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct X86;

/// The processor that the build is for.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
pub type Cpu = X86;

/// A 32-bit or 64-bit ARM processor. The 64-bit ones run the kernels on NEON.
#[cfg(any(target_arch = "arm", target_arch = "aarch64"))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arm;

/// The processor that the build is for.
#[cfg(any(target_arch = "arm", target_arch = "aarch64"))]
pub type Cpu = Arm;

/// The processor that the build is for.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "arm", target_arch = "aarch64")))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu;

impl sealed::Sealed for Cpu {}

impl Target for Cpu {
    const NAME: &'static str = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        "X86"
    } else if cfg!(any(target_arch = "arm", target_arch = "aarch64")) {
        "Arm"
    } else {
        "Cpu"
    };
    const IS_HOST: bool = true;

    fn default_device() -> Result<Option<Device>> {
        Ok(None)
    }
}

impl Host for Cpu {}

impl sealed::Sealed for OpenCl {}

impl Target for OpenCl {
    const NAME: &'static str = "OpenCl";
    const IS_DEVICE: bool = true;

    fn default_device() -> Result<Option<Device>> {
        Device::first().map(Some)
    }
}

impl OnDevice for OpenCl {}

impl sealed::Sealed for Auto {}

impl Target for Auto {
    const NAME: &'static str = "Auto";

    fn default_device() -> Result<Option<Device>> {
        Ok(Device::gpu())
    }
}

impl OnDevice for Auto {}
