//! A neural-network inference engine: load a model into a [`Graph`], make a [`Net`] of it, and feed that [`Tensor`]s.
//!
//! ```
//! use anakin::{Cpu, Fp32, Graph, Net, Tensor};
//!
//! let mut graph = Graph::<Cpu, Fp32>::new();
//! graph.load("examples/classify/model.onnx")?;
//!
//! let mut net: Net<Cpu, Fp32> = Net::new(&graph)?;
//! net.get_in::<f32>("image")?.copy_from(&Tensor::<Cpu>::zeroed([4, 1, 28, 28])?)?;
//! net.prediction()?;
//! assert_eq!(net.get_out::<f32>("logits")?.shape(), [4, 10]);
//! # Ok::<(), anakin::Error>(())
//! ```

#![forbid(unsafe_code)]

mod graph;
mod interface;
mod math;
mod modes;
mod net;
pub mod operator;
mod target;
mod tensor;
#[cfg(feature = "tools")]
pub mod tools;
#[cfg(feature = "train")]
pub mod train;
mod worker;

pub use framework::execute::Interrupt;
pub use framework::graph::Dim;
pub use framework::operators::Filter;
pub use framework::precision::{Calibration, Form, LayerReport};
pub use graph::{Graph, Samples, Tie};
pub use half::{bf16, f16};
pub use math::{Family, Like, Math, Operand};
pub use modes::*;
pub use ndarray;
pub use net::{MemoryUse, Net, Options, Outputs};
pub use parser::{Attribute, Declared, Port, Size};
pub use saber::device::{Device, DeviceInfo};
pub use saber::{Array, DataType, Datum, Element, Error, ErrorKind, Padding, Pooling, Result, Window};
pub use target::*;
pub use tensor::*;
pub use worker::{Pending, Worker};

#[cfg(all(doctest, feature = "tools"))]
#[doc = include_str!("../docs/tools.md")]
struct ToolManual;

#[cfg(all(doctest, feature = "train"))]
#[doc = include_str!("../docs/training.md")]
struct TrainingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/arithmetic.md")]
struct ArithmeticManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/tensors.md")]
struct TensorManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/models.md")]
struct ModelManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/precisions.md")]
struct PrecisionManual;

#[cfg(doctest)]
#[doc = include_str!("../docs/gpu.md")]
struct GpuManual;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
