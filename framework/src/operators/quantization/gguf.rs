//! DequantizePacked: the block formats of GGUF files, less those that need a large codebook.

use parser::{Source, Weight};
use saber::{Array, DataType, Result, element_count, ensure, error};

use crate::graph::Type;
use crate::lower::{Lowered, Operator};
use crate::operators::operands::with_sizes;
use crate::operators::table::Domain;

/// The values of the non-linear 4-bit codes.
const NON_LINEAR: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// A format's name, the elements and the bytes of a block, and element `i` of a block.
#[derive(Debug)]
struct Format(&'static str, usize, usize, fn(&[u8], usize) -> f32);

const FORMATS: &[Format] = &[
    Format("q1_0", 128, 18, |b, i| half(b) * (2.0 * field(&b[2..], 1, 1, i) - 1.0)),
    Format("q2_0", 64, 18, |b, i| half(b) * (field(&b[2..], 2, 1, i) - 1.0)),
    Format("q4_0", 32, 18, |b, i| half(b) * (field(&b[2..], 4, 16, i) - 8.0)),
    Format("q4_1", 32, 20, |b, i| half(b) * field(&b[4..], 4, 16, i) + half(&b[2..])),
    Format("q5_0", 32, 22, |b, i| half(b) * (five_bits(&b[2..], i) - 16.0)),
    Format("q5_1", 32, 24, |b, i| half(b) * five_bits(&b[4..], i) + half(&b[2..])),
    Format("q8_0", 32, 34, |b, i| half(b) * signed(b[2 + i])),
    Format("q8_1", 32, 36, |b, i| half(b) * signed(b[4 + i])),
    Format("q2_k", 256, 84, |b, i| {
        let (scale, offset) = (f32::from(b[i / 16] & 15), f32::from(b[i / 16] >> 4));
        half(&b[80..]) * scale * field(&b[16..], 2, 32, i) - half(&b[82..]) * offset
    }),
    Format("q3_k", 256, 110, |b, i| {
        let scale = field(&b[96..], 4, 8, i / 16) + 16.0 * field(&b[104..], 2, 4, i / 16) - 32.0;
        half(&b[108..]) * scale * (field(&b[32..], 2, 32, i) + 4.0 * field(b, 1, 32, i) - 4.0)
    }),
    Format("q4_k", 256, 144, |b, i| with_six_bit_scales(b, i / 32, field(&b[16..], 4, 32, i))),
    Format("q5_k", 256, 176, |b, i| {
        with_six_bit_scales(b, i / 32, field(&b[48..], 4, 32, i) + 16.0 * field(&b[16..], 1, 32, i))
    }),
    Format("q6_k", 256, 210, |b, i| {
        half(&b[208..]) * signed(b[192 + i / 16]) * (field(b, 4, 64, i) + 16.0 * field(&b[128..], 2, 32, i) - 32.0)
    }),
    Format("q8_k", 256, 292, |b, i| f32::from_le_bytes([b[0], b[1], b[2], b[3]]) * signed(b[4 + i])),
    Format("iq4_nl", 32, 18, |b, i| half(b) * non_linear(&b[2..], i)),
    Format("iq4_xs", 256, 136, |b, i| {
        let scale = field(&b[4..], 4, 1, i / 32) + 16.0 * field(&b[2..], 2, 1, i / 32) - 32.0;
        half(b) * scale * non_linear(&b[8..], i)
    }),
    Format("tq1_0", 256, 54, |b, i| {
        let (start, run, i) = match i {
            ..160 => (0, 32, i),
            160..240 => (32, 16, i - 160),
            _ => (48, 4, i - 240),
        };
        // A byte is a fraction of 256, whose ternary digits are the codes.
        let fraction = b[start + i % run].wrapping_mul(3_u8.pow((i / run) as u32));
        half(&b[52..]) * (f32::from((u16::from(fraction) * 3) >> 8) - 1.0)
    }),
    Format("tq2_0", 256, 66, |b, i| half(&b[64..]) * (field(b, 2, 32, i) - 1.0)),
    Format("mxfp4", 32, 17, |b, i| (2_f64.powi(i32::from(b[0]) - 127) * four_bit_float(&b[1..], 16, i)) as f32),
    Format("nvfp4", 64, 36, |b, i| {
        let scale = match b[i / 16] {
            127 => 0.0,
            255 => 480.0,
            code => DataType::F8E4M3.load(&[code & 127], 0).float(),
        };
        (scale * four_bit_float(&b[4..], 8, i)) as f32
    }),
];

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("DequantizePacked", dequantize_packed);
    table.host("dequantize_packed", |call| {
        let (format, shape) = (Format::named(call.settings.get("format")?)?, call.settings.get::<Vec<usize>>("shape")?);
        Ok(vec![format.decode(call.tensor(0)?, &shape)?.into()])
    });
}

fn dequantize_packed(op: &mut Operator<'_>) -> Lowered {
    let (x, format, shape) = (op.input(0)?, Format::named(op.attr("format")?)?, op.attr::<Vec<usize>>("shape")?);
    let (dtype, bytes) = (op.attr_or("output_dtype", DataType::F32)?, format.bytes(&shape)?);
    let x = with_sizes(op, "operand", x, &[bytes.into()])?;
    let y = match op.as_weight(x).cloned() {
        Some(blocks) => op.weight(Weight::lazy(DataType::F32, &shape, Packed { format, blocks })),
        None => {
            let attributes = op.forward(&["format", "shape"]);
            op.host("dequantize_packed", attributes, &[x], vec![Type::fixed(DataType::F32, &shape)])?[0]
        }
    };
    Ok(op.cast(y, dtype)?)
}

/// Constant blocks, which are decoded when they are read.
#[derive(Debug)]
struct Packed {
    format: &'static Format,
    blocks: Weight,
}

impl Source for Packed {
    fn read(&self, _: DataType, shape: &[usize]) -> Result<Array> {
        self.format.decode(&self.blocks.load()?, shape)
    }
}

impl Format {
    fn named(name: &str) -> Result<&'static Self> {
        let format = FORMATS.iter().find(|format| name.strip_prefix("gguf:") == Some(format.0));
        format.ok_or_else(|| error!(Unsupported, "the format {name:?} is not supported"))
    }

    fn bytes(&self, shape: &[usize]) -> Result<usize> {
        let &Self(_, elements, bytes, _) = self;
        let whole = shape.len() <= saber::MAX_RANK && shape.last().is_some_and(|size| size % elements == 0);
        ensure!(whole, Shape, "the shape {shape:?} does not end in whole blocks of {elements}");
        Ok((element_count(shape)? / elements).saturating_mul(bytes))
    }

    fn decode(&self, blocks: &Array, shape: &[usize]) -> Result<Array> {
        let (&Self(_, elements, bytes, element), blocks) = (self, blocks.as_slice::<u8>()?);
        ensure!(blocks.len() == self.bytes(shape)?, Shape, "{} bytes do not fill the shape {shape:?}", blocks.len());
        let values = blocks.chunks_exact(bytes).flat_map(|block| (0..elements).map(move |i| element(block, i)));
        Array::from_numbers(DataType::F32, shape, values)
    }
}

/// Field `i` of `bits` bits. Each `run` of bytes holds as many fields in its lowest bits, then in the next bits.
fn field(bytes: &[u8], bits: usize, run: usize, i: usize) -> f32 {
    let (plane, planes) = (i / run, 8 / bits);
    f32::from((bytes[plane / planes * run + i % run] >> (plane % planes * bits)) & ((1 << bits) - 1))
}

fn half(bytes: &[u8]) -> f32 {
    DataType::F16.load(&u16::from_le_bytes([bytes[0], bytes[1]]).to_ne_bytes(), 0).float() as f32
}

fn signed(byte: u8) -> f32 {
    byte.cast_signed().into()
}

fn five_bits(bytes: &[u8], i: usize) -> f32 {
    16.0 * field(bytes, 1, 1, i) + field(&bytes[4..], 4, 16, i)
}

fn non_linear(bytes: &[u8], i: usize) -> f32 {
    NON_LINEAR[field(bytes, 4, 16, i) as usize].into()
}

fn four_bit_float(bytes: &[u8], run: usize, i: usize) -> f64 {
    DataType::F4E2M1.load(&[field(bytes, 4, run, i) as u8], 0).float()
}

/// The value of a code in one of eight parts, whose scales and offsets share twelve bytes.
fn with_six_bit_scales(block: &[u8], part: usize, code: f32) -> f32 {
    let [scale, offset] = [0, 4].map(|shift| match part {
        ..4 => block[4 + shift + part] & 63,
        _ => ((block[8 + part] >> shift) & 15) | (block[shift + part] >> 6 << 4),
    });
    half(block) * f32::from(scale) * code - half(&block[2..]) * f32::from(offset)
}
