//! Nets on a device, under both run types.

use std::cell::Cell;

use anakin::{
    Any, Array, AsyncRun, Auto, Cpu, DataType, Device, ErrorKind, Fp32, Graph, Net, OpenCl, Options, Result, RunType,
    SyncRun, Tensor,
};

use crate::sketch::{self, CLASSIFIER, Sketch, assert_refused, noise, retargeted};

macro_rules! under_both_run_types {
    ($($test:ident),+) => {$(
        mod $test {
            #[test]
            fn waiting() -> anakin::Result<()> {
                super::$test::<anakin::SyncRun>()
            }

            #[test]
            fn queued() -> anakin::Result<()> {
                super::$test::<anakin::AsyncRun>()
            }
        }
    )+};
}

under_both_run_types!(
    new_sizes_give_the_answers_of_the_cpu,
    branches_share_the_arena_safely,
    host_functions_and_loops_mix_with_kernels,
    a_bad_index_is_an_error_and_the_net_goes_on,
    one_net_feeds_another_on_the_device,
    clones_run_on_their_own_threads
);

fn net<R: RunType>(graph: &Graph<Cpu>) -> Result<Net<OpenCl, Fp32, R>> {
    Net::new(&retargeted(graph)?)
}

#[track_caller]
fn assert_as_on_cpu(graph: &Graph<Cpu>, inputs: &[Array], found: &[Array]) {
    for (found, expected) in found.iter().zip(sketch::run(&mut Net::<Cpu>::new(graph).unwrap(), inputs).unwrap()) {
        let is_close = found
            .numbers()
            .zip(expected.numbers())
            .all(|(a, b)| (a.float() - b.float()).abs() <= 1e-4 * b.float().abs().max(1.0));
        assert!(is_close && found.shape() == expected.shape(), "{found:?} is not {expected:?}");
    }
}

fn classifier() -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    graph.load(CLASSIFIER).map(|()| graph)
}

/// Counts the programs that this thread compiles.
struct Compilations;

thread_local!(static COMPILED: Cell<usize> = const { Cell::new(0) });

impl log::Log for Compilations {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        COMPILED.set(COMPILED.get() + usize::from(record.args().to_string().starts_with("compiling")));
    }

    fn flush(&self) {}
}

/// A device that has built nothing yet, and builds on this thread.
fn counting_compilations() -> Result<Options> {
    // Another test may have set it.
    _ = log::set_logger(&Compilations);
    log::set_max_level(log::LevelFilter::Debug);
    Ok(Options::new().threads(1).device(saber::opencl::open_with(0, &Default::default())?))
}

#[test]
fn new_scales_compile_nothing() -> Result<()> {
    let options = counting_compilations()?;
    for (scale, zero, compiles) in [(0.3, 7_u8, true), (0.07, 90, false)] {
        let mut sketch = Sketch::default();
        let (x, scale, zero) =
            (sketch.input(DataType::F32, &[None]), sketch.number(scale), sketch.constant(Array::scalar(zero)));
        let codes = sketch.op("QuantizeLinear", &[&x, &scale, &zero]);
        sketch.output(&codes);
        let (mut net, inputs) =
            (Net::<OpenCl>::with_options(&retargeted(&sketch.graph)?, &options)?, [noise(0, &[40])]);
        assert_eq!(COMPILED.take() > 0, compiles);
        assert_as_on_cpu(&sketch.graph, &inputs, &sketch::run_any(&mut net, &inputs)?);
    }
    Ok(())
}

#[test]
fn a_new_size_compiles_nothing() -> Result<()> {
    let options = counting_compilations()?;
    let mut net = Net::<OpenCl>::with_options(&retargeted(&classifier()?)?, &options)?;
    assert!(COMPILED.take() > 0);
    for batch in [1, 2, 33] {
        sketch::run_any(&mut net, &[noise(0, &[batch, 1, 28, 28])])?;
    }
    assert_eq!(COMPILED.get(), 0);
    Ok(())
}

fn new_sizes_give_the_answers_of_the_cpu<R: RunType>() -> Result<()> {
    let graph = classifier()?;
    let mut net = net::<R>(&graph)?;
    for batch in [1, 9, 0, 2, 9] {
        let inputs = [noise(batch as u64, &[batch, 1, 28, 28])];
        assert_as_on_cpu(&graph, &inputs, &sketch::run_any(&mut net, &inputs)?);
    }
    Ok(())
}

/// Branches of very different lengths, so that one queue runs far ahead of another, over several predictions.
fn branches_share_the_arena_safely<R: RunType>() -> Result<()> {
    let (mut sketch, mut random) = (Sketch::default(), fastrand::Rng::with_seed(1));
    let mut values = vec![sketch.input(DataType::F32, &[None, Some(64)])];
    for _ in 0..60 {
        let [a, b] = [(); 2].map(|()| values[random.usize(values.len().saturating_sub(9)..values.len())].clone());
        let joined = sketch.op_with("Concat", &[&a, &b], &[("axis", 1.into())]);
        let weights = sketch.weights(&[128, 64]);
        let product = sketch.op("MatMul", &[&joined, &weights]);
        values.push(sketch.op("Softmax", &[&product]));
    }
    values[52..].iter().for_each(|value| sketch.output(value));
    let mut net = net::<R>(&sketch.graph)?;
    for seed in 0..4 {
        for rows in [700, 3] {
            net.run(&[("input_0", (&anakin::Datum::from(noise(9, &[rows, 64]))).into())])?;
        }
        let inputs = [noise(seed, &[300, 64])];
        assert_as_on_cpu(&sketch.graph, &inputs, &sketch::run_any(&mut net, &inputs)?);
    }
    Ok(())
}

fn host_functions_and_loops_mix_with_kernels<R: RunType>() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, count) = (sketch.input(DataType::F32, &[None]), sketch.constant(Array::scalar(50_i64)));
    let body = sketch.subgraph(|body| {
        let (iteration, _, state) =
            (body.input(DataType::I64, &[]), body.input(DataType::Bool, &[]), body.input(DataType::F32, &[None]));
        let step = body.op_with("Cast", &[&iteration], &[("to", 1.into())]);
        let (next, limit) = (body.op("Add", &[&state, &step]), body.number(40.0));
        let peak = body.op_with("ReduceMax", &[&next], &[("keepdims", 0.into())]);
        [body.op("Less", &[&peak, &limit]), next, state].iter().for_each(|name| body.output(name));
    });
    sketch.graph.add_op("Loop", &[&count, "", &x], &["last", "all"], &[("body", body)])?;
    let positive = sketch.op("Relu", &["all"]);
    let positions = sketch.op("NonZero", &[&positive]);
    let narrow = sketch.op_with("Cast", &["last"], &[("to", 17.into())]);
    let (negated, wide) = (sketch.op("Neg", &[&positions]), sketch.op_with("Cast", &[&narrow], &[("to", 1.into())]));
    ["all", &negated, &wide, &x].iter().for_each(|name| sketch.output(name));
    let mut net = net::<R>(&sketch.graph)?;
    for size in [5, 70, 5] {
        let inputs = [noise(size as u64, &[size])];
        assert_as_on_cpu(&sketch.graph, &inputs, &sketch::run_any(&mut net, &inputs)?);
    }
    Ok(())
}

fn a_bad_index_is_an_error_and_the_net_goes_on<R: RunType>() -> Result<()> {
    let mut sketch = Sketch::default();
    let (table, index) = (sketch.constant(Array::vector(vec![5.0_f32, 6.0])), sketch.input(DataType::I64, &[None]));
    let found = sketch.op("Gather", &[&table, &index]);
    sketch.output(&found);
    let mut net = net::<R>(&sketch.graph)?;
    let mut look_up = |index: i64, reads: bool| {
        let outputs = net.run(&[("input_0", ([1], &[index]).into())])?;
        if reads { outputs.into_owned().get::<f32>("output_0")?.to_vec() } else { Ok(Vec::new()) }
    };
    assert_refused(look_up(2, true), ErrorKind::Value, "the index 2 is out of range for an axis of size 2");
    assert_eq!(look_up(-1, true)?, [6.0]);
    assert_eq!(look_up(9, false).is_err(), R::WAITS);
    assert_eq!(look_up(0, true)?, [5.0]);
    Ok(())
}

fn one_net_feeds_another_on_the_device<R: RunType>() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, one) = (sketch.input(DataType::F32, &[None, None]), sketch.number(1.0));
    let y = sketch.op("Add", &[&x, &one]);
    sketch.output(&y);
    let (mut first, mut second) = (net::<R>(&sketch.graph)?, net::<R>(&sketch.graph)?);
    first.get_in::<f32>("input_0")?.copy_from(&Tensor::<Cpu, f32, Any>::from_vec([2, 2], vec![1.0, 2.0, 3.0, 4.0])?)?;
    first.prediction()?;
    let between = first.get_out::<f32>("output_0")?;
    assert_eq!(between.device(), Some(Device::first()?));
    let column =
        second.run(&[("input_0", between.share_sub_buffer([2, 1], [0, 1])?.into())])?.take::<f32>("output_0")?;
    assert_eq!(second.run(&[("input_0", (&column).into())])?.get::<f32>("output_0")?.to_vec()?, [5.0, 7.0]);
    assert_eq!(column.to_vec()?, [4.0, 6.0]);

    let mut on_cpu = Net::<Cpu>::new(&sketch.graph)?;
    assert_eq!(on_cpu.run(&[("input_0", between.into())])?.get::<f32>("output_0")?.data()?, [3.0, 4.0, 5.0, 6.0]);
    Ok(())
}

fn clones_run_on_their_own_threads<R: RunType>() -> Result<()> {
    let graph = classifier()?;
    let net = net::<R>(&graph)?;
    std::thread::scope(|scope| {
        for (thread, mut net, graph) in (0..4).map(|thread| (thread, net.clone(), &graph)) {
            scope.spawn(move || {
                for inputs in (1..9).map(|batch| [noise(thread, &[batch, 1, 28, 28])]) {
                    assert_as_on_cpu(graph, &inputs, &sketch::run_any(&mut net, &inputs).unwrap());
                }
            });
        }
    });
    Ok(())
}

#[test]
fn the_arena_does_not_grow_with_depth() -> Result<()> {
    let mut sketch = Sketch::default();
    let mut x = sketch.input(DataType::F32, &[None, Some(64)]);
    for _ in 0..40 {
        let branches = ["Softmax", "LogSoftmax", "Hardmax"].map(|operator| sketch.op(operator, &[&x]));
        x = sketch.op("Sum", &branches.each_ref().map(String::as_str));
    }
    sketch.output(&x);
    let options = Options::new().memory_cap(16 * size_of::<[[f32; 64]; 100]>());
    sketch::run_any(&mut Net::<OpenCl>::with_options(&retargeted(&sketch.graph)?, &options)?, &[noise(0, &[100, 64])])
        .map(drop)
}

#[test]
fn the_target_and_the_options_choose_the_device() -> Result<()> {
    let (graph, device) = (classifier()?, Device::first()?);
    let auto = |options: Options| {
        Net::<Auto, Fp32, AsyncRun>::with_options(&retargeted(&graph)?, &options).map(|net| net.device())
    };
    assert_eq!(auto(Options::new())?, Some(device).filter(|device| device.info().is_gpu));
    assert_eq!((auto(Options::new().device(device))?, auto(Options::new().cpu())?), (Some(device), None));
    assert_refused(
        Net::<Cpu>::with_options(&graph, &Options::new().device(device)),
        ErrorKind::Device,
        "use OpenCl or Auto",
    );
    let on_cpu = Net::<OpenCl, Fp32, SyncRun>::with_options(&retargeted(&graph)?, &Options::new().cpu());
    assert_refused(on_cpu, ErrorKind::Device, "use Cpu or Auto");
    Ok(())
}

/// Each launch of the kernel is wider than all before it, and is queued while another net's still runs.
#[test]
fn nets_run_one_kernel_at_growing_sizes() -> Result<()> {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[Some(1), Some(1), Some(1), None]);
    let y = (0..8).fold(x, |x, _| sketch.op("Cos", &[&x]));
    sketch.output(&y);
    let expected = (0..8).fold(0.0_f32, |x, _| x.cos());
    let mut nets = vec![net::<AsyncRun>(&sketch.graph)?; 4];
    for turn in 0..8 {
        for (number, net) in nets.iter_mut().enumerate() {
            let zeros = Tensor::<Cpu>::zeroed([1, 1, 1, (20 + 4 * turn + number) << 10])?;
            net.get_in::<f32>("input_0")?.copy_from(&zeros)?;
        }
        nets.iter_mut().try_for_each(Net::prediction)?;
        for net in &nets {
            assert!(net.get_out::<f32>("output_0")?.to_vec()?.iter().all(|found| (found - expected).abs() < 1e-5));
        }
    }
    Ok(())
}
