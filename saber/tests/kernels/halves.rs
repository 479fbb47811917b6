//! Products in `f16`, which only ARM's extension and devices with `cl_khr_fp16` compute.

use std::sync::Arc;

use anakin_saber::cpu::{Isa, Job, Kernel, Team};
use anakin_saber::{Arithmetic, Array, Buffer, DataType, Expr, Geometry, Primitive, Store, plain};

use crate::trial::{Operand, Slabs, Trial, trials};

/// Holds what `run` writes against the plain product, for rows of these sizes. Gives the largest relative error.
pub fn check(
    trial: &mut Trial,
    sizes: &[f64],
    run: impl FnOnce(&Primitive, &[Operand; 2], &Geometry, &mut [u8]),
) -> f64 {
    let (depth, columns) = (trial.rng.usize(400..450), trial.rng.usize(82..100));
    let left = (0..sizes.len() * depth).map(|i| sizes[i / depth] * trial.rng.f64());
    let left = Array::from_numbers(DataType::F32, &[sizes.len(), depth], left).unwrap();
    let operands = [
        Operand { geometry: Geometry::dense(left.shape()), run: left, quantized: None },
        trial.operand(DataType::F32, &[depth, columns], |rng| f64::from(rng.u16(..2048)) / 2048.0),
    ];
    let product = Primitive::MatMul { epilogue: Expr::identity(DataType::F32) };
    let [mut found, mut expected] = [(); 2].map(|()| Array::zeroed(DataType::F32, &[sizes.len(), columns]).unwrap());
    plain::run(&product, &operands.each_ref().map(Operand::view), expected.view_mut().unwrap()).unwrap();
    run(&product, &operands, expected.view().geometry, found.bytes_mut().unwrap());
    let errors =
        found.numbers().zip(expected.numbers()).map(|(a, b)| (a.float(), b.float())).map(|(found, expected)| {
            assert!((found - expected).abs() <= 1e-3 * expected, "{found}, not {expected}, for seed {}", trial.seed);
            (found - expected).abs() / expected
        });
    errors.fold(0.0, f64::max)
}

/// Inside the range of `f16`, beyond it, and with sums beyond it.
pub const SIZES: [f64; 6] = [1.0, 1e6, 3e4, 1e-7, 0.0, 30.0];

#[test]
fn halves_are_close_to_floats_whatever_the_size_of_a_row() {
    #[cfg(target_arch = "aarch64")]
    let has_halves = std::arch::is_aarch64_feature_detected!("fp16");
    #[cfg(not(target_arch = "aarch64"))]
    let has_halves = false;
    trials(12, |trial| {
        let mut sizes = vec![1.0; trial.rng.usize(13..24)];
        sizes[0] = SIZES[trial.seed as usize % SIZES.len()];
        let error = check(trial, &sizes, |product, operands, layout, result| {
            let (weights, store) = (Slabs(&operands[1], None), Store::new(5000).unwrap());
            let isa = Isa::detect().with(Arithmetic::Halves);
            let kernel = Kernel::new(product, &[(DataType::F32, 2); 2], Some((&weights, &store)), isa).unwrap();
            let geometries = operands.iter().map(|operand| operand.geometry.clone()).collect();
            let step = Job::new(Arc::new(kernel), geometries, layout.clone()).unwrap().bind(1).unwrap();
            let mut scratch = Buffer::zeroed(step.scratch_bytes()).unwrap();
            step.run(&[operands[0].run.bytes(), &[]], result, &mut scratch, &Team::new(1).unwrap()).unwrap();
        });
        assert_eq!(error > 2e-5, has_halves, "an error of {error} for seed {}", trial.seed);
    });
}
