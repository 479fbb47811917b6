//! Operators that make a tensor from attributes, sizes and positions.

use anakin::Array;

use crate::case::{Case, floats, ints, tensor};
use crate::strings::texts;

#[test]
fn a_constant_has_exactly_one_value() {
    let constant = || Case::new("Constant", Vec::<Array>::new());
    constant().with("value_float", 1.5).gives([floats(&[], &[1.5])]);
    constant().with("value_floats", vec![1.5_f32]).gives([floats(&[1], &[1.5])]);
    constant().with("value_string", "a").gives([texts(&[], &["a"])]);
    constant().is_refused("exactly one value");
    constant().with("value_int", 1).with("value_float", 1.0).is_refused("exactly one value");
}

#[test]
fn constant_of_shape_fills_any_shape() {
    Case::new("ConstantOfShape", [ints(&[])]).gives([floats(&[], &[0.])]);
    Case::new("ConstantOfShape", [ints(&[2])]).with("value", ints(&[7])).gives([ints(&[7, 7])]);
    Case::new("ConstantOfShape", [ints(&[-2])]).is_refused("-2");
}

#[test]
fn ranges_stop_before_the_limit() {
    for (bounds, expected) in [([0_i16, 7, 3], &[0_i16, 3, 6][..]), ([3, -1, -2], &[3, 1]), ([3, 2, 5], &[])] {
        Case::new("Range", bounds.map(Array::scalar)).gives([Array::vector(expected.to_vec())]);
    }
    Case::new("Range", [1_f32, 0., -0.375].map(Array::scalar)).gives([floats(&[3], &[1., 0.625, 0.25])]);
    Case::new("Range", [0_f32, 1., 0.].map(Array::scalar)).is_refused("zero");
    Case::new("Range", [0_i64, 1, 0].map(Array::scalar)).is_refused("zero");
}

#[test]
fn one_hot_counts_from_the_end_since_opset_11() {
    let case = || Case::new("OneHot", [ints(&[-1, 0, 2]), floats(&[], &[2.]), ints(&[0, 5])]);
    case().opset(9).gives([tensor(&[3, 2], &[0_i64, 0, 5, 0, 0, 0])]);
    case().opset(11).gives([tensor(&[3, 2], &[0_i64, 5, 5, 0, 0, 0])]);
}

#[test]
fn diagonals_may_lie_anywhere() {
    let square = || floats(&[2, 2], &[1., 2., 3., f32::NAN]);
    Case::new("EyeLike", [square()]).with("k", -1).gives([floats(&[2, 2], &[0., 0., 1., 0.])]);
    Case::new("Trilu", [square(), Array::scalar(1_i64)]).gives([floats(&[2, 2], &[0., 2., 0., 0.])]);
    Case::new("Trilu", [square(), Array::scalar(i64::MAX)]).with("upper", 0).gives([square()]);
    Case::new("Trilu", [ints(&[1])]).is_refused("matrix");
}
