//! One element of any numeric type, and its conversions.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use super::DataType;
use super::minifloat::{Minifloat, decode_power, encode_power};

/// The exact value of an element. Booleans are the integers 0 and 1.
///
/// Two numbers are `==` when they have the same bits; [`Number::compare`] compares them as arithmetic does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Number {
    /// An integer or a boolean.
    Int(i128),
    /// A float.
    Float(f64),
}

impl Number {
    /// The nearest `f64`.
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The nearest `f32`. A long integer would be rounded twice on the way through an `f64`.
    #[inline]
    fn single(self) -> f32 {
        match self {
            Self::Int(value) => value as f32,
            Self::Float(value) => value as f32,
        }
    }

    /// The `f32` next to the value whose last bit is set, unless one is exact. It never makes a tie out of a value
    /// that is merely near one, so it can be rounded again to a narrower float.
    #[inline]
    fn single_rounded_to_odd(self) -> f32 {
        let nearest = self.single();
        match self.compare(nearest.into()).filter(|_| nearest.to_bits().is_multiple_of(2)) {
            Some(Ordering::Less) => nearest.next_down(),
            Some(Ordering::Greater) => nearest.next_up(),
            _ => nearest,
        }
    }

    /// The value without its fraction.
    #[inline]
    pub fn int(self) -> i128 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i128,
        }
    }

    /// The nearest `i64`, without the fraction.
    #[inline]
    pub fn i64(self) -> i64 {
        match self {
            Self::Int(value) => value.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            Self::Float(value) => value as i64,
        }
    }

    /// Whether the value is not zero.
    #[inline]
    pub fn is_true(self) -> bool {
        match self {
            Self::Int(value) => value != 0,
            Self::Float(value) => value != 0.0,
        }
    }

    /// Whether the value is NaN.
    #[inline]
    pub fn is_nan(self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// The arithmetic order; `None` beside a NaN.
    #[inline]
    pub fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            _ => self.float().partial_cmp(&other.float()),
        }
    }

    fn identity(self) -> (bool, i128) {
        match self {
            Self::Int(value) => (false, value),
            Self::Float(value) => (true, value.to_bits().into()),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Number {}

impl Hash for Number {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}

macro_rules! number_from {
    ($variant:ident $wide:ty: $($narrow:ty),+) => {$(
        impl From<$narrow> for Number {
            #[inline]
            fn from(value: $narrow) -> Self {
                Self::$variant(value as $wide)
            }
        }
    )+};
}
number_from!(Int i128: bool, i8, i16, i32, i64, i128, u8, u16, u32, u64, usize);
number_from!(Float f64: f32, f64);

impl DataType {
    /// Reads element `index` of `bytes`. Strings have no numbers, and panic.
    #[inline]
    pub fn load(self, bytes: &[u8], index: usize) -> Number {
        macro_rules! read {
            ($type:ty) => {
                <$type>::from_ne_bytes(bytes.as_chunks().0[index])
            };
        }
        match self {
            Self::F64 => read!(f64).into(),
            Self::F32 => read!(f32).into(),
            Self::F16 => read!(f16).to_f32().into(),
            Self::Bf16 => read!(bf16).to_f32().into(),
            Self::I64 => read!(i64).into(),
            Self::I32 => read!(i32).into(),
            Self::I16 => read!(i16).into(),
            Self::I8 | Self::I4 | Self::I2 => read!(i8).into(),
            Self::U64 => read!(u64).into(),
            Self::U32 => read!(u32).into(),
            Self::U16 => read!(u16).into(),
            Self::U8 | Self::U4 | Self::U2 | Self::Bool => bytes[index].into(),
            Self::F8E8M0 => decode_power(bytes[index]).into(),
            _ => Minifloat::of(self).decode(bytes[index]).into(),
        }
    }

    /// Writes [`DataType::cast`] of `value` as element `index` of `bytes`.
    #[inline]
    pub fn store(self, bytes: &mut [u8], index: usize, value: Number) {
        self.store_inline(bytes, index, value);
    }

    /// The same for a loop in which the type is a constant, so that only its own conversion is left.
    #[inline(always)]
    pub(crate) fn store_inline(self, bytes: &mut [u8], index: usize, value: Number) {
        macro_rules! write {
            ($value:expr) => {
                bytes.as_chunks_mut().0[index] = $value.to_ne_bytes()
            };
        }
        match self {
            Self::F64 => write!(value.float()),
            Self::F32 => write!(value.single()),
            Self::F16 => write!(f16::from_f32(value.single_rounded_to_odd())),
            Self::Bf16 => write!(bf16::from_f32(value.single_rounded_to_odd())),
            Self::I64 | Self::U64 => write!(value.int() as u64),
            Self::I32 | Self::U32 => write!(value.int() as u32),
            Self::I16 | Self::U16 => write!(value.int() as u16),
            Self::I8 | Self::U8 => write!(value.int() as u8),
            Self::I4 | Self::I2 => write!((value.int() as i8) << (8 - self.bits()) >> (8 - self.bits())),
            Self::U4 | Self::U2 => write!(value.int() as u8 % (1 << self.bits())),
            Self::Bool => write!(u8::from(value.is_true())),
            Self::F8E8M0 => write!(encode_power(value.float())),
            _ => write!(Minifloat::of(self).encode(value.float())),
        }
    }

    /// The value in this type: floats round to even, and integers lose the fraction and wrap around.
    #[inline]
    pub fn cast(self, value: Number) -> Number {
        let mut bytes = [0; 8];
        self.store_inline(&mut bytes, 0, value);
        self.load(&bytes, 0)
    }

    /// Rounds one step of an expression: as [`DataType::cast`], but to `f32` for any narrower float.
    #[inline]
    pub(crate) fn round_step(self, value: Number) -> Number {
        if self.is_float() && self.size() < 4 { Self::F32 } else { self }.cast(value)
    }

    /// The lowest and the highest finite value.
    pub fn limits(self) -> (Number, Number) {
        let symmetric = |largest: f64| ((-largest).into(), largest.into());
        match self {
            Self::F64 => symmetric(f64::MAX),
            Self::F32 => symmetric(f32::MAX.into()),
            Self::F16 => symmetric(f16::MAX.into()),
            Self::Bf16 => symmetric(bf16::MAX.into()),
            Self::F8E8M0 => (decode_power(0).into(), decode_power(254).into()),
            Self::Bool => (false.into(), true.into()),
            _ if self.is_float() => symmetric(Minifloat::of(self).largest()),
            _ if self.is_signed() => (Number::Int(-1 << (self.bits() - 1)), Number::Int((1 << (self.bits() - 1)) - 1)),
            _ => (Number::Int(0), Number::Int((1 << self.bits()) - 1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn casts_round_once() {
        let above_one = |exponent| 1.0 + libm::ldexp(1.0, exponent);
        for (dtype, value, expected) in [
            (DataType::F16, Number::from(above_one(-11)), 1.0),
            (DataType::F16, above_one(-11).next_up().into(), above_one(-10)),
            (DataType::Bf16, above_one(-8).next_up().into(), above_one(-7)),
            (DataType::F16, 1e300.into(), f64::INFINITY),
            (DataType::Bf16, (-1e-300).into(), -0.0),
            (DataType::F32, ((1_i64 << 60) + (1 << 36) + 1).into(), libm::ldexp(above_one(-23), 60)),
        ] {
            assert_eq!(dtype.cast(value), expected.into(), "{value} as {dtype}");
        }
    }
}
