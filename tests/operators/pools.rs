//! Pools, and the inverse of the max pool.

use crate::case::{Case, floats, ints, tensor};

#[test]
fn indices_name_the_first_largest_tap_in_the_whole_input() {
    let low = f32::NEG_INFINITY;
    Case::new("MaxPool", [floats(&[1, 2, 2], &[5., 5., low, low])])
        .with("kernel_shape", vec![2_i64])
        .with("auto_pad", "SAME_LOWER")
        .gives([floats(&[1, 2, 2], &[5., 5., low, low]), tensor(&[1, 2, 2], &[0_i64, 0, 2, 2])]);
}

#[test]
fn indices_follow_the_storage_order() {
    for (order, index) in [(0_i64, 2_i64), (1, 4)] {
        Case::new("MaxPool", [tensor(&[1, 1, 2, 3], &[0_u8, 1, 9, 3, 4, 5])])
            .with("kernel_shape", vec![2_i64, 3])
            .with("storage_order", order)
            .gives([tensor(&[1, 1, 1, 1], &[9_u8]), tensor(&[1, 1, 1, 1], &[index])]);
    }
}

#[test]
fn a_mean_may_count_padding_but_never_overhang() {
    for (counts_padding, expected) in [(0_i64, [2., 5., 8.]), (1, [1., 5., 8.])] {
        Case::new("AveragePool", [floats(&[1, 1, 4], &[2., 4., 6., 8.])])
            .with("kernel_shape", vec![2_i64])
            .with("strides", vec![2_i64])
            .with("pads", vec![1_i64, 0])
            .with("ceil_mode", 1_i64)
            .with("count_include_pad", counts_padding)
            .gives([floats(&[1, 1, 3], &expected)]);
    }
}

#[test]
fn global_pools_reduce_each_plane() {
    let case = |operator| Case::new(operator, [floats(&[1, 1, 2], &[3., -4.])]);
    let cases = [
        (case("GlobalAveragePool"), -0.5),
        (case("GlobalMaxPool"), 3.),
        (case("GlobalLpPool"), 5.),
        (case("GlobalLpPool").with("p", 1_i64), 7.),
    ];
    cases.into_iter().for_each(|(case, expected)| case.gives([floats(&[1, 1, 1], &[expected])]));
    Case::new("GlobalAveragePool", [floats(&[0, 1, 2], &[])]).gives([floats(&[0, 1, 1], &[])]);
    case("GlobalLpPool").with("p", 0_i64).is_refused("positive");
    case("MaxPool").with("kernel_shape", vec![1_i64, 1]).is_refused("does not fit");
}

#[test]
fn unpooling_writes_at_checked_positions() {
    let case = |position: i64| {
        Case::new("MaxUnpool", [floats(&[1, 1, 1], &[7.]), tensor(&[1, 1, 1], &[position]), ints(&[1, 1, 3])])
            .with("kernel_shape", vec![2_i64])
    };
    case(1).gives([floats(&[1, 1, 3], &[0., 7., 0.])]);
    case(3).is_refused("index");
}

#[test]
fn a_volume_is_pooled_on_all_three_axes() {
    let x = floats(&[2, 1, 2, 2, 2], &(0..16_u8).map(f32::from).collect::<Vec<_>>());
    let case = |operator| {
        Case::new(operator, [x.clone()]).with("kernel_shape", vec![2_i64; 3]).with("pads", vec![1_i64, 0, 0, 0, 0, 0])
    };
    case("MaxPool").gives([floats(&[2, 1, 2, 1, 1], &[3., 7., 11., 15.])]);
    case("AveragePool").gives([floats(&[2, 1, 2, 1, 1], &[1.5, 3.5, 9.5, 11.5])]);
    case("AveragePool").with("count_include_pad", 1).gives([floats(&[2, 1, 2, 1, 1], &[0.75, 3.5, 4.75, 11.5])]);
}
