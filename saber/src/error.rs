//! The one error type of the engine.

use std::fmt::Display;

/// A result whose error is the engine's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`], for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be opened, read or written.
    Io,
    /// A file is damaged, cut off or of another format.
    Format,
    /// A model breaks the rules of its format.
    Model,
    /// A model or request needs something that the engine does not implement.
    Unsupported,
    /// No input, output or value has the given name.
    Name,
    /// A shape does not fit.
    Shape,
    /// An element type does not fit.
    Type,
    /// A value cannot be computed with, such as an index out of range or an integer divisor of zero.
    Value,
    /// A call came at the wrong time, such as a prediction before its inputs are filled.
    State,
    /// A stated limit was passed, or memory ran out.
    Limit,
    /// There is no such device, or its driver failed.
    Device,
    /// The caller cancelled the prediction.
    Cancelled,
    /// The prediction's deadline passed.
    Deadline,
    /// A worker's queue is full.
    Busy,
}

/// A failure, with a message that says what went wrong and where.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts the place where it happened before the message.
    pub fn within(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string())
    }
}

/// Names the place of a failure.
pub trait Context<T> {
    /// Applies [`Error::within`] to the error, if there is one.
    fn within<P: Display>(self, place: impl FnOnce() -> P) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn within<P: Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| error.into().within(place()))
    }
}

/// Builds an [`Error`] from the name of its kind and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)) };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+).into()) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    }};
}
