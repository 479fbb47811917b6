//! The instruction sets, and the choice among them at run time.

use std::sync::LazyLock;

use super::{Lanes, native};
use crate::Arithmetic;

/// The environment variable that names the widest instruction set to use.
const CAP: &str = "ANAKIN_ISA";

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(in crate::cpu) Token, pub(in crate::cpu) Dot, pub(in crate::cpu) Arithmetic);

/// How bytes are multiplied. ARM's extensions for that change no other kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cpu) enum Dot {
    /// As the instruction set itself does.
    Own,
    #[cfg(target_arch = "aarch64")]
    Dotprod,
    #[cfg(target_arch = "aarch64")]
    I8mm,
}

/// Proof that the CPU has an instruction set.
#[derive(Clone, Copy, Debug)]
pub(in crate::cpu) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    /// The one that every CPU of the build's architecture has.
    Baseline(native::Baseline),
}

/// Evaluates `$body`, compiled for each instruction set, with `$simd` as that of `$isa`.
/// What the body calls must be `#[inline(always)]`, or call `vectorize` itself.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::vector::Token::Avx512($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::vector::Token::Avx2($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
            $crate::cpu::vector::Token::Baseline($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $body,
            ),
        }
    };
}
pub(in crate::cpu) use dispatch;

impl Isa {
    /// All that this CPU has, the widest first.
    pub fn available() -> Vec<Self> {
        let dots = [
            #[cfg(target_arch = "aarch64")]
            std::arch::is_aarch64_feature_detected!("i8mm").then_some(Dot::I8mm),
            #[cfg(target_arch = "aarch64")]
            std::arch::is_aarch64_feature_detected!("dotprod").then_some(Dot::Dotprod),
            Some(Dot::Own),
        ];
        let tokens = native::tokens().into_iter().flatten();
        tokens
            .flat_map(|token| dots.into_iter().flatten().map(move |dot| Self(token, dot, Arithmetic::Singles)))
            .collect()
    }

    /// The widest one, or the one that the environment variable `ANAKIN_ISA` names.
    pub fn detect() -> Self {
        static CHOSEN: LazyLock<Isa> = LazyLock::new(|| {
            let available = Isa::available();
            let Ok(cap) = std::env::var(CAP) else { return available[0] };
            available.iter().copied().find(|isa| isa.name() == cap).unwrap_or_else(|| {
                log::warn!("{CAP} names {cap:?}, which this CPU does not have; using {}", available[0].name());
                available[0]
            })
        });
        *CHOSEN
    }

    /// The same, with products in `arithmetic` if the CPU has that.
    pub fn with(self, arithmetic: Arithmetic) -> Self {
        #[cfg(target_arch = "aarch64")]
        let has_halves = std::arch::is_aarch64_feature_detected!("fp16");
        #[cfg(not(target_arch = "aarch64"))]
        let has_halves = false;
        let has_it = match arithmetic {
            // Elsewhere `Lanes::add_pairs` keeps only 16 bits of a product.
            Arithmetic::Fixed => cfg!(target_arch = "x86_64"),
            _ => has_halves,
        };
        Self(self.0, self.1, if has_it { arithmetic } else { Arithmetic::Singles })
    }

    /// `avx512`, `avx2` or `baseline` on x86-64; `i8mm`, `dotprod` or `neon` on ARM; elsewhere `simd128` or `scalar`.
    pub fn name(self) -> &'static str {
        fn of<S: Lanes>(_: S) -> &'static str {
            S::NAME
        }
        match self.1 {
            Dot::Own => dispatch!(self, simd => of(simd)),
            #[cfg(target_arch = "aarch64")]
            Dot::Dotprod => "dotprod",
            #[cfg(target_arch = "aarch64")]
            Dot::I8mm => "i8mm",
        }
    }

    /// The size of a core's second-level cache, or a common one where the CPU does not say.
    pub(in crate::cpu) fn cache_bytes(self) -> usize {
        static KILOBYTES: LazyLock<u32> = LazyLock::new(|| {
            #[cfg(target_arch = "x86_64")]
            return std::arch::x86_64::__cpuid(0x8000_0006).ecx >> 16;
            #[cfg(not(target_arch = "x86_64"))]
            0
        });
        (if *KILOBYTES == 0 { 512 } else { *KILOBYTES as usize }) << 10
    }

    /// AMD's cores run shuffles and shifts beside multiply-adds and not in their place, take subnormal numbers at
    /// nearly full speed, and follow one stream across pages better with no hints.
    #[inline]
    pub(in crate::cpu) fn is_amd(self) -> bool {
        static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
            #[cfg(target_arch = "x86_64")]
            return std::arch::x86_64::__cpuid(0).ecx.to_le_bytes() == *b"cAMD";
            #[cfg(not(target_arch = "x86_64"))]
            false
        });
        *IS_AMD
    }

    /// How many times more products of bytes than of floats it does in a cycle.
    pub(in crate::cpu) fn gain_of_codes(self) -> f64 {
        fn has_dot<S: Lanes>(_: S) -> bool {
            S::HAS_DOT
        }
        if self.1 != Dot::Own || dispatch!(self, simd => has_dot(simd)) { 4.0 } else { 1.3 }
    }

    pub(in crate::cpu) fn lanes(self) -> usize {
        dispatch!(self, simd => simd.lanes())
    }
}

impl PartialEq for Isa {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Isa {}
