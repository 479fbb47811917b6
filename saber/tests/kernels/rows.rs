//! Reductions, softmax and norm.

use anakin_saber::{Binary, DataType, Primitive, Reduction};

use crate::trial::trials;

#[test]
fn reductions() {
    trials(250, |trial| {
        let (rank, largest) = trial.pick(&[(1, 20000), (2, 700), (3, 30), (4, 7)]);
        let mut shape = trial.shape(rank, largest);
        if rank == 2 {
            shape[trial.rng.usize(..2)] = trial.rng.usize(1..70);
        }
        let x = trial.floats(&shape);
        let axes: Vec<_> = (0..rank).filter(|_| trial.rng.bool()).collect();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let reduction = trial.pick(&[Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min]);
        trial.check(&Primitive::Reduce { reduction, axes }, &[x], &shape, 1e-5);
    });
}

#[test]
fn reductions_of_other_types_and_positions_of_extremes() {
    use Reduction::{ArgMax, ArgMin, Max, Mean, Min, Product, Sum};
    trials(150, |trial| {
        let dtypes = [DataType::F32, DataType::F64, DataType::I32, DataType::I64, DataType::U8];
        let (dtype, mut shape) = (trial.pick(&dtypes), trial.shape(3, 25));
        let reduction = trial.pick(&[ArgMax, ArgMin, Max, Min, Sum, if dtype.is_float() { Mean } else { Product }]);
        let x = trial.operand(dtype, &shape, |rng| if rng.u16(..900) == 0 { f64::NAN } else { rng.u8(1..9).into() });
        let axes: Vec<_> = (0..3).filter(|_| trial.rng.bool()).collect();
        axes.iter().for_each(|&axis| shape[axis] = 1);
        trial.check(&Primitive::Reduce { reduction, axes }, &[x], &shape, 0.0);
    });
}

#[test]
fn running_results() {
    trials(20, |trial| {
        let (dtype, shape) = (trial.pick(&[DataType::F32, DataType::F64, DataType::I32]), trial.shape(3, 12));
        let x = trial.operand(dtype, &shape, |rng| rng.i8(..).into());
        let (function, axis) = (trial.pick(&[Binary::Add, Binary::Max]), trial.rng.usize(..3));
        trial.check(&Primitive::Cumulate { function, axis }, &[x], &shape, 0.0);
    });
}

#[test]
fn softmax() {
    trials(80, |trial| {
        let shape = [trial.shape(2, 6), trial.shape(1, 150)].concat();
        let x = trial.operand(DataType::F32, &shape, |rng| {
            if rng.u8(..9) == 0 { f64::NEG_INFINITY } else { 500.0 + 30.0 * rng.f64() }
        });
        let log = trial.rng.bool();
        trial.check(&Primitive::Softmax { log }, &[x], &shape, 1e-6);
    });
}

#[test]
fn norm() {
    trials(80, |trial| {
        let shape = [trial.shape(2, 9), trial.shape(1, 150)].concat();
        let (epilogue, extra) = trial.epilogue(&shape, &shape[2..]);
        let (x, centred) = (trial.floats(&shape), trial.rng.bool());
        trial.check(
            &Primitive::Norm { centred, epsilon: 1e-3.into(), epilogue },
            &[vec![x], extra].concat(),
            &shape,
            1e-5,
        );
    });
}
