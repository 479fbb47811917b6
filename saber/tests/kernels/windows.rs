//! Convolutions and pools.

use anakin_saber::{DataType, Expr, Padding, Pooling, Primitive, Window};

use crate::trial::{Trial, trials};

/// A window with this kernel, the spatial sizes of an input that it fits, and those of the result.
pub fn window(
    trial: &mut Trial,
    kernel: Vec<usize>,
    steps: usize,
    room: usize,
    ceil: bool,
) -> (Window, Vec<usize>, Vec<usize>) {
    let rank = kernel.len();
    let dilations = if trial.rng.u8(..4) == 0 { trial.shape(rank, steps) } else { vec![1; rank] };
    let explicit = Padding::Explicit(kernel.iter().map(|&size| [(); 2].map(|()| trial.rng.usize(..size))).collect());
    let padding = trial.pick(&[explicit.clone(), explicit, Padding::SameUpper, Padding::SameLower]);
    let ceil = ceil && matches!(padding, Padding::Explicit(_));
    let window = Window { kernel, strides: trial.shape(rank, steps), dilations, padding, ceil };
    let sizes = (0..rank).map(|axis| {
        let least = window.span(axis).saturating_sub(window.pads(axis, 1).iter().sum()).max(1);
        let size = least + trial.rng.usize(..room);
        let ([before, after], stride) = (window.pads(axis, size), window.strides[axis]);
        let spare = before + size + after - window.span(axis);
        (
            size,
            if ceil { (spare.div_ceil(stride) + 1).min((before + size).div_ceil(stride)) } else { spare / stride + 1 },
        )
    });
    let (input, output) = sizes.unzip();
    (window, input, output)
}

fn convolve(
    trial: &mut Trial,
    (window, input, output): (Window, Vec<usize>, Vec<usize>),
    [groups, channels, filters]: [usize; 3],
) {
    let images = trial.rng.usize(1..=2);
    let shape = [&[images, groups * filters], &output[..]].concat();
    let (epilogue, extra) = trial.epilogue(&shape, &[vec![groups * filters], vec![1; input.len()]].concat());
    let x = trial.floats(&[&[images, groups * channels], &input[..]].concat());
    // Sums near 1 keep the tolerance in proportion where an epilogue clamps them.
    let scale = ((channels * window.kernel.iter().product::<usize>()) as f64).sqrt().recip();
    let weights = trial.operand(DataType::F32, &[&[groups * filters, channels], &window.kernel[..]].concat(), |rng| {
        scale * (2.0 * rng.f64() - 1.0)
    });
    trial.check(&Primitive::Conv { window, groups, epilogue }, &[vec![x, weights], extra].concat(), &shape, 1e-5);
}

#[test]
fn general_and_grouped_convolutions() {
    trials(120, |trial| {
        let [rank, size, room] = trial.pick(&[[1, 5, 40], [2, 1, 12], [2, 3, 8], [2, 4, 6], [3, 2, 3]]);
        let kernel = trial.shape(rank, size);
        let (window, groups) = (window(trial, kernel, 3, room, false), trial.pick(&[1, 1, 2, 3]));
        let [channels, filters] = [12, 70 / groups].map(|largest| trial.rng.usize(1..=largest));
        convolve(trial, window, [groups, channels, filters]);
    });
}

#[test]
fn convolutions_that_are_large_enough_for_winograd() {
    trials(10, |trial| {
        let [room, channels, filters] = trial.pick(&[[34, 15, 14], [12, 33, 67], [18, 21, 30]]);
        let window = window(trial, vec![3, 3], 1, room, false);
        convolve(trial, window, [1, channels, filters]);
    });
}

#[test]
fn convolutions_whose_lines_are_long_enough_for_winograd() {
    trials(24, |trial| {
        let (length, [channels, filters]) = (trial.rng.usize(3..=11), trial.pick(&[[31, 50], [70, 33]]));
        let (kernel, room) = trial.pick(&[(vec![length], 300), (vec![2, length], 12), (vec![length, 1], 1)]);
        let (mut window, mut input, mut output) = window(trial, kernel, 1, room, false);
        let axis = if room == 12 { 1 } else { 0 };
        if let Padding::Explicit(_) = window.padding {
            window.dilations[axis] = trial.rng.usize(1..6);
            input[axis] += window.span(axis) - length;
        }
        (input[axis], output[axis]) = (input[axis] + 40, output[axis] + 40);
        convolve(trial, (window, input, output), [1, channels, filters]);
    });
}

#[test]
fn winograd_filters_that_are_too_large_to_keep() {
    trials(1, |trial| {
        let window = Window {
            kernel: vec![3; 2],
            strides: vec![1; 2],
            dilations: vec![1; 2],
            padding: Padding::SameUpper,
            ceil: false,
        };
        convolve(trial, (window.clone(), vec![11, 12], vec![11, 12]), [1, 141, 137]);
        convolve(trial, (window, vec![3, 16], vec![3, 16]), [1, 201, 187]);
    });
}

#[test]
fn weights_that_sixteen_bits_hold() {
    trials(4, |trial| {
        let (kernel, steps) = (trial.pick(&[[3, 3], [3, 3], [2, 4]]), trial.pick(&[128, 2048]));
        let (window, input, output) = window(trial, kernel.into(), 1, 16, false);
        let weights = trial.operand(DataType::F32, &[70, 60, kernel[0], kernel[1]], |rng| {
            f64::from(rng.i32(-steps..steps)) / f64::from(16 * steps)
        });
        let (x, conv) = (
            trial.floats(&[&[1, 60], &input[..]].concat()),
            Primitive::Conv { window, groups: 1, epilogue: Expr::identity(DataType::F32) },
        );
        trial.check(&conv, &[x, weights], &[&[1, 70], &output[..]].concat(), 1e-5);
    });
}

#[test]
fn convolutions_of_doubles() {
    trials(30, |trial| {
        let (kernel, groups, [channels, filters]) =
            (trial.shape(2, 3), trial.pick(&[1, 3]), trial.pick(&[[1, 1], [3, 20]]));
        let shape = [&[groups * filters, channels], &kernel[..]].concat();
        let (window, input, output) = window(trial, kernel, 2, 9, false);
        let operands = [[&[2, groups * channels], &input[..]].concat(), shape]
            .map(|shape| trial.operand(DataType::F64, &shape, |rng| rng.f64() - 0.5));
        let conv = Primitive::Conv { window, groups, epilogue: Expr::identity(DataType::F64) };
        trial.check(&conv, &operands, &[&[2, groups * filters], &output[..]].concat(), 1e-14);
    });
}

#[test]
fn a_huge_pixel_reaches_only_its_own_windows() {
    trials(3, |trial| {
        let (window, input, output) = window(trial, vec![3, 3], 1, 40, false);
        let (mut x, weights) = (trial.floats(&[&[2, 24], &input[..]].concat()), trial.floats(&[32, 24, 3, 3]));
        x.run.as_mut_slice().unwrap()[x.geometry.position(&[1, 5, 0, 0])] =
            trial.pick(&[-1e9, f32::INFINITY, f32::NAN]);
        let epilogue = Expr::new(&[DataType::F32], |x| x[0].clamp(-9.0, 9.0));
        trial.check(
            &Primitive::Conv { window, groups: 1, epilogue },
            &[x, weights],
            &[&[2, 32], &output[..]].concat(),
            1e-5,
        );
    });
}

#[test]
fn whole_numbers_give_exact_sums() {
    trials(2, |trial| {
        let (window, input, output) = window(trial, vec![3, 3], 1, 40, false);
        let shapes = [[&[2, 24], &input[..]].concat(), vec![32, 24, 3, 3]];
        let operands = shapes.map(|shape| trial.operand(DataType::F32, &shape, |rng| rng.i8(..).into()));
        let conv = Primitive::Conv { window, groups: 1, epilogue: Expr::identity(DataType::F32) };
        trial.check(&conv, &operands, &[&[2, 32], &output[..]].concat(), 0.0);
    });
}

#[test]
fn depthwise_convolutions() {
    trials(150, |trial| {
        let width = trial.pick(&[1, 2, 3, 3, 5, 5, 7]);
        let kernel = if trial.rng.u8(..4) == 0 { vec![width] } else { vec![trial.rng.usize(1..=3), width] };
        let (window, groups) = (window(trial, kernel, 2, 20, trial.seed % 3 == 2), trial.rng.usize(2..40));
        convolve(trial, window, [groups, 1, 1]);
    });
}

#[test]
fn groups_that_are_narrower_than_a_vector() {
    trials(60, |trial| {
        let (kernel, width) = (trial.pick(&[vec![3, 3], vec![3, 3], vec![2, 4], vec![3]]), trial.pick(&[2, 4, 8]));
        let (window, groups) = (window(trial, kernel, 2, 20, false), trial.rng.usize(2..12));
        convolve(trial, window, [groups, width, width]);
    });
}

#[test]
fn pools() {
    trials(150, |trial| {
        let (rank, ceil) = (trial.rng.usize(1..=2), trial.rng.bool());
        let kernel = trial.shape(rank, 4);
        let (window, input, output) = window(trial, kernel, 3, 9, ceil);
        let leading = [trial.rng.usize(1..=2), trial.rng.usize(1..80)];
        let (shape, is_short) = ([&leading, &input[..]].concat(), trial.seed % 50 == 2);
        let x =
            if is_short { trial.operand(DataType::I8, &shape, |rng| rng.i8(..).into()) } else { trial.floats(&shape) };
        let pooling = trial
            .pick(&[Pooling::Max, Pooling::Sum, Pooling::Mean, Pooling::PaddedMean][..if is_short { 1 } else { 4 }]);
        trial.check(&Primitive::Pool { window, pooling }, &[x], &[&leading, &output[..]].concat(), 1e-6);
    });
}
