//! Reductions and running results.

use anakin::f16;

use crate::case::{Case, floats, ints, tensor};

const INFINITY: f32 = f32::INFINITY;

#[test]
fn an_empty_axis_gives_the_neutral_element() {
    for (operator, neutral) in [
        ("ReduceL2", 0.0),
        ("ReduceLogSumExp", -INFINITY),
        ("ReduceMax", -INFINITY),
        ("ReduceMin", INFINITY),
        ("ReduceProd", 1.0),
        ("ReduceSum", 0.0),
    ] {
        Case::new(operator, [floats(&[2, 0], &[]), ints(&[1])]).gives([floats(&[2, 1], &[neutral; 2])]);
    }
    Case::new("ArgMax", [floats(&[0], &[])]).is_refused("empty axis");
}

#[test]
fn axes_come_as_each_opset_has_them() {
    let x = || tensor(&[2, 2], &[1, -2, 3, -4]);
    let along_rows = Case::new("ReduceL1", [x()]).opset(11).with("axes", vec![-1_i64]).with("keepdims", 0);
    along_rows.gives([tensor(&[2], &[3, 7])]);
    Case::new("ReduceSumSquare", [x()]).gives([tensor(&[1, 1], &[30])]);
    Case::new("ReduceSumSquare", [x()]).with("noop_with_empty_axes", 1).gives([tensor(&[2, 2], &[1, 4, 9, 16])]);
    Case::new("ReduceSum", [x(), ints(&[1, -1])]).is_refused("repeat");
    Case::new("ReduceSum", [x(), ints(&[2])]).is_refused("no axis 2");
}

#[test]
fn steps_inside_a_reduction_do_not_overflow() {
    let halves = |values: &[f32]| tensor(&[values.len()], &Vec::from_iter(values.iter().copied().map(f16::from_f32)));
    Case::new("ReduceL2", [halves(&[300.0, 400.0])]).gives([halves(&[500.0])]);
    Case::new("ReduceL2", [tensor(&[2], &[300_000, 400_000])]).gives([tensor(&[1], &[500_000])]);
    Case::new("ReduceLogSumExp", [floats(&[3, 2], &[1e3, 0.0, -INFINITY, -INFINITY, INFINITY, 0.0]), ints(&[1])])
        .gives([floats(&[3, 1], &[1e3, -INFINITY, INFINITY])]);
    Case::new("LogCumSumExp", [floats(&[4], &[-INFINITY, -1e3, 1e3, f32::NAN])])
        .gives([floats(&[4], &[-INFINITY, -1e3, 1e3, f32::NAN])]);
}

#[test]
fn ties_go_to_the_first_unless_told_otherwise() {
    let x = || floats(&[1, 4], &[1.0, 5.0, 5.0, 1.0]);
    let along_row = |operator| Case::new(operator, [x()]).with("axis", 1).with("keepdims", 0);
    along_row("ArgMax").gives([ints(&[1])]);
    along_row("ArgMin").with("select_last_index", 1).gives([ints(&[3])]);
    Case::new("Hardmax", [x()]).gives([floats(&[1, 4], &[0.0, 1.0, 0.0, 0.0])]);
    Case::new("Hardmax", [floats(&[2, 0], &[])]).gives([floats(&[2, 0], &[])]);
}

#[test]
fn running_results_may_be_exclusive_and_reversed() {
    for (exclusive, reverse, expected) in
        [(0, 0, [2, 6, 24]), (1, 0, [1, 2, 6]), (0, 1, [24, 12, 4]), (1, 1, [12, 4, 1])]
    {
        let case = |x| Case::new("CumProd", [x, ints(&[0])]).with("exclusive", exclusive).with("reverse", reverse);
        case(ints(&[2, 3, 4])).gives([ints(&expected)]);
        case(ints(&[])).gives([ints(&[])]);
    }
    Case::new("CumSum", [ints(&[1]), ints(&[0, 0])]).is_refused("one number");
}
