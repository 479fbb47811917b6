//! Nets in a block of the caller's memory.

mod sketch;

use anakin::{Array, Cpu, DataType, ErrorKind, Graph, Net, Options, Result};
use sketch::{CLASSIFIER, Sketch, assert_refused, in_block, noise, run};

fn convolutions(sizes: &[Option<usize>]) -> Graph<Cpu> {
    let mut sketch = Sketch::default();
    let mut x = sketch.input(DataType::F32, sizes);
    for (shape, groups) in [([32, 3, 3, 3], 1), ([32, 1, 3, 3], 32), ([24, 32, 3, 3], 1), ([8, 24, 1, 1], 1)] {
        let (weights, pad) = (sketch.weights(&shape), shape[2] as i64 / 2);
        let y = sketch.op_with("Conv", &[&x, &weights], &[("group", groups.into()), ("pads", vec![pad; 4].into())]);
        x = sketch.op("Tanh", &[&y]);
    }
    sketch.output(&x);
    sketch.graph
}

fn recurrent() -> Graph<Cpu> {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[None, None, Some(6)]);
    let (weights, recurrence) = (sketch.weights(&[1, 12, 6]), sketch.weights(&[1, 12, 4]));
    let y = sketch.op_with("GRU", &[&x, &weights, &recurrence], &[("hidden_size", 4.into())]);
    sketch.output(&y);
    sketch.graph
}

fn attention() -> Graph<Cpu> {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[None, Some(12), None, Some(32)]);
    let y = sketch.op("Attention", &[&x, &x, &x]);
    sketch.output(&y);
    sketch.graph
}

#[test]
fn an_empty_batch_and_one_that_is_broadcast_run_in_a_block() -> Result<()> {
    let mut sketch =
        Sketch { graph: convolutions(&[None, Some(3), Some(60), Some(60)]), listing: vec![String::new(); 99] };
    let (images, other) =
        (sketch.graph.outputs().remove(0).name, sketch.input(DataType::F32, &[None, Some(8), Some(60), Some(60)]));
    let pooled = sketch.op_with("MaxPool", &[&images], &[("kernel_shape", vec![1_i64, 1].into())]);
    let y = sketch.op("Add", &[&pooled, &other]);
    sketch.graph.cut(&[], &[&y])?;
    let mut net = in_block(&sketch.graph, 2, &[("input_0", &[2, 3, 60, 60]), ("input_1", &[2, 8, 60, 60])])?;
    for [first, second] in [[0, 0], [1, 2]] {
        let found = run(&mut net, &[noise(0, &[first, 3, 60, 60]), noise(1, &[second, 8, 60, 60])])?;
        assert_eq!(found[0].shape(), [second, 8, 60, 60]);
    }
    Ok(())
}

#[test]
fn every_smaller_size_gives_the_answers_of_another_net_from_the_same_memory() -> Result<()> {
    let cases: [(_, &[usize], &[usize]); 4] = [
        (attention(), &[2, 12, 24, 32], &[0, 2]),
        (convolutions(&[None, Some(3), None, None]), &[3, 3, 40, 50], &[0, 2, 3]),
        (convolutions(&[None, Some(3), Some(60), Some(60)]), &[4, 3, 60, 60], &[0]),
        (recurrent(), &[20, 3, 6], &[0, 1]),
    ];
    for (graph, largest, free) in cases {
        let (mut net, mut other) = (in_block(&graph, 2, &[("input_0", largest)])?, Net::new(&graph)?);
        let (memory, mut random, mut shape) = (net.memory(), fastrand::Rng::with_seed(0), largest.to_vec());
        for seed in 0..25 {
            let inputs = [noise(seed, &shape)];
            let (found, expected) = (run(&mut net, &inputs)?.remove(0), run(&mut other, &inputs)?.remove(0));
            let is_near = found.numbers().zip(expected.numbers()).all(|(a, b)| (a.float() - b.float()).abs() < 1e-3);
            assert!(found.shape() == expected.shape() && is_near, "{shape:?}");
            assert_eq!(net.memory(), memory, "{shape:?}");
            free.iter().for_each(|&axis| shape[axis] = random.usize(1..=largest[axis]));
        }
    }
    Ok(())
}

#[test]
fn the_block_holds_the_outputs_and_must_be_large_enough() -> Result<()> {
    let (mut graph, options) = (Graph::<Cpu>::new(), Options::new());
    graph.load(CLASSIFIER)?;
    let largest: [(_, &[usize]); 1] = [("image", &[2, 1, 28, 28])];
    let bytes = Net::<Cpu>::block_bytes(&graph, &options, &largest)?;
    let refused = Net::<Cpu>::in_block(&graph, &options, &largest, vec![0; bytes - 1].leak());
    assert_refused(refused, ErrorKind::Limit, &format!("needs a block of {bytes} bytes"));

    let block = &mut vec![0xFF; bytes + 1].leak()[1..];
    let (range, mut net) = (block.as_ptr_range(), Net::<Cpu>::in_block(&graph, &options, &largest, block)?);
    assert_refused(net.prediction(), ErrorKind::State, "never filled");
    net.get_in::<f32>("image")?.reshape([2, 1, 28, 28])?;
    assert!(range.contains(&net.get_in::<f32>("image")?.mutable_data()?.as_ptr().cast()));
    net.prediction()?;
    assert!(range.contains(&net.get_out::<f32>("logits")?.data()?.as_ptr().cast()));
    assert_refused(run(&mut net, &[noise(0, &[3, 1, 28, 28])]), ErrorKind::Limit, "[2, 1, 28, 28] at most");
    assert_refused(Net::<Cpu>::block_bytes(&graph, &options, &[]), ErrorKind::Shape, "state its largest shape");
    Ok(())
}

#[test]
fn what_has_no_bound_is_refused_by_name() {
    type Build = fn(&mut Sketch, &str, &str) -> String;
    let cases: [(Build, &str); 4] = [
        (|sketch, x, _| sketch.op("NonZero", &[x]), "(NonZero): it allocates"),
        (|sketch, x, n| sketch.op("Expand", &[x, n]), "(Expand): a size depends on the data"),
        (|sketch, x, n| sketch.op("Unsqueeze", &[x, n]), "(Unsqueeze): it is lowered at run time"),
        (
            |sketch, x, _| {
                let body = sketch.subgraph(|body| {
                    let [_, goes_on] = [DataType::I64, DataType::Bool].map(|dtype| body.input(dtype, &[]));
                    [goes_on, body.op("Neg", &[x])].iter().for_each(|name| body.output(name));
                });
                let goes_on = sketch.constant(Array::scalar(true));
                sketch.op_with("Loop", &["", &goes_on], &[("body", body)])
            },
            "(Loop): it stacks results",
        ),
    ];
    for (build, words) in cases {
        let mut sketch = Sketch::default();
        let (x, n) = (sketch.input(DataType::F32, &[Some(1)]), sketch.input(DataType::I64, &[Some(1)]));
        let y = build(&mut sketch, &x, &n);
        sketch.output(&y);
        assert_refused(in_block(&sketch.graph, 1, &[]), ErrorKind::Unsupported, words);
    }
}
