//! Quantized tensors, and the products of them.

use anakin::Array;

use crate::case::{Case, floats, tensor};

#[test]
fn ties_go_to_even_before_the_zero_point_is_added() {
    let inputs = [floats(&[5], &[1., 3., -1., 999., -999.]), floats(&[], &[2.]), tensor(&[], &[1_i8])];
    Case::new("QuantizeLinear", inputs).opset(10).gives([tensor(&[5], &[1_i8, 3, 1, 127, -128])]);
}

#[test]
fn the_last_block_may_be_short() {
    let case = Case::new("DequantizeLinear", [tensor(&[1, 3], &[1_u8, 2, 3]), floats(&[1, 2], &[1., 10.])]);
    case.with("block_size", 2_i64).gives([floats(&[1, 3], &[1., 2., 30.])]);
}

#[test]
fn sums_stay_exact_beyond_the_precision_of_floats() {
    for depth in [0, 256, 259, 1001] {
        let (full, sum) = (vec![255_u8; depth], 255 * 255 * depth as i32);
        let inputs = [tensor(&[1, depth], &full), tensor(&[depth, 1], &full)];
        Case::new("MatMulInteger", inputs).gives([tensor(&[1, 1], &[sum])]);
    }
    for shape in [[1, 111, 9], [1, 1, 999]] {
        let full = tensor(&shape, &[255_u8; 999]);
        Case::new("ConvInteger", [full.clone(), full]).gives([tensor(&[1, 1, 1], &[255 * 255 * 999])]);
    }
}

#[test]
fn zero_points_go_by_row_on_the_left_and_by_column_on_the_right() {
    let (codes, zero) = (tensor(&[2, 2], &[1_u8, 2, 3, 4]), tensor(&[2], &[1_u8, 2]));
    Case::new("MatMulInteger", [codes.clone(), codes, zero.clone(), zero]).gives([tensor(&[2, 2], &[2, 2, 4, 4])]);
}

#[test]
fn codes_cross_the_borders_of_words() {
    let (codes, words) = (tensor(&[3], &[1_u8, 2, 3]), tensor(&[2], &[65_u8, 12]));
    Case::new("Pack", [codes.clone()]).with("bits", 5_i64).gives([words.clone()]);
    Case::new("Unpack", [words, tensor(&[], &[3_i64])]).with("bits", 5_i64).gives([codes.clone()]);
    Case::new("Pack", [codes]).with("radix", 256_i64).with("group_size", 8_i64).is_refused("63 bits");
}

#[test]
fn formats_with_a_large_codebook_are_refused_by_name() {
    let case = Case::new("DequantizePacked", [tensor(&[50], &[0_u8; 50])]).with("shape", vec![256_i64]);
    case.with("format", "gguf:iq1_s").is_refused("iq1_s");
}

#[test]
fn every_row_and_column_may_have_a_zero_point() {
    let (a, b) = (tensor(&[2, 2], &[-128_i8, 127, 5, 6]), tensor(&[2, 2], &[0_u8, 255, 3, 4]));
    let case = Case::new("MatMulInteger", [a, b, tensor(&[2], &[127_i8, -1]), tensor(&[2], &[255_u8, 1])]);
    case.gives([tensor(&[2, 2], &[255 * 255, -255 * 254, -6 * 255 - 7 * 252, 6 * 254 + 7 * 3])]);
}

#[test]
fn lingers_halves_round_up_and_saturate() {
    let linger = |name, inputs: Vec<Array>, scales: &[(&'static str, f32)]| {
        scales.iter().fold(Case::new(name, inputs), |case, &(name, scale)| case.with(name, scale))
    };
    let bytes = |values: &[i8]| tensor(&[1, values.len()], values);
    linger("thinker.Quant", vec![floats(&[1, 4], &[0.25, -0.25, -0.75, 99.0])], &[("scale_x", 2.0)])
        .gives([bytes(&[1, 0, -1, 127])]);
    let scales = [("scale_x", 4.0), ("scale_y", 4.0), ("scale_o", 2.0)];
    linger("thinker.iqAdd", vec![bytes(&[1, -1, 127]), bytes(&[1, -1, 127])], &scales).gives([bytes(&[2, 0, 127])]);
    let inputs = vec![bytes(&[3, -1]), tensor(&[2, 2], &[1_i8, 2, -128, 0]), tensor(&[2], &[1_i32, -999])];
    linger("thinker.LinearInt", inputs, &[("scale_x", 2.0), ("scale_w", 4.0), ("scale_o", 2.0)])
        .gives([bytes(&[1, -128])]);
}
