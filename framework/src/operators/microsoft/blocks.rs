//! Weights that are quantized in blocks, several codes to a byte.

use saber::{Array, DataType, Result, ensure};

use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::arguments::axis;
use crate::operators::operands::{plus, with_sizes};
use crate::operators::products::numpy_matmul;
use crate::operators::quantization::grid::{Grid, for_blocks};
use crate::operators::table::Domain;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("GatherBlockQuantized", gather_block_quantized);
    table.add("MatMulNBits", matmul_n_bits);
}

fn bits(op: &Operator<'_>) -> Result<usize> {
    let bits = op.attr_or("bits", 4)?;
    ensure!(matches!(bits, 2 | 4 | 8), Unsupported, "codes of {bits} bits are not supported");
    Ok(bits)
}

/// The first `count` codes in the bytes along the last axis, lowest bits first, as `f32`.
fn unpacked(graph: &mut Builder, bytes: Value, bits: usize, count: &Dim) -> Result<Value> {
    let (mut dims, per_byte, radix) = (graph.dims(bytes), 8 / bits, f64::from(1 << bits));
    let last = axis(-1, dims.len())?;
    dims[last] = count.div_ceil(per_byte);
    let bytes = with_sizes(graph, "packed codes", bytes, &dims)?;
    let shifts = Array::from_numbers(DataType::F32, &[per_byte], (0..).map(|code| radix.powi(-code)))?;
    let operands = [graph.with_trailing_axes(bytes, 1)?, graph.weight(shifts)];
    let codes = graph.map(operands, |[byte, shift]| {
        let shifted = (byte.cast(DataType::F32) * shift).floor();
        shifted - (shifted / radix).floor() * radix
    })?;
    dims[last] = &dims[last] * per_byte;
    let codes = graph.reshape(codes, dims)?;
    graph.slice(codes, last, Span::new(0, count))
}

/// The zero point of unsigned codes that are given none.
fn middle(graph: &mut Builder, bits: usize) -> Result<Value> {
    graph.scalar(DataType::F32, 1 << (bits - 1))
}

fn matmul_n_bits(op: &mut Operator<'_>) -> Lowered {
    let (x, bytes, scales, bias) = (op.input(0)?, op.input(1)?, op.input(2)?, op.optional(5)?);
    let (depth, columns, block) = (op.attr::<usize>("K")?, op.attr::<usize>("N")?, op.attr::<usize>("block_size")?);
    ensure!(block > 0, Model, "a block must not be empty");
    // The least accuracy that is acceptable. The product is always as accurate as the input.
    op.ignore(&["accuracy_level"]);
    let (bits, columns, blocks) = (bits(op)?, Dim::from(columns), Dim::from(depth).div_ceil(block));
    let by_block = |graph: &mut Builder, x: Value| graph.reshape(x, [columns.clone(), blocks.clone()]);
    let zero = match op.optional(3)? {
        Some(mut zero) => {
            if op.dtype(zero) == DataType::U8 {
                let rows = op.reshape(zero, [columns.clone(), blocks.div_ceil(8 / bits)])?;
                zero = unpacked(op, rows, bits, &blocks)?;
            }
            by_block(op, zero)?
        }
        None => middle(op, bits)?,
    };
    let bytes = op.reshape(bytes, [columns.clone(), blocks.clone(), Dim::from(block).div_ceil(8 / bits)])?;
    let codes = unpacked(op, bytes, bits, &block.into())?;
    let codes = op.cast(codes, if bits == 8 { DataType::U8 } else { DataType::U4 })?;
    let codes = op.reshape(codes, [columns.clone(), &blocks * block])?;
    let weights = Grid { scale: by_block(op, scales)?, zero: Some(zero) }.dequantize(op, codes)?;
    let (weights, dtype, x) = (op.transpose(weights, [1, 0])?, op.dtype(x), op.cast(x, DataType::F32)?);
    // Cutting a short last block would turn the codes into floats.
    let (mut amounts, zero) = (vec![[Dim::from(0), Dim::from(0)]; op.rank(x)], op.scalar(DataType::F32, 0)?);
    amounts.last_mut().into_iter().for_each(|[_, after]| *after = ((block - depth % block) % block).into());
    let x = op.pad(x, amounts, zero)?;
    let product = numpy_matmul(op, x, weights)?;
    let product = op.cast(product, dtype)?;
    Ok(plus(op, product, bias)?)
}

/// Gathers codes and their grids, and dequantizes only those.
fn gather_block_quantized(op: &mut Operator<'_>) -> Lowered {
    let (data, indices, grid) = (op.input(0)?, op.input(1)?, Grid::read(op, 2, 3)?);
    let (rank, bits, block) = (op.rank(data), bits(op)?, op.attr_or("block_size", 128_usize)?);
    let (gathered, blocked) =
        (axis(op.attr_or("gather_axis", 0)?, rank)?, axis(op.attr_or("quantize_axis", 1)?, rank)?);
    let packed = op.dtype(data) == DataType::U8;
    let usual = block > 0 && gathered != blocked && (!packed || blocked == rank - 1);
    ensure!(usual, Unsupported, "this gather_axis, quantize_axis and block_size are not supported together");
    let (mut codes, dtype) = (op.take(data, indices, gathered)?, op.dtype(grid.scale));
    let mut grid = grid.change(|parameter| {
        ensure!(op.rank(parameter) == rank, Shape, "the scales and zero points must have {rank} axes");
        op.take(parameter, indices, gathered)
    })?;
    let blocked = if blocked > gathered { blocked + op.rank(indices) - 1 } else { blocked };
    if packed {
        let (count, blocks) = (&op.dims(codes)[blocked] * (8 / bits), op.dims(grid.scale).swap_remove(blocked));
        codes = unpacked(op, codes, bits, &count)?;
        grid.zero = grid.zero.map(|zero| unpacked(op, zero, bits, &blocks)).transpose()?;
    }
    let dims = op.dims(codes);
    let mut grid = grid.change(|parameter| for_blocks(op, parameter, &dims, blocked, block))?;
    if packed && grid.zero.is_none() {
        grid.zero = Some(middle(op, bits)?);
    }
    let values = grid.dequantize(op, codes)?;
    Ok(op.cast(values, dtype)?)
}
