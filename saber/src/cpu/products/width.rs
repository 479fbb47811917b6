//! Floats in the narrowest type that holds them exactly.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use crate::cpu::vector::*;
use crate::{Buffer, Result, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    /// `bf16`, which many models are trained in.
    Brain,
    /// `f16`
    Half,
    Single,
}

impl Width {
    pub const ALL: [Self; 3] = [Self::Brain, Self::Half, Self::Single];

    pub fn bytes(self) -> usize {
        if self == Self::Single { size_of::<f32>() } else { size_of::<u16>() }
    }

    pub fn holds(self, floats: &[f32], isa: Isa) -> bool {
        let low_bits = || dispatch!(isa, _simd => floats.iter().fold(0, |bits, float| bits | float.to_bits())) as u16;
        // Adding a half rounds to the steps of the subnormal `f16`.
        let is_in_range = |size: f32| (size <= 65504.0) & ((size >= 0.5) | (size + 0.5 - 0.5 == size));
        match self {
            Self::Brain => low_bits() == 0,
            Self::Half => {
                low_bits().trailing_zeros() >= 13
                    && dispatch!(isa, _simd => floats.iter().fold(true, |all, float| all & is_in_range(float.abs())))
            }
            Self::Single => true,
        }
    }

    /// # Safety
    /// A vector of this width must be readable at `from`.
    #[inline(always)]
    pub(super) unsafe fn load<S: Lanes>(self, simd: S, from: *const u8) -> Vector<S> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Brain => simd.load_bf16(from.cast()),
                Self::Half => simd.load_f16(from.cast()),
                Self::Single => simd.load(from.cast()),
            }
        }
    }
}

/// A run of floats of one width.
pub(in crate::cpu) struct Floats {
    pub(super) width: Width,
    buffer: Buffer,
}

impl Floats {
    pub(super) fn zeroed(count: usize, width: Width, store: &Store) -> Result<Self> {
        Ok(Self { width, buffer: store.take(count * width.bytes())? })
    }

    /// Stores what `fill` writes for `count` floats from `start` on, which the width must hold. Subnormal numbers
    /// become zero, as some CPUs multiply them a hundred times slower.
    pub(super) fn write(&mut self, start: usize, count: usize, isa: Isa, fill: impl FnOnce(&mut [f32])) {
        let (width, mut wide) = (self.width, Vec::new());
        let bytes = &mut self.buffer[start * width.bytes()..][..count * width.bytes()];
        wide.resize(if width == Width::Single { 0 } else { count }, 0.0);
        let floats = if width == Width::Single { bytemuck::cast_slice_mut(bytes) } else { &mut wide[..] };
        fill(floats);
        dispatch!(isa, _simd => for float in floats {
            *float = if float.abs() < f32::MIN_POSITIVE { 0.0 } else { *float };
        });
        let halves: &mut [u16] = bytemuck::cast_slice_mut(bytes);
        match width {
            Width::Brain => dispatch!(isa, _simd => for (half, float) in halves.iter_mut().zip(&wide) {
                *half = (float.to_bits() >> 16) as u16;
            }),
            Width::Half => halves.reinterpret_cast_mut::<half::f16>().convert_from_f32_slice(&wide),
            Width::Single => {}
        }
    }

    /// The address of a float.
    #[inline(always)]
    pub fn at(&self, position: usize) -> *const u8 {
        self.buffer.start().cast_const().wrapping_add(position * self.width.bytes())
    }

    /// Widens `count` floats from `position` on, a multiple of the lanes, and fetches half as many after them.
    ///
    /// # Safety
    /// They must exist, and be writable at `to`.
    pub(super) unsafe fn widen(&self, isa: Isa, position: usize, count: usize, to: *mut f32) {
        let (width, from, ahead) = (self.width, self.at(position), self.at(position + count));
        dispatch!(isa, simd => for at in (0..count).step_by(simd.lanes()) {
            simd.prefetch(ahead.wrapping_add(at));
            // SAFETY: the caller's promise.
            unsafe { simd.store(to.add(at), width.load(simd, from.add(at * width.bytes()))) };
        });
    }
}
