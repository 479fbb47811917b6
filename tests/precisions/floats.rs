//! `Fp64`, and models of half-size floats.

use anakin::DataType::{F16, F32};
use anakin::{Array, Cpu, Fp64, Graph, Options, PrecisionKind, Result, f16};

use crate::predict;
use crate::sketch::{Sketch, converted};

#[test]
fn fp64_keeps_what_f32_rounds_away() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, large) = (sketch.input(F32, &[Some(1), Some(2)]), sketch.number(1e8));
    let ones = sketch.constant(Array::from_vec(&[2, 1], vec![1.0_f32; 2])?);
    let sum = sketch.op("MatMul", &[&x, &ones]);
    let rest = sketch.op("Sub", &[&sum, &large]);
    sketch.output(&rest);
    let (inputs, mut wide) = ([Array::from_vec(&[1, 2], vec![1e8_f32, 0.25])?], converted::<Cpu, Fp64>(&sketch.graph)?);
    assert_eq!(predict(&sketch.graph, &Options::new(), &inputs)?.as_slice::<f32>()?, [0.0]);
    assert_eq!(predict(&wide, &Options::new(), &inputs)?.as_slice::<f32>()?, [0.25]);

    wide.optimize()?;
    let packed: Graph<Cpu> = converted(&wide)?;
    assert_eq!(packed.precision(), PrecisionKind::Fp64);
    assert_eq!(predict(&packed, &Options::new(), &inputs)?.as_slice::<f32>()?, [0.25]);
    Ok(())
}

#[test]
fn fp64_carries_a_loops_state_in_f64() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, count) = (sketch.input(F32, &[]), sketch.constant(Array::scalar(64_i64)));
    let body = sketch.subgraph(|sketch| {
        let [_, goes_on, state] =
            [anakin::DataType::I64, anakin::DataType::Bool, F32].map(|dtype| sketch.input(dtype, &[]));
        let step = sketch.number(0.5);
        for (operator, inputs) in [("Identity", &[&goes_on[..]][..]), ("Add", &[&state, &step])] {
            let next = sketch.op(operator, inputs);
            sketch.output(&next);
        }
    });
    let last = sketch.op_with("Loop", &[&count, "", &x], &[("body", body)]);
    sketch.output(&last);
    let found = predict(&converted::<Cpu, Fp64>(&sketch.graph)?, &Options::new(), &[Array::scalar(1e8_f32)])?;
    assert_eq!(found, Array::scalar(100_000_032_f32));
    Ok(())
}

#[test]
fn halves_are_rounded_only_by_casts_and_as_outputs() -> Result<()> {
    let mut sketch = Sketch::default();
    let x = sketch.input(F32, &[None]);
    let half = sketch.op_with("Cast", &[&x], &[("to", 10_i64.into())]);
    let square = sketch.op("Mul", &[&half, &half]);
    let root = sketch.op("Sqrt", &[&square]);
    let back = sketch.op_with("Cast", &[&root], &[("to", 1_i64.into())]);
    sketch.output(&back);
    let values = [1000.3_f32, 1e-7, 3e-5, 2049.0, 2051.0, 65519.0, 65520.0, 0.0];
    let expected = Array::vector(values.map(|value| f16::from_f32(value).to_f32()).to_vec());
    assert_eq!(predict(&sketch.graph, &Options::new(), &[Array::vector(values.to_vec())])?, expected);

    sketch.output(&root);
    let mut net = anakin::Net::new(&sketch.graph)?;
    assert_eq!(crate::sketch::run(&mut net, &[Array::vector(values.to_vec())])?[1].dtype(), F16);
    Ok(())
}
