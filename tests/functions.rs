//! A model's own functions, and the operators that a user registers.

mod sketch;

use anakin::operator::{HostCall, Implementation, Type};
use anakin::{Array, Attribute, Cpu, DataType, Datum, Declared, ErrorKind, Graph, Net, Port, Result, Size};
use parser::{Function, Model, Node};
use sketch::{answer, assert_refused, reloaded, run};

/// As in `y z = acme.Split x _ w`, where `_` leaves a value out.
fn node(text: &str, attributes: &[(&str, Attribute)]) -> Node {
    let names = |text: &str| text.split_whitespace().map(|name| name.replace('_', "")).collect::<Vec<_>>();
    let (outputs, call) = text.split_once('=').unwrap();
    let (outputs, mut inputs) = (names(outputs), names(call));
    let operator = inputs.remove(0);
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", &operator));
    let attributes = attributes.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
    Node { domain: domain.into(), operator: operator.into(), inputs, outputs, attributes, ..Node::default() }
}

fn nodes(texts: &[&str]) -> Vec<Node> {
    texts.iter().map(|text| node(text, &[])).collect()
}

/// `head` is written as a use of the function.
fn function(head: &str, nodes: Vec<Node>) -> Function {
    let Node { domain, operator: name, inputs, outputs, .. } = node(head, &[]);
    let [inputs, outputs] = [inputs, outputs]
        .map(|names| names.into_iter().map(|name| Port { name, declared: Declared::Unknown }).collect());
    Function {
        domain,
        name,
        body: parser::Graph { inputs, outputs, nodes, ..Default::default() },
        ..Default::default()
    }
}

fn branch(text: &str) -> Attribute {
    function("out = Branch", nodes(&[text])).body.into()
}

/// A model from the vector `x` to `y`, read from a file.
fn model(nodes: Vec<Node>, functions: Vec<Function>) -> Graph<Cpu> {
    let mut graph = function("y = Main x", nodes).body;
    graph.inputs[0].declared = Declared::Tensor(DataType::F32, Some(vec![Size::Free("n".into())]));
    let (folder, mut loaded) = (tempfile::tempdir().unwrap(), Graph::new());
    let (path, opsets) = (folder.path().join("model"), [(String::new(), 21)].into());
    parser::saved::save(&Model { graph, functions, opsets, ..Model::default() }, &path).unwrap();
    loaded.load_bytes(&std::fs::read(path).unwrap()).unwrap();
    loaded
}

/// Asserts the answer for `[-2, 3]`, also after saving the graph as it is and optimized.
#[track_caller]
fn assert_gives(mut graph: Graph<Cpu>, expected: [f32; 2]) {
    let saved = reloaded(&graph).unwrap();
    graph.optimize().unwrap();
    for graph in [&graph, &saved, &reloaded(&graph).unwrap()] {
        assert_eq!(answer(graph, &[&[-2.0, 3.0]]).unwrap(), expected);
    }
}

#[test]
fn functions_call_functions_and_keep_their_names_apart() {
    let double = function("y = f.Double x", nodes(&["y = Add x x"]));
    let quadruple = function("x = f.Quadruple y", nodes(&["t = f.Double y", "x = f.Double t"]));
    assert_gives(model(nodes(&["t = f.Quadruple x", "y = f.Quadruple t"]), vec![quadruple, double]), [-32.0, 48.0]);
}

#[test]
fn overloads_are_told_apart() {
    let overload = |name: &str, body| Function { overload: name.into(), ..function("y = f.F x", nodes(&[body])) };
    let call = |name: &str, text| Node { overload: name.into(), ..node(text, &[]) };
    let functions = vec![overload("a", "y = Relu x"), overload("b", "y = Mul x x")];
    assert_gives(model(vec![call("a", "t = f.F x"), call("b", "y = f.F t")], functions), [0.0, 9.0]);
}

#[test]
fn an_attribute_comes_from_the_caller_then_the_function_then_the_operator() {
    let from = |name: &str| Attribute::Reference(name.into());
    let inner = function("y = f.Inner x", vec![node("y = LeakyRelu x", &[("alpha", from("slope"))])]);
    let outer = function("y = f.Outer x", vec![node("y = f.Inner x", &[("slope", from("leak"))])]);
    for (given, default, slope) in [(Some(0.5), Some(0.25), 0.5), (None, Some(0.25), 0.25), (None, None, 0.01)] {
        let defaults = default.map(|value: f32| ("slope".into(), value.into())).into_iter().collect();
        let call = node("y = f.Outer x", given.map(|value: f32| ("leak", value.into())).as_slice());
        assert_gives(
            model(vec![call], vec![Function { defaults, ..inner.clone() }, outer.clone()]),
            [-2.0 * slope, 3.0],
        );
    }
}

#[test]
fn inputs_and_outputs_may_be_left_out_or_passed_through() {
    let clip = function("y x = f.Clip x low high", nodes(&["y = Clip x low high"]));
    for (call, expected) in
        [("y = f.Clip x _ one", [-2.0, 1.0]), ("y = f.Clip x one", [1.0, 3.0]), ("_ y = f.Clip x one", [-2.0, 3.0])]
    {
        let one = node("one = Constant", &[("value", Array::scalar(1.0_f32).into())]);
        assert_gives(model(vec![one, node(call, &[])], vec![clip.clone()]), expected);
    }
}

#[test]
fn a_subgraph_reads_the_values_of_the_place_where_it_is_written() {
    let branches = [("then_branch", branch("out = f.Square x")), ("else_branch", Attribute::Reference("other".into()))];
    let functions = vec![
        function("y = f.Square x", nodes(&["y = Mul x x"])),
        function("y = f.Choose c x", vec![node("y = If c", &branches)]),
    ];
    for (reduction, expected) in [("s = ReduceMax t", [0.0, 9.0]), ("s = ReduceMin t", [-4.0, 6.0])] {
        let mut main = nodes(&["t = Relu x", reduction]);
        main.extend([
            node("c = Cast s", &[("to", 9.into())]),
            node("y = f.Choose c t", &[("other", branch("out = Add x x"))]),
        ]);
        assert_gives(model(main, functions.clone()), expected);
    }
}

#[test]
fn a_function_has_its_own_opset() {
    let clip = function("y = f.F x", vec![node("y = Clip x", &[("min", 0.0.into()), ("max", 1.0.into())])]);
    let old = Function { opsets: [(String::new(), 7)].into(), ..clip };
    assert_gives(model(nodes(&["y = f.F x"]), vec![old]), [0.0, 1.0]);
}

#[test]
fn runaway_functions_are_refused() {
    let tower = |levels: usize, calls: usize, last: &str| {
        let level =
            |i: usize| function(&format!("y = f.F{i} x"), vec![node(&format!("y = f.F{} x", i + 1), &[]); calls]);
        let top = function(&format!("y = f.F{levels} x"), nodes(&[last]));
        model(nodes(&["y = f.F0 x"]), (0..levels).map(level).chain([top]).collect()).optimize()
    };
    assert_refused(tower(2, 1, "y = f.F0 x"), ErrorKind::Model, "\"F0\" is recursive");
    assert_refused(tower(1000, 1, "y = Relu x"), ErrorKind::Limit, "64 deep");
    assert_refused(tower(50, 2, "y = Relu x"), ErrorKind::Limit, "more than 2000000 nodes");
    assert_refused(tower(0, 1, "y = acme.Warp x"), ErrorKind::Unsupported, "acme.Warp (node \"F0/y\")");
    tower(50, 1, "y = Relu x").unwrap();
}

fn halve() -> Implementation {
    Implementation::lowering(|op| {
        let x = op.input(0)?;
        Ok(op.map([x], |[x]| x * 0.5)?)
    })
}

fn reverse(call: &HostCall<'_>) -> Result<Vec<Datum>> {
    let mut array = call.tensor(0)?.clone();
    array.as_mut_slice::<f32>()?.reverse();
    Ok(vec![array.into()])
}

#[test]
fn a_registered_operator_wins_over_a_built_in_one_and_that_over_a_function() -> Result<()> {
    let functions = ["y = Relu x", "y = f.F x"].map(|head| function(head, nodes(&["y = Add x x"])));
    let mut graph = model(nodes(&["t = Relu x", "y = f.F t"]), functions.into());
    graph.optimize()?;
    assert_eq!(answer(&graph, &[&[-2.0, 3.0]])?, [0.0, 6.0]);
    graph.register_operator("f.F", halve())?;
    assert_eq!(answer(&graph, &[&[-2.0, 3.0]])?, [0.0, 1.5]);
    graph.register_operator("Relu", halve())?;
    assert_eq!(answer(&reloaded(&graph)?, &[&[-2.0, 3.0]])?, [-0.5, 0.75]);
    Ok(())
}

#[test]
fn a_host_function_is_registered_before_or_after_a_saved_file_is_loaded() -> Result<()> {
    let typed = Implementation::typed_host(|op| Ok(vec![op.type_of(op.input(0)?).clone()]), reverse);
    for implementation in [Implementation::host(reverse), typed] {
        let (mut graph, folder) =
            (model(nodes(&["t = acme.Reverse x", "y = Relu t"]), Vec::new()), tempfile::tempdir()?);
        graph.register_operator("acme.Reverse", implementation.clone())?;
        graph.optimize()?;
        let mut after = reloaded(&graph)?;
        assert_refused(answer(&after, &[&[1.0]]), ErrorKind::Unsupported, "Graph::register_operator");
        after.register_operator("acme.Reverse", implementation)?;
        graph.save(folder.path().join("packed"))?;
        graph.load(folder.path().join("packed"))?;
        for graph in [&graph, &after] {
            assert_eq!(answer(graph, &[&[-2.0, 3.0]])?, [3.0, 0.0]);
        }
    }
    Ok(())
}

#[test]
fn a_host_function_gets_its_attributes_and_the_gaps_in_its_inputs() -> Result<()> {
    let mut graph = model(vec![node("y = acme.Echo _ x", &[("pick", 1.into())])], Vec::new());
    let echo = |call: &HostCall<'_>| {
        assert_eq!(call.inputs[0], Datum::Absent);
        Ok(vec![call.datum(call.settings.get("pick")?)?.clone()])
    };
    graph.register_operator("acme.Echo", Implementation::host(echo))?;
    assert_eq!(answer(&graph, &[&[7.0]])?, [7.0]);
    graph.register_operator(
        "acme.Echo",
        Implementation::typed_host(|_| Ok(vec![Type::fixed(DataType::F32, &[2])]), echo),
    )?;
    assert_refused(answer(&graph, &[&[7.0]]), ErrorKind::Shape, "expected f32 [2], found f32 [1]");
    Ok(())
}

#[test]
fn a_panic_in_a_users_function_is_an_error_and_the_net_goes_on() -> Result<()> {
    let mut graph = model(nodes(&["t = Add x x", "u = acme.Second t", "y = Add u u"]), Vec::new());
    let second = |call: &HostCall<'_>| Ok(vec![Array::scalar(call.tensor(0)?.as_slice::<f32>()?[1]).into()]);
    graph.register_operator("acme.Second", Implementation::host(second))?;
    let mut net = Net::new(&graph)?;
    assert_refused(run(&mut net, &[Array::vector(vec![1.0_f32])]), ErrorKind::Value, "panicked: index out of bounds");
    assert_eq!(run(&mut net, &[Array::vector(vec![1.0_f32, 2.0])])?, [Array::scalar(8.0_f32)]);
    Ok(())
}

#[test]
fn all_unsupported_operators_are_named_in_one_message() {
    let refusal = |texts| model(nodes(texts), Vec::new()).optimize().unwrap_err().to_string();
    assert_eq!(
        refusal(&["a = acme.Warp x", "b = acme.Warp a", "y = acme.Blend b"]),
        "the model uses 2 operators that are not supported: acme.Blend (node \"y\"), \
         acme.Warp (node \"a\" and 1 more). Register them with Graph::register_operator."
    );
    let message = refusal(&["a = ImageDecoder x", "b = ai.onnx.ml.Scaler a", "y = ai.onnx.preview.training.Adam b"]);
    for words in ["image decoding is out", "machine learning is out", "a preview domain is out"] {
        assert!(message.contains(words), "{message}");
    }
}
