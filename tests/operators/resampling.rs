//! Resizing, and sampling on a grid.

use anakin::Array;

use crate::case::{Case, floats, ints, tensor};

fn vector(values: &[f32]) -> Array {
    floats(&[values.len()], values)
}

fn scaled(x: Array, scale: f32) -> Case {
    Case::new("Resize", [Some(x), None, Some(vector(&[scale]))])
}

#[test]
fn each_transformation_places_the_output_differently() {
    let cases = [
        ("half_pixel", [0., 3., 9., 12.]),
        ("asymmetric", [0., 6., 12., 12.]),
        ("align_corners", [0., 4., 8., 12.]),
        ("tf_half_pixel_for_nn", [3., 9., 12., 12.]),
    ];
    for (name, expected) in cases {
        let case = scaled(vector(&[0., 12.]), 2.).with("mode", "linear");
        case.with("coordinate_transformation_mode", name).gives([vector(&expected)]);
    }
}

#[test]
fn old_opsets_align_the_first_elements() {
    let x = || vector(&[0., 4.]);
    Case::new("Upsample", [x()]).opset(7).with("scales", vec![2_f32]).gives([vector(&[0., 0., 4., 4.])]);
    Case::new("Resize", [x(), vector(&[2.])]).opset(10).with("mode", "linear").gives([vector(&[0., 2., 4., 4.])]);
    Case::new("Resize", [x(), vector(&[]), vector(&[]), ints(&[3])]).opset(11).gives([vector(&[0., 0., 4.])]);
}

#[test]
fn the_size_is_the_floor_of_a_product_in_f32() {
    for (size, scale, length) in [(10, 0.7, 7), (3, 2.5, 7), (1, 0.5, 0), (0, 2., 0)] {
        scaled(vector(&vec![1.; size]), scale).with("mode", "cubic").gives([vector(&vec![1.; length])]);
    }
}

#[test]
fn antialiasing_widens_the_filter() {
    let case = scaled(vector(&[0., 0., 8., 0.]), 0.5).with("mode", "linear");
    case.with("antialias", 1_i64).gives([vector(&[1., 3.])]);
}

#[test]
fn integers_round_and_saturate_and_strings_are_copied() {
    scaled(tensor(&[2], &[0_u8, 255]), 2.).with("mode", "cubic").gives([tensor(&[4], &[0_u8, 58, 197, 255])]);
    scaled(tensor(&[1], &["a".to_owned()]), 2.).gives([tensor(&[2], &["a".to_owned(), "a".to_owned()])]);
}

#[test]
fn a_crop_moves_an_axis_that_keeps_its_size() {
    Case::new("Resize", [Some(vector(&[0., 2., 4.])), Some(vector(&[0.25, 1.25])), None, Some(ints(&[3]))])
        .with("mode", "linear")
        .with("coordinate_transformation_mode", "tf_crop_and_resize")
        .with("extrapolation_value", 9_f32)
        .gives([vector(&[1., 3., 9.])]);
}

#[test]
fn unclear_requests_are_refused() {
    scaled(vector(&[1.]), -1.).is_refused("positive");
    scaled(vector(&[1.]), 2.).with("mode", "area").is_refused("area");
    Case::new("Resize", [vector(&[1.])]).is_refused("scales or the sizes");
}

#[test]
fn a_grid_reads_outside_by_the_mode_of_padding() {
    for (mode, expected) in [("zeros", [1., 3., 0.]), ("border", [2., 3., 4.]), ("reflection", [3., 3., 2.])] {
        Case::new("GridSample", [floats(&[1, 1, 2], &[2., 4.]), floats(&[1, 3, 1], &[-2., 0., 7.])])
            .with("align_corners", 1_i64)
            .with("padding_mode", mode)
            .gives([floats(&[1, 1, 3], &expected)]);
    }
}

#[test]
fn an_affine_grid_maps_the_centres() {
    Case::new("AffineGrid", [floats(&[1, 2, 3], &[2., 0., 10., 0., 1., 5.]), ints(&[1, 1, 1, 2])])
        .gives([floats(&[1, 1, 2, 2], &[9., 5., 11., 5.])]);
}

#[test]
fn many_channels_are_sampled_at_the_same_places() {
    let x = floats(&[1, 9, 2, 2], &(0..36_u8).map(f32::from).collect::<Vec<_>>());
    let samples: Vec<_> =
        (0..9_u8).flat_map(|channel| [1.5, 1.0].map(|offset| f32::from(4 * channel) + offset)).collect();
    Case::new("GridSample", [x, floats(&[1, 1, 2, 2], &[0., 0., 0.5, -0.5])]).gives([floats(&[1, 9, 1, 2], &samples)]);
}
