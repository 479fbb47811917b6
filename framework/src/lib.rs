//! Operators, primitives, passes, plans and the executor.

#![forbid(unsafe_code)]
