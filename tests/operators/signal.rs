//! Tests of one family.
