//! Inspecting, profiling and validating.

mod sketch;

use anakin::tools::{Ceilings, Inspection, Reference};
use anakin::{Array, Cpu, DataType, Datum, ErrorKind, Graph, Input, Int8, Net, Options, Result};
use sketch::{CLASSIFIER, Sketch, assert_refused, converted, noise, reloaded};

const CEILINGS: Ceilings = Ceilings { multiply_adds: 1e3, bytes: 1e9 };

/// Three layers of `width`, the second of which has the weights of `seed`.
fn layers(seed: u64, width: usize) -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    graph.add_input("x", DataType::F32, &[None, Some(width)])?;
    for (input, layer, seed) in [("x", "first", 1), ("first_on", "second", seed), ("second_on", "=third", 3)] {
        let (weights, active) = (format!("{layer}_weights"), format!("{layer}_on"));
        graph.add_constant(&weights, Datum::from(noise(seed, &[width, width])))?;
        graph.add_op("MatMul", &[input, &weights], &[layer], &[])?;
        graph.add_op("Relu", &[layer], &[&active], &[])?;
    }
    graph.register_output("=third_on").map(|()| graph)
}

fn rows(width: usize) -> [(&'static str, Input<'static>); 1] {
    [("x", Datum::from(noise(0, &[5, width])).into())]
}

fn inspect(graph: &Graph<Cpu>) -> Result<Inspection> {
    graph.inspect(&[], &Options::new(), CEILINGS)
}

#[test]
fn inspecting_counts_what_a_run_would_do() -> Result<()> {
    let mut graph = layers(2, 16)?;
    let found = graph.inspect(&[("input_0", &[5, 16])], &Options::new(), CEILINGS)?;
    assert_eq!((found.parameters, found.multiply_adds), (3 * 16 * 16, 3 * 5 * 16 * 16));
    assert_eq!((found.operators["Relu"], found.inputs[0].alias.as_deref()), (3, Some("input_0")));
    assert!((found.estimated_seconds - 3.84).abs() < 1e-9);
    assert_eq!(found.nodes[1].outputs[0].form.as_deref(), Some("f32 [5, 16]"));
    let fused: Vec<_> = found.fusions.iter().map(|fusion| format!("{} {:?}", fusion.into, fusion.nodes)).collect();
    assert_eq!(fused, [r#"first {"first_on"}"#, r#"second {"second_on"}"#, r#"=third {"=third_on"}"#]);
    let steps: Vec<_> = found.plan.steps.iter().map(|planned| (planned.step.bytes, &planned.after[..])).collect();
    assert_eq!(steps, [(1664, &[][..]), (1664, &[0]), (1664, &[1])]);
    let lifetimes: Vec<_> =
        found.plan.lifetimes.iter().map(|value| (value.bytes.clone(), value.steps.clone())).collect();
    assert_eq!(lifetimes, [(0..320, 0..2), (320..640, 1..3)]);
    assert_refused(graph.inspect(&[("x", &[5, 3])], &Options::new(), CEILINGS), ErrorKind::Shape, "model takes");

    graph.optimize()?;
    let packed = inspect(&reloaded(&graph)?)?;
    assert_eq!((packed.parameters, packed.multiply_adds, packed.operators["MatMul"]), (768, 768, 3));
    Ok(())
}

#[test]
fn a_loop_counts_once_for_each_iteration_and_unknown_sizes_not_at_all() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, count) = (sketch.input(DataType::F32, &[Some(2), Some(8)]), sketch.constant(Array::scalar(7_i64)));
    let body = sketch.subgraph(|body| {
        let [_, goes_on] = [DataType::I64, DataType::Bool].map(|dtype| body.input(dtype, &[]));
        let (state, weights) = (body.input(DataType::F32, &[Some(2), Some(8)]), body.weights(&[8, 8]));
        [goes_on, body.op("MatMul", &[&state, &weights])].iter().for_each(|name| body.output(name));
    });
    let last = sketch.op_with("Loop", &[&count, "", &x], &[("body", body)]);
    let positions = sketch.op("NonZero", &[&last]);
    let y = sketch.op("Neg", &[&positions]);
    sketch.output(&y);
    let found = inspect(&sketch.graph)?;
    assert_eq!(found.multiply_adds, 7 * 2 * 8 * 8);
    assert!(found.to_string().contains("whose sizes only a run knows"), "{found}");

    let profile = Net::<Cpu>::new(&sketch.graph)?.profile(&[("input_0", Datum::from(noise(0, &[2, 8])).into())], 2)?;
    let calls = |kind| profile.kinds.iter().find(|timed| timed.kind == kind).map(|timed| timed.rates.calls);
    assert_eq!([calls("matmul"), calls("host function")], [Some(7), Some(1)]);
    Ok(())
}

#[test]
fn unsupported_operators_are_all_listed_and_names_stay_text() -> Result<()> {
    let (mut graph, name) = (layers(2, 4)?, "</script><!--\u{1b}[2J");
    for (operator, input, output) in [("acme.Warp", "first", name), ("acme.Warp", name, "b"), ("acme.Blend", "b", "c")]
    {
        graph.add_op(operator, &[input], &[output], &[])?;
    }
    graph.register_output("c")?;
    let found = inspect(&graph)?;
    assert_eq!(Vec::from_iter(found.unsupported.values().map(Vec::len)), [1, 2]);
    assert!(found.refusal.is_some() && found.nodes[0].outputs[0].form.is_some() && found.parameters == 48);
    assert!(!found.to_string().contains('\u{1b}') && !found.to_html(name, None).contains("</script><!--"));
    Ok(())
}

#[test]
fn a_profile_has_a_row_and_an_event_for_each_step() -> Result<()> {
    let mut net = Net::<Cpu>::new(&layers(2, 16)?)?;
    let profile = net.profile(&rows(16), 3)?;
    let csv = profile.to_csv();
    let starts: Vec<_> = csv.lines().map(|line| line.split(',').take(4).collect::<Vec<_>>().join(",")).collect();
    assert_eq!(starts, ["nodes,kind,place,calls", "first,matmul,CPU,1", "second,matmul,CPU,1", "'=third,matmul,CPU,1"]);
    let trace: serde_json::Value = serde_json::from_str(&profile.to_trace()).unwrap();
    assert_eq!(trace["traceEvents"][2]["name"], "=third");
    assert_eq!(trace["traceEvents"][2]["args"]["multiply_adds"], 5 * 16 * 16);
    assert_refused(net.profile(&rows(16), 0), ErrorKind::Limit, "at least one run");
    Ok(())
}

#[test]
fn validating_names_the_node_whose_weight_has_changed() -> Result<()> {
    let (options, inputs) = (Options::new(), rows(16));
    let right = layers(2, 16)?.validate(&inputs, Reference::Interpreter, 1e-4, &options)?;
    assert!(right.first_difference.is_none() && right.values.iter().filter(|value| value.error.is_some()).count() == 6);

    let mut dumped: Vec<_> = right.values.iter().map(|value| (value.name.clone(), value.datum.clone())).collect();
    dumped.push(("elsewhere".into(), Datum::Absent));
    let changed = layers(9, 16)?.validate(&inputs, Reference::Tensors(&dumped), 1e-4, &options)?;
    assert!(changed.to_string().contains(r#"the first is value "second" of node "second" (MatMul)"#), "{changed}");
    assert_eq!(changed.unmatched, ["elsewhere"]);
    let partly = layers(2, 16)?.validate(&inputs, Reference::Tensors(&dumped[..2]), 1e-4, &options)?;
    assert!(partly.to_string().contains("outputs that are not compared: =third_on"), "{partly}");
    let same_bits: Vec<_> = right.values.iter().zip(&changed.values).map(|(a, b)| a.crc32 == b.crc32).collect();
    assert_eq!(same_bits, [true, true, false, false, false, false]);
    assert_refused(
        layers(2, 16)?.validate(&inputs, Reference::Tensors(&dumped[6..]), 1e-4, &options),
        ErrorKind::Name,
        "elsewhere",
    );
    Ok(())
}

#[test]
fn shapes_and_numbers_that_are_not_finite_must_agree() -> Result<()> {
    let mut sketch = Sketch::default();
    let x = sketch.input(DataType::F32, &[None]);
    let y = sketch.op("Neg", &[&x]);
    sketch.output(&y);
    let (inputs, nan) = ([("input_0", ([3], vec![f32::NAN, 1e9, -4.0]).into())], f32::NAN);
    for (expected, error) in [
        (vec![nan, -1e9, 4.0], 0.0),
        (vec![nan, -1e9, 5.0], 0.2),
        (vec![0.0, -1e9, 4.0], f64::INFINITY),
        (vec![nan, f32::NEG_INFINITY, 4.0], f64::INFINITY),
        (vec![nan, -1e9], f64::INFINITY),
    ] {
        let reference = [("output_0".to_owned(), Array::vector(expected).into())];
        let found = sketch.graph.validate(&inputs, Reference::Tensors(&reference), 1e-4, &Options::new())?;
        assert_eq!((found.values[0].error, found.first_difference.is_some()), (Some(error), error > 0.0));
    }
    Ok(())
}

#[test]
fn a_narrow_precision_is_held_against_the_model_as_written_and_a_packed_file_by_its_outputs() -> Result<()> {
    let narrow: Graph<Cpu, Int8> = converted(&layers(2, 256)?)?;
    let found = narrow.validate(&rows(256), Reference::Interpreter, 1e-4, &Options::new())?.first_difference.unwrap();
    assert!(found.name == "first" && found.error < Some(0.05), "{found}");

    let mut graph = Graph::<Cpu>::new();
    graph.load(CLASSIFIER)?;
    graph.optimize()?;
    let inputs = [("image", Datum::from(noise(0, &[1, 1, 28, 28])).into())];
    let [packed, source] =
        [reloaded(&graph)?, graph].map(|graph| graph.validate(&inputs, Reference::Interpreter, 1e-4, &Options::new()));
    for (found, has_inner) in [(packed?, false), (source?, true)] {
        assert!(found.first_difference.is_none() && (found.values.len() > 1) == has_inner, "{found}");
    }
    Ok(())
}
