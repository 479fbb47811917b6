//! Suppression of boxes, and pools over regions.

use anakin::Array;

use crate::case::{Case, floats, ints, tensor};

#[test]
fn suppression_keeps_the_best_of_overlapping_boxes() {
    let boxes = || floats(&[1, 3, 4], &[0., 0., 2., 2., 0., 0., 2., 3., 5., 5., 6., 6.]);
    let scores = || floats(&[1, 1, 3], &[-3., -1., -2.]);
    let case = |overlap| Case::new("NonMaxSuppression", [boxes(), scores(), ints(&[9]), floats(&[], &[overlap])]);
    case(0.5).gives([tensor(&[2, 3], &[0_i64, 0, 1, 0, 0, 2])]);
    case(0.7).gives([tensor(&[3, 3], &[0_i64, 0, 1, 0, 0, 2, 0, 0, 0])]);
    case(2.).is_refused("from 0 to 1");
    for inputs in [vec![boxes(), scores()], vec![floats(&[1, 0, 4], &[]), floats(&[1, 2, 0], &[]), ints(&[9])]] {
        Case::new("NonMaxSuppression", inputs).gives([tensor::<i64>(&[0, 3], &[])]);
    }
}

fn image() -> Array {
    floats(&[1, 1, 2, 2], &[1., 2., 3., 4.])
}

#[test]
fn regions_move_by_half_a_pixel_from_opset_16() {
    let case = |corners: [f32; 4], index| Case::new("RoiAlign", [image(), floats(&[1, 4], &corners), ints(&[index])]);
    case([0., 0., 1., 1.], 0).opset(10).gives([floats(&[1, 1, 1, 1], &[2.5])]);
    case([0., 0., 1., 1.], 0).opset(16).gives([floats(&[1, 1, 1, 1], &[1.])]);
    case([0., 0., 1., 1.], 1).is_refused("image 1 of 1");
    case([0., 0., 1e30, 1.], 0).is_refused("samples");
    Case::new("RoiAlign", [image(), floats(&[0, 4], &[]), ints(&[])]).gives([floats(&[0, 1, 1, 1], &[])]);
}

#[test]
fn a_bin_outside_the_image_is_zero() {
    Case::new("MaxRoiPool", [image(), floats(&[1, 5], &[0., 0., 0., 2., 1.])])
        .with("pooled_shape", vec![1_i64, 3])
        .gives([floats(&[1, 1, 1, 3], &[3., 4., 0.])]);
}
