//! Times each stage from a file to the first answer, on graphs of very many nodes.
//!
//! ```sh
//! cargo bench --bench large_graphs
//! ```

use std::time::Instant;

use anakin::{Array, Cpu, DataType, Datum, Graph, Net, Result};

const WIDTH: usize = 4;
/// Recursion over the nodes would overflow a stack of this size.
const STACK_BYTES: usize = 1 << 20;

/// Layers of two nodes: each on the one before it, or all on the input and then joined.
fn layers(nodes: usize, is_chain: bool) -> Result<Graph<Cpu>> {
    let (mut graph, mut names) = (Graph::new(), vec!["x".to_owned()]);
    graph.add_input("x", DataType::F32, &[None, Some(WIDTH)])?;
    for layer in 0..nodes / 2 {
        let [weights, sums, result] = ["weights", "sums", "result"].map(|role| format!("{role}_{layer}"));
        let (operator, shape): (_, &[_]) = if layer % 4 == 0 { ("MatMul", &[WIDTH; 2]) } else { ("Add", &[WIDTH]) };
        let values = std::iter::repeat(0.5 + layer as f64 / nodes as f64);
        graph.add_constant(&weights, Datum::from(Array::from_numbers(DataType::F32, shape, values)?))?;
        graph.add_op(operator, &[&names[if is_chain { layer } else { 0 }], &weights], &[&sums], &[])?;
        graph.add_op("Sigmoid", &[&sums], &[&result], &[])?;
        names.push(result);
    }
    let ends: Vec<_> = names[if is_chain { nodes / 2 } else { 1 }..].iter().map(String::as_str).collect();
    graph.add_op("Concat", &ends, &["y"], &[("axis", 1.into())])?;
    graph.register_output("y").map(|()| graph)
}

/// Prints the milliseconds that `stage` takes.
fn timed<T>(stage: impl FnOnce() -> T) -> T {
    let (start, result) = (Instant::now(), stage());
    print!("{:>10.1}", start.elapsed().as_secs_f64() * 1e3);
    result
}

fn measure() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?.into_temp_path();
    println!("graph    nodes      load  optimize  Net::new first run  (ms)");
    for (name, is_chain) in [("chain", true), ("wide", false)] {
        for nodes in [10_000, 100_000, 200_000] {
            layers(nodes, is_chain)?.save(&file)?;
            print!("{name:<6}{nodes:>8}");
            let mut graph = Graph::<Cpu>::new();
            timed(|| graph.load(&file))?;
            timed(|| graph.optimize())?;
            let mut net: Net<Cpu> = timed(|| Net::new(&graph))?;
            timed(|| net.run(&[("x", ([1, WIDTH], &[0.5_f32; WIDTH]).into())]))?;
            println!();
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(measure)?;
    thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
}
