//! Operators that read or change shapes.

use crate::case::{Case, floats, ints, tensor};

#[test]
fn reshape_copies_zeros_and_fills_in_the_rest() {
    let six = |shape: &[usize]| floats(shape, &[0., 1., 2., 3., 4., 5.]);
    Case::new("Reshape", [six(&[2, 3]), ints(&[0, 1, -1])]).gives([six(&[2, 1, 3])]);
    Case::new("Reshape", [floats(&[0, 3], &[]), ints(&[3, 0])]).with("allowzero", 1).gives([floats(&[3, 0], &[])]);
    Case::new("Reshape", [six(&[6]), ints(&[4, -1])]).is_refused("shape");
}

#[test]
fn flatten_cuts_before_any_axis_or_after_the_last() {
    for (axis, shape) in [(0, [1, 2]), (-1, [2, 1]), (2, [2, 1])] {
        Case::new("Flatten", [floats(&[2, 1], &[1., 2.])]).with("axis", axis).gives([floats(&shape, &[1., 2.])]);
    }
    Case::new("Flatten", [floats(&[1], &[1.])]).with("axis", 2).is_refused("no axis 2");
}

#[test]
fn axes_of_size_one_come_and_go() {
    let pair = |shape: &[usize]| floats(shape, &[1., 2.]);
    Case::new("Squeeze", [pair(&[1, 2, 1])]).gives([pair(&[2])]);
    Case::new("Squeeze", [pair(&[1, 2, 1])]).opset(11).with("axes", vec![-1_i64]).gives([pair(&[1, 2])]);
    Case::new("Squeeze", [pair(&[2]), ints(&[0])]).is_refused("[2]");
    Case::new("Unsqueeze", [pair(&[2]), ints(&[-1, 0])]).gives([pair(&[1, 2, 1])]);
    Case::new("Unsqueeze", [pair(&[2]), ints(&[0, -3])]).is_refused("repeat");
}

#[test]
fn empty_tensors_have_a_shape_and_a_size() {
    Case::new("Shape", [floats(&[2, 0, 3], &[])]).with("start", -2).gives([ints(&[0, 3])]);
    Case::new("Size", [floats(&[2, 0], &[])]).gives([tensor(&[], &[0_i64])]);
}
