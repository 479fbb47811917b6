//! The scale and zero point that tie codes to real numbers: `real = (code - zero) * scale`.

use saber::DataType::{self, F32};
use saber::{Reduction, Result, Scalar, ensure};

use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::operands::with_sizes;

/// A scale and a zero point, which broadcast to the codes. To dequantize, each may also serve a block of them.
#[derive(Clone, Copy)]
pub struct Grid {
    pub scale: Value,
    pub zero: Option<Value>,
}

impl Grid {
    /// The grid in two inputs.
    pub fn read(op: &Operator<'_>, scale: usize, zero: usize) -> Lowered<Self> {
        Ok(Self { scale: op.input(scale)?, zero: op.optional(zero)? })
    }

    /// The grid of a whole tensor, in input `scale` and the next.
    pub fn whole(op: &mut Operator<'_>, scale: usize) -> Lowered<Self> {
        Ok(Self::read(op, scale, scale + 1)?.change(|parameter| op.reshape(parameter, []))?)
    }

    /// Changes the scale and the zero point alike.
    pub fn change(self, mut change: impl FnMut(Value) -> Result<Value>) -> Result<Self> {
        Ok(Self { scale: change(self.scale)?, zero: self.zero.map(change).transpose()? })
    }

    /// The real numbers, as `f32`.
    pub fn dequantize(self, graph: &mut Builder, codes: Value) -> Result<Value> {
        let zero = zero_or_default(graph, self.zero)?;
        graph.dequantize([codes, self.scale, zero])
    }

    /// The nearest codes to `x`.
    pub fn quantize(self, graph: &mut Builder, x: Value, dtype: DataType) -> Result<Value> {
        let steps = graph.map([x, self.scale], |[x, scale]| x / scale.cast(F32))?;
        encode(graph, steps, self.zero, dtype, true)
    }

    /// The nearest codes to `sums + bias`, which count in units of the product of two `scales`.
    pub fn requantize(
        self,
        graph: &mut Builder,
        sums: Value,
        bias: Option<Value>,
        scales: [Value; 2],
    ) -> Result<Value> {
        let factor =
            graph.map([scales[0], scales[1], self.scale], |[a, b, y]| a.cast(F32) * b.cast(F32) / y.cast(F32))?;
        let dtype = self.zero.map_or(DataType::U8, |zero| graph.dtype(zero));
        let (bias, zero) = (zero_or_default(graph, bias)?, zero_or_default(graph, self.zero)?);
        // As one map, so that no pass moves the factor into the weights, whose sums would then be rounded.
        graph.map([sums, bias, factor, zero], |[sum, bias, factor, zero]| {
            nearest_code((sum + bias.cast(F32)) * factor, zero, dtype, true)
        })
    }
}

fn zero_or_default(graph: &mut Builder, zero: Option<Value>) -> Result<Value> {
    zero.map_or_else(|| graph.scalar(F32, 0), Ok)
}

/// `codes - zero`, as `f32`.
pub(super) fn centred(graph: &mut Builder, codes: Value, zero: Option<Value>) -> Result<Value> {
    let zero = zero_or_default(graph, zero)?;
    graph.map([codes, zero], |[code, zero]| code.cast(F32) - zero.cast(F32))
}

/// The nearest codes to so many `steps` from `zero`. Only 8-bit floats may overflow, unless they `saturate`.
pub fn encode(
    graph: &mut Builder,
    steps: Value,
    zero: Option<Value>,
    dtype: DataType,
    saturate: bool,
) -> Result<Value> {
    ensure!(matches!(dtype.size(), 1 | 2) || dtype == DataType::I32, Type, "cannot quantize to {dtype}");
    let zero = zero_or_default(graph, zero)?;
    graph.map([steps, zero], |[steps, zero]| nearest_code(steps, zero, dtype, saturate))
}

fn nearest_code<'a>(steps: Scalar<'a>, zero: Scalar<'a>, dtype: DataType, saturate: bool) -> Scalar<'a> {
    let wide = if steps.dtype() == DataType::F64 || dtype.size() > 2 { DataType::F64 } else { F32 };
    let code = if dtype.is_float() { steps.cast(wide) } else { steps.cast(wide).round() } + zero.cast(wide);
    if dtype == DataType::String || !saturate && dtype.is_float() && dtype.bits() == 8 {
        return code.cast(dtype);
    }
    let (lowest, highest) = dtype.limits();
    code.clamp(lowest, highest).cast(dtype)
}

/// The codes, scale and zero point of `x` on the finest grid of `u8` that holds it and zero.
pub fn quantize_to_fit(graph: &mut Builder, x: Value) -> Result<[Value; 3]> {
    let axes: Vec<_> = (0..graph.rank(x)).collect();
    let [low, high] = [Reduction::Min, Reduction::Max].map(|extreme| {
        let extreme = graph.reduce(x, extreme, &axes)?;
        graph.reshape(extreme, [])
    });
    let (low, high) = (low?, high?);
    let scale = graph.map([low, high], |[low, high]| {
        let range = high.max(0.0) - low.min(0.0);
        range.eq(0.0).select(range.constant(1.0), range / 255.0)
    })?;
    let steps = graph.map([low, scale], |[low, scale]| -low.min(0.0) / scale)?;
    let zero = encode(graph, steps, None, DataType::U8, true)?;
    Ok([Grid { scale, zero: Some(zero) }.quantize(graph, x, DataType::U8)?, scale, zero])
}

/// A parameter that is one number, or a vector along the axis that has `trailing` axes after it.
pub fn along_axis(graph: &mut Builder, parameter: Value, trailing: usize) -> Result<Value> {
    let dims = graph.dims(parameter);
    if Dim::product(&dims).is(1) {
        return graph.reshape(parameter, []);
    }
    ensure!(dims.len() == 1, Shape, "expected a scalar or a vector of parameters, found the shape {dims:?}");
    graph.with_trailing_axes(parameter, trailing)
}

/// Repeats each parameter for a `block` of positions along `axis` of a tensor of `dims`.
pub fn over_blocks(graph: &mut Builder, parameter: Value, dims: &[Dim], axis: usize, block: usize) -> Result<Value> {
    let (parameter, positions) =
        (one_for_each_block(graph, parameter, dims, axis, block)?, graph.iota(&dims[axis], 0)?);
    let owners = graph.map([positions], |[position]| position / block)?;
    graph.take(parameter, owners, axis)
}

/// The same for [`Grid::dequantize`], which needs no repeats where all blocks are whole.
pub fn for_blocks(graph: &mut Builder, parameter: Value, dims: &[Dim], axis: usize, block: usize) -> Result<Value> {
    let are_whole = dims[axis].fixed().is_some_and(|size| size.is_multiple_of(block));
    (if are_whole { one_for_each_block } else { over_blocks })(graph, parameter, dims, axis, block)
}

fn one_for_each_block(graph: &mut Builder, parameter: Value, dims: &[Dim], axis: usize, block: usize) -> Result<Value> {
    let mut blocks = dims.to_vec();
    blocks[axis] = dims[axis].div_ceil(block);
    with_sizes(graph, "scales and zero points", parameter, &blocks)
}
