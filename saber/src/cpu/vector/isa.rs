//! The instruction sets, and the choice among them at run time.

use std::sync::LazyLock;

use fearless_simd::Level;

use super::Lanes;

/// The environment variable that names the widest instruction set to use.
const CAP: &str = "ANAKIN_ISA";

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(in crate::cpu) Token);

/// Proof that the CPU has an instruction set.
#[derive(Clone, Copy, Debug)]
pub(in crate::cpu) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::x86::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    Baseline(Baseline),
}

#[cfg(target_arch = "x86_64")]
type Baseline = fearless_simd::x86::Sse2;
#[cfg(not(target_arch = "x86_64"))]
type Baseline = fearless_simd::Fallback;

impl Lanes for Baseline {
    const REGISTERS: usize = 16;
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
        let level = Level::new();
        #[cfg(target_arch = "x86_64")]
        let tokens = [
            level.as_avx512().map(Token::Avx512),
            level.as_avx2().map(Token::Avx2),
            level.as_sse2().map(Token::Baseline),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let tokens = [Some(Token::Baseline(Baseline::new()))];
        tokens.into_iter().flatten().map(Self).collect()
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

    /// `avx512`, `avx2` or `baseline`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            Token::Baseline(_) => "baseline",
        }
    }

    /// The floats of a register, and the number of registers.
    pub(in crate::cpu) fn register_file(self) -> (usize, usize) {
        fn of<S: Lanes>(_: S) -> (usize, usize) {
            (S::LANES, S::REGISTERS)
        }
        dispatch!(self, simd => of(simd))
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

    pub(in crate::cpu) fn lanes(self) -> usize {
        self.register_file().0
    }
}

impl PartialEq for Isa {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Isa {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::SimdInto;
    use fearless_simd::x86::{Avx2, Avx512};

    use super::super::{Lanes, Vector};

    #[inline(always)]
    fn first_bits(count: usize) -> __mmask16 {
        ((1_u32 << count.min(16)) - 1) as __mmask16
    }

    impl Lanes for Avx512 {
        const REGISTERS: usize = 32;

        #[inline(always)]
        unsafe fn load_first(self, from: *const f32, count: usize) -> Vector<Self> {
            // SAFETY: the token proves the instruction set, and the caller the lanes.
            unsafe { _mm512_maskz_loadu_ps(first_bits(count), from) }.simd_into(self)
        }

        #[inline(always)]
        unsafe fn store_first(self, to: *mut f32, count: usize, vector: Vector<Self>) {
            // SAFETY: the token proves the instruction set, and the caller the lanes.
            unsafe { _mm512_mask_storeu_ps(to, first_bits(count), vector.into()) }
        }

        #[inline(always)]
        fn fraction(self, x: Vector<Self>) -> Vector<Self> {
            // SAFETY: the token proves the instruction set.
            unsafe { _mm512_reduce_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(x.into()) }.simd_into(self)
        }

        #[inline(always)]
        fn scale(self, x: Vector<Self>, n: Vector<Self>) -> Vector<Self> {
            // SAFETY: the token proves the instruction set.
            unsafe { _mm512_scalef_ps(x.into(), n.into()) }.simd_into(self)
        }
    }

    /// Eight lanes from position `8 - count` on are a mask of the first `count`.
    static MASKS: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];

    impl Lanes for Avx2 {
        const REGISTERS: usize = 16;

        #[inline(always)]
        unsafe fn load_first(self, from: *const f32, count: usize) -> Vector<Self> {
            // SAFETY: the token proves the instruction set, and the caller the lanes.
            unsafe {
                if count >= 8 {
                    return self.load(from);
                }
                _mm256_maskload_ps(from, _mm256_loadu_si256(MASKS.as_ptr().add(8 - count).cast())).simd_into(self)
            }
        }

        #[inline(always)]
        unsafe fn store_first(self, to: *mut f32, count: usize, vector: Vector<Self>) {
            // SAFETY: the token proves the instruction set, and the caller the lanes.
            unsafe {
                if count >= 8 {
                    return self.store(to, vector);
                }
                _mm256_maskstore_ps(to, _mm256_loadu_si256(MASKS.as_ptr().add(8 - count).cast()), vector.into());
            }
        }
    }
}
