//! RNN, GRU and LSTM.

use anakin::{Array, Attribute};

use crate::case::{Case, floats, tensor};

/// A layer whose state is the sum of its inputs so far.
fn running_sum(x: Array, lengths: Option<Array>) -> Case {
    let one = Some(floats(&[1, 1, 1], &[1.]));
    Case::new("RNN", [Some(x), one.clone(), one, None, lengths])
        .with("activations", Attribute::Strings(vec!["Relu".into()]))
}

#[test]
fn a_sequence_stops_at_its_length_in_either_direction() {
    let table = [("forward", [1., 10., 3., 30., 6., 0.]), ("reverse", [6., 30., 5., 20., 3., 0.])];
    for (direction, expected) in table {
        let case = running_sum(floats(&[3, 2, 1], &[1., 10., 2., 20., 3., 30.]), Some(tensor(&[2], &[3, 2])));
        case.with("direction", direction).gives([floats(&[3, 1, 2, 1], &expected), floats(&[1, 2, 1], &[6., 30.])]);
    }
}

#[test]
fn sequences_may_have_one_step_or_none() {
    running_sum(floats(&[1, 1, 1], &[5.]), None).gives([floats(&[1, 1, 1, 1], &[5.]), floats(&[1, 1, 1], &[5.])]);
    running_sum(floats(&[0, 1, 1], &[]), None).gives([floats(&[0, 1, 1, 1], &[]), floats(&[1, 1, 1], &[0.])]);
}

#[test]
fn gates_without_weights_are_half_open() {
    let zeros = |gates: usize| Some(floats(&[1, gates, 1], &vec![0.; gates]));
    let (x, state) = (Some(floats(&[2, 1, 1], &[1., 1.])), Some(floats(&[1, 1, 1], &[8.])));
    Case::new("GRU", [x.clone(), zeros(3), zeros(3), None, None, state.clone()])
        .gives([floats(&[2, 1, 1, 1], &[4., 2.])]);
    let outputs = [4_f32, 2.].map(|cell| cell.tanh() / 2.);
    Case::new("LSTM", [x, zeros(4), zeros(4), None, None, None, state]).gives([floats(&[2, 1, 1, 1], &outputs)]);
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    let case = || running_sum(floats(&[1, 1, 1], &[5.]), None);
    case().with("hidden_size", 2_i64).is_refused("hidden_size");
    case().with("direction", "sideways").is_refused("not a direction");
    case().with("direction", "bidirectional").is_refused("weights");
}
