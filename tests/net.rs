//! Feeding a `Net`, running it and reading its results.

mod sketch;

use anakin::ndarray::array;
use anakin::{
    Array, Cpu, DataType, Error, ErrorKind, Fp32, Graph, HW, Input, Net, Options, Region, Result, SyncRun, Tensor,
};
use sketch::{CLASSIFIER, Sketch, assert_refused, noise, run};

/// `sum = a + b` and `scaled = a * factor`, for rows of two.
fn arithmetic() -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    ["a", "b"].iter().try_for_each(|name| graph.add_input(name, DataType::F32, &[None, Some(2)]))?;
    graph.add_constant("factor", ([1], &[10.0_f32]))?;
    graph.add_op("Add", &["a", "b"], &["sum"], &[])?;
    graph.add_op("Mul", &["a", "factor"], &["scaled"], &[])?;
    ["sum", "scaled"].iter().try_for_each(|name| graph.register_output(name)).map(|()| graph)
}

fn rows(values: &[f32]) -> Input<'_> {
    ([values.len() / 2, 2], values).into()
}

/// A net with `a = [1, 2]` and `b = [3, 4]`.
fn filled() -> Result<Net<Cpu>> {
    let mut net = Net::new(&arithmetic()?)?;
    for (name, values) in [("a", [1.0, 2.0]), ("input_1", [3.0, 4.0])] {
        let input = net.get_in::<f32>(name)?;
        input.reshape([1, 2])?;
        input.mutable_data()?.copy_from_slice(&values);
    }
    Ok(net)
}

#[test]
fn inputs_stay_set_and_those_of_a_call_do_not() -> Result<()> {
    let mut net = filled()?;
    assert_eq!(net.run(&[("a", rows(&[0.0, 0.0, 1.0, 1.0]))])?.get::<f32>("sum")?.data()?, [3.0, 4.0, 4.0, 5.0]);
    net.prediction()?;
    let (sum, scaled) = (net.get_out::<f32>("sum")?, net.get_out::<f32>("output_1")?);
    assert_eq!((sum.data()?, scaled.data()?), (&[4.0, 6.0][..], &[10.0, 20.0][..]));
    assert!(sum.shape() == [1, 2] && sum.valid_shape() == [1, 2], "spare room is hidden");
    Ok(())
}

#[test]
fn owned_outputs_outlive_the_inputs_and_later_runs() -> Result<()> {
    let mut net = filled()?;
    let first = net.run(&[("a", array![[1.0_f32], [0.0]].t().into())])?.into_owned();
    let second = net.run(&[])?.take::<f32>("sum")?;
    net.run(&[("a", rows(&[9.0, 9.0]))])?;
    drop(net);
    assert_eq!((first.get::<f32>("sum")?.data()?, second.data()?), (&[4.0, 4.0][..], &[4.0, 6.0][..]));
    Ok(())
}

#[test]
fn bad_inputs_are_named_and_leave_the_net_usable() -> Result<()> {
    let mut net = filled()?;
    let cases: [(&[(&str, Input)], _, _); 7] = [
        (&[("c", rows(&[]))], ErrorKind::Name, "no input \"c\"; its inputs are [\"a\", \"b\"]"),
        (&[("factor", rows(&[]))], ErrorKind::Name, "is a constant of the model; to feed it, call Graph::make_input"),
        (&[("a", rows(&[])), ("input_0", rows(&[]))], ErrorKind::Name, "given twice"),
        (&[("a", ([2], &[0.0_f32; 2]).into())], ErrorKind::Shape, "has shape [2], but the model takes [?, 2]"),
        (&[("a", ([1, 2], &[0_i64; 2]).into())], ErrorKind::Type, "holds i64, but the model takes f32"),
        (&[("a", ([1, 2], &[0.0_f32; 3]).into())], ErrorKind::Shape, "input \"a\""),
        (&[("a", rows(&[0.0; 4])), ("b", rows(&[0.0; 6]))], ErrorKind::Shape, "node \"sum\""),
    ];
    for (inputs, kind, words) in cases {
        assert_refused(net.run(inputs), kind, words);
        assert_refused(net.get_out::<f32>("sum"), ErrorKind::State, "after a prediction");
        assert_eq!(net.run(&[])?.get::<f32>("sum")?.data()?, [4.0, 6.0]);
    }
    assert_refused(net.get_in::<u8>("a"), ErrorKind::Type, "takes f32");
    assert_refused(net.get_out::<u8>("sum"), ErrorKind::Type, "holds f32");
    assert_refused(net.get_out::<f32>("total"), ErrorKind::Name, "[\"sum\", \"scaled\"]");
    Ok(())
}

#[test]
fn an_input_that_was_never_filled_is_an_error() -> Result<()> {
    let mut net: Net<Cpu, Fp32, SyncRun> = Net::new(&arithmetic()?)?;
    assert_refused(net.run(&[("a", rows(&[1.0, 2.0]))]), ErrorKind::State, "\"b\" was never filled");
    net.get_in::<f32>("a")?;
    assert_refused(net.prediction(), ErrorKind::State, "\"a\" was never filled");
    Ok(())
}

#[test]
fn a_clone_has_its_own_inputs() -> Result<()> {
    let mut net = filled()?;
    let mut clone = net.clone();
    clone.get_in::<f32>("a")?.mutable_data()?.fill(0.0);
    assert_eq!(clone.run(&[])?.get::<f32>("sum")?.data()?, [3.0, 4.0]);
    assert_eq!(net.run(&[])?.get::<f32>("sum")?.data()?, [4.0, 6.0]);
    Ok(())
}

#[test]
fn clones_give_the_same_bits_on_other_threads_for_more_sizes_than_they_remember() -> Result<()> {
    fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<Error>();

    let mut graph = Graph::new();
    graph.load(CLASSIFIER)?;
    let net = Net::with_options(&graph, &Options::new().threads(2))?;
    let answers =
        |mut net| (0..20).chain([1]).map(move |batch| run(&mut net, &[noise(0, &[batch, 1, 28, 28])]).unwrap());
    let threads = [net.clone(), net.clone()].map(|net| std::thread::spawn(move || answers(net).collect::<Vec<_>>()));
    let expected: Vec<_> = answers(net).collect();
    assert_eq!(expected[1], expected[20]);
    threads.into_iter().for_each(|thread| assert!(thread.join().unwrap() == expected));
    Ok(())
}

#[test]
fn the_memory_cap_refuses_weights_and_sizes() -> Result<()> {
    let mut graph = Graph::new();
    graph.load(CLASSIFIER)?;
    let capped = |bytes| Net::with_options(&graph, &Options::new().threads(1).memory_cap(bytes));
    assert_refused(capped(1000), ErrorKind::Limit, "memory cap is 1000");
    let mut net = capped(4 << 20)?;
    assert_refused(run(&mut net, &[noise(0, &[500, 1, 28, 28])]), ErrorKind::Limit, "memory cap");
    run(&mut net, &[noise(0, &[1, 1, 28, 28])]).map(drop)
}

#[test]
fn an_input_is_read_only_from_a_contiguous_region() -> Result<()> {
    let mut net = filled()?;
    net.get_in::<f32>("a")?
        .copy_from(&Tensor::<Cpu, f32, HW>::from_vec([2, 3], vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0])?)?;
    net.get_in::<f32>("a")?.set_shape(Region { shape: vec![2, 3], valid_shape: vec![2, 2], offset: vec![0, 0] })?;
    assert_eq!(net.prediction().map_err(|error| error.kind()), Err(ErrorKind::Shape));
    net.get_in::<f32>("a")?.set_shape(Region { shape: vec![2, 3], valid_shape: vec![1, 2], offset: vec![1, 1] })?;
    net.prediction()?;
    assert_eq!(net.get_out::<f32>("sum")?.to_vec()?, [8.0, 10.0]);
    Ok(())
}

#[test]
fn a_taken_output_is_the_nets_own_memory_of_its_own_type() -> Result<()> {
    let mut net = filled()?;
    let outputs = net.run(&[])?;
    assert_eq!(outputs.take::<f32>("sum")?.data()?.as_ptr(), outputs.get::<f32>("sum")?.data()?.as_ptr());
    assert_eq!(outputs.take::<i32>("sum").map(drop).map_err(|error| error.kind()), Err(ErrorKind::Type));
    Ok(())
}

#[test]
fn a_size_that_cannot_be_allocated_leaves_the_net_working() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, shape) = (sketch.input(DataType::F32, &[]), sketch.input(DataType::I64, &[Some(1)]));
    let many = sketch.op("Expand", &[&x, &shape]);
    let softened = sketch.op("Softmax", &[&many]);
    let y = sketch.op("ReduceMax", &[&softened]);
    sketch.output(&y);
    let mut net = Net::new(&sketch.graph)?;
    let mut largest = |size: i64| sketch::run(&mut net, &[Array::scalar(1.0_f32), Array::vector(vec![size])]);
    let before = largest(4)?;
    assert_refused(largest(1 << 50), ErrorKind::Limit, "cannot allocate");
    assert_eq!(largest(4)?, before);
    Ok(())
}

#[test]
fn trimming_does_not_start_random_numbers_again() -> Result<()> {
    let mut sketch = Sketch::default();
    let y = sketch.op_with("RandomUniform", &[], &[("shape", vec![4_i64].into()), ("seed", 1.0_f32.into())]);
    sketch.output(&y);
    let mut net = Net::new(&sketch.graph)?;
    let first = sketch::run(&mut net, &[])?;
    net.trim();
    assert_ne!(sketch::run(&mut net, &[])?, first);
    Ok(())
}
