//! Spectra, windows and determinants.

use anakin::Array;

use crate::case::{Case, floats, tensor};

fn number(value: i64) -> Array {
    tensor(&[], &[value])
}

#[test]
fn a_signal_is_cut_or_filled_to_the_length() {
    let case = |length| Case::new("DFT", [floats(&[1, 3, 1], &[1., 2., 3.]), number(length)]);
    case(2).gives([floats(&[1, 2, 2], &[3., 0., -1., 0.])]);
    case(4).with("onesided", 1_i64).gives([floats(&[1, 3, 2], &[6., 0., -2., -2., 2., 0.])]);
    case(0).is_refused("at least one sample");
    case(2).opset(17).with("axis", 2_i64).is_refused("before the last");
}

#[test]
fn half_a_spectrum_gives_a_real_signal() {
    Case::new("DFT", [floats(&[1, 3, 2], &[6., 0., -2., -2., 2., 0.])])
        .with("inverse", 1_i64)
        .with("onesided", 1_i64)
        .gives([floats(&[1, 4, 1], &[1., 2., 3., 0.])]);
}

#[test]
fn frames_are_as_long_as_the_window() {
    for shape in [&[1, 5, 1][..], &[1, 5]] {
        Case::new("STFT", [floats(shape, &[1., 2., 3., 4., 5.]), number(2), floats(&[2], &[1., 10.])])
            .gives([floats(&[1, 2, 2, 2], &[21., 0., -19., 0., 43., 0., -37., 0.])]);
    }
    Case::new("STFT", [floats(&[1, 2, 1], &[1., 2.]), number(0), floats(&[1], &[1.])]).is_refused("zero");
}

#[test]
fn windows_are_periodic_or_symmetric() {
    Case::new("HannWindow", [number(4)]).gives([floats(&[4], &[0., 0.5, 1., 0.5])]);
    Case::new("BlackmanWindow", [number(3)]).with("periodic", 0_i64).gives([floats(&[3], &[0., 1., 0.])]);
    Case::new("HammingWindow", [number(2)]).opset(17).gives([floats(&[2], &[4. / 46., 1.])]);
    Case::new("HammingWindow", [number(2)]).opset(29).gives([floats(&[2], &[0.08, 1.])]);
    Case::new("HannWindow", [number(0)]).gives([floats(&[0], &[])]);
}

#[test]
fn determinants_survive_zeros_on_the_diagonal() {
    Case::new("Det", [floats(&[2, 2, 2], &[0., 2., 3., 0., 1., 2., 2., 4.])]).gives([floats(&[2], &[-6., 0.])]);
    Case::new("Det", [floats(&[0, 0], &[])]).gives([floats(&[], &[1.])]);
    Case::new("Det", [floats(&[1, 2], &[1., 2.])]).is_refused("square");
}

#[test]
fn a_transform_has_a_longest_length() {
    Case::new("DFT", [floats(&[0, 1, 1], &[]), Array::scalar(1_i64 << 25)]).is_refused("the limit is");
}
