//! Times a small transformer's predictions at lengths that its net has met, and at lengths that it must bind first.
//!
//! ```sh
//! cargo bench --bench binding
//! ```

#[path = "../tests/sketch/mod.rs"]
mod sketch;

use anakin::{Array, Cpu, DataType, Graph, Net, Options, Result};
use criterion::{BatchSize, BenchmarkId, Criterion};
use sketch::{Sketch, noise};

const LAYERS: usize = 6;
const HEADS: usize = 4;
/// Narrow layers cost as much to bind as wide ones, and keep the arithmetic from hiding it.
const WIDTH: usize = 64;

fn linear(sketch: &mut Sketch, x: &str, inputs: usize, outputs: usize) -> String {
    let (weights, bias) = (sketch.weights(&[inputs, outputs]), sketch.weights(&[outputs]));
    let product = sketch.op("MatMul", &[x, &weights]);
    sketch.op("Add", &[&product, &bias])
}

fn add_and_norm(sketch: &mut Sketch, x: &str, update: &str) -> String {
    let (sum, scale, bias) = (sketch.op("Add", &[x, update]), sketch.weights(&[WIDTH]), sketch.weights(&[WIDTH]));
    sketch.op("LayerNormalization", &[&sum, &scale, &bias])
}

fn self_attention(sketch: &mut Sketch, x: &str) -> String {
    let (split, joined) =
        (sketch.ints(&[0, 0, HEADS as i64, (WIDTH / HEADS) as i64]), sketch.ints(&[0, 0, WIDTH as i64]));
    let [query, keys, values] = [[0_i64, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
        let projected = linear(sketch, x, WIDTH, WIDTH);
        let heads = sketch.op("Reshape", &[&projected, &split]);
        sketch.op_with("Transpose", &[&heads], &[("perm", order.to_vec().into())])
    });
    // Weights of up to 1 need this much, or the softmax would give subnormal numbers, which are slow.
    let (scores, scale) = (sketch.op("MatMul", &[&query, &keys]), sketch.number(1.0 / WIDTH as f32));
    let scaled = sketch.op("Mul", &[&scores, &scale]);
    let weights = sketch.op("Softmax", &[&scaled]);
    let heads = sketch.op("MatMul", &[&weights, &values]);
    let tokens = sketch.op_with("Transpose", &[&heads], &[("perm", vec![0_i64, 2, 1, 3].into())]);
    let attended = sketch.op("Reshape", &[&tokens, &joined]);
    linear(sketch, &attended, WIDTH, WIDTH)
}

fn layer(sketch: &mut Sketch, x: &str) -> String {
    let attended = self_attention(sketch, x);
    let x = add_and_norm(sketch, x, &attended);
    let wide = linear(sketch, &x, WIDTH, 4 * WIDTH);
    let activated = sketch.op("Gelu", &[&wide]);
    let narrow = linear(sketch, &activated, 4 * WIDTH, WIDTH);
    add_and_norm(sketch, &x, &narrow)
}

/// An optimized encoder of `[1, length, WIDTH]`, and the name of its input.
fn encoder() -> Result<(Graph<Cpu>, String)> {
    let mut sketch = Sketch::default();
    let input = sketch.input(DataType::F32, &[Some(1), None, Some(WIDTH)]);
    let output = (0..LAYERS).fold(input.clone(), |x, _| layer(&mut sketch, &x));
    sketch.output(&output);
    sketch.graph.optimize()?;
    Ok((sketch.graph, input))
}

fn main() -> Result<()> {
    let (graph, input) = encoder()?;
    let predict = |net: &mut Net<Cpu>, tokens: &Array| {
        let shape: [usize; 3] = tokens.shape().try_into().unwrap();
        net.run(&[(&input, (shape, tokens.as_slice::<f32>().unwrap()).into())]).unwrap();
    };
    let net_that_met = |tokens: &Array| {
        let mut net = Net::with_options(&graph, &Options::new().threads(1)).unwrap();
        predict(&mut net, tokens);
        net
    };
    let mut criterion = Criterion::default().configure_from_args();
    for length in [4, 64] {
        let [tokens, longer] = [length, length + 1].map(|length| noise(0, &[1, length, WIDTH]));
        // Each timed prediction is the second of a new net, so that the two differ only in the length of the first.
        for (name, first) in [("met_length", &tokens), ("new_length", &longer)] {
            criterion.benchmark_group("prediction").bench_function(BenchmarkId::new(name, length), |bencher| {
                bencher.iter_batched_ref(|| net_that_met(first), |net| predict(net, &tokens), BatchSize::PerIteration);
            });
        }
    }
    criterion.final_summary();
    Ok(())
}
