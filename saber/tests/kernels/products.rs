//! Matrix products and attention.

use anakin_saber::{Array, DataType, Expr, Primitive};

use crate::trial::{Operand, Trial, trials};

#[test]
fn matmul() {
    trials(150, |trial| {
        let [rank, m, k, n] =
            trial.pick(&[[2, 9, 9, 9], [1, 30, 20, 140], [0, 420, 6, 40], [0, 8, 2300, 20], [0, 3, 600, 70]]);
        let (batch, [m, k, n]) = (trial.shape(rank, 3), [m, k, n].map(|largest| trial.rng.usize(1..=largest)));
        let (left, right) = (trial.thinned(&batch), trial.thinned(&batch));
        let (left, right) = trial.pick(&[(&batch, &right), (&left, &batch)]);
        let shape = [&batch[..], &[m, n]].concat();
        let (epilogue, extra) = trial.epilogue(&shape, &[n]);
        let main = vec![trial.floats(&[left, &[m, k][..]].concat()), trial.floats(&[right, &[k, n][..]].concat())];
        trial.check(&Primitive::MatMul { epilogue }, &[main, extra].concat(), &shape, 2e-6 * (k as f64).sqrt());
    });
}

#[test]
fn weights_that_sixteen_bits_hold_or_nearly() {
    trials(20, |trial| {
        let [m, k, n] = [1..trial.pick(&[9, 300]), 190..400, 180..230].map(|range| trial.rng.usize(range));
        let (epilogue, extra) = trial.epilogue(&[m, n], &[n]);
        let steps = trial.pick(&[128, 2048]);
        let mut weights = trial.operand(DataType::F32, &[k, n], |rng| match steps {
            // Only an `f16` holds these, some as subnormal numbers.
            2048 if rng.u8(..9) == 0 => f64::from(rng.i8(..)) * 0.5_f64.powi(24),
            _ => f64::from(rng.i32(-steps..steps)) / f64::from(steps),
        });
        if trial.rng.bool() {
            weights.run.as_mut_slice().unwrap()[weights.geometry.position(&[k - 1, n - 1])] = 1.001_f32;
        }
        let main = vec![trial.floats(&[m, k]), weights];
        trial.check(&Primitive::MatMul { epilogue }, &[main, extra].concat(), &[m, n], 4e-5);
    });
}

#[test]
fn products_of_very_few_columns() {
    trials(40, |trial| {
        let [m, k, n] = [1..300, 20..200, 1..5].map(|range| trial.rng.usize(range));
        let (epilogue, extra) = trial.epilogue(&[m, n], &[n]);
        let main = vec![trial.floats(&[m, k]), trial.floats(&[k, n])];
        trial.check(&Primitive::MatMul { epilogue }, &[main, extra].concat(), &[m, n], 2e-5);
    });
}

#[test]
fn subnormal_numbers_stay_whole_in_an_epilogue_and_for_the_caller() {
    trials(1, |trial| {
        let operands = [trial.operand(DataType::F32, &[2, 9], |_| 1e-40), trial.floats(&[9, 20])];
        let epilogue = Expr::new(&[DataType::F32], |x| (x[0] * 0.0 + 1e-40).log());
        trial.check(&Primitive::MatMul { epilogue }, &operands, &[2, 20], 1e-6);
        assert_eq!((std::hint::black_box(f32::MIN_POSITIVE) / 2.0).to_bits(), 1 << 22);
    });
}

#[test]
fn a_large_addend_does_not_swallow_small_products() {
    trials(1, |trial| {
        let operands = [(&[1, 4096][..], 0.01), (&[4096, 3], 0.01), (&[1, 3], 4096.0)]
            .map(|(shape, value)| trial.operand(DataType::F32, shape, |_| value));
        let epilogue = Expr::new(&[DataType::F32; 2], |x| x[0] + x[1]);
        trial.check(&Primitive::MatMul { epilogue }, &operands, &[1, 3], 2e-7);
    });
}

#[test]
fn a_product_over_nothing_is_its_epilogue_of_zero() {
    trials(8, |trial| {
        let (epilogue, extra) = trial.epilogue(&[3, 5], &[5]);
        let main = vec![trial.floats(&[3, 0]), trial.floats(&[0, 5])];
        trial.check(&Primitive::MatMul { epilogue }, &[main, extra].concat(), &[3, 5], 1e-6);
    });
}

#[test]
fn attention() {
    trials(60, |trial| {
        let (heads, rows) = (trial.shape(2, 3), trial.pick(&[1, 1, 2, 7, 24, 31]));
        let [depth, keys, width] = [40, 150, 80].map(|largest| trial.rng.usize(1..=largest));
        let (shared, mask) = (trial.thinned(&heads), trial.thinned(&[heads[0], heads[1], rows, keys]));
        let operands = [
            trial.floats(&[&heads[..], &[rows, depth]].concat()),
            trial.floats(&[&shared[..], &[depth, keys]].concat()),
            trial.floats(&[&shared[..], &[keys, width]].concat()),
            trial.operand(DataType::Bool, &mask, |rng| f64::from(rng.u8(..4))),
        ];
        let scores = Expr::new(&[DataType::F32, DataType::Bool], |x| x[1].select(x[0] * 0.7, f64::NEG_INFINITY));
        let primitive = Primitive::Attention { scores, zero_nan: trial.rng.bool() };
        trial.check(&primitive, &operands, &[&heads[..], &[rows, width]].concat(), 1e-5);
    });
}

/// A cache has its keys outermost, and whole parts of it may be masked.
#[test]
fn attention_of_few_queries_over_a_cache() {
    trials(60, |trial| {
        let (groups, sharers, rows) = (trial.rng.usize(1..4), trial.rng.usize(1..5), trial.rng.usize(1..3));
        let [depth, keys, width] = [70, 200, 70].map(|largest| trial.rng.usize(1..=largest));
        let cache = |trial: &mut Trial, size: usize, order: [usize; 4]| {
            let values = std::iter::repeat_with(|| trial.rng.f64() - 0.5);
            let array = Array::from_numbers(DataType::F32, &[keys, groups, 1, size], values).unwrap();
            Operand { geometry: array.view().geometry.permuted(order), run: array, quantized: None }
        };
        let hidden = trial.rng.usize(..=keys);
        let mask = Array::from_numbers(DataType::Bool, &[keys], (0..keys).map(|key| key >= hidden));
        let mask =
            mask.map(|array| Operand { geometry: array.view().geometry.clone(), run: array, quantized: None }).unwrap();
        let query = trial.floats(&[groups, sharers, rows, depth]);
        let operands = [query, cache(trial, depth, [1, 2, 3, 0]), cache(trial, width, [1, 2, 0, 3]), mask];
        let scores = Expr::new(&[DataType::F32, DataType::Bool], |x| x[1].select(x[0] * 9.0, f64::NEG_INFINITY));
        let primitive = Primitive::Attention { scores, zero_nan: trial.rng.bool() };
        trial.check(&primitive, &operands, &[groups, sharers, rows, width], 1e-5);
    });
}

#[test]
fn products_of_doubles() {
    trials(20, |trial| {
        let (batch, [m, k, n]) = (trial.shape(1, 3), [80, 20, 40].map(|largest| trial.rng.usize(1..=largest)));
        let shapes = [[batch.clone(), vec![m, k]], [trial.thinned(&batch), vec![k, n]]].map(|parts| parts.concat());
        let operands = shapes.map(|shape| trial.operand(DataType::F64, &shape, |rng| rng.f64() - 0.5));
        trial.check(
            &Primitive::MatMul { epilogue: Expr::identity(DataType::F64) },
            &operands,
            &[batch[0], m, n],
            1e-14,
        );
    });
}
