//! The operators of the domain `com.microsoft`.

use super::table::Operators;

pub(super) fn register(_: &mut Operators) {}
