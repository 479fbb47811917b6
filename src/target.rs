//! The kinds of device that hold tensors and run nets.

use std::fmt::Debug;

mod sealed {
    pub trait Sealed {}
}

/// A kind of device, chosen by type.
pub trait Target: sealed::Sealed + Copy + Debug + Default + Send + Sync + 'static {
    /// The target's name in messages.
    const NAME: &'static str;
}

/// A target whose memory is the program's own, so that its tensors can be borrowed as slices.
pub trait Host: Target {}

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
}

impl Host for Cpu {}
