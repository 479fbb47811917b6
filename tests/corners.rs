//! The smallest graphs that reach corners of the passes and the planner.

mod sketch;

use anakin::{Array, DataType, ErrorKind, Net, Options};
use sketch::{Sketch, answer, assert_refused, noise, reloaded, run};

/// Asserts that the tuned net, also from a packed file, gives the plain interpreter's answers.
#[track_caller]
fn assert_agrees(mut sketch: Sketch, output: &str, inputs: &[Array]) {
    sketch.output(output);
    let mut plain = Net::with_options(&sketch.graph, &Options::new().plain_interpreter()).unwrap();
    let expected = run(&mut plain, inputs).unwrap();
    sketch.graph.optimize().unwrap();
    for graph in [&sketch.graph, &reloaded(&sketch.graph).unwrap()] {
        assert_eq!(run(&mut Net::new(graph).unwrap(), inputs).unwrap(), expected);
    }
}

#[test]
fn a_reshaped_input_is_an_output() {
    let mut sketch = Sketch::default();
    let (x, axes) = (sketch.input(DataType::F32, &[Some(2)]), sketch.ints(&[0]));
    let y = sketch.op("Unsqueeze", &[&x, &axes]);
    assert_agrees(sketch, &y, &[noise(0, &[2])]);
}

fn outcome(mut sketch: Sketch, output: &str, inputs: &[Array]) -> anakin::Result<Vec<Array>> {
    sketch.output(output);
    run(&mut Net::new(&sketch.graph)?, inputs)
}

#[test]
fn an_input_smaller_than_the_window_is_refused() {
    for (fixed, side) in [(true, 2), (false, 2), (false, 1)] {
        let mut sketch = Sketch::default();
        let size = fixed.then_some(side);
        let (x, weights) =
            (sketch.input(DataType::F32, &[Some(1), Some(1), size, size]), sketch.weights(&[2, 1, 3, 3]));
        let y = sketch.op("Conv", &[&x, &weights]);
        assert_refused(
            outcome(sketch, &y, &[noise(0, &[1, 1, side, side])]),
            ErrorKind::Shape,
            "too small for a window",
        );
    }
}

#[test]
fn sizes_are_checked_where_the_result_does_not_depend_on_them() {
    let five = [noise(0, &[5]), Array::vector(vec![5_i64])];
    let mut sketch = Sketch::default();
    let (x, sizes) = (sketch.input(DataType::F32, &[None]), sketch.ints(&[2, 3]));
    let (matrix, shape) = (sketch.op("Reshape", &[&x, &sizes]), sketch.op("Shape", &[&x]));
    let y = sketch.op("Reshape", &[&matrix, &shape]);
    assert_refused(outcome(sketch, &y, &five[..1]), ErrorKind::Shape, "[5] does not fit [2, 3]");

    let mut sketch = Sketch::default();
    let (x, sizes) = (sketch.input(DataType::F32, &[Some(4)]), sketch.input(DataType::I64, &[Some(1)]));
    let y = sketch.op("Expand", &[&x, &sizes]);
    assert_refused(outcome(sketch, &y, &[noise(0, &[4]), five[1].clone()]), ErrorKind::Shape, "[5] does not fit [4]");

    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[None]);
    let shape = sketch.op("Shape", &[&x]);
    let y = sketch.op("Div", &[&shape, &shape]);
    assert_refused(outcome(sketch, &y, &[noise(0, &[0])]), ErrorKind::Shape, "divided by zero");
}

#[test]
fn a_product_is_rounded_before_a_floor() {
    let mut sketch = Sketch::default();
    let (x, scale, shift) = (sketch.input(DataType::F32, &[None]), sketch.number(0.7), sketch.number(-7.0));
    let scaled = sketch.op("Mul", &[&x, &scale]);
    let shifted = sketch.op("Add", &[&scaled, &shift]);
    let y = sketch.op("Floor", &[&shifted]);
    sketch.output(&y);
    assert_eq!(answer(&sketch.graph, &[&[10.0]]).unwrap(), [0.0]);
}

#[test]
fn a_tiny_scale_stays_out_of_tiny_weights() {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[Some(1), Some(1)]);
    let (weights, scale) = (sketch.constant(Array::from_vec(&[1, 1], vec![1e-20_f32]).unwrap()), sketch.number(1e-20));
    let product = sketch.op("MatMul", &[&x, &weights]);
    let y = sketch.op("Mul", &[&product, &scale]);
    assert_agrees(sketch, &y, &[Array::from_vec(&[1, 1], vec![1e30_f32]).unwrap()]);
}

#[test]
fn a_large_fold_that_fails_in_a_branch_not_taken_is_harmless() {
    let mut sketch = Sketch::default();
    let (flag, data, indices) = (sketch.input(DataType::Bool, &[]), sketch.weights(&[4]), sketch.ints(&[9; 1000]));
    let branches = [("then_branch", "Gather", vec![&data[..], &indices]), ("else_branch", "Neg", vec![&data[..]])].map(
        |(name, operator, inputs)| {
            let branch = sketch.subgraph(|inner| {
                let result = inner.op(operator, &inputs);
                inner.output(&result);
            });
            (name, branch)
        },
    );
    let y = sketch.op_with("If", &[&flag], &branches);
    assert_agrees(sketch, &y, &[Array::scalar(false)]);
}

#[test]
fn folds_do_not_compound() {
    let mut sketch = Sketch::default();
    let seed = sketch.weights(&[3]);
    let doubled = (0..40).fold(seed, |x, _| sketch.op_with("Concat", &[&x, &x], &[("axis", 0.into())]));
    let y = sketch.op("Shape", &[&doubled]);
    assert_eq!(outcome(sketch, &y, &[]).unwrap(), [Array::vector(vec![3_i64 << 40])]);
}
