//! Tensors and ports, as C sees them.

use std::ffi::{CString, c_char, c_void};

use anakin::{Any, Cpu, DataType, Datum, Declared, Element, Port, Size, TensorView};
use bytemuck::CheckedBitPattern;

use crate::arguments::{list, refusal};
use crate::status::{AnakinStatus, Failure, Result, terminated};

/// One of the element types below, which have ONNX's numbers.
pub type AnakinType = i32;

/// Anything that has no other number here, and cannot be set or read.
pub const ANAKIN_OTHER: AnakinType = 0;
/// `float`
pub const ANAKIN_F32: AnakinType = 1;
/// `uint8_t`
pub const ANAKIN_U8: AnakinType = 2;
/// `int8_t`
pub const ANAKIN_I8: AnakinType = 3;
/// `uint16_t`
pub const ANAKIN_U16: AnakinType = 4;
/// `int16_t`
pub const ANAKIN_I16: AnakinType = 5;
/// `int32_t`
pub const ANAKIN_I32: AnakinType = 6;
/// `int64_t`
pub const ANAKIN_I64: AnakinType = 7;
/// A byte that is 0 or 1.
pub const ANAKIN_BOOL: AnakinType = 9;
/// IEEE's float of 16 bits.
pub const ANAKIN_F16: AnakinType = 10;
/// `double`
pub const ANAKIN_F64: AnakinType = 11;
/// `uint32_t`
pub const ANAKIN_U32: AnakinType = 12;
/// `uint64_t`
pub const ANAKIN_U64: AnakinType = 13;
/// The upper 16 bits of a `float`.
pub const ANAKIN_BF16: AnakinType = 16;

/// Calls the macro `$each` with the number and the Rust type of every element type.
macro_rules! with_types {
    ($each:ident) => {
        $each!(
            ANAKIN_F32 f32, ANAKIN_U8 u8, ANAKIN_I8 i8, ANAKIN_U16 u16, ANAKIN_I16 i16, ANAKIN_I32 i32, ANAKIN_I64 i64,
            ANAKIN_BOOL bool, ANAKIN_F16 anakin::f16, ANAKIN_F64 f64, ANAKIN_U32 u32, ANAKIN_U64 u64, ANAKIN_BF16 anakin::bf16
        )
    };
}

fn number_of(dtype: DataType) -> AnakinType {
    macro_rules! pairs {
        ($($number:ident $type:ty),+) => { [$(($number, <$type>::DATA_TYPE)),+] };
    }
    with_types!(pairs).into_iter().find(|pair| pair.1 == dtype).map_or(ANAKIN_OTHER, |pair| pair.0)
}

/// A borrowed tensor in row-major order.
#[repr(C)]
pub struct AnakinTensor {
    /// The type of the elements.
    pub dtype: AnakinType,
    /// The number of axes.
    pub rank: usize,
    /// The size of each.
    pub shape: *const usize,
    /// The elements, aligned for their type.
    pub data: *const c_void,
    /// The number of their bytes.
    pub bytes: usize,
}

/// What takes a tensor of any element type.
pub trait Receiver {
    fn receive<D: Element>(self, view: TensorView<'_, Cpu, D, Any>) -> anakin::Result<()>;
}

impl AnakinTensor {
    pub(crate) fn of(datum: &Datum) -> Result<Self> {
        let array = datum.tensor()?;
        let (dtype, shape, bytes) = (number_of(array.dtype()), array.shape(), array.bytes());
        if dtype == ANAKIN_OTHER {
            return Err(Failure(AnakinStatus::Type, format!("the C API has no element type for {}", array.dtype())));
        }
        Ok(Self { dtype, rank: shape.len(), shape: shape.as_ptr(), data: bytes.as_ptr().cast(), bytes: bytes.len() })
    }

    /// # Safety
    /// The pointers must be null or hold what the counts say.
    pub(crate) unsafe fn give_to(&self, receiver: impl Receiver) -> Result<()> {
        // SAFETY: the caller's promise.
        let (shape, bytes) =
            unsafe { (list(self.shape, self.rank, "shape")?, list(self.data.cast(), self.bytes, "data")?) };
        macro_rules! typed {
            ($($number:ident $type:ty),+) => {
                match self.dtype {
                    $($number => Ok(receiver.receive(TensorView::from_slice(shape, elements::<$type>(bytes)?)?)?),)+
                    other => Err(refusal(format!("{other} is not an element type"))),
                }
            };
        }
        with_types!(typed)
    }
}

fn elements<D: Element + CheckedBitPattern>(bytes: &[u8]) -> Result<&[D]> {
    let refused =
        |_| refusal(format!("the {} bytes of data are not whole, aligned values of {}", bytes.len(), D::DATA_TYPE));
    if bytes.is_empty() { Ok(&[]) } else { bytemuck::checked::try_cast_slice(bytes).map_err(refused) }
}

/// An input or an output, as the model declares it. Its pointers are valid as long as the net.
#[repr(C)]
pub struct AnakinPort {
    /// Its name.
    pub name: *const c_char,
    /// The type of its elements.
    pub dtype: AnakinType,
    /// The number of axes, or -1 if that is not declared.
    pub rank: i32,
    /// The size of each axis, or -1 where it is free.
    pub sizes: *const i64,
    /// Whether it is an end of a tie. Such an input is not set.
    pub is_tied: bool,
}

/// What an [`AnakinPort`] points to.
#[derive(Clone)]
pub struct Described {
    pub name: String,
    terminated: CString,
    dtype: AnakinType,
    sizes: Option<Vec<i64>>,
    is_tied: bool,
}

impl Described {
    pub fn new(port: &Port, is_tied: bool) -> Self {
        let size = |size: &Size| if let Size::Fixed(size) = size { *size as i64 } else { -1 };
        let (dtype, sizes) = match &port.declared {
            Declared::Tensor(dtype, sizes) => {
                (number_of(*dtype), sizes.as_ref().map(|sizes| sizes.iter().map(size).collect()))
            }
            _ => (ANAKIN_OTHER, None),
        };
        Self { name: port.name.clone(), terminated: terminated(&port.name), dtype, sizes, is_tied }
    }

    pub fn port(&self) -> AnakinPort {
        let (rank, sizes) =
            self.sizes.as_ref().map_or((-1, std::ptr::null()), |sizes| (sizes.len() as i32, sizes.as_ptr()));
        AnakinPort { name: self.terminated.as_ptr(), dtype: self.dtype, rank, sizes, is_tied: self.is_tied }
    }
}
