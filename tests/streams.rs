//! Nets that carry state, against nets whose state is fed back by hand.

mod sketch;

use std::time::Duration;

use anakin::operator::Implementation;
use anakin::{Array, Attribute, Cpu, DataType, Datum, ErrorKind, Graph, Interrupt, Net, Options, Result};
use sketch::{Sketch, assert_refused, noise, reloaded, run};

const WIDTH: usize = 5;

/// `total_new = total + x`
fn summer() -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    ["x", "total"].iter().try_for_each(|name| graph.add_input(name, DataType::F32, &[None, Some(2)]))?;
    graph.add_op("Add", &["total", "x"], &["total_new"], &[])?;
    graph.register_output("total_new")?;
    graph.tie("*_new", "*").map(|()| graph)
}

fn add(net: &mut Net<Cpu>, x: &[f32]) -> Result<Vec<f32>> {
    net.run(&[("x", ([x.len() / 2, 2], x).into())])?.get::<f32>("total_new")?.to_vec()
}

#[test]
fn a_state_starts_at_zeros_and_can_be_read_set_reset_and_reordered() -> Result<()> {
    let mut net = Net::new(&summer()?)?;
    assert_eq!(net.get_state::<f32>("total")?.data()?, [0.0, 0.0]);
    assert_eq!([add(&mut net, &[1.0, 2.0])?, add(&mut net, &[1.0, 2.0])?], [[1.0, 2.0], [2.0, 4.0]]);
    net.set_state("total_new", ([2, 2], &[1.0_f32, 2.0, 3.0, 4.0]))?;
    net.reorder_state(&[1, 1, 0])?;
    assert_eq!(add(&mut net, &[0.5; 6])?, [3.5, 4.5, 3.5, 4.5, 1.5, 2.5]);
    net.reset_state(2)?;
    assert_eq!(add(&mut net, &[1.0; 4])?, [1.0; 4]);
    Ok(())
}

#[test]
fn clones_and_kept_outputs_go_their_own_way() -> Result<()> {
    let mut net = Net::<Cpu>::new(&summer()?)?;
    let kept = net.run(&[("x", ([1, 2], &[1.0_f32; 2]).into())])?.into_owned();
    let mut clone = net.clone();
    assert_eq!([add(&mut net, &[1.0; 2])?, add(&mut net, &[1.0; 2])?], [[2.0; 2], [3.0; 2]]);
    assert_eq!(add(&mut clone, &[5.0; 2])?, [6.0; 2]);
    assert_eq!(kept.get::<f32>("total_new")?.data()?, [1.0; 2]);
    Ok(())
}

#[test]
fn ties_are_saved() -> Result<()> {
    let mut graph = summer()?;
    graph.tie_first("total_new", "total")?;
    for _ in 0..2 {
        let loaded = reloaded(&graph)?;
        assert_eq!((loaded.ties(), loaded.metadata().len()), (graph.ties(), 0));
        let mut net = Net::new(&loaded)?;
        assert_eq!([add(&mut net, &[1.0; 2])?, add(&mut net, &[7.0; 2])?], [[1.0; 2]; 2]);
        net.reset_state(1)?;
        assert_eq!(add(&mut net, &[7.0; 2])?, [7.0; 2]);
        graph.optimize()?;
    }
    Ok(())
}

#[test]
fn wrong_ties_and_states_are_refused() -> Result<()> {
    let mut graph = summer()?;
    graph.add_input("count", DataType::I64, &[])?;
    assert_refused(graph.tie("*_old", "*"), ErrorKind::Name, "no output \"*_old\"");
    assert_refused(graph.tie("*_new", "past_*"), ErrorKind::Name, "no input \"past_total\"");
    assert_refused(graph.tie("*_new", "x"), ErrorKind::Name, "as many *");
    assert_refused(graph.tie("total_new", "x"), ErrorKind::Name, "both \"total\" and \"x\"");
    assert_eq!(graph.ties(), summer()?.ties());

    let mut net = Net::<Cpu>::new(&summer()?)?;
    assert_refused(net.get_in::<f32>("total"), ErrorKind::State, "use set_state");
    assert_refused(net.run(&[("total", ([1, 2], &[0.0_f32; 2]).into())]), ErrorKind::State, "use set_state");
    assert_refused(net.get_state::<f32>("x"), ErrorKind::Name, "not tied");
    assert_refused(net.set_state("total", ([1, 3], &[0.0_f32; 3])), ErrorKind::Shape, "[1, 3]");
    assert_refused(net.set_state("total", ([1, 2], &[0_u8; 2])), ErrorKind::Type, "u8");
    assert_refused(net.reorder_state(&[0, 1]), ErrorKind::Value, "position 1 is out of range");
    assert_refused(net.reset_state(usize::MAX), ErrorKind::Limit, "too large");
    assert_eq!(add(&mut net, &[1.0; 2])?, [1.0; 2]);
    Ok(())
}

/// How a decoder's cache follows from the one before.
#[derive(Clone, Copy, Debug)]
enum Cache {
    Joined,
    /// The past is read elsewhere too, so it cannot grow in place.
    ReadTwice,
    /// Only the last three positions are kept.
    Window,
    /// The input `mode` chooses between a join, a new start and no change.
    Branched,
}

fn concat(sketch: &mut Sketch, parts: [&str; 2], axis: usize) -> String {
    sketch.op_with("Concat", &parts, &[("axis", (axis as i64).into())])
}

fn choose(sketch: &mut Sketch, mode: &str, wanted: i64, branches: [&dyn Fn(&mut Sketch) -> String; 2]) -> String {
    let wanted = sketch.constant(Array::scalar(wanted));
    let condition = sketch.op("Equal", &[mode, &wanted]);
    let [then, otherwise]: [Attribute; 2] = branches.map(|branch| {
        sketch.subgraph(|inner| {
            let result = branch(inner);
            inner.output(&result);
        })
    });
    sketch.op_with("If", &[&condition], &[("then_branch", then), ("else_branch", otherwise)])
}

/// From `x`, `mode`, `divisor` and a cache that grows on `axis`, to a sum over the cache, the cache, and the cache again.
fn decoder(cache: Cache, axis: usize) -> Graph<Cpu> {
    let (mut sketch, mut sizes) = (Sketch::default(), [None, Some(3), Some(WIDTH), Some(WIDTH)]);
    sizes[axis] = None;
    let x = sketch.input(DataType::F32, &sizes);
    let [mode, divisor] = [(); 2].map(|()| sketch.input(DataType::I64, &[]));
    let (past, new) = (sketch.input(DataType::F32, &sizes), sketch.op("Tanh", &[&x]));
    let joined = |sketch: &mut Sketch| concat(sketch, [&past, &new], axis);
    let present = match cache {
        Cache::Joined | Cache::ReadTwice => joined(&mut sketch),
        Cache::Window => {
            let [start, end, axes] = [-3, i64::MAX, axis as i64].map(|value| sketch.ints(&[value]));
            let all = joined(&mut sketch);
            sketch.op("Slice", &[&all, &start, &end, &axes])
        }
        Cache::Branched => choose(
            &mut sketch,
            &mode,
            0,
            [&|inner| inner.op("Neg", &[&new]), &|inner| {
                choose(inner, &mode, 1, [&|inner| inner.op("Identity", &[&past]), &joined])
            }],
        ),
    };
    let axes = sketch.ints(&[axis as i64]);
    let sum = sketch.op("ReduceSum", &[if let Cache::ReadTwice = cache { &past } else { &present }, &axes]);
    // It fails after the cache has grown, where the divisor is 0.
    let whole = sketch.op_with("Cast", &[&sum], &[("to", 7.into())]);
    let outputs = [sum, present.clone(), sketch.op("Identity", &[&present]), sketch.op("Div", &[&whole, &divisor])];
    outputs.iter().for_each(|name| sketch.output(name));
    sketch.graph
}

fn assert_near(found: &[Array], expected: &[Array], context: &str) {
    for (found, expected) in found.iter().zip(expected).take(3) {
        assert_eq!(found.shape(), expected.shape(), "{context}");
        assert!(
            found.numbers().zip(expected.numbers()).all(|(a, b)| (a.float() - b.float()).abs() < 1e-4),
            "{context}"
        );
    }
}

/// The sequences of `order`.
fn pick(array: &Array, order: &[usize]) -> Result<Array> {
    let rows: Vec<_> = array.as_slice::<f32>()?.chunks((array.count() / array.shape()[0]).max(1)).collect();
    let picked = order.iter().filter_map(|&row| rows.get(row).copied()).flatten().copied().collect();
    Array::from_vec(&[&[order.len()], &array.shape()[1..]].concat(), picked)
}

#[test]
fn a_cache_equals_one_that_is_fed_back_by_hand_whatever_happens_to_the_stream() -> Result<()> {
    let caches = [Cache::Joined, Cache::ReadTwice, Cache::Window, Cache::Branched];
    for (seed, (cache, axis)) in caches.into_iter().flat_map(|cache| [2, 3].map(|axis| (cache, axis))).enumerate() {
        let (mut graph, mut random) = (decoder(cache, axis), fastrand::Rng::with_seed(seed as u64));
        let mut by_hand = Net::with_options(&graph, &Options::new().plain_interpreter())?;
        graph.tie("output_1", "input_3")?;
        let (mut net, mut shape) = (Net::<Cpu>::new(&graph)?, [1, 3, WIDTH, WIDTH]);
        shape[axis] = 0;
        let (mut past, mut left_behind) = (Array::zeroed(DataType::F32, &shape)?, None);
        for step in 0..150 {
            let context = format!("{cache:?} on axis {axis}, step {step}");
            (shape[0], shape[axis]) = (past.shape()[0], random.usize(1..4));
            let (mode, divisor) = (random.i64(0..8), i64::from(random.u8(..6) > 0));
            let inputs = [noise(step, &shape), Array::scalar(mode), Array::scalar(divisor), past.clone()];
            match (run(&mut net, &inputs[..3]), run(&mut by_hand, &inputs)) {
                (Ok(found), Ok(expected)) => {
                    assert_near(&found, &expected, &context);
                    past = expected[1].clone();
                }
                (found, _) => assert_refused(found, ErrorKind::Value, "zero"),
            }
            match random.u8(..16) {
                0 => {
                    let order: Vec<_> = (0..random.usize(1..4)).map(|_| random.usize(..shape[0])).collect();
                    net.reorder_state(&order)?;
                    past = pick(&past, &order)?;
                }
                1 => {
                    past = noise(step, &shape);
                    net.set_state("input_3", Datum::from(past.clone()))?;
                }
                2 => left_behind = Some((net.clone(), past.clone())),
                3 => net.trim(),
                _ => {}
            }
            for (net, past) in left_behind.iter().map(|(net, past)| (net, past)).chain([(&net, &past)]) {
                let state = net.state_datum("input_3")?.tensor()?;
                assert_near(std::slice::from_ref(state), std::slice::from_ref(past), &context);
            }
        }
    }
    Ok(())
}

#[test]
fn a_cache_grows_in_place() -> Result<()> {
    for cache in [Cache::Joined, Cache::Branched] {
        let mut graph = decoder(cache, 2);
        graph.tie("output_1", "input_3")?;
        let outputs = graph.outputs();
        graph.cut(&[], &[&outputs[0].name, &outputs[1].name])?;
        let mut net = Net::<Cpu>::new(&graph)?;
        let inputs = [noise(0, &[1, 3, 1, WIDTH]), Array::scalar(2_i64)];
        let names: Vec<_> = net.inputs().iter().map(|port| port.name.clone()).collect();
        let data = inputs.map(Datum::from);
        let inputs: Vec<_> =
            names[..names.len() - 1].iter().zip(&data).map(|(name, x)| (&name[..], x.into())).collect();
        (0..1000).try_for_each(|_| net.run(&inputs).map(drop))?;
        // A copy would need a second place for the cache.
        let (memory, bytes) = (net.memory(), 1000 * 3 * WIDTH * size_of::<f32>());
        assert!((bytes..2 * bytes).contains(&memory.state) && memory.values < bytes / 4, "{cache:?}: {memory:?}");
    }
    Ok(())
}

#[test]
fn prepare_leaves_the_state_alone() -> Result<()> {
    let mut graph = decoder(Cache::Joined, 2);
    graph.tie("output_1", "input_3")?;
    let mut net = Net::<Cpu>::new(&graph)?;
    net.get_in::<f32>("input_0")?.re_alloc([1, 3, 2, WIDTH])?;
    for name in ["input_1", "input_2"] {
        *net.get_in::<i64>(name)? = anakin::Tensor::from_vec([0_usize; 0], vec![1])?;
    }
    net.prediction()?;
    net.prepare()?;
    assert_refused(net.get_out::<f32>("output_0"), ErrorKind::State, "after a prediction");
    assert_eq!(net.get_state::<f32>("input_3")?.shape(), [1, 3, 2, WIDTH]);
    Ok(())
}

/// The summer, which then counts to `x[0]` in a loop and calls an operator that panics on negative numbers.
fn fragile_summer() -> Result<Graph<Cpu>> {
    let mut sketch = Sketch { graph: summer()?, ..Sketch::default() };
    let picky = Implementation::host(|call| {
        assert!(call.tensor(0)?.numbers().all(|x| x.float() >= 0.0), "negative");
        Ok(vec![call.datum(0)?.clone()])
    });
    sketch.graph.register_operator("acme.Picky", picky)?;
    let most = sketch.op_with("ReduceMax", &["total_new"], &[("keepdims", 0.into())]);
    let count = sketch.op_with("Cast", &[&most], &[("to", 7.into())]);
    let body = sketch.subgraph(|body| {
        let [_, goes_on, x] = [DataType::I64, DataType::Bool, DataType::F32].map(|dtype| body.input(dtype, &[]));
        [goes_on, body.op("Cos", &[&x])].iter().for_each(|name| body.output(name));
    });
    for last in [sketch.op_with("Loop", &[&count, "", &most], &[("body", body)]), sketch.op("acme.Picky", &["x"])] {
        sketch.output(&last);
    }
    Ok(sketch.graph)
}

#[test]
fn a_prediction_that_is_stopped_leaves_the_net_as_it_was() -> Result<()> {
    let mut net = Net::new(&fragile_summer()?)?;
    add(&mut net, &[1.0; 2])?;
    let endless = [("x", ([1, 2], &[1e18_f32; 2]).into())];
    assert_refused(net.run_until(&endless, &Interrupt::after(Duration::from_millis(5))), ErrorKind::Deadline, "Loop");
    let interrupt = Interrupt::new();
    std::thread::scope(|scope| {
        scope.spawn(|| interrupt.cancel());
        assert_refused(net.run_until(&endless, &interrupt), ErrorKind::Cancelled, "cancelled");
    });
    assert_refused(add(&mut net, &[-1.0; 2]), ErrorKind::Value, "panicked: negative");
    assert_eq!(add(&mut net, &[1.0; 2])?, [2.0; 2]);
    Ok(())
}

/// A net that adds a number to states of these shapes, and has one more input of the shape `x`.
fn counters(x: [usize; 2], states: &[&[Option<usize>]]) -> Result<Net<Cpu>> {
    let mut sketch = Sketch::default();
    let (_, one) = (sketch.input(DataType::F32, &x.map(Some)), sketch.number(1.0));
    for sizes in states {
        let state = sketch.input(DataType::F32, sizes);
        let next = sketch.op("Add", &[&state, &one]);
        sketch.output(&next);
        sketch.graph.tie(&next, &state)?;
    }
    Net::new(&sketch.graph)
}

#[test]
fn a_fixed_batch_is_reordered_only_where_its_axis_is_certain() -> Result<()> {
    let mut layers = counters([1, 4], &[&[Some(2), Some(1), Some(4)]])?;
    assert_refused(layers.reorder_state(&[0, 0]), ErrorKind::Shape, "which axis");
    assert_refused(layers.reset_state(2), ErrorKind::Shape, "batch of 2");
    let mut mixed = counters([3, 2], &[&[Some(3), Some(2)], &[Some(3), None]])?;
    assert_refused(mixed.reorder_state(&[2, 1, 0]), ErrorKind::Shape, "which axis");

    let mut certain = counters([3, 4], &[&[Some(2), Some(3)]])?;
    certain.set_state("input_1", ([2, 3], &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]))?;
    certain.reorder_state(&[2, 0, 0])?;
    assert_eq!(certain.get_state::<f32>("input_1")?.data()?, [3.0, 1.0, 1.0, 6.0, 4.0, 4.0]);
    Ok(())
}
