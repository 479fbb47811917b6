//! Matrix products.

use anakin::Array;

use crate::case::{Case, floats, tensor};

fn square() -> Array {
    floats(&[2, 2], &[1., 2., 3., 4.])
}

#[test]
fn gemm_scales_integers_by_fractions() {
    let inputs = [tensor(&[1, 2], &[2, 4]), tensor(&[2, 1], &[3, 1]), tensor(&[], &[4])];
    Case::new("Gemm", inputs).with("alpha", 0.5_f32).with("beta", 2_f32).gives([tensor(&[1, 1], &[13])]);
}

#[test]
fn gemm_takes_a_vector_only_from_opset_29() {
    let case = || Case::new("Gemm", [floats(&[2], &[1., 1.]), square()]);
    case().opset(29).gives([floats(&[2], &[4., 6.])]);
    case().opset(13).is_refused("must be a matrix");
}

#[test]
fn einsum_follows_its_equation() {
    let table = [
        ("ii", 1, floats(&[], &[5.])),
        ("ii->i", 1, floats(&[2], &[1., 4.])),
        ("ba", 1, floats(&[2, 2], &[1., 3., 2., 4.])),
        ("...j->...", 1, floats(&[2], &[3., 7.])),
        ("ij,kj", 2, floats(&[2, 2], &[5., 11., 11., 25.])),
        ("...i, ...i -> ...", 2, floats(&[2], &[5., 25.])),
        ("ij,kl->ik", 2, floats(&[2, 2], &[9., 21., 21., 49.])),
        ("ij,jk,ki", 3, floats(&[], &[155.])),
    ];
    for (equation, count, expected) in table {
        Case::new("Einsum", vec![square(); count]).with("equation", equation).gives([expected]);
    }
}

#[test]
fn einsum_refuses_equations_that_do_not_fit() {
    for (equation, words) in [("ij,j", "2 terms"), ("i", "does not fit"), ("ij->k", "each letter"), ("i1", "letters")] {
        Case::new("Einsum", [square()]).with("equation", equation).is_refused(words);
    }
}

#[test]
fn grouped_matmul_multiplies_each_row_by_its_groups() {
    let inputs = [square(), floats(&[2, 2, 1], &[1., 0., 0., 10.]), tensor(&[2, 1], &[1, 0])];
    Case::new("GroupedMatMul", inputs).gives([floats(&[2, 1, 1], &[20., 3.])]);
}
