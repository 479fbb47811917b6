//! The types that say how a net computes, and when a prediction returns.

pub use framework::precision::Precision as PrecisionKind;

mod sealed {
    pub trait Sealed {}
}

/// How a model's float work runs. Its inputs and outputs keep their declared types.
pub trait Precision: sealed::Sealed + Send + Sync + 'static {
    /// The same as a value.
    const KIND: PrecisionKind;
}

macro_rules! precisions {
    ($($(#[$doc:meta])+ $name:ident)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl sealed::Sealed for $name {}

        impl Precision for $name {
            const KIND: PrecisionKind = PrecisionKind::$name;
        }
    )+};
}

precisions! {
    /// Runs the model as it is written: a quantized one in integers, and `f64` in `f64`.
    Fp32
    /// Does all float work in `f64`, as a reference for accuracy. It runs on CPUs only.
    ///
    /// ```compile_fail
    /// let graph = anakin::Graph::<anakin::OpenCl, anakin::Fp64>::new();
    /// ```
    Fp64
    /// Keeps the weights as `f16`.
    Fp16
    /// Keeps the weights in 8 bits, and multiplies in integers where that pays. See [`Graph::calibrate`](crate::Graph::calibrate).
    Int8
    /// Keeps the weights of products and embeddings in blocks of 4 bits, for language models.
    Int4
}

/// Whether a prediction waits for its device. On a CPU, both kinds return when the result is there.
pub trait RunType: sealed::Sealed + Send + Sync + 'static {
    /// Whether it does.
    #[doc(hidden)]
    const WAITS: bool;
}

/// Uses one queue of a device, and returns when the result is there.
#[derive(Clone, Copy, Debug, Default)]
pub struct SyncRun;

/// Spreads independent branches and copies over several queues, and returns once the work is queued;
/// reading an output waits for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct AsyncRun;

impl sealed::Sealed for SyncRun {}
impl sealed::Sealed for AsyncRun {}

impl RunType for SyncRun {
    const WAITS: bool = true;
}

impl RunType for AsyncRun {
    const WAITS: bool = false;
}
