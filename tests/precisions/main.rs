//! Quantized models, and float ones at other precisions.

mod floats;
mod narrowed;
mod quantized;
#[path = "../sketch/mod.rs"]
mod sketch;

use anakin::{Array, Cpu, Graph, Net, Options, Precision, Result};

/// The first output.
fn predict(graph: &Graph<Cpu, impl Precision>, options: &Options, inputs: &[Array]) -> Result<Array> {
    let mut net: Net<Cpu, _> = Net::with_options(graph, options)?;
    Ok(sketch::run_any(&mut net, inputs)?.remove(0))
}

/// The relative L2 error.
fn distance(found: &Array, expected: &Array) -> f64 {
    assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
    let error: f64 = found.numbers().zip(expected.numbers()).map(|(a, b)| (a.float() - b.float()).powi(2)).sum();
    f64::sqrt(error / expected.numbers().map(|number| number.float().powi(2)).sum::<f64>())
}

/// The bytes of the optimized graph's file.
fn packed_size<P: Precision>(graph: &mut Graph<Cpu, P>) -> Result<u64> {
    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    graph.optimize()?;
    graph.save(&file)?;
    Ok(std::fs::metadata(&file)?.len())
}
