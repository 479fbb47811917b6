//! Errors and panics, as a code and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anakin::{Error, ErrorKind};

/// How a call ended. `anakin_error_message` says more.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum AnakinStatus {
    /// It succeeded.
    Ok = 0,
    /// A pointer is null, an array misaligned, text is not UTF-8, or a number names nothing.
    Argument = 1,
    /// A file could not be read.
    Io = 2,
    /// A file is damaged or of another format.
    Format = 3,
    /// A model breaks the rules of its format.
    Model = 4,
    /// A model or request needs something that this build lacks.
    Unsupported = 5,
    /// No input, output or state has the name.
    Name = 6,
    /// A shape does not fit.
    Shape = 7,
    /// An element type does not fit.
    Type = 8,
    /// A value cannot be computed with, such as an index out of range.
    Value = 9,
    /// The call came at the wrong time.
    State = 10,
    /// A limit was passed, or memory ran out.
    Limit = 11,
    /// The prediction was cancelled.
    Cancelled = 12,
    /// The prediction's deadline passed.
    Deadline = 13,
    /// A fault of the engine's own. Free the handles that the call was given.
    Internal = 14,
}

pub struct Failure(pub AnakinStatus, pub String);

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        macro_rules! alike {
            ($($kind:ident)+) => {
                match error.kind() {
                    $(ErrorKind::$kind => AnakinStatus::$kind,)+
                    _ => AnakinStatus::Internal,
                }
            };
        }
        Self(
            alike!(Io Format Model Unsupported Name Shape Type Value State Limit Cancelled Deadline),
            error.to_string(),
        )
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Text for C, where a zero would end it.
pub fn terminated(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{FFFD}")).unwrap_or_default()
}

/// Runs the body of a call.
pub fn guard(body: impl FnOnce() -> Result<()>) -> AnakinStatus {
    let ended = catch_unwind(AssertUnwindSafe(body));
    match ended.unwrap_or_else(|_| Err(Failure(AnakinStatus::Internal, "the engine panicked".into()))) {
        Ok(()) => AnakinStatus::Ok,
        Err(Failure(status, message)) => {
            _ = MESSAGE.try_with(|own| own.replace(terminated(&message)));
            status
        }
    }
}

/// The message of this thread's last call that failed. It is valid until the next one fails.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_error_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
