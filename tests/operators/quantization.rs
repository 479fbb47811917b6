//! Quantized tensors, and the products of them.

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
