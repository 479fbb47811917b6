//! Operators that read or write at positions which a tensor holds.

use anakin::Array;

use crate::case::{Case, floats, ints, tensor};
use crate::control::{Program, node};
use crate::strings::texts;

#[test]
fn indices_count_from_the_end_and_are_checked() {
    Case::new("Gather", [ints(&[1, 2, 3]), Array::scalar(-1_i32)]).gives([Array::scalar(3_i64)]);
    Case::new("Gather", [texts(&[2], &["a", "b"]), ints(&[1, -2])]).gives([texts(&[2], &["b", "a"])]);
    Case::new("Gather", [ints(&[1, 2, 3]), ints(&[3])]).is_refused("out of range");
    Case::new("ScatterElements", [ints(&[1]), ints(&[-2]), ints(&[5])]).is_refused("out of range");
}

#[test]
fn a_constant_index_is_checked_against_each_size() {
    let nodes = vec![node("Constant -> two").with("value_int", 2), node("Gather x two -> y").with("axis", 1)];
    let program = Program::new("x -> y", nodes);
    program.gives([([floats(&[1, 3], &[1., 2., 3.])], [floats(&[1], &[3.])])]);
    program.fails_on([floats(&[2, 2], &[1., 2., 3., 4.])], "Gather");
}

#[test]
fn indices_may_reach_only_part_of_the_other_axes() {
    let case = |indices| Case::new("GatherElements", [floats(&[2, 2], &[1., 2., 3., 4.]), indices]).with("axis", 1);
    case(tensor(&[1, 3], &[1_i64, 0, -1])).gives([floats(&[1, 3], &[2., 1., 2.])]);
    case(tensor(&[3, 1], &[0_i64; 3])).is_refused("size");
}

#[test]
fn an_empty_tuple_names_the_whole_tensor() {
    let tuples = || tensor::<i64>(&[2, 0], &[]);
    Case::new("GatherND", [ints(&[1, 2]), tuples()]).gives([tensor(&[2, 2], &[1_i64, 2, 1, 2])]);
    let inputs = [ints(&[1, 2]), tuples(), tensor(&[2, 2], &[10_i64, 20, 100, 200])];
    Case::new("ScatterND", inputs).with("reduction", "add").gives([ints(&[111, 222])]);
}

#[test]
fn integer_means_round_down_and_never_overflow() {
    let inputs = [&[-2, i64::MAX, 7][..], &[0, 1, 1], &[-1, i64::MAX, i64::MAX - 3]].map(ints);
    Case::new("ScatterElements", inputs).with("reduction", "mean").gives([ints(&[-2, i64::MAX - 1, 7])]);
}

#[test]
fn only_a_circular_cache_wraps_around() {
    let case = |start| {
        let inputs = [floats(&[1, 3], &[0.; 3]), floats(&[1, 2], &[1., 2.]), ints(&[start])];
        Case::new("TensorScatter", inputs).with("axis", 1)
    };
    case(2).with("mode", "circular").gives([floats(&[1, 3], &[2., 0., 1.])]);
    case(2).is_refused("out of range");
    case(-1).is_refused("out of range");
}
