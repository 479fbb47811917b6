//! Quantized tensors, and the products of them.

pub(super) mod exact;
mod gguf;
pub(super) mod grid;
mod packing;

use saber::{DataType, Result, ensure};

use self::grid::Grid;
use super::arguments::axis;
use super::operands::with_sizes;
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Value};
use crate::lower::{Lowered, Operator};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("QuantizeLinear", quantize_linear);
    table.add("DequantizeLinear", dequantize_linear);
    table.add("DynamicQuantizeLinear", dynamic_quantize_linear);
    table.add("MatMulInteger", matmul_integer);
    table.add("ConvInteger", conv_integer);
    table.add("QLinearMatMul", quantized_matmul);
    table.add("QLinearConv", quantized_conv);
    table.add("Pack", packing::pack);
    table.add("Unpack", packing::unpack);
    gguf::register(table);
}

/// An attribute that names a type, where 0 names none.
fn chosen_type(op: &Operator<'_>, name: &str) -> Result<Option<DataType>> {
    if op.attr_or(name, 0_i64)? == 0 { Ok(None) } else { op.attr(name).map(Some) }
}

/// The grid in inputs 1 and 2, for the whole of `x`, for each position on an axis, or for blocks along it. Those are
/// repeated to the size of `x`, unless the caller `takes_blocks` and they are all whole.
fn grid_over(op: &mut Operator<'_>, x: Value, takes_blocks: bool) -> Lowered<Grid> {
    let (grid, along, block) = (Grid::read(op, 1, 2)?, op.attr_or("axis", 1)?, op.attr_or("block_size", 0_usize)?);
    let dims = op.dims(x);
    Ok(grid.change(|parameter| match op.rank(parameter) {
        _ if Dim::product(&op.dims(parameter)).is(1) => op.reshape(parameter, []),
        _ if block > 0 && takes_blocks => grid::for_blocks(op, parameter, &dims, axis(along, dims.len())?, block),
        _ if block > 0 => grid::over_blocks(op, parameter, &dims, axis(along, dims.len())?, block),
        _ => {
            let along = if dims.len() == 1 { 0 } else { axis(along, dims.len())? };
            let parameter = with_sizes(op, "scales and zero points", parameter, &dims[along..=along])?;
            op.with_trailing_axes(parameter, dims.len() - 1 - along)
        }
    })?)
}

pub(super) fn quantize_linear(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (grid, chosen) = (grid_over(op, x, false)?, chosen_type(op, "output_dtype")?);
    let dtype = chosen.or(grid.zero.map(|zero| op.dtype(zero))).unwrap_or(DataType::U8);
    ensure!(grid.zero.is_none_or(|zero| op.dtype(zero) == dtype), Type, "the zero point must be {dtype}");
    let precision = chosen_type(op, "precision")?.unwrap_or(op.dtype(grid.scale));
    let precision = if precision.is_float() && precision.size() > 1 { precision } else { DataType::F32 };
    let saturate = op.attr_or("saturate", true)?;
    let steps = op.map([x, grid.scale], |[x, scale]| (x.cast(precision) / scale.cast(precision)).stored())?;
    let (y, dims) = (grid::encode(op, steps, grid.zero, dtype, saturate)?, op.dims(x));
    Ok(op.reshape(y, dims)?)
}

pub(super) fn dequantize_linear(op: &mut Operator<'_>) -> Lowered {
    let x = op.input(0)?;
    let (grid, dims) = (grid_over(op, x, true)?, op.dims(x));
    let dtype = chosen_type(op, "output_dtype")?.unwrap_or(op.dtype(grid.scale));
    let y = grid.dequantize(op, x)?;
    let y = op.cast(y, if dtype == DataType::F8E8M0 { DataType::F32 } else { dtype })?;
    Ok(op.reshape(y, dims)?)
}

fn dynamic_quantize_linear(op: &mut Operator<'_>) -> Lowered<[Value; 3]> {
    let x = op.input(0)?;
    Ok(grid::quantize_to_fit(op, x)?)
}

/// A vector of parameters of a left operand has one for each row.
fn by_row(graph: &mut Builder, parameter: Value) -> Result<Value> {
    if graph.rank(parameter) == 1 { grid::along_axis(graph, parameter, 1) } else { Ok(parameter) }
}

fn matmul_integer(op: &mut Operator<'_>) -> Lowered {
    let (a, b, b_zero) = (op.input(0)?, op.input(1)?, op.optional(3)?);
    let a_zero = op.optional(2)?.map(|zero| by_row(op, zero)).transpose()?;
    Ok(exact::matmul(op, [(a, a_zero), (b, b_zero)], DataType::I32)?)
}

fn conv_integer(op: &mut Operator<'_>) -> Lowered {
    let (x, weights) = (op.input(0)?, op.input(1)?);
    let x_zero = op.optional(2)?.map(|zero| op.reshape(zero, [])).transpose()?;
    exact::conv(op, [(x, x_zero), (weights, op.optional(3)?)])
}

fn quantized_matmul(op: &mut Operator<'_>) -> Lowered {
    let (a, b) = (op.input(0)?, op.input(3)?);
    let (of_a, of_b) = (Grid::read(op, 1, 2)?.change(|parameter| by_row(op, parameter))?, Grid::read(op, 4, 5)?);
    let of_result = Grid::read(op, 6, 7)?.change(|parameter| by_row(op, parameter))?;
    let sums = exact::matmul(op, [(a, of_a.zero), (b, of_b.zero)], DataType::F32)?;
    Ok(of_result.requantize(op, sums, None, [of_a.scale, of_b.scale])?)
}

fn quantized_conv(op: &mut Operator<'_>) -> Lowered {
    let (x, weights, of_weights) = (op.input(0)?, op.input(3)?, Grid::read(op, 4, 5)?);
    let (of_x, of_result) = (Grid::whole(op, 1)?, Grid::whole(op, 6)?);
    let sums = exact::conv(op, [(x, of_x.zero), (weights, of_weights.zero)])?;
    let (sums, spatial) = (op.cast(sums, DataType::F32)?, op.rank(sums) - 2);
    let bias = op.optional(8)?.map(|bias| grid::along_axis(op, bias, spatial)).transpose()?;
    let weights_scale = grid::along_axis(op, of_weights.scale, spatial)?;
    Ok(of_result.requantize(op, sums, bias, [of_x.scale, weights_scale])?)
}
