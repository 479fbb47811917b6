//! The smallest graphs that reach corners of the passes and the planner.

mod sketch;

use anakin::{Array, DataType, ErrorKind, Net, Options};
use sketch::{Sketch, answer, assert_refused, noise, reloaded, run};

/// Asserts that the tuned net, also from a packed file, gives the plain interpreter's answers.
#[track_caller]
fn assert_agrees(mut sketch: Sketch, output: &str, inputs: &[Array]) {
    sketch.output(output);
    for (found, expected) in answers(&sketch, inputs) {
        assert_eq!(found, expected);
    }
}

/// The same within rounding, for one input of each of these shapes.
#[track_caller]
fn assert_close(sketch: &Sketch, shapes: &[&[usize]]) {
    for (found, expected) in shapes.iter().flat_map(|shape| answers(sketch, &[noise(1, shape)])) {
        let is_close = found.numbers().zip(expected.numbers()).all(|(a, b)| (a.float() - b.float()).abs() < 1e-4);
        assert!(is_close && found.shape() == expected.shape(), "an output of {:?}", expected.shape());
    }
}

/// Each output of the tuned net, from memory and from both kinds of saved file, beside the plain interpreter's.
fn answers(sketch: &Sketch, inputs: &[Array]) -> Vec<(Array, Array)> {
    let mut plain = Net::with_options(&sketch.graph, &Options::new().plain_interpreter()).unwrap();
    let (expected, mut optimized) = (run(&mut plain, inputs).unwrap(), sketch.graph.clone());
    optimized.optimize().unwrap();
    let graphs = [reloaded(&sketch.graph).unwrap(), reloaded(&optimized).unwrap(), optimized];
    graphs
        .iter()
        .flat_map(|graph| run(&mut Net::new(graph).unwrap(), inputs).unwrap().into_iter().zip(expected.clone()))
        .collect()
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

#[test]
fn layers_write_their_parts_of_a_join() {
    let mut sketch = Sketch::default();
    let (x, weights) = (sketch.input(DataType::F32, &[None, Some(3), None, None]), sketch.weights(&[20, 3, 1, 1]));
    let x = sketch.op("Conv", &[&x, &weights]);
    let same = ("auto_pad", "SAME_UPPER".into());
    let mut parts = Vec::from([([7, 20, 1, 1], 1), ([18, 20, 3, 3], 1), ([20, 1, 3, 3], 20)].map(|(shape, groups)| {
        let weights = sketch.weights(&shape);
        sketch.op_with("Conv", &[&x, &weights], &[same.clone(), ("group", groups.into())])
    }));
    parts.extend([sketch.op_with("MaxPool", &[&x], &[same, ("kernel_shape", vec![3, 3].into())]), x]);
    let joined = sketch.op_with("Concat", &parts.iter().map(String::as_str).collect::<Vec<_>>(), &[("axis", 1.into())]);
    sketch.output(&joined);
    assert_close(&sketch, &[&[1, 3, 1, 1], &[2, 3, 9, 13], &[0, 3, 2, 2]]);
}

#[test]
fn weights_that_two_products_read_are_kept_once() {
    let mut sketch = Sketch::default();
    let [x, z] = [(); 2].map(|()| sketch.input(DataType::F32, &[Some(1), Some(100)]));
    let (shared, own) = (sketch.weights(&[100, 100]), sketch.weights(&[100, 2]));
    for operands in [[&x, &shared], [&x, &own], [&z, &shared]] {
        let y = sketch.op("MatMul", &operands.map(String::as_str));
        sketch.output(&y);
    }
    assert!(Net::<anakin::Cpu>::with_options(&sketch.graph, &Options::new().memory_cap(60_000)).is_ok());
}

#[test]
fn products_of_one_input_keep_their_own_columns() {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[None, Some(24)]);
    for (columns, is_transposed, is_biased) in
        [(70, true, true), (33, true, true), (90, true, true), (40, false, false), (21, false, false)]
    {
        let weights = sketch.weights(&if is_transposed { [columns, 24] } else { [24, columns] });
        let bias = if is_biased { sketch.weights(&[columns]) } else { String::new() };
        let y = sketch.op_with("Gemm", &[&x, &weights, &bias], &[("transB", i64::from(is_transposed).into())]);
        sketch.output(&y);
    }
    assert_close(&sketch, &[&[1, 24], &[9, 24]]);
}
