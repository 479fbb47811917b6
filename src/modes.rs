//! The types that say how a net computes, and when a prediction returns.

mod sealed {
    pub trait Sealed {}
}

/// How a model's float work runs.
pub trait Precision: sealed::Sealed + Send + Sync + 'static {}

/// Runs the model as it is written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fp32;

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

impl sealed::Sealed for Fp32 {}
impl sealed::Sealed for SyncRun {}
impl sealed::Sealed for AsyncRun {}
impl Precision for Fp32 {}

impl RunType for SyncRun {
    const WAITS: bool = true;
}

impl RunType for AsyncRun {
    const WAITS: bool = false;
}
