//! A net that has met its input sizes allocates nothing, on any of its threads.

mod sketch;

use std::alloc::System;

use anakin::{Any, Array, Cpu, DataType, Graph, Net, Options, Result, Tensor};
use sketch::{CLASSIFIER, Sketch, in_block, noise};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const WIDTH: usize = 64;

fn rows(sketch: &mut Sketch) -> String {
    sketch.input(DataType::F32, &[None, Some(WIDTH)])
}

fn dense(sketch: &mut Sketch, x: &str) -> String {
    let (weights, bias) = (sketch.weights(&[WIDTH, WIDTH]), sketch.weights(&[WIDTH]));
    sketch.op("Gemm", &[x, &weights, &bias])
}

fn transformer_block() -> Graph<Cpu> {
    let mut sketch = Sketch::default();
    let (x, heads, joined) = (rows(&mut sketch), sketch.ints(&[0, 4, -1]), sketch.ints(&[0, -1]));
    let [query, keys, values] = [[1, 0, 2], [1, 2, 0], [1, 0, 2]].map(|order| {
        let projected = dense(&mut sketch, &x);
        let split = sketch.op("Reshape", &[&projected, &heads]);
        sketch.op_with("Transpose", &[&split], &[("perm", order.to_vec().into())])
    });
    let scores = sketch.op("MatMul", &[&query, &keys]);
    let weights = sketch.op("Softmax", &[&scores]);
    let mixed = sketch.op("MatMul", &[&weights, &values]);
    let mixed = sketch.op_with("Transpose", &[&mixed], &[("perm", vec![1_i64, 0, 2].into())]);
    let mixed = sketch.op("Reshape", &[&mixed, &joined]);
    let (sum, scale) = (sketch.op("Add", &[&mixed, &x]), sketch.weights(&[WIDTH]));
    let normed = sketch.op("LayerNormalization", &[&sum, &scale]);
    let hidden = dense(&mut sketch, &normed);
    let y = sketch.op("Gelu", &[&hidden]);
    sketch.output(&y);
    sketch.graph
}

/// A loop that stacks its results, and whose iterations take the two branches of an `If`.
fn branches_in_a_loop() -> Graph<Cpu> {
    let mut sketch = Sketch::default();
    let (x, count) = (rows(&mut sketch), sketch.constant(Array::scalar(3_i64)));
    let body = sketch.subgraph(|body| {
        let (iteration, goes_on, state) = (body.input(DataType::I64, &[]), body.input(DataType::Bool, &[]), rows(body));
        let is_later = body.op_with("Cast", &[&iteration], &[("to", 9.into())]);
        let branches = [("then_branch", &state), ("else_branch", &x)].map(|(name, source)| {
            let branch = body.subgraph(|branch| {
                let y = dense(branch, source);
                branch.output(&y);
            });
            (name, branch)
        });
        let next = body.op_with("If", &[&is_later], &branches);
        [goes_on, body.op("Relu", &[&next]), next].iter().for_each(|name| body.output(name));
    });
    sketch.graph.add_op("Loop", &[&count, "", &x], &["last", "all"], &[("body", body)]).unwrap();
    ["last", "all"].iter().for_each(|name| sketch.output(name));
    sketch.graph
}

/// The allocations in ten rounds through `shapes`, after the net has met them.
fn allocations(graph: &Graph<Cpu>, threads: usize, shapes: &[&[usize]]) -> Result<usize> {
    let mut net: Net<Cpu> = Net::with_options(graph, &Options::new().threads(threads))?;
    let tensor = |&shape: &&[usize]| Tensor::<Cpu, f32, Any>::from_vec(shape, noise(0, shape).as_slice()?.to_vec());
    let inputs = shapes.iter().map(tensor).collect::<Result<Vec<_>>>()?;
    let mut round = || {
        inputs.iter().try_for_each(|input| {
            net.get_in::<f32>("input_0")?.copy_from(input)?;
            net.prediction()?;
            net.get_out::<f32>("output_0")?.data()?;
            net.run(&[("input_0", input.into())])?.get::<f32>("output_0")?.data().map(drop)
        })
    };
    round()?;
    // A helper thread allocates while it starts or ends, which nobody waits for. A prediction would in every try.
    let mut fewest = usize::MAX;
    for _ in 0..5 {
        let region = Region::new(ALLOCATOR);
        (0..10).try_for_each(|_| round())?;
        fewest = fewest.min(region.change().allocations + region.change().reallocations);
    }
    Ok(fewest)
}

/// A recurrent cell, whose state passes through an `If`.
fn cell() -> Result<Graph<Cpu>> {
    let mut sketch = Sketch::default();
    let [x, state] = [(); 2].map(|()| sketch.input(DataType::F32, &[Some(1), Some(WIDTH)]));
    let (sum, most) = (sketch.op("Add", &[&x, &state]), sketch.op("ReduceMax", &[&x]));
    let is_loud = sketch.op_with("Cast", &[&most], &[("to", 9.into())]);
    let branches = ["then_branch", "else_branch"].map(|name| {
        let branch = sketch.subgraph(|branch| {
            let y = dense(branch, &sum);
            let y = branch.op("Tanh", &[&y]);
            branch.output(&y);
        });
        (name, branch)
    });
    let next = sketch.op_with("If", &[&is_loud], &branches);
    sketch.output(&next);
    sketch.graph.tie(&next, &state).map(|()| sketch.graph)
}

/// The allocations from the very first prediction on, of inputs that are filled with each of `values` in turn.
fn first_allocations(net: &mut Net<Cpu>, shape: &[usize], values: [f32; 3]) -> Result<usize> {
    let region = Region::new(ALLOCATOR);
    for value in values {
        let input = net.get_in::<f32>("input_0")?;
        input.reshape(shape)?;
        input.mutable_data()?.fill(value);
        net.prediction()?;
        net.get_out::<f32>("output_0")?.data()?;
    }
    net.reset_state(1)?;
    Ok(region.change().allocations + region.change().reallocations)
}

fn nets_that_are_set_up_allocate_nothing() -> Result<()> {
    let mut prepared = Net::with_options(&cell()?, &Options::new().threads(1))?;
    prepared.get_in::<f32>("input_0")?.re_alloc([1, WIDTH])?;
    prepared.get_in::<f32>("input_0")?.mutable_data()?.fill(1.0);
    // The clone shares the state until `prepare` parts them.
    let _clone = prepared.clone();
    prepared.get_in::<f32>("input_0")?.mutable_data()?;
    prepared.prepare()?;
    assert_eq!(first_allocations(&mut prepared, &[1, WIDTH], [1.0, 2.0, 3.0])?, 0);
    for (graph, largest) in
        [(cell()?, [1, WIDTH]), (transformer_block(), [70, WIDTH]), (branches_in_a_loop(), [9, WIDTH])]
    {
        let mut net = in_block(&graph, 1, &[("input_0", &largest)])?;
        let _clone = net.clone();
        assert_eq!(first_allocations(&mut net, &largest, [1.0, 0.0, 1.0])?, 0, "{largest:?}");
        net.get_in::<f32>("input_0")?.reshape([1, WIDTH])?;
        net.prepare()?;
        assert_eq!(first_allocations(&mut net, &[1, WIDTH], [1.0; 3])?, 0, "within {largest:?}");
    }
    Ok(())
}

/// The count covers the whole process, so this is the program's only test.
#[test]
fn repeated_predictions_allocate_nothing() -> Result<()> {
    // These come before any helper thread is started.
    nets_that_are_set_up_allocate_nothing()?;
    let mut classifier = Graph::new();
    classifier.load(CLASSIFIER)?;
    let cases: [(_, _, [&[usize]; 2]); 3] = [
        ("the classifier", classifier, [&[1, 1, 28, 28], &[3, 1, 28, 28]]),
        ("a transformer block", transformer_block(), [&[70, WIDTH], &[5, WIDTH]]),
        ("branches in a loop", branches_in_a_loop(), [&[2, WIDTH], &[90, WIDTH]]),
    ];
    for (name, graph, shapes) in cases {
        for threads in [1, 2] {
            for shapes in [&shapes[..1], &shapes] {
                assert_eq!(allocations(&graph, threads, shapes)?, 0, "{name} on {threads} threads with {shapes:?}");
            }
        }
    }
    Ok(())
}
