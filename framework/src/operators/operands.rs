//! Checks and small steps on tensors that several families share.

use saber::{Array, DataType, Result, ensure, error};

use crate::build::Builder;
use crate::graph::{Dim, Value};

/// The sizes of a tensor that must have `N` axes.
pub(super) fn sizes_of<const N: usize>(graph: &Builder, x: Value) -> Result<[Dim; N]> {
    graph.dims(x).try_into().map_err(|_| error!(Shape, "expected a tensor of {N} axes, found {}", graph.type_of(x)))
}

/// `x`, checked to have `size` on an axis: now if both are known, and otherwise by the run.
pub(super) fn expect_size(graph: &mut Builder, x: Value, axis: usize, size: &Dim) -> Result<Value> {
    let mut dims = graph.dims(x);
    ensure!(!dims[axis].differs(size), Shape, "axis {axis} of {dims:?} must have the size {size:?}");
    dims[axis] = size.clone();
    graph.reshape(x, dims)
}

/// An input that must have the sizes `dims`.
pub(super) fn with_sizes(graph: &mut Builder, name: &str, x: Value, dims: &[Dim]) -> Result<Value> {
    let found = graph.dims(x);
    let fits = found.len() == dims.len() && !found.iter().zip(dims).any(|(found, dim)| found.differs(dim));
    ensure!(fits, Shape, "the {name} must have the shape {dims:?}, not {found:?}");
    dims.iter().enumerate().try_fold(x, |x, (axis, size)| expect_size(graph, x, axis, size))
}

/// The `size` elements of `vector`, along `axis` of a tensor of `rank` axes.
pub(super) fn along(graph: &mut Builder, vector: Value, size: &Dim, axis: usize, rank: usize) -> Result<Value> {
    let mut dims = vec![Dim::from(1); rank];
    dims[axis] = size.clone();
    graph.reshape(vector, dims)
}

/// The only element of an integer tensor, for sizes to depend on.
pub(super) fn as_dim(graph: &mut Builder, value: Value) -> Result<Dim> {
    let value = graph.reshape(value, [])?;
    Ok(graph.as_sizes(value).unwrap_or_else(|| graph.measure(value, 1)).remove(0))
}

/// The zero, or the empty string, of the type of `x`.
pub(super) fn zero_like(graph: &mut Builder, x: Value) -> Result<Value> {
    let zero = Array::zeroed(graph.dtype(x), &[])?;
    Ok(graph.weight(zero))
}

/// `x + addend`, if there is one.
pub(super) fn plus(graph: &mut Builder, x: Value, addend: Option<Value>) -> Result<Value> {
    addend.map_or(Ok(x), |addend| graph.map([x, addend], |[x, addend]| x + addend))
}

/// `x * factor`. Integers meet a fraction as floats.
pub(super) fn times(graph: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    graph.map([x], |[x]| match x.dtype() {
        _ if factor == 1.0 => x,
        dtype if dtype.is_integer() && factor.fract() != 0.0 => (x.cast(DataType::F64) * factor).cast(dtype),
        _ => x * factor,
    })
}
