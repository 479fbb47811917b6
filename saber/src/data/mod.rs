//! Element types, storage, and the arrays and views built from them.

mod array;
mod buffer;
mod copy;
mod data_type;
mod datum;
mod geometry;
mod minifloat;
mod number;
mod quantized;
mod spare;
mod storage;
mod store;
mod view;

pub use array::Array;
pub use buffer::Buffer;
pub use copy::{copy, copy_elements};
pub use data_type::DataType;
pub use datum::Datum;
pub use geometry::{Geometry, MAX_RANK, Shape, Strides, element_count, for_each_index};
pub use number::Number;
pub use quantized::Quantized;
pub use storage::{Element, Elements, Storage};
pub use store::Store;
pub use view::{View, ViewMut};
