//! Untyped, shared runs of elements, and the Rust types that they can be read as.

use std::fmt::{Debug, Display};
use std::sync::Arc;

use half::{bf16, f16};

use super::{Buffer, DataType};
use crate::{Result, error};

/// A run of elements. A clone shares them, and a write to shared elements copies them first.
#[derive(Clone, Debug)]
pub enum Storage {
    /// Numbers or booleans, aligned for their type. A boolean is the byte 0 or 1.
    Bytes(Arc<Buffer>),
    /// Strings.
    Strings(Arc<Vec<String>>),
}

/// A borrowed run of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements<'a> {
    /// Numbers or booleans, aligned for their type.
    Bytes(&'a [u8]),
    /// Strings.
    Strings(&'a [String]),
}

impl<'a> Elements<'a> {
    /// The bytes of numbers; none for strings.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Strings(_) => &[],
        }
    }
}

impl Storage {
    /// `count` zeros or empty strings.
    pub fn zeroed(dtype: DataType, count: usize) -> Result<Self> {
        if dtype != DataType::String {
            return Ok(Self::Bytes(Arc::new(Buffer::zeroed(count.saturating_mul(dtype.size()))?)));
        }
        let mut strings = Vec::new();
        strings.try_reserve_exact(count).map_err(|_| error!(Limit, "cannot allocate {count} strings"))?;
        strings.resize(count, String::new());
        Ok(Self::Strings(Arc::new(strings)))
    }

    /// All the elements.
    #[inline]
    pub fn elements(&self) -> Elements<'_> {
        match self {
            Self::Bytes(buffer) => Elements::Bytes(buffer),
            Self::Strings(strings) => Elements::Strings(strings),
        }
    }

    /// The bytes, for writing; none for strings. Fails when shared bytes cannot be copied.
    #[inline]
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        let Self::Bytes(buffer) = self else { return Ok(&mut []) };
        if Arc::strong_count(buffer) > 1 {
            let mut copy = Buffer::zeroed(buffer.len())?;
            copy.copy_from_slice(buffer);
            *buffer = Arc::new(copy);
        }
        Ok(Arc::get_mut(buffer).expect("no other handle is left"))
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that a tensor can hold: the floats, the integers of 8 to 64 bits, `bool` and `String`.
pub trait Element: sealed::Sealed + Clone + Default + Debug + Display + PartialEq + Send + Sync + 'static {
    /// The type's name at run time.
    const DATA_TYPE: DataType;

    /// Turns a vector into storage, with no copy.
    #[doc(hidden)]
    fn store(values: Vec<Self>) -> Storage;

    /// Forgets the type of a slice.
    #[doc(hidden)]
    fn erase(values: &[Self]) -> Elements<'_>;

    /// Reads elements that are of this type, and may panic on others.
    #[doc(hidden)]
    fn read(elements: Elements<'_>) -> &[Self];

    /// Opens storage of this type for writing, and may panic on any other.
    #[doc(hidden)]
    fn write(storage: &mut Storage) -> Result<&mut [Self]>;

    /// The bytes of a slice, if any bytes are elements of this type.
    #[doc(hidden)]
    fn bytes_mut(values: &mut [Self]) -> Option<&mut [u8]> {
        let is_number = !matches!(Self::DATA_TYPE, DataType::Bool | DataType::String);
        // SAFETY: the trait is sealed, and its other types are numbers with no padding, of which every pattern is
        // valid.
        is_number.then(|| unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) })
    }

    /// Reads bytes that hold this type for writing, and may panic on others.
    #[doc(hidden)]
    fn read_mut(bytes: &mut [u8]) -> &mut [Self];
}

macro_rules! plain_elements {
    ($($type:ty: $variant:ident),+) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DATA_TYPE: DataType = DataType::$variant;

            fn store(values: Vec<Self>) -> Storage {
                Storage::Bytes(Arc::new(Buffer::from_vec(values)))
            }

            #[inline]
            fn erase(values: &[Self]) -> Elements<'_> {
                Elements::Bytes(bytemuck::cast_slice(values))
            }

            #[inline]
            fn read(elements: Elements<'_>) -> &[Self] {
                match elements.bytes() {
                    [] => &[],
                    bytes => bytemuck::checked::cast_slice(bytes),
                }
            }

            #[inline]
            fn write(storage: &mut Storage) -> Result<&mut [Self]> {
                storage.bytes_mut().map(Self::read_mut)
            }

            #[inline]
            fn read_mut(bytes: &mut [u8]) -> &mut [Self] {
                if bytes.is_empty() { &mut [] } else { bytemuck::checked::cast_slice_mut(bytes) }
            }
        }
    )+};
}
plain_elements!(f64: F64, f32: F32, f16: F16, bf16: Bf16, bool: Bool);
plain_elements!(i64: I64, i32: I32, i16: I16, i8: I8, u64: U64, u32: U32, u16: U16, u8: U8);

impl sealed::Sealed for String {}

impl Element for String {
    const DATA_TYPE: DataType = DataType::String;

    fn store(values: Vec<Self>) -> Storage {
        Storage::Strings(Arc::new(values))
    }

    fn erase(values: &[Self]) -> Elements<'_> {
        Elements::Strings(values)
    }

    fn read(elements: Elements<'_>) -> &[Self] {
        match elements {
            Elements::Strings(strings) => strings,
            Elements::Bytes(_) => &[],
        }
    }

    fn write(storage: &mut Storage) -> Result<&mut [Self]> {
        Ok(match storage {
            Storage::Strings(strings) => Arc::make_mut(strings).as_mut_slice(),
            Storage::Bytes(_) => &mut [],
        })
    }

    fn read_mut(_: &mut [u8]) -> &mut [Self] {
        &mut []
    }
}
