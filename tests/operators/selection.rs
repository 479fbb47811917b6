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

#[test]
fn the_best_of_long_rows_are_those_that_a_stable_sort_puts_first() {
    let mut random = fastrand::Rng::with_seed(1);
    let keys: Vec<_> = (0..3 * 3000).map(|_| random.u16(..=900)).collect();
    let value = |key: u16| if key == 900 { f32::NAN } else { f32::from(key) - 450.0 };
    let x = floats(&[3, 3000], &keys.iter().map(|&key| value(key)).collect::<Vec<_>>());
    for (largest, count) in [(1, 1), (1, 40), (0, 7), (0, 2999)] {
        let (mut values, mut positions) = (Vec::new(), Vec::new());
        for row in keys.chunks(3000) {
            let mut order = Vec::from_iter(0..3000);
            order.sort_by_key(|&at| i64::from(row[at]) * (1 - 2 * largest));
            values.extend(order[..count].iter().map(|&at| value(row[at])));
            positions.extend(order[..count].iter().map(|&at| at as i64));
        }
        Case::new("TopK", [x.clone(), ints(&[count as i64])])
            .with("largest", largest)
            .gives([floats(&[3, count], &values), tensor(&[3, count], &positions)]);
    }
}
