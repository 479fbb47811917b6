//! Products and convolutions of codes, and products with quantized weights.

use anakin_saber::DataType::{F32, I4, I8, I32, U4, U8};
use anakin_saber::{Arithmetic, Array, Expr, Primitive, Quantized, Scalar};

use crate::trial::{Operand, Trial, trials};
use crate::windows::window;

/// Checks a primitive on codes of these shapes, with one of the usual epilogues or an unusual one.
///
/// All scales are powers of two, so that the results are exact in any order.
fn check(trial: &mut Trial, primitive: Primitive, shapes: [&[usize]; 3], columns: &[usize], depth: usize) {
    let ([x, weights, result], is_extreme) = (shapes, trial.rng.u8(..4) == 0);
    let any = trial.thinned(result);
    let unit = 0.5_f64.powi(depth.ilog2() as i32 / 2 + 7);
    let operands =
        [
            trial.operand(U8, x, |rng| if is_extreme { 255.0 } else { rng.u8(..).into() }),
            trial.operand(I8, weights, |rng| {
                if is_extreme { [-128.0, 127.0, 127.0][rng.usize(..3)] } else { rng.i8(..).into() }
            }),
            trial.operand(U8, &[], |rng| rng.u8(..).into()),
            trial.operand(F32, columns, |rng| unit * f64::from(1 << rng.u8(..3))),
            trial.operand(F32, columns, |rng| rng.i8(..).into()),
            trial.operand(F32, &any, |rng| f64::from(1 << rng.u8(..3))),
            trial.operand(U8, result, |rng| rng.u8(..).into()),
            trial.operand(I8, result, |rng| rng.i8(..).into()),
        ];
    fn code(x: Scalar<'_>, zero: f64) -> Scalar<'_> {
        (x.round() + zero).clamp(0.0, 255.0)
    }
    let kind = trial.rng.u8(..10);
    let epilogue = Expr::new(&[I32, U8, F32, F32, F32, U8, I8], |inputs| {
        let &[sum, _, scale, bias, any, unsigned, signed] = inputs else { unreachable!() };
        let (x, residual) = (sum.cast(F32), (unsigned.cast(F32) - 7.0) * 0.5);
        match kind {
            0 => sum,
            1 => x,
            2 => code((x * scale + bias) / 2.0, 3.0).cast(U8),
            3 => ((x + bias) * unit).round().clamp(-128.0, 127.0).cast(I8),
            4 => code((x * scale + bias).clamp(0.0, 60.5) * 4.0, 0.0).cast(U8),
            5 => code(((code(x * scale + bias, 101.0) - 101.0) * 0.25 + residual) / 0.5, 9.0).cast(U8),
            6 => x * scale * any + bias + signed.cast(F32),
            7 => (code(x * scale, 77.0) - 77.0) * 0.125,
            8 => code((x * scale + any).abs(), 1.0).cast(U8),
            _ => (code(code(code(x * unit, 5.0) * 0.5, 2.0) * 0.5, 1.0) + residual).cast(I32),
        }
    });
    trial.check(&primitive.with_epilogue(epilogue), &operands, result, 0.0);
}

fn convolve(trial: &mut Trial, kernel: Vec<usize>, room: usize, [groups, channels, filters]: [usize; 3]) {
    let ((window, input, output), images) = (window(trial, kernel.clone(), 2, room, false), trial.rng.usize(1..=2));
    let shapes = [
        [&[images, groups * channels], &input[..]],
        [&[groups * filters, channels], &kernel],
        [&[images, groups * filters], &output],
    ]
    .map(|parts| parts.concat());
    let (conv, columns) = (
        Primitive::Conv { window, groups, epilogue: Expr::identity(I32) },
        [vec![groups * filters], vec![1; input.len()]].concat(),
    );
    check(
        trial,
        conv,
        shapes.each_ref().map(|shape| &shape[..]),
        &columns,
        channels * kernel.iter().product::<usize>(),
    );
}

#[test]
fn products() {
    trials(120, |trial| {
        let [rank, m, k, n] = trial.pick(&[[2, 9, 9, 9], [1, 30, 24, 140], [0, 420, 8, 40], [0, 8, 2300, 20]]);
        let (batch, [m, k, n]) = (trial.shape(rank, 3), [m, k, n].map(|largest| trial.rng.usize(1..=largest)));
        let (k, right) = (trial.pick(&[k, k.next_multiple_of(4)]), trial.thinned(&batch));
        let shapes = [[&batch[..], &[m, k]], [&right, &[k, n]], [&batch, &[m, n]]].map(|parts| parts.concat());
        check(
            trial,
            Primitive::MatMul { epilogue: Expr::identity(I32) },
            shapes.each_ref().map(|shape| &shape[..]),
            &[n],
            k,
        );
    });
}

#[test]
fn general_and_grouped_convolutions() {
    trials(100, |trial| {
        let [rank, size, room] = trial.pick(&[[1, 5, 40], [2, 1, 12], [2, 3, 8], [3, 2, 3]]);
        let (kernel, groups) = (trial.shape(rank, size), trial.pick(&[1, 1, 2, 3]));
        let sizes = [groups, trial.pick(&[1, 3, 4, 6, 8]), trial.rng.usize(1..=70 / groups)];
        convolve(trial, kernel, room, sizes);
    });
}

#[test]
fn depthwise_convolutions() {
    trials(80, |trial| {
        let (kernel, groups) =
            (vec![trial.rng.usize(1..=3), trial.pick(&[2, 3, 3, 5])], trial.pick(&[2, 17, 32, 39, 250]));
        convolve(trial, kernel, if groups > 99 { 14 } else { 24 }, [groups, 1, 1]);
    });
}

fn multiply_blocks(trial: &mut Trial, [m, k, n]: [usize; 3], block: usize, tolerance: f64) {
    let dtype = trial.pick(&[U4, I4, U8, I8]);
    let (grid, is_short) = ([k / block, trial.pick(&[n, n, 1])], trial.rng.bool());
    let mut random = |dtype, shape: &[usize], value: &dyn Fn(f64) -> f64| {
        Array::from_numbers(dtype, shape, std::iter::repeat_with(|| value(trial.rng.f64()))).unwrap()
    };
    let (lowest, steps) = (dtype.limits().0.float(), f64::from(1 << dtype.bits()));
    let quantized = Quantized {
        codes: random(dtype, &[k, n], &|x| (lowest + x * steps).floor()),
        scales: random(F32, &grid, &|x| if is_short { (x * 8.0).ceil() / 8.0 } else { x } / steps),
        zeros: random(F32, &grid, &|x| lowest + steps / 2.0 + if is_short { (x * 4.0).round() } else { x }),
    };
    let floats = (0..k * n).map(|i| {
        let parameter = |array: &Array| array.view().get(&[i / n / block, i % n]).float();
        (quantized.codes.view().get(&[i / n, i % n]).float() - parameter(&quantized.zeros))
            * parameter(&quantized.scales)
    });
    let run = Array::from_numbers(F32, &[k, n], floats).unwrap();
    let weights = Operand { geometry: run.view().geometry.clone(), run, quantized: Some(quantized) };
    let (epilogue, extra) = trial.epilogue(&[m, n], &[n]);
    let main = vec![trial.floats(&[m, k]), weights];
    trial.check(&Primitive::MatMul { epilogue }, &[main, extra].concat(), &[m, n], tolerance);
}

#[test]
fn weights_in_blocks() {
    trials(24, |trial| {
        let block = trial.pick(&[8, 32, 40, 128, 264, 265]);
        let sizes = [trial.pick(&[1, 1, 2, 3, 4, 5, 30]), 264_usize.next_multiple_of(block), trial.rng.usize(125..200)];
        multiply_blocks(trial, sizes, block, 2e-5);
    });
}

/// Rounding some 300 elements to steps of 3e-5, with weights of about 0.3, gives a sum a deviation of 4.5e-5.
#[test]
fn a_single_row_rounded_to_fixed_point() {
    trials(40, |trial| {
        let (block, columns) = (trial.pick(&[32, 32, 64, 288, 40]), trial.rng.usize(125..260));
        trial.arithmetic = Arithmetic::Fixed;
        multiply_blocks(trial, [1, 264_usize.next_multiple_of(block), columns], block, 2e-4);
    });
}
