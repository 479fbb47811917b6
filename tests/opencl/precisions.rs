//! Nets of the other precisions on a device.

use anakin::{
    Auto, Cpu, DataType, Datum, Device, ErrorKind, Fp16, Fp64, Graph, Int4, Int8, Net, OpenCl, Options, Precision,
    Result, Target,
};

use crate::sketch::{Sketch, assert_refused, noise};

/// A product that is large enough for every precision to narrow it.
fn layer<T: Target, P: Precision>() -> Result<Graph<T, P>> {
    let mut sketch = Sketch::default();
    let (x, weights) = (sketch.input(DataType::F32, &[None, Some(128)]), sketch.weights(&[128, 72]));
    let product = sketch.op("MatMul", &[&x, &weights]);
    sketch.output(&product);
    let (file, mut graph) = (tempfile::NamedTempFile::new()?.into_temp_path(), Graph::new());
    sketch.graph.save(&file)?;
    graph.load_bytes(&std::fs::read(&file)?).map(|()| graph)
}

/// The results for one row and for many, which take different tiles.
fn answers<T: Target, P: Precision>() -> Result<Vec<f32>> {
    let (mut net, mut answers) = (Net::<T, P>::new(&layer()?)?, Vec::new());
    for rows in [1, 20] {
        let input = Datum::from(noise(0, &[rows, 128]));
        answers.extend(net.run(&[("input_0", (&input).into())])?.get::<f32>("output_0")?.to_vec()?);
    }
    Ok(answers)
}

/// Both sides round the weights alike, so they differ by far less than the precision loses.
fn assert_as_on_cpu<P: Precision>(tolerance: f32) -> Result<()> {
    let (found, expected) = (answers::<OpenCl, P>()?, answers::<Cpu, P>()?);
    let largest = expected.iter().fold(0.0, |largest, answer| answer.abs().max(largest));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance * largest, "{found} is not {expected}");
    }
    Ok(())
}

#[test]
fn fp16_gives_nearly_the_answers_of_the_cpu() -> Result<()> {
    assert_as_on_cpu::<Fp16>(2e-3)
}

#[test]
fn int8_gives_the_answers_of_the_cpu() -> Result<()> {
    assert_as_on_cpu::<Int8>(1e-5)
}

#[test]
fn int4_gives_the_answers_of_the_cpu() -> Result<()> {
    assert_as_on_cpu::<Int4>(1e-5)
}

#[test]
fn fp64_refuses_a_device() -> Result<()> {
    let net = Net::<Auto, Fp64>::with_options(&layer()?, &Options::new().device(Device::first()?));
    assert_refused(net, ErrorKind::Unsupported, "the precision fp64 runs on CPUs only");
    Ok(())
}
