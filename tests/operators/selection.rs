//! Operators that choose elements by their values.

use anakin::Array;

use crate::case::{Case, floats, ints, tensor};
use crate::strings::texts;

#[test]
fn top_k_prefers_the_earlier_of_equals_and_ranks_nan_highest() {
    let x = || floats(&[4], &[-0., f32::NAN, 0., -1.]);
    Case::new("TopK", [x()]).opset(9).with("k", 2).gives([floats(&[2], &[f32::NAN, 0.]), ints(&[1, 0])]);
    Case::new("TopK", [x(), ints(&[2])]).with("largest", 0).gives([floats(&[2], &[-1., 0.]), ints(&[3, 0])]);
    Case::new("TopK", [x(), ints(&[0])]).gives([floats(&[0], &[]), ints(&[])]);
    Case::new("TopK", [x(), ints(&[5])]).is_refused("5 of 4");
}

#[test]
fn top_k_is_exact_on_long_rows_of_large_integers() {
    let row = Array::vector((0..200).map(|i| u64::MAX - (199 - i) % 100).collect());
    let best = Array::vector(vec![u64::MAX, u64::MAX, u64::MAX - 1]);
    Case::new("TopK", [row, ints(&[3])]).gives([best, ints(&[99, 199, 98])]);
}

#[test]
fn nothing_may_be_selected() {
    Case::new("NonZero", [floats(&[1, 2], &[0., -0.])]).gives([tensor::<i64>(&[2, 0], &[])]);
    Case::new("NonZero", [Array::scalar(true)]).gives([tensor::<i64>(&[0, 1], &[])]);
    Case::new("Compress", [ints(&[1, 2]), Array::vector(vec![false])]).gives([ints(&[])]);
    Case::new("Compress", [ints(&[1]), Array::vector(vec![false, true])]).is_refused("out of range");
    Case::new("Unique", [ints(&[])]).gives([&[][..]; 4].map(ints));
}

#[test]
fn unique_keeps_the_order_of_appearance_unless_it_sorts() {
    let case = || Case::new("Unique", [texts(&[3], &["b", "a", "b"])]);
    case().gives([texts(&[2], &["a", "b"]), ints(&[1, 0]), ints(&[1, 0, 1]), ints(&[1, 2])]);
    case().with("sorted", 0).gives([texts(&[2], &["b", "a"]), ints(&[0, 1]), ints(&[0, 1, 0]), ints(&[2, 1])]);
}
