//! The losses of classifiers.

use crate::case::{Case, floats, ints};

#[test]
fn ignored_samples_count_for_nothing() {
    let scores = || floats(&[3, 2], &[-1.0, -2.0, f32::NEG_INFINITY, f32::NAN, -3.0, -5.0]);
    for (reduction, expected) in
        [("none", floats(&[3], &[1.0, 0.0, 15.0])), ("sum", floats(&[], &[16.0])), ("mean", floats(&[], &[4.0]))]
    {
        Case::new("NegativeLogLikelihoodLoss", [scores(), ints(&[0, -100, 1]), floats(&[2], &[1.0, 3.0])])
            .with("ignore_index", -100)
            .with("reduction", reduction)
            .gives([expected]);
    }
}

#[test]
fn cross_entropy_also_gives_the_log_probabilities() {
    Case::new("SoftmaxCrossEntropyLoss", [floats(&[1, 2], &[0.0, 1e3]), ints(&[0])])
        .gives([floats(&[], &[1e3]), floats(&[1, 2], &[-1e3, 0.0])]);
}

#[test]
fn wrong_arguments_are_refused() {
    let case =
        |shape: &[usize], label| Case::new("SoftmaxCrossEntropyLoss", [floats(shape, &[0.0; 2]), ints(&[label])]);
    case(&[1, 2], 2).is_refused("index");
    case(&[2], 0).is_refused("do not fit");
    case(&[1, 2], 0).with("reduction", "max").is_refused("reduction");
}
