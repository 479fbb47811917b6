//! The settings of a net.

/// The settings of a [`Net`](crate::Net).
///
/// ```
/// let options = anakin::Options::new().threads(2).memory_cap(1 << 30);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(super) threads: Option<usize>,
    pub(super) memory_cap: Option<usize>,
    pub(super) plain: bool,
}

impl Options {
    /// All the cores that the process may use, and no memory cap.
    pub fn new() -> Self {
        Self::default()
    }

    /// The threads of a prediction, the caller's included. With 1, no thread is started.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Refuses a model, or an input size, whose weights and planned values need more than `bytes`.
    pub fn memory_cap(self, bytes: usize) -> Self {
        Self { memory_cap: Some(bytes), ..self }
    }

    /// Runs the plain interpreter, which computes each element by its definition, thousands of times slower.
    /// It takes the graph as it is, optimized or not, and is what the tuned kernels are tested against.
    pub fn plain_interpreter(self) -> Self {
        Self { plain: true, ..self }
    }
}
