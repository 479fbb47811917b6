//! The C API. `cbindgen.toml` has the rules that all its calls share, which are also their conditions of safety.

mod arguments;
mod graph;
mod interrupt;
mod net;
mod status;
mod tensor;
mod values;
