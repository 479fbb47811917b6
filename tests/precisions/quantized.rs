//! Models that are quantized already, against the plain interpreter's floats.

use anakin::DataType::{self, F32, I4, I8, U4, U8};
use anakin::{Array, Options, Result};

use crate::sketch::{Sketch, noise, reloaded};
use crate::{distance, packed_size, predict};

/// Seeded codes from all over the type's range.
fn codes(sketch: &mut Sketch, dtype: DataType, shape: &[usize], spread: f64) -> String {
    let ((low, high), values) = (dtype.limits(), noise(sketch.listing.len() as u64, shape));
    let (middle, reach) = (low.float().midpoint(high.float()), spread * (high.float() - low.float()) / 2.0);
    sketch.constant(
        Array::from_numbers(dtype, shape, values.numbers().map(|x| (middle + x.float() * reach).round())).unwrap(),
    )
}

fn scales(sketch: &mut Sketch, shape: &[usize], size: f64) -> String {
    let values = noise(sketch.listing.len() as u64, shape);
    sketch.constant(Array::from_numbers(F32, shape, values.numbers().map(|x| size * (1.5 + x.float()))).unwrap())
}

fn rounded(sketch: &mut Sketch, x: &str, dtype: DataType, step: f64) -> String {
    let (scale, zero) = (scales(sketch, &[], step), codes(sketch, dtype, &[], 0.2));
    let codes = sketch.op("QuantizeLinear", &[x, &scale, &zero]);
    sketch.op("DequantizeLinear", &[&codes, &scale, &zero])
}

/// Weights with a grid of this shape, along `axis`.
fn weights(sketch: &mut Sketch, dtype: DataType, [shape, grid]: [&[usize]; 2], axis: i64, block: i64) -> String {
    let inputs = [
        codes(sketch, dtype, shape, 1.0),
        scales(sketch, grid, 0.2 / f64::from(1 << dtype.bits())),
        codes(sketch, dtype, grid, 0.2),
    ];
    sketch.op_with(
        "DequantizeLinear",
        &inputs.each_ref().map(String::as_str),
        &[("axis", axis.into()), ("block_size", block.into())],
    )
}

/// The optimized graph gives the plain one's answer, and its file the same bits in no more than `most` bytes.
#[track_caller]
fn check(mut sketch: Sketch, input: Array, tolerance: f64, most: u64) -> Result<()> {
    let inputs = [input];
    let expected = predict(&sketch.graph, &Options::new().plain_interpreter(), &inputs)?;
    let (size, found) = (packed_size(&mut sketch.graph)?, predict(&sketch.graph, &Options::new(), &inputs)?);
    let (error, listing) = (distance(&found, &expected), sketch.listing.join("\n"));
    assert!(error <= tolerance && size <= most, "off by {error}, in {size} bytes\n{listing}");
    assert_eq!(predict(&reloaded(&sketch.graph)?, &Options::new(), &inputs)?, found);
    Ok(())
}

#[test]
fn a_residual_block_in_each_pairing() -> Result<()> {
    for (activations, filters) in [(U8, I8), (I8, I8), (U8, U8), (I8, U8), (U8, I4)] {
        let mut sketch = Sketch::default();
        let image = sketch.input(F32, &[None, Some(24), Some(5), Some(8)]);
        let first = rounded(&mut sketch, &image, activations, 0.01);
        let mut x = first.clone();
        for (groups, grid) in [(1, &[24][..]), (24, &[24]), (2, &[]), (1, &[])] {
            let (weights, bias) =
                (weights(&mut sketch, filters, [&[24, 24 / groups, 3, 3], grid], 0, 0), sketch.weights(&[24]));
            let sums = sketch.op_with(
                "Conv",
                &[&x, &weights, &bias],
                &[("pads", vec![1_i64; 4].into()), ("group", (groups as i64).into())],
            );
            x = rounded(&mut sketch, &sums, activations, 0.02);
        }
        let sum = sketch.op("Add", &[&x, &first]);
        let output = rounded(&mut sketch, &sum, activations, 0.03);
        sketch.output(&output);
        check(sketch, noise(1, &[2, 24, 5, 8]), 3e-3, 45_000)?;
    }
    Ok(())
}

#[test]
fn dequantized_operands_are_summed_exactly() -> Result<()> {
    let (mut sketch, depth) = (Sketch::default(), 4002);
    let (x, one) = (sketch.input(U8, &[Some(1), Some(depth)]), sketch.number(1.0));
    let weights = (0..depth).map(|k| if k < depth / 2 { 127_i8 } else { -127 }).collect();
    let weights = sketch.constant(Array::from_vec(&[1, depth], weights)?);
    let [x, weights] = [x, weights].map(|codes| sketch.op("DequantizeLinear", &[&codes, &one]));
    let sum = sketch.op_with("Gemm", &[&x, &weights], &[("transB", 1_i64.into())]);
    sketch.output(&sum);
    let input = Array::from_numbers(U8, &[1, depth], (0..depth).map(|k| 255 - usize::from(k == 0)))?;
    assert_eq!(predict(&sketch.graph, &Options::new(), &[input])?.as_slice::<f32>()?, [-127.0]);
    Ok(())
}

#[test]
fn weights_in_blocks_stay_codes() -> Result<()> {
    for (dtype, rows, most) in [(U4, 1, 32_000), (I4, 9, 32_000), (I8, 2, 50_000)] {
        let mut sketch = Sketch::default();
        let (x, weights) =
            (sketch.input(F32, &[None, Some(256)]), weights(&mut sketch, dtype, [&[256, 140], &[8, 140]], 0, 32));
        let product = sketch.op("MatMul", &[&x, &weights]);
        sketch.output(&product);
        check(sketch, noise(2, &[rows, 256]), 1e-5, most)?;
    }
    Ok(())
}

#[test]
fn a_table_stays_codes() -> Result<()> {
    for (grid, axis, block) in [(&[][..], 0, 0), (&[300], 0, 0), (&[64], 1, 0), (&[300, 2], 1, 32)] {
        let mut sketch = Sketch::default();
        let (ids, table) =
            (sketch.input(DataType::I64, &[None, None]), weights(&mut sketch, U8, [&[300, 64], grid], axis, block));
        let rows = sketch.op("Gather", &[&table, &ids]);
        sketch.output(&rows);
        check(sketch, Array::from_vec(&[2, 2], vec![0_i64, 299, -2, 7])?, 0.0, 26_000)?;
    }
    Ok(())
}

#[test]
fn dequantized_sums_go_beyond_32_bits() -> Result<()> {
    let (mut sketch, depth) = (Sketch::default(), 40_000);
    let (x, one) = (sketch.input(U8, &[Some(1), Some(depth)]), sketch.number(1.0));
    let weights = sketch.constant(Array::from_vec(&[depth, 2], vec![255_u8; 2 * depth])?);
    let [x, weights] = [x, weights].map(|codes| sketch.op("DequantizeLinear", &[&codes, &one]));
    let sums = sketch.op("MatMul", &[&x, &weights]);
    sketch.output(&sums);
    check(sketch, Array::from_vec(&[1, depth], vec![255_u8; depth])?, 1e-3, 90_000)
}

#[test]
fn a_short_last_block_stays_in_codes() -> Result<()> {
    let mut sketch = Sketch::default();
    let x = sketch.input(F32, &[None, Some(500)]);
    let (bytes, scales) = (codes(&mut sketch, U8, &[64, 16, 16], 1.0), scales(&mut sketch, &[64 * 16], 0.01));
    let sizes = [("K", 500_i64.into()), ("N", 64_i64.into()), ("block_size", 32_i64.into())];
    let product = sketch.op_with("com.microsoft.MatMulNBits", &[&x, &bytes, &scales], &sizes);
    sketch.output(&product);
    check(sketch, noise(1, &[3, 500]), 1e-5, 30_000)
}
