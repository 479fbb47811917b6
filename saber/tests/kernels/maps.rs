//! Maps, copies, gathers and scatters.

use anakin_saber::{Array, Binary, DataType, Expr, Geometry, Primitive, Unary, cpu};

use crate::trial::{Trial, trials};

fn any_shape(trial: &mut Trial) -> Vec<usize> {
    let (rank, largest) = trial.pick(&[(0, 1), (1, 9000), (2, 130), (3, 20), (5, 4)]);
    trial.shape(rank, largest)
}

#[test]
fn random_expressions() {
    trials(200, |trial| {
        let shape = any_shape(trial);
        let types =
            [DataType::F32, DataType::F32, trial.pick(&[DataType::U8, DataType::I64, DataType::F16, DataType::Bool])];
        let operands = types.map(|dtype| {
            let shape = trial.thinned(&shape);
            // Quarters keep every step exact, so that comparisons and casts cannot tip.
            trial.operand(dtype, &shape, |rng| f64::from(rng.u8(..12)) / 4.0)
        });
        let expr = Expr::new(&types, |inputs| {
            let mut terms: Vec<_> = inputs.iter().map(|input| input.cast(DataType::F32)).collect();
            for _ in 0..trial.rng.usize(..8) {
                let [a, b, c] = [(); 3].map(|()| trial.pick(&terms));
                terms.push(trial.pick(&[
                    a + b,
                    a - b,
                    a * 0.5 + c,
                    a.max(b),
                    a.clamp(0.5, 2.0),
                    -a,
                    a.floor(),
                    a % 2.0,
                    (a.lt(b) ^ !c.eq(a)).select(a, c),
                ]));
            }
            terms[terms.len() - 1].cast(trial.pick(&[
                DataType::F32,
                DataType::F32,
                DataType::I32,
                DataType::Bool,
                DataType::F16,
            ]))
        });
        trial.check(&Primitive::Map(expr), &operands, &shape, 0.0);
    });
}

#[test]
fn random_expressions_of_other_types() {
    trials(200, |trial| {
        use DataType::{Bool, F16, F32, F64, I4, I8, I32, I64, U8, U64};
        let (shape, dtype) = (any_shape(trial), trial.pick(&[I64, I64, I32, I8, I4, U8, U64, F64]));
        let types = [dtype, dtype, trial.pick(&[F32, F16, Bool, U64])];
        let operands = types.map(|dtype| {
            let shape = trial.thinned(&shape);
            trial.operand(dtype, &shape, |rng| f64::from(rng.i32(..) >> rng.u32(..32)))
        });
        let expr = Expr::new(&types, |inputs| {
            let mut terms: Vec<_> = inputs.iter().map(|input| input.cast(dtype)).collect();
            for _ in 0..trial.rng.usize(..8) {
                let [a, b, c] = [(); 3].map(|()| trial.pick(&terms));
                let condition = a.lt(b) & c.le(a) | !b.eq(c);
                terms.push(trial.pick(&[
                    a + b,
                    a - b,
                    a * c,
                    a.max(b),
                    a.min(c),
                    -a,
                    a / 3,
                    a % 5,
                    condition.select(a, c),
                ]));
            }
            terms[terms.len() - 1].cast(trial.pick(&[dtype, F64, I32, Bool]))
        });
        trial.check(&Primitive::Map(expr), &operands, &shape, 0.0);
    });
}

#[test]
fn single_operations_of_wide_types() {
    trials(100, |trial| {
        let (shape, dtype) = (any_shape(trial), trial.pick(&[DataType::F64, DataType::I64, DataType::I32]));
        let operands = [(); 2].map(|()| {
            let shape = trial.thinned(&shape);
            trial.operand(dtype, &shape, |rng| f64::from(rng.i32(..) | 1))
        });
        let (function, first) =
            (trial.pick(&[Binary::Add, Binary::Sub, Binary::Mul, Binary::Div]), trial.rng.usize(..2));
        let expr = Expr::new(&[dtype; 2], |x| x[first].binary(function, x[1 - first]));
        trial.check(&Primitive::Map(expr), &operands, &shape, 0.0);
    });
}

#[test]
fn single_comparisons() {
    trials(40, |trial| {
        let shape = any_shape(trial);
        let operands = [(); 2].map(|()| {
            let shape = trial.thinned(&shape);
            trial.operand(DataType::F32, &shape, |rng| [f64::NAN, -0.0, 0.0, 1.0][rng.usize(..4)])
        });
        let function = trial.pick(&[Binary::Equal, Binary::Less, Binary::LessEqual]);
        trial.check(
            &Primitive::Map(Expr::new(&[DataType::F32; 2], |x| x[0].binary(function, x[1]))),
            &operands,
            &shape,
            0.0,
        );
    });
}

#[test]
fn extremes_keep_nan() {
    trials(20, |trial| {
        let operands =
            [(); 2].map(|()| trial.operand(DataType::F32, &[37], |rng| if rng.bool() { f64::NAN } else { rng.f64() }));
        let function = trial.pick(&[Binary::Min, Binary::Max]);
        for expr in [
            Expr::new(&[DataType::F32; 2], |x| x[0].binary(function, x[1])),
            Expr::new(&[DataType::F32; 2], |x| x[0].clamp(0.2, 0.7)),
        ] {
            trial.check(&Primitive::Map(expr), &operands, &[37], 0.0);
        }
    });
}

#[test]
fn elementary_functions_are_accurate_everywhere() {
    let sweep = (-2000..2000).map(|i| i as f32 / 17.0).chain((-300..300).map(|i| i as f32 / 99.0));
    let extremes =
        [1e-40, 1e-20, 1e-6, 5000.5, 9000.5, 88.7, 88.8, 1e30, f32::INFINITY].into_iter().flat_map(|x| [x, -x]);
    let x = Array::vector(sweep.chain(extremes).chain([f32::NAN]).collect());
    // The least error that is allowed, for results near zero.
    let functions = [
        (Unary::Exp, 2e-38),
        (Unary::Tanh, 0.0),
        (Unary::Erf, 0.0),
        (Unary::Sigmoid, 1e-9),
        (Unary::Silu, 1e-8),
        (Unary::Gelu, 1e-7),
        (Unary::HardSwish, 3e-7),
        (Unary::Log, 0.0),
        (Unary::Log1p, 0.0),
        (Unary::Expm1, 0.0),
        (Unary::Sin, 1e-9),
        (Unary::Cos, 1e-9),
        (Unary::Atan, 0.0),
        (Unary::Asin, 0.0),
        (Unary::Acos, 0.0),
        (Unary::Sign, 0.0),
    ];
    for (isa, (function, floor)) in
        cpu::Isa::available().into_iter().flat_map(|isa| functions.map(|function| (isa, function)))
    {
        let map = Primitive::Map(Expr::new(&[DataType::F32], |x| x[0].unary(function)));
        let found = cpu::compute(&map, &[x.view()], x.shape(), isa).unwrap();
        for (x, found) in x.numbers().zip(found.numbers().map(|number| number.float())) {
            let expected = DataType::F32.cast(function.apply(x, DataType::F32)).float();
            let agrees = found == expected
                || found.is_nan() && expected.is_nan()
                || (found - expected).abs() <= 5e-7 * expected.abs() + floor;
            assert!(agrees, "{function:?}({x}) is {found}, not {expected}, on {}", isa.name());
        }
    }
}

#[test]
fn powers_are_exact_where_f32_holds_them() {
    let edges = [0.0, -0.0, 1.0, -1.0, 1e-40, 3e38, -3e38, 0.5, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let whole = (-30..30).map(|i| i as f32).chain(edges);
    let [bases, powers] =
        [0.37, 0.093].map(|step| whole.clone().chain((-99..99).map(|i| i as f32 * step)).collect::<Vec<_>>());
    let operands = [Array::from_vec(&[bases.len(), 1], bases.clone()).unwrap(), Array::vector(powers.clone())];
    let power = Primitive::Map(Expr::new(&[DataType::F32; 2], |x| x[0].pow(x[1])));
    for isa in cpu::Isa::available() {
        let found =
            cpu::compute(&power, &operands.each_ref().map(Array::view), &[bases.len(), powers.len()], isa).unwrap();
        let pairs = bases.iter().flat_map(|&a| powers.iter().map(move |&b| (a, b)));
        for (&found, (a, b)) in found.as_slice::<f32>().unwrap().iter().zip(pairs) {
            let exact = f64::from(a).powf(b.into());
            let slack = u32::from(f64::from(exact as f32) != exact);
            assert!(
                found.to_bits().abs_diff((exact as f32).to_bits()) <= slack || found.is_nan() && exact.is_nan(),
                "{a}^{b}"
            );
        }
    }
}

#[test]
fn copies() {
    trials(200, |trial| {
        let (shape, dtype) =
            (any_shape(trial), trial.pick(&[DataType::F32, DataType::F32, DataType::I32, DataType::U8, DataType::I64]));
        let from = if trial.rng.bool() { shape.clone() } else { trial.thinned(&shape) };
        let x = trial.operand(dtype, &from, |rng| f64::from(rng.i32(..)));
        trial.check(&Primitive::Map(Expr::identity(dtype)), &[x], &shape, 0.0);
    });
}

#[test]
fn gathers() {
    trials(150, |trial| {
        let (rank, largest) = trial.pick(&[(1, 700), (2, 60), (4, 6)]);
        let (data, dtype) = (trial.shape(rank, largest), trial.pick(&[DataType::F32, DataType::U8, DataType::I64]));
        let axes: Vec<_> = (0..rank).filter(|_| trial.rng.bool()).collect();
        let shape: Vec<_> = (0..rank)
            .map(|axis| if axes.contains(&axis) { trial.rng.usize(1..=largest) } else { data[axis] })
            .collect();
        let mut operands = vec![trial.operand(dtype, &data, |rng| f64::from(rng.u8(..)))];
        for &axis in &axes {
            let sizes: Vec<_> = shape.iter().map(|&size| trial.pick(&[1, size])).collect();
            let (dtype, size) = (trial.pick(&[DataType::I32, DataType::I64]), data[axis] as i32);
            operands.push(trial.operand(dtype, &sizes, |rng| rng.i32(-size..size).into()));
        }
        trial.check(&Primitive::Gather { axes }, &operands, &shape, 0.0);
    });
}

#[test]
fn resampling() {
    trials(80, |trial| {
        let (rank, largest) = trial.pick(&[(1, 90), (3, 40), (4, 9)]);
        let (mut shape, axis) = (trial.shape(rank, largest), trial.rng.usize(..rank));
        let (table, size) = ([trial.rng.usize(1..7), trial.rng.usize(1..20)], shape[axis] as i32);
        let indices = trial.operand(DataType::I64, &table, |rng| rng.i32(-size..size).into());
        let operands = [trial.floats(&shape), indices, trial.floats(&table)];
        shape[axis] = table[1];
        trial.check(&Primitive::Resample { axis }, &operands, &shape, 1e-6);
    });
}

#[test]
fn scatters_write_in_order() {
    trials(30, |trial| {
        let (shape, dtype) = (trial.shape(3, 7), trial.pick(&[DataType::F32, DataType::I64]));
        let axes: Vec<_> = (0..3).filter(|_| trial.rng.bool()).collect();
        let updates: Vec<_> =
            (0..3).map(|axis| trial.rng.usize(1..=if axes.contains(&axis) { 9 } else { shape[axis] })).collect();
        let mut operands =
            [&shape, &updates].map(|shape| trial.operand(dtype, shape, |rng| rng.i8(..).into())).to_vec();
        for &axis in &axes {
            let (sizes, size): (Vec<_>, _) =
                (updates.iter().map(|&size| trial.pick(&[1, size])).collect(), shape[axis] as i32);
            operands.push(trial.operand(DataType::I64, &sizes, |rng| rng.i32(-size..size).into()));
        }
        let combine = trial.pick(&[None, Some(Binary::Add), Some(Binary::Min)]);
        trial.check(&Primitive::Scatter { axes, combine }, &operands, &shape, 0.0);
    });
}

/// One expression sums many functions, as a device takes long to build each.
#[test]
fn every_function_of_integers() {
    use Binary::{Add, And, Div, Max, Min, Mul, Or, Pow, Rem, Shl, Shr, Sub, Xor};
    use DataType::{I4, I8, I16, I32, I64, U8, U32, U64};
    trials(8, |trial| {
        let dtype = [I64, U8, I32, U64, I8, I4, U32, I16][trial.seed as usize];
        let (lowest, highest) = (dtype.limits().0.float(), dtype.limits().1.float() / 2.0);
        let operands = [&[200, 1], &[1, 200]].map(|shape| {
            trial.operand(dtype, shape, |rng| {
                [lowest, highest, -1.0, rng.i8(..).into(), rng.u8(..70).into()][rng.usize(..5)]
            })
        });
        let expr = Expr::new(&[dtype; 2], |x| {
            let (a, b) = (x[0].eq(0).select(x[0].constant(1), x[0]), x[1].eq(0).select(x[1].constant(3), x[1]));
            let binary =
                [Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, Shl, Shr].map(|function| a.binary(function, b));
            let unary = [Unary::Neg, Unary::Not, Unary::Abs, Unary::Sign].map(|function| a.unary(function));
            binary.into_iter().chain(unary).fold(a, |mixed, term| mixed * 3 + term)
        });
        trial.check(&Primitive::Map(expr), &operands, &[200, 200], 0.0);
    });
}

#[test]
fn quotients_are_exact_and_casts_round_once_or_wrap() {
    use DataType::{Bool, F16, F32, F64, I32, I64, U64};
    trials(6, |trial| {
        let edges = [2049.0000001, 1e30, -1e30, 1.5e19, -1.5e19, 3e38, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 0.0];
        let [from, to] = [[F64, F16], [F32, F32], [F32, I32], [F64, U64], [F32, I64], [F32, Bool]][trial.seed as usize];
        let x = trial.operand(from, &[300], |rng| edges.get(rng.usize(..20)).copied().unwrap_or(99.0 * rng.f64()));
        let y = trial.operand(from, &[300], |rng| if rng.bool() { 1.0 } else { rng.f64() + 1.0 });
        trial.check(&Primitive::Map(Expr::new(&[from; 2], |x| (x[0] / x[1]).cast(to))), &[x, y], &[300], 0.0);
    });
}

#[test]
fn every_function_of_floats() {
    use Unary::*;
    let functions = [
        [Neg, Abs, Sign, Floor, Ceil, Round, Sqrt],
        [Exp, Expm1, Log, Log1p, Sin, Cos, Tan],
        [Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh],
        [Acosh, Atanh, Erf, Sigmoid, Silu, HardSwish, Gelu],
    ];
    trials(4, |trial| {
        let special = [0.5, -1.5, 0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let x = trial.operand(DataType::F32, &[400], |rng| {
            special.get(rng.usize(..12)).copied().unwrap_or(2.4 * rng.f64() - 1.2)
        });
        let choice = trial.operand(DataType::F32, &[400], |rng| rng.u8(..7).into());
        let expr = Expr::new(&[DataType::F32; 2], |x| {
            let terms = functions[trial.seed as usize].into_iter().zip(0..);
            terms.fold(x[0], |other, (function, number)| x[1].eq(number).select(x[0].unary(function), other))
        });
        trial.check(&Primitive::Map(expr), &[x, choice], &[400], 1e-6);
    });
}

#[test]
fn an_index_out_of_range_is_an_error() {
    for index in [3, -4, i64::MAX, i64::MIN] {
        let operands = [Array::vector(vec![1.0_f32; 3]), Array::vector(vec![0, index])];
        let error = cpu::compute(
            &Primitive::Gather { axes: vec![0] },
            &operands.each_ref().map(Array::view),
            &[2],
            cpu::Isa::detect(),
        )
        .unwrap_err();
        assert_eq!(error.to_string(), format!("the index {index} is out of range for an axis of size 3"));
    }
}

#[test]
fn a_step_refuses_memory_that_is_too_short() {
    let map = Primitive::Map(Expr::new(&[DataType::F32], |x| -x[0]));
    let kernel = std::sync::Arc::new(cpu::Kernel::new(&map, &[(DataType::F32, 1)], None, cpu::Isa::detect()).unwrap());
    let step = cpu::Job::new(kernel, vec![Geometry::dense(&[4])], Geometry::dense(&[4])).unwrap().bind(1).unwrap();
    for (read, written) in [(3, 4), (4, 3)] {
        let (x, mut result) = (Array::vector(vec![0.0_f32; read]), Array::vector(vec![0.0_f32; written]));
        assert!(step.run(&[x.bytes()], result.bytes_mut().unwrap(), &mut [], &cpu::Team::default()).is_err());
    }
}

#[test]
fn quantizing_gives_the_codes_of_the_definition() {
    trials(100, |trial| {
        let (shape, dtype) = (any_shape(trial), trial.pick(&[DataType::U8, DataType::I8, DataType::I4]));
        let (thin, (lowest, highest)) = (trial.thinned(&shape), dtype.limits());
        let operands =
            [
                // Many of the quotients are ties, and some are NaN.
                trial.operand(DataType::F32, &shape, |rng| {
                    if rng.u8(..) == 0 { f64::NAN } else { rng.i16(-900..900).into() }
                }),
                trial.operand(DataType::F32, &thin, |rng| rng.u8(..7).into()),
                trial.operand(dtype, &thin, |rng| rng.u8(..8).into()),
            ];
        let expr = Expr::new(&[DataType::F32, DataType::F32, dtype], |inputs| {
            let scale = trial.pick(&[inputs[1], inputs[1].constant(6.0)]);
            ((inputs[0] / scale).round() + inputs[2].cast(DataType::F32)).clamp(lowest, highest).cast(dtype)
        });
        trial.check(&Primitive::Map(expr), &operands, &shape, 0.0);
    });
}
