//! Convolutions of every kind, and Col2Im.

use crate::case::{Case, floats, ints};

fn row(values: &[f32]) -> anakin::Array {
    floats(&[1, 1, values.len()], values)
}

#[test]
fn a_transposed_convolution_adds_a_copy_of_the_kernel_for_each_element() {
    let case = || Case::new("ConvTranspose", [row(&[1., 10.]), row(&[1., 2., 3.])]);
    let strided = || case().with("strides", vec![2_i64]);
    let cases: [(Case, &[f32]); 9] = [
        (case(), &[1., 12., 23., 30.]),
        (case().with("dilations", vec![2_i64]), &[1., 10., 2., 20., 3., 30.]),
        (strided(), &[1., 2., 13., 20., 30.]),
        (strided().with("dilations", vec![2_i64]), &[1., 0., 12., 0., 23., 0., 30.]),
        (strided().with("pads", vec![3_i64, 1]), &[20.]),
        (strided().with("auto_pad", "SAME_UPPER"), &[1., 2., 13., 20.]),
        (strided().with("auto_pad", "SAME_LOWER"), &[2., 13., 20., 30.]),
        (strided().with("output_shape", vec![2_i64]), &[13., 20.]),
        (case().with("strides", vec![4_i64]).with("auto_pad", "SAME_UPPER"), &[1., 2., 3., 0., 10., 20., 30., 0.]),
    ];
    cases.into_iter().for_each(|(case, expected)| case.gives([row(expected)]));
}

#[test]
fn the_bias_of_each_group_also_fills_the_output_padding() {
    let inputs = [floats(&[1, 2, 1], &[1., 2.]), floats(&[2, 1, 2], &[1., 2., 3., 4.]), floats(&[2], &[10., 20.])];
    let case = Case::new("ConvTranspose", inputs).with("group", 2_i64).with("strides", vec![2_i64]);
    case.with("output_padding", vec![1_i64]).gives([floats(&[1, 2, 3], &[11., 12., 10., 26., 28., 20.])]);
}

#[test]
fn a_causal_convolution_carries_its_history() {
    Case::new("CausalConvWithState", [Some(row(&[3.])), Some(row(&[1., 10., 100.])), None, Some(row(&[1., 2.]))])
        .gives([row(&[321.]), row(&[2., 3.])]);
    Case::new("CausalConvWithState", [row(&[]), row(&[1., 10.])]).gives([row(&[]), row(&[0.])]);
}

#[test]
fn a_deformed_tap_reads_between_elements_and_zero_outside() {
    Case::new("DeformConv", [row(&[2., 4., 8.]), row(&[1.]), row(&[0.5, -9., 0.5])]).gives([row(&[3., 0., 4.])]);
}

#[test]
fn overlapping_blocks_add_up_and_padding_is_dropped() {
    Case::new("Col2Im", [floats(&[1, 2, 3], &[1., 2., 3., 10., 20., 30.]), ints(&[2]), ints(&[2])])
        .with("pads", vec![1_i64, 1])
        .gives([row(&[12., 23.])]);
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    let case = |operator| Case::new(operator, [row(&[1., 2.]), row(&[1.])]);
    case("ConvTranspose").with("group", 0_i64).is_refused("groups");
    case("ConvTranspose").with("strides", vec![0_i64]).is_refused("strides");
    case("ConvTranspose").with("output_padding", vec![0_i64, 0]).is_refused("padding");
    case("CausalConvWithState").with("dilation", 0_i64).is_refused("dilations");
    Case::new("Conv", [row(&[1.]), floats(&[1], &[1.])]).is_refused("same rank");
    Case::new("Conv", [row(&[1.]), row(&[1.]), row(&[1.])]).is_refused("bias");
}
