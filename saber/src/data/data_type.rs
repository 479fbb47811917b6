//! The element types that a model can hold.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! data_types {
    ($($variant:ident $name:literal $bits:literal,)+) => {
        /// An element type. In memory, types narrower than a byte take one byte an element.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum DataType {
            $(#[doc = $name] $variant,)+
        }

        impl DataType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The width of the encoding; 0 for strings.
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)+ }
            }
        }

        impl fmt::Display for DataType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name,)+ })
            }
        }
    };
}

data_types! {
    F64 "f64" 64, F32 "f32" 32, F16 "f16" 16, Bf16 "bf16" 16,
    F8E4M3 "f8e4m3fn" 8, F8E4M3Uz "f8e4m3fnuz" 8, F8E5M2 "f8e5m2" 8, F8E5M2Uz "f8e5m2fnuz" 8, F8E8M0 "f8e8m0" 8,
    F6E2M3 "f6e2m3" 6, F6E3M2 "f6e3m2" 6, F4E2M1 "f4e2m1" 4,
    I64 "i64" 64, I32 "i32" 32, I16 "i16" 16, I8 "i8" 8, I4 "i4" 4, I2 "i2" 2,
    U64 "u64" 64, U32 "u32" 32, U16 "u16" 16, U8 "u8" 8, U4 "u4" 4, U2 "u2" 2,
    Bool "bool" 8, String "string" 0,
}

impl DataType {
    /// The bytes of one element in memory; 0 for strings.
    pub const fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The bytes in memory of a tensor of `shape`, which has passed [`element_count`](super::element_count).
    #[inline]
    pub fn bytes_of(self, shape: &[usize]) -> usize {
        shape.iter().product::<usize>() * self.size()
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I64 | Self::I32 | Self::I16 | Self::I8 | Self::I4 | Self::I2)
    }

    /// Whether this is an integer type, signed or not.
    pub const fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Self::U64 | Self::U32 | Self::U16 | Self::U8 | Self::U4 | Self::U2)
    }

    /// Whether it is an integer of at most 8 bits, as quantized values are.
    pub fn is_code(self) -> bool {
        self.is_integer() && self.size() == 1
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        !self.is_integer() && !matches!(self, Self::Bool | Self::String)
    }
}
