//! Softmax and the norms.

use anakin::{Array, f16};

use crate::case::{Case, floats, tensor};

fn vector(values: &[f32]) -> Array {
    floats(&[values.len()], values)
}

#[test]
fn softmax_merges_the_later_axes_before_opset_13() {
    let case = || Case::new("Softmax", [floats(&[1, 2, 2], &[7.0; 4])]).with("axis", 1);
    case().opset(11).gives([floats(&[1, 2, 2], &[0.25; 4])]);
    case().opset(13).gives([floats(&[1, 2, 2], &[0.5; 4])]);
}

#[test]
fn layer_norms_give_their_statistics() {
    let inputs = [floats(&[1, 2], &[9998.0, 10002.0]), vector(&[2.0, 3.0]), vector(&[1.0, 1.0])];
    let expected = [floats(&[1, 2], &[-1.0, 4.0]), floats(&[1, 1], &[1e4]), floats(&[1, 1], &[0.5])];
    Case::new("LayerNormalization", inputs).with("epsilon", 0.0).gives(expected);
    Case::new("SimplifiedLayerNormalization", [vector(&[1.0, 7.0]), vector(&[5.0, 10.0])])
        .with("epsilon", 0.0)
        .gives([vector(&[1.0, 14.0]), vector(&[0.2])]);
}

#[test]
fn half_floats_are_normalized_in_full_ones() {
    let halves =
        |shape: &[usize], values: &[f32]| tensor(shape, &Vec::from_iter(values.iter().copied().map(f16::from_f32)));
    for operator in ["InstanceNormalization", "LayerNormalization"] {
        Case::new(operator, [halves(&[1, 1, 2], &[-1e3, 1e3]), halves(&[1], &[2.0]), halves(&[1], &[1.0])])
            .gives([halves(&[1, 1, 2], &[-1.0, 3.0])]);
    }
}

#[test]
fn group_norm_scales_groups_before_opset_21_and_channels_since() {
    let case = |scale: &[f32], groups: i64| {
        let inputs = [floats(&[1, 4, 1], &[0.0, 2.0, 10.0, 20.0]), vector(scale), vector(&vec![0.0; scale.len()])];
        Case::new("GroupNormalization", inputs).with("num_groups", groups).with("epsilon", 0.0)
    };
    case(&[2.0, 3.0], 2).opset(18).gives([floats(&[1, 4, 1], &[-2.0, 2.0, -3.0, 3.0])]);
    case(&[1.0, 2.0, 3.0, 4.0], 2).gives([floats(&[1, 4, 1], &[-1.0, 2.0, -3.0, 4.0])]);
    case(&[1.0; 4], 3).is_refused("do not make 3 groups");
    case(&[1.0; 4], 0).is_refused("do not make 0 groups");
}

#[test]
fn batch_norm_follows_each_opset() {
    let case = |x: Array, shape: &[usize]| {
        let filled = |value| floats(shape, &vec![value; shape.iter().product()]);
        Case::new("BatchNormalization", [x, filled(6.0), filled(1.0), filled(4.0), filled(9.0)]).with("epsilon", 0.0)
    };
    case(vector(&[0.0, 2.0]), &[1]).gives([vector(&[-7.0, -3.0])]);
    let image = |values| floats(&[1, 1, 2], values);
    case(image(&[0.0, 2.0]), &[1, 2]).opset(7).with("spatial", 0).gives([image(&[-7.0, -3.0])]);
    let training = || case(image(&[0.0, 2.0]), &[1]).with("momentum", 0.5);
    let trained = || [image(&[-5.0, 7.0]), vector(&[2.5]), vector(&[5.0])];
    training().opset(9).gives(trained());
    training().with("training_mode", 1).gives(trained());
}

#[test]
fn a_row_of_zeros_has_a_direction_of_zeros() {
    Case::new("LpNormalization", [floats(&[2, 2], &[0.0, 0.0, -3.0, 4.0])])
        .gives([floats(&[2, 2], &[0.0, 0.0, -0.6, 0.8])]);
    Case::new("LpNormalization", [vector(&[1.0])]).with("p", 3).is_refused("1 or 2");
}

#[test]
fn an_even_response_window_reaches_further_up() {
    let case = |size: i64| {
        let case = Case::new("LRN", [floats(&[1, 3, 1], &[1.0, 2.0, 4.0])]).with("size", size);
        case.with("alpha", size as f32).with("beta", 1.0).with("bias", 0.0)
    };
    case(2).gives([floats(&[1, 3, 1], &[0.2, 0.1, 0.25])]);
    case(1 << 40).gives([floats(&[1, 3, 1], &[1.0, 2.0, 4.0].map(|x| x / 21.0))]);
    case(0).is_refused("size");
}

#[test]
fn an_empty_batch_stays_empty() {
    let empty = || floats(&[0, 2, 2], &[]);
    let inputs = || [empty(), vector(&[1.0; 2]), vector(&[0.0; 2])];
    Case::new("InstanceNormalization", inputs()).gives([empty()]);
    Case::new("LayerNormalization", inputs()).gives([empty()]);
    Case::new("GroupNormalization", inputs()).with("num_groups", 1).gives([empty()]);
    Case::new("LRN", [empty()]).with("size", 3).gives([empty()]);
}

/// ONNX Runtime knows each of these in one domain only, so it cannot vouch for the other.
#[test]
fn the_fused_norms_are_alike_in_both_domains() {
    let pair = |a, b| floats(&[2], &[a, b]);
    for name in ["SkipLayerNormalization", "com.microsoft.SkipLayerNormalization"] {
        Case::new(name, [pair(1., 3.), pair(0., 4.), pair(2., 3.), pair(1., 1.)]).gives([pair(-1., 4.)]);
    }
    for name in ["SkipSimplifiedLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"] {
        Case::new(name, [pair(1., 3.), pair(0., 4.), pair(5., 10.)]).gives([pair(1., 14.)]);
    }
    for name in ["SimplifiedLayerNormalization", "com.microsoft.SimplifiedLayerNormalization"] {
        Case::new(name, [pair(1., 7.), pair(5., 10.)]).gives([pair(1., 14.)]);
    }
}
