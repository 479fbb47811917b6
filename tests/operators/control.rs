//! Branches, loops and deferred regions, as small programs that run on several inputs in turn.

use anakin::{Array, Attribute, Cpu, Datum, Declared, Graph, Input, Net, Options, Port, Result};

use crate::case::{Case, floats, ints, tensor};

/// A node under construction.
pub struct Node(parser::Node);

/// The names before and after the arrow of `a b -> c`. A `_` leaves one out.
fn names(signature: &str) -> [Vec<String>; 2] {
    let sides: [&str; 2] = signature.split_once("->").unwrap().into();
    sides.map(|side| side.split_whitespace().map(|name| name.replace('_', "")).collect())
}

/// The node that `Operator inputs -> outputs` describes.
pub fn node(text: &str) -> Node {
    let [mut inputs, outputs] = names(text);
    Node(parser::Node { operator: inputs.remove(0), inputs, outputs, ..Default::default() })
}

impl Node {
    pub fn with(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.0.attributes.insert(name.to_owned(), value.into());
        self
    }
}

/// The graph of `nodes` from `inputs -> outputs`.
pub fn body(signature: &str, nodes: Vec<Node>) -> parser::Graph {
    let port = |name| Port { name, declared: Declared::Unknown };
    let [inputs, outputs] = names(signature).map(|side| side.into_iter().map(port).collect());
    parser::Graph { inputs, outputs, initializers: Vec::new(), nodes: nodes.into_iter().map(|node| node.0).collect() }
}

/// A main graph whose inputs have free sizes.
pub struct Program(parser::Graph);

impl Program {
    pub fn new(signature: &str, nodes: Vec<Node>) -> Self {
        Self(body(signature, nodes))
    }

    /// Asserts the outputs for each row of inputs, all run on the same nets.
    #[track_caller]
    pub fn gives<const I: usize, const O: usize, const ROWS: usize>(&self, rows: [([Array; I], [Array; O]); ROWS]) {
        for mut net in self.nets(&rows[0].0) {
            for (inputs, expected) in rows.iter().chain(&rows) {
                assert_eq!(self.run(&mut net, inputs).unwrap(), expected.clone().map(Datum::from), "for {inputs:?}");
            }
        }
    }

    /// Asserts that the run fails, with `words` in the error.
    #[track_caller]
    pub fn fails_on<const I: usize>(&self, inputs: [Array; I], words: &str) {
        for mut net in self.nets(&inputs) {
            let error = self.run(&mut net, &inputs).unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    /// A plain net, a tuned one, and one from a saved file, for inputs of these types and ranks.
    fn nets(&self, inputs: &[Array]) -> [Net<Cpu>; 3] {
        let (mut graph, mut loaded) = (Graph::<Cpu>::new(), Graph::<Cpu>::new());
        for (port, array) in self.0.inputs.iter().zip(inputs) {
            graph.add_input(&port.name, array.dtype(), &vec![None; array.shape().len()]).unwrap();
        }
        for node in &self.0.nodes {
            let [inputs, outputs]: [Vec<_>; 2] =
                [&node.inputs, &node.outputs].map(|names| names.iter().map(String::as_str).collect());
            let attributes: Vec<_> = node.attributes.iter().map(|(name, value)| (&**name, value.clone())).collect();
            graph.add_op(&node.operator, &inputs, &outputs, &attributes).unwrap();
        }
        self.0.outputs.iter().for_each(|port| graph.register_output(&port.name).unwrap());
        let plain = Net::with_options(&graph, &Options::new().plain_interpreter());
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("program.anakin");
        graph.optimize().and_then(|()| graph.save(&file)).and_then(|()| loaded.load(&file)).unwrap();
        [plain, Net::new(&graph), Net::new(&loaded)].map(Result::unwrap)
    }

    fn run(&self, net: &mut Net<Cpu>, inputs: &[Array]) -> Result<Vec<Datum>> {
        let data: Vec<_> = inputs.iter().cloned().map(Datum::from).collect();
        let fed: Vec<(&str, Input)> =
            self.0.inputs.iter().zip(&data).map(|(port, x)| (&*port.name, x.into())).collect();
        Ok(net.run(&fed)?.to_vec()?.into_iter().map(|(_, datum)| datum.clone()).collect())
    }
}

/// An `i64` with no axes.
pub fn int(value: i64) -> Array {
    Array::scalar(value)
}

/// An If on `flag` that gives `output`, from branches that give `a` and `b`.
pub fn choice(output: &str, then: Vec<Node>, otherwise: Vec<Node>) -> Node {
    let branch = node(&format!("If flag -> {output}"));
    branch.with("then_branch", body("-> a", then)).with("else_branch", body("-> b", otherwise))
}

#[test]
fn branches_may_differ_in_rank() {
    let flatten = choice("z", vec![node("Flatten x -> a")], vec![node("Neg x -> b")]);
    Program::new("flag x -> y", vec![flatten, node("Transpose z -> y")]).gives([
        ([Array::scalar(true), ints(&[1, 2])], [tensor(&[1, 2], &[1_i64, 2])]),
        ([Array::scalar(false), ints(&[1, 2, 3])], [ints(&[-1, -2, -3])]),
        ([Array::scalar(false), ints(&[])], [ints(&[])]),
    ]);
}

#[test]
fn a_fault_counts_only_in_the_branch_that_is_taken() {
    let faulty = vec![node("Concat x x -> a").with("axis", 5)];
    let program = Program::new("flag x -> y", vec![choice("y", faulty, vec![node("Neg x -> b")])]);
    program.gives([([Array::scalar(false), ints(&[1])], [ints(&[-1])])]);
    program.fails_on([Array::scalar(true), ints(&[1])], "no axis 5");
}

#[test]
fn carried_values_may_change_in_size_and_rank() {
    let step = vec![
        node("Concat long x -> longer").with("axis", 0),
        node("Constant -> axes").with("value_ints", vec![0_i64]),
        node("Unsqueeze deep axes -> deeper"),
    ];
    let repeat = node("Loop count _ x x -> y z steps").with("body", body("i on long deep -> on longer deeper i", step));
    Program::new("count x -> y z steps", vec![repeat]).gives([
        ([int(2), ints(&[7])], [ints(&[7, 7, 7]), tensor(&[1, 1, 1], &[7_i64]), ints(&[0, 1])]),
        ([int(0), ints(&[7, 8])], [ints(&[7, 8]), ints(&[7, 8]), ints(&[])]),
        ([int(1), ints(&[])], [ints(&[]), tensor::<i64>(&[1, 0], &[]), ints(&[0])]),
    ]);
}

#[test]
fn nested_bodies_read_the_values_of_every_level() {
    let step = choice("next", vec![node("Add sum x -> a")], vec![node("Add sum i -> b")]);
    let inner = node("Loop i _ total -> more").with("body", body("j go sum -> go next", vec![step]));
    let until = body("i on total -> below more", vec![inner, node("Less i x -> below")]);
    Program::new("flag x start -> y", vec![node("Loop _ start x -> y").with("body", until)]).gives([
        ([Array::scalar(true), int(3), Array::scalar(true)], [int(3 + (1 + 2 + 3) * 3)]),
        ([Array::scalar(false), int(3), Array::scalar(true)], [int(3 + 1 + 4 + 9)]),
        ([Array::scalar(false), int(3), Array::scalar(false)], [int(3)]),
    ]);
}

#[test]
fn a_deferred_region_follows_the_values_of_each_run() {
    Program::new("x axes -> y", vec![node("Unsqueeze x axes -> z"), node("Shape z -> y")]).gives([
        ([ints(&[1, 2]), ints(&[0])], [ints(&[1, 2])]),
        ([ints(&[1, 2, 3]), ints(&[0])], [ints(&[1, 3])]),
        ([ints(&[]), ints(&[1, 2])], [ints(&[0, 1, 1])]),
    ]);
}

fn running_sum(inputs: impl IntoIterator<Item = Array>) -> Case {
    let step = body("sum x -> next next", vec![node("Add sum x -> next")]);
    Case::new("Scan", inputs).with("body", step).with("num_scan_inputs", 1)
}

#[test]
fn scans_run_along_any_axis_in_either_direction() {
    let case = running_sum([floats(&[1], &[0.]), floats(&[1, 3], &[1., 2., 3.])]);
    let case = case.with("scan_input_axes", vec![-1_i64]).with("scan_input_directions", vec![1_i64]);
    let case = case.with("scan_output_axes", vec![1_i64]).with("scan_output_directions", vec![1_i64]);
    case.gives([floats(&[1], &[6.]), floats(&[1, 3], &[6., 5., 3.])]);
    running_sum([int(4), ints(&[])]).gives([int(4), ints(&[])]);
    let negate = Case::new("Scan", [floats(&[0, 2], &[])]).with("body", body("x -> y", vec![node("Neg x -> y")]));
    negate.with("num_scan_inputs", 1).gives([floats(&[0, 2], &[])]);
    running_sum([int(4), int(1)]).is_refused("no axis 0");
}

#[test]
fn each_entry_of_an_old_scan_has_its_own_length() {
    let case = running_sum([ints(&[2, 1]), floats(&[2], &[0., 10.]), floats(&[2, 2], &[1., 2., 3., 4.])]).opset(8);
    case.gives([floats(&[2], &[3., 13.]), floats(&[2, 2], &[1., 3., 13., 0.])]);
}

#[test]
fn a_body_may_list_its_initializers_as_inputs() {
    let mut step = body("sum bias x -> next", vec![node("Sum sum bias x -> next")]);
    step.initializers.push(("bias".to_owned(), Array::scalar(10_f32).into()));
    let case = Case::new("Scan", [Array::scalar(0_f32), floats(&[2], &[1., 2.])]).with("num_scan_inputs", 1);
    case.with("body", step).gives([Array::scalar(23_f32)]);
}
