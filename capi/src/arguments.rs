//! C's pointers, as checked references.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::status::{AnakinStatus, Failure, Result};

/// Where a call writes a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn refusal(message: String) -> Failure {
    Failure(AnakinStatus::Argument, message)
}

/// The argument of this name, which must not be null.
pub fn given<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| refusal(format!("{name} is null")))
}

/// Writes what `make` gives. It is not called if there is no place for that.
pub fn answer<T>(out: Out<'_, T>, make: impl FnOnce() -> Result<T>) -> Result<()> {
    given(out, "out")?.write(make()?);
    Ok(())
}

/// # Safety
/// `pointer` must be null or end with a zero.
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = given((!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }), name)?;
    text.to_str().map_err(|_| refusal(format!("{name} is not UTF-8")))
}

/// No elements need no pointer.
///
/// # Safety
/// `pointer` must be null or hold `count` elements.
pub unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    given((!pointer.is_null()).then_some(()), name)?;
    if !pointer.is_aligned() || std::alloc::Layout::array::<T>(count).is_err() {
        return Err(refusal(format!("{name} cannot be the address of {count} elements of {} bytes", size_of::<T>())));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}
