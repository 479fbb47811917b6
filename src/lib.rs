//! A neural-network inference engine.

#![forbid(unsafe_code)]
