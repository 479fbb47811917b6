//! Attention and its position encodings.

use anakin::Array;

use crate::case::{Case, floats, tensor};

/// Equal scores, so that each query gives the mean of the values that it sees.
fn level(heads: usize, queries: usize) -> Vec<Array> {
    let zeros = |heads: usize, rows: usize| floats(&[1, heads, rows, 1], &vec![0.; heads * rows]);
    vec![zeros(heads, queries), zeros(1, 3), floats(&[1, 1, 3, 1], &[2., 4., 12.])]
}

#[test]
fn attention_sees_only_its_window() {
    let causal = || Case::new("Attention", level(1, 3)).with("is_causal", 1_i64);
    causal().gives([floats(&[1, 1, 3, 1], &[2., 3., 6.])]);
    causal().with("left_window_size", 1_i64).gives([floats(&[1, 1, 3, 1], &[2., 3., 8.])]);
}

#[test]
fn grouped_heads_have_their_own_masks_and_a_fully_masked_row_is_zero() {
    let mask = tensor(&[2, 1, 3], &[true, false, true, false, false, false]);
    Case::new("Attention", [level(2, 1), vec![mask]].concat()).gives([floats(&[1, 2, 1, 1], &[7., 0.])]);
}

#[test]
fn a_short_mask_hides_the_last_keys() {
    let inputs = [level(1, 1), vec![floats(&[2], &[0., 0.])]].concat();
    Case::new("Attention", inputs).opset(24).gives([floats(&[1, 1, 1, 1], &[3.])]);
}

#[test]
fn attention_needs_heads() {
    let case = Case::new("Attention", vec![floats(&[1, 1, 1], &[0.]); 3]);
    case.with("q_num_heads", 0_i64).with("kv_num_heads", 1_i64).is_refused("at least one head");
}

#[test]
fn a_quarter_turn_swaps_each_pair() {
    let x = floats(&[1, 1, 1, 4], &[1., 2., 3., 4.]);
    let inputs = [x, floats(&[1, 1, 2], &[0., 0.]), floats(&[1, 1, 2], &[1., 1.])];
    for (interleaved, expected) in [(0_i64, [-3., -4., 1., 2.]), (1, [-2., 1., -4., 3.])] {
        let case = Case::new("RotaryEmbedding", inputs.clone()).with("interleaved", interleaved);
        case.gives([floats(&[1, 1, 1, 4], &expected)]);
    }
}

#[test]
fn linear_attention_accumulates_keys_times_values() {
    let inputs = [[1., 2.], [1., 2.], [3., 4.]].map(|tokens| floats(&[1, 2, 1], &tokens));
    let case = Case::new("LinearAttention", inputs).with("q_num_heads", 1_i64).with("kv_num_heads", 1_i64);
    case.with("update_rule", "linear").gives([floats(&[1, 2, 1], &[3., 22.]), floats(&[1, 1, 1, 1], &[11.])]);
}

#[test]
fn a_bias_may_be_shorter_than_a_cache_with_room_to_spare() {
    let (token, cache) = (|x| Some(floats(&[1, 1, 1], &[x])), Some(floats(&[1, 1, 3, 1], &[4., 9., 9.])));
    let (last, total) = (Some(tensor(&[1], &[1_i32])), Some(Array::scalar(2_i32)));
    let bias = Some(floats(&[1, 1, 1, 2], &[0., 3_f32.ln()]));
    let inputs = [token(0.), token(0.), token(8.), cache.clone(), cache, last, total, None, None, None, bias];
    let case = Case::new("com.microsoft.GroupQueryAttention", inputs).with("num_heads", 1).with("kv_num_heads", 1);
    case.gives([floats(&[1, 1, 1], &[7.])]);
}
