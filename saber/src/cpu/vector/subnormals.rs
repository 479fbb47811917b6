//! Keeps subnormal numbers from slowing products down, as they do thirtyfold on Intel's cores.

/// While it lives, its thread takes subnormal inputs and results as zero. Other architectures compute them at full
/// speed.
pub struct Flushing {
    #[cfg(target_arch = "x86_64")]
    before: u32,
}

impl Flushing {
    /// Gives the thread its own mode back.
    #[inline]
    pub fn end(self) {}
}

#[cfg(target_arch = "x86_64")]
impl Flushing {
    /// The bits of MXCSR that flush results, and that read inputs as zero.
    const BITS: u32 = 1 << 15 | 1 << 6;

    /// # Safety
    /// Nothing that runs meanwhile may rely on subnormal numbers to stay in bounds. The compiler assumes that they
    /// exist.
    #[inline]
    pub unsafe fn start() -> Self {
        let mut before = 0;
        // SAFETY: SSE is part of x86-64, and the store is to a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut before, options(nostack, preserves_flags)) };
        Self::set(before | Self::BITS);
        Self { before }
    }

    #[inline]
    fn set(state: u32) {
        // SAFETY: the state is the thread's own but for two bits, which every x86-64 processor has.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const state, options(nostack)) };
    }
}

#[cfg(target_arch = "x86_64")]
impl Drop for Flushing {
    #[inline]
    fn drop(&mut self) {
        Self::set(self.before);
    }
}

#[cfg(not(target_arch = "x86_64"))]
impl Flushing {
    /// # Safety
    /// As on x86-64.
    pub unsafe fn start() -> Self {
        Self {}
    }
}
