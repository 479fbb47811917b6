//! Activations and dropout.

use anakin::f16;

use crate::case::{Case, floats, tensor};

#[test]
fn nothing_overflows_far_from_zero() {
    for (operator, expected) in [
        ("Celu", [-1.0, 0.0, 1e4]),
        ("Elu", [-1.0, 0.0, 1e4]),
        ("Gelu", [0.0, 0.0, 1e4]),
        ("HardSwish", [0.0, 0.0, 1e4]),
        ("Mish", [0.0, 0.0, 1e4]),
        ("Sigmoid", [0.0, 0.5, 1.0]),
        ("Softplus", [0.0, std::f32::consts::LN_2, 1e4]),
        ("Swish", [0.0, 0.0, 1e4]),
        ("Tanh", [-1.0, 0.0, 1.0]),
    ] {
        Case::new(operator, [floats(&[3], &[-1e4, 0.0, 1e4])]).gives([floats(&[3], &expected)]);
    }
}

#[test]
fn nan_stays_nan() {
    for operator in ["Celu", "Elu", "Gelu", "HardSigmoid", "LeakyRelu", "Mish", "Relu", "Selu", "Softplus"] {
        Case::new(operator, [floats(&[1], &[f32::NAN])]).gives([floats(&[1], &[f32::NAN])]);
    }
}

#[test]
fn coefficients_are_not_rounded_to_the_element_type() {
    Case::new("Shrink", [tensor(&[4], &[-3_i8, -1, 1, 3])])
        .with("lambd", 1.5)
        .with("bias", 0.5)
        .gives([tensor(&[4], &[-2_i8, 0, 0, 2])]);
    let half = |value| tensor(&[1], &[f16::from_f32(value)]);
    Case::new("LeakyRelu", [half(-1e4)]).with("alpha", 1e-8).gives([half(-1e-4)]);
}

#[test]
fn dropout_keeps_everything_outside_training() {
    let x = || floats(&[2], &[3.0, 4.0]);
    Case::new("Dropout", [x()]).opset(7).with("ratio", 0.9).gives([x(), floats(&[2], &[1.0; 2])]);
    for (ratio, training) in [(0.9, false), (0.0, true)] {
        Case::new("Dropout", [x(), floats(&[], &[ratio]), tensor(&[], &[training])])
            .gives([x(), tensor(&[2], &[true; 2])]);
    }
    Case::new("Dropout", [x(), floats(&[], &[1.0]), tensor(&[], &[true])]).is_refused("ratio");
}

#[test]
fn wrong_arguments_are_refused() {
    Case::new("Gelu", [floats(&[], &[1.0])]).with("approximate", "fast").is_refused("approximation");
    Case::new("SwiGLU", [floats(&[1], &[1.0]), floats(&[], &[1.0])]).is_refused("gate");
}
