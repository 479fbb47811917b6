//! Builds a network in code, with no model file: two layers that compute exclusive or.
//!
//! ```sh
//! cargo run --example build_graph
//! ```

use anakin::ndarray::array;
use anakin::{Cpu, DataType, Graph, Net, Result};

fn main() -> Result<()> {
    let mut graph = Graph::<Cpu>::new();
    graph.add_input("bits", DataType::F32, &[None, Some(2)])?;
    graph.add_constant("first", &array![[1.0_f32, 1.0], [1.0, 1.0]])?;
    graph.add_constant("bias", &array![0.0_f32, -1.0])?;
    graph.add_constant("second", &array![[1.0_f32, -2.0]])?;
    graph.add_op("Gemm", &["bits", "first", "bias"], &["sums"], &[])?;
    graph.add_op("Relu", &["sums"], &["hidden"], &[])?;
    graph.add_op("Gemm", &["hidden", "second"], &["xor"], &[("transB", 1.into())])?;
    graph.register_output("xor")?;

    let mut net: Net<Cpu> = Net::new(&graph)?;
    let bits = array![[0.0_f32, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
    println!("{}", net.run(&[("bits", (&bits).into())])?.get::<f32>("xor")?);
    Ok(())
}
