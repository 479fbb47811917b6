//! Reads constant weights, and chooses the narrowest form that holds them exactly.

use super::source::Draft;
use crate::cpu::{Isa, WeightSource, Width};
use crate::device::Operand;
use crate::{Array, DataType, Primitive, Quantized, Result, Shape, ensure};

/// The second operand of a product or a convolution, before it is packed.
pub(super) struct Weights {
    /// The operand's own shape.
    pub shape: Shape,
    /// The numbers, or their codes. Codes of 4 bits share a byte with those of the next row.
    pub values: Array,
    /// The type that the device keeps those in.
    pub stored: DataType,
    pub grid: Option<Grid>,
}

/// The scale and the zero point of each block of each column of a matrix.
pub(super) struct Grid {
    /// The scales and the zeros, each `[blocks, across]`.
    parameters: [Array; 2],
    stored: DataType,
    code_bits: usize,
    /// The rows of a block, unless it is a whole column.
    block: Option<usize>,
    columns: usize,
}

impl Weights {
    pub fn read(source: &dyn WeightSource, primitive: &Primitive, operand: &Operand) -> Result<Self> {
        if matches!(primitive, Primitive::MatMul { .. })
            && (operand.dtype, operand.sizes.len()) == (DataType::F32, 2)
            && let Some(quantized) = source.read_quantized()?.filter(|found| found.codes.shape() == source.shape())
            && let Some(weights) = Self::in_blocks(quantized)?
        {
            return Ok(weights);
        }
        let values = source.read(None)?;
        let fits = (operand.dtype, operand.sizes.len()) == (values.dtype(), values.shape().len());
        ensure!(fits, Type, "the weights are not the operand");
        let stored = if operand.dtype == DataType::F32 { narrowest(&[values.as_slice()?]) } else { operand.dtype };
        Ok(Self { shape: values.shape().into(), values, stored, grid: None })
    }

    /// `None` unless they are a matrix whose blocks are whole steps.
    fn in_blocks(weights: Quantized) -> Result<Option<Self>> {
        let Some([[depth, columns], [blocks, _]]) = weights.in_steps() else { return Ok(None) };
        let Quantized { codes, scales, zeros } = weights;
        let grid = Grid {
            stored: narrowest(&[scales.as_slice()?, zeros.as_slice()?]),
            parameters: [scales, zeros],
            code_bits: codes.dtype().bits().max(4),
            block: (blocks > 1).then_some(depth / blocks),
            columns,
        };
        let stored = if codes.dtype().is_signed() { DataType::I8 } else { DataType::U8 };
        let values = if grid.code_bits == 4 { in_pairs(codes.bytes(), columns)? } else { codes };
        Ok(Some(Self { shape: [depth, columns][..].into(), values, stored, grid: Some(grid) }))
    }
}

impl Grid {
    /// Tells `panels.cl` how to decode.
    pub fn describe(&self, draft: Draft) -> Draft {
        draft
            .using(self.stored)
            .define("GRID", format_args!("{:?}", self.stored))
            .define("CODE_BITS", self.code_bits)
            .define("BLOCK_ROWS", self.block.unwrap_or(i32::MAX as usize))
    }

    /// `[panel, block, scale or zero, column]`, with zeros to fill the last panel.
    pub fn packed(&self, panel: usize) -> Result<Array> {
        let ([scales, zeros], columns) = (&self.parameters, self.columns);
        let (blocks, across) = (scales.shape()[0], scales.shape()[1]);
        let (scales, zeros) = (scales.as_slice::<f32>()?.chunks(across), zeros.as_slice()?.chunks(across));
        let rows: Vec<_> = scales.zip(zeros).flat_map(<[_; 2]>::from).collect();
        let element = |row: &[f32], column: usize| row.get(column / (columns / across)).copied().unwrap_or(0.0);
        let parts = (0..columns).step_by(panel).flat_map(|first| rows.iter().map(move |row| (row, first)));
        let values = parts.flat_map(|(row, first)| (first..first + panel).map(move |column| element(row, column)));
        Array::from_numbers(self.stored, &[columns.div_ceil(panel), blocks, 2, panel], values.map(f64::from))
    }
}

/// Of two types of one size it prefers `f16`, which a device may also multiply.
fn narrowest(parts: &[&[f32]]) -> DataType {
    let narrow = [(Width::Half, DataType::F16), (Width::Brain, DataType::Bf16)];
    let found = narrow.into_iter().find(|(width, _)| parts.iter().all(|floats| width.holds(floats, Isa::detect())));
    found.map_or(DataType::F32, |(_, dtype)| dtype)
}

/// A matrix of half as many rows, with each even row in the low bits.
fn in_pairs(codes: &[u8], columns: usize) -> Result<Array> {
    let pairs = codes.chunks(2 * columns).flat_map(|rows| rows.iter().zip(&rows[columns..]));
    let bytes: Vec<u8> = pairs.map(|(even, odd)| even & 15 | odd << 4).collect();
    Array::from_vec(&[bytes.len() / columns, columns], bytes)
}
