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

/// The processor that the build is for.
#[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu;

impl sealed::Sealed for Cpu {}

impl Target for Cpu {
    const NAME: &'static str = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) { "X86" } else { "Cpu" };
}

impl Host for Cpu {}
