//! Arithmetic, comparisons and logic.

use anakin::f16;

use crate::case::{Case, floats, ints, tensor};

const INFINITY: f32 = f32::INFINITY;

#[test]
fn extremes_keep_nan_on_either_side() {
    let inputs = || [floats(&[3], &[f32::NAN, 1.0, 2.0]), floats(&[3], &[0.0, f32::NAN, 3.0])];
    Case::new("Min", inputs()).gives([floats(&[3], &[f32::NAN, f32::NAN, 2.0])]);
    Case::new("Max", inputs()).gives([floats(&[3], &[f32::NAN, f32::NAN, 3.0])]);
}

#[test]
fn sums_and_means_take_any_number_of_inputs() {
    let inputs = || (1..=40_u8).map(|i| floats(&[2], &[i.into(), 1.0]));
    Case::new("Sum", inputs()).gives([floats(&[2], &[820.0, 40.0])]);
    Case::new("Mean", inputs()).gives([floats(&[2], &[20.5, 1.0])]);
    let large = tensor(&[1], &[f16::MAX]);
    Case::new("Mean", [large.clone(), large.clone()]).gives([large]);
}

#[test]
fn remainders_take_the_sign_of_the_divisor_unless_fmod() {
    let case = || Case::new("Mod", [ints(&[7, -7, 7, -6]), ints(&[3, 3, -3, 3])]);
    case().gives([ints(&[1, 2, -2, 0])]);
    case().with("fmod", 1).gives([ints(&[1, -1, 1, 0])]);
    Case::new("Mod", [ints(&[1, 2]), ints(&[1, 0])]).is_refused("divided by zero");
}

#[test]
fn clip_reads_its_bounds_as_each_opset_has_them() {
    let x = || floats(&[3], &[-2.0, 0.0, 2.0]);
    Case::new("Clip", [x()]).opset(7).with("min", -1.0).with("max", 1.0).gives([floats(&[3], &[-1.0, 0.0, 1.0])]);
    Case::new("Clip", [Some(x()), None, Some(floats(&[], &[1.0]))]).gives([floats(&[3], &[-2.0, 0.0, 1.0])]);
    Case::new("Clip", [x(), floats(&[], &[3.0]), floats(&[], &[1.0])]).gives([floats(&[3], &[1.0; 3])]);
}

#[test]
fn infinities_are_found_by_sign() {
    for (negative, positive) in [(false, false), (false, true), (true, false), (true, true)] {
        Case::new("IsInf", [floats(&[4], &[-INFINITY, INFINITY, f32::MAX, f32::NAN])])
            .with("detect_negative", i64::from(negative))
            .with("detect_positive", i64::from(positive))
            .gives([tensor(&[4], &[negative, positive, false, false])]);
    }
}

#[test]
fn operands_broadcast_even_when_empty() {
    Case::new("Add", [floats(&[2, 1], &[1.0, 2.0]), floats(&[0], &[])]).gives([floats(&[2, 0], &[])]);
    Case::new("Where", [tensor(&[2, 1], &[true, false]), ints(&[1, 2]), ints(&[9])])
        .gives([tensor(&[2, 2], &[1_i64, 2, 9, 9])]);
}

#[test]
fn wrong_arguments_are_refused() {
    Case::new("Add", [ints(&[1, 2]), floats(&[2], &[1.0, 2.0])]).is_refused("i64 and f32");
    Case::new("BitShift", [ints(&[1]), ints(&[1])]).with("direction", "UP").is_refused("direction");
}
