//! A family of operators.

use super::table::Domain;

pub(super) fn register(_: &mut Domain<'_>) {}
