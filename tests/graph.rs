//! Loading, changing and saving a `Graph`.

mod sketch;

use std::fs;

use anakin::{Array, Cpu, DataType, Declared, ErrorKind, Graph, Net, Result, Size};
use sketch::{CLASSIFIER, Sketch, answer, assert_refused, noise, reloaded, run};

type Change = fn(&mut Graph<Cpu>) -> Result<()>;

fn classifier() -> Graph<Cpu> {
    let mut graph = Graph::new();
    graph.load(CLASSIFIER).unwrap();
    graph
}

fn classify(graph: &Graph<Cpu>, batch: usize) -> Result<Vec<Array>> {
    run(&mut Net::new(graph)?, &[noise(0, &[batch, 1, 28, 28])])
}

/// `y = relu(x + offset)` of a vector, through `sum`.
fn shifted(size: Option<usize>) -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    graph.add_input("x", DataType::F32, &[size])?;
    graph.add_constant("offset", ([1], &[1.0_f32]))?;
    graph.add_op("Relu", &["sum"], &["y"], &[])?;
    graph.add_op("Add", &["x", "offset"], &["sum"], &[])?;
    graph.register_output("y").map(|()| graph)
}

#[test]
fn every_way_to_load_gives_the_same_model() -> Result<()> {
    let (bytes, mut graphs) = (fs::read(CLASSIFIER)?, [(); 3].map(|()| Graph::new()));
    graphs[0].load_bytes(&bytes)?;
    graphs[1].load_static(&[&[0], &bytes[..]].concat().leak()[1..])?;
    graphs[2] = reloaded(&classifier())?;
    for graph in graphs {
        assert_eq!(classify(&graph, 2)?, classify(&classifier(), 2)?);
    }
    Ok(())
}

#[test]
fn external_data_comes_from_the_callers_resolver() -> Result<()> {
    let field =
        |number: u8, parts: &[&[u8]]| [vec![number << 3 | 2, parts.concat().len() as u8], parts.concat()].concat();
    let location = field(13, &[&field(1, &[b"location"]), &field(2, &[b"w.data"])]);
    // One `f32` named `w`, whose data is external, and which is the output.
    let weight = field(5, &[&[8, 1, 16, 1, 112, 1], &field(8, &[b"w"]), &location]);
    let model = [vec![8, 8], field(7, &[&weight, &field(12, &[&field(1, &[b"w"])])]), field(8, &[&[16, 17]])].concat();
    let (mut graph, data) = (Graph::new(), 2.5_f32.to_le_bytes());
    assert_refused(graph.load_bytes(&model), ErrorKind::Io, "resolver");
    assert_refused(
        graph.load_bytes_with(&model, |_| Err(std::io::Error::other("gone"))),
        ErrorKind::Io,
        "w.data\": gone",
    );
    graph.load_bytes_with(&model, |_| Ok(data.to_vec()))?;
    assert_eq!(answer(&graph, &[])?, [2.5]);
    Ok(())
}

#[test]
fn ports_and_metadata_survive_saving() -> Result<()> {
    let mut graph = classifier();
    let Declared::Tensor(DataType::F32, Some(sizes)) = graph.input("input_0")?.declared else { panic!("no tensor") };
    assert_eq!(sizes[..2], [Size::Free("batch".into()), Size::Fixed(1)]);
    for is_optimized in [false, true] {
        let loaded = reloaded(&graph)?;
        assert_eq!((loaded.inputs(), loaded.outputs()), (graph.inputs(), graph.outputs()));
        assert_eq!((loaded.metadata(), loaded.is_optimized()), (graph.metadata(), is_optimized));
        graph.optimize()?;
    }
    Ok(())
}

#[test]
fn sizes_can_be_changed_at_any_time() -> Result<()> {
    let stages: [Change; 4] = [
        |_| Ok(()),
        |graph| reloaded(graph).map(|loaded| *graph = loaded),
        Graph::optimize,
        |graph| reloaded(graph).map(|loaded| *graph = loaded),
    ];
    let mut graph = classifier();
    for (batch, stage) in (2..).zip(stages) {
        stage(&mut graph)?;
        graph.reshape("input_0", &[1, 1, 28, 28])?;
        assert_refused(classify(&graph, batch), ErrorKind::Shape, "takes [1, 1, 28, 28]");
        graph.reset_batch_size("image", batch)?;
        assert_eq!(classify(&graph, batch)?, classify(&classifier(), batch)?);
    }
    Ok(())
}

#[test]
fn a_size_that_the_file_fixes_can_be_changed_until_it_is_packed() -> Result<()> {
    let mut graph = shifted(Some(2))?;
    graph.optimize()?;
    assert_refused(reloaded(&graph)?.reshape("x", &[1]), ErrorKind::State, "reshape the original model");
    assert_refused(graph.reshape("x", &[1, 2]), ErrorKind::Shape, "takes [2]");
    assert_refused(graph.reshape("z", &[1]), ErrorKind::Name, "[\"x\"]");
    graph.reshape("x", &[1])?;
    assert_eq!(answer(&graph, &[&[4.0]])?, [5.0]);
    Ok(())
}

#[test]
fn named_values_can_be_read_fed_and_cut_at() -> Result<()> {
    let mut graph = shifted(None)?;
    graph.register_output("sum")?;
    let outputs = run(&mut Net::new(&graph)?, &[Array::vector(vec![-3.0_f32])])?;
    assert_eq!(outputs, [0.0_f32, -2.0].map(|value| Array::vector(vec![value])));
    graph.make_input("offset")?;
    assert_eq!(answer(&graph, &[&[-3.0], &[5.0]])?, [2.0]);
    let mut head = graph.clone();
    head.cut(&[], &["sum"])?;
    assert_eq!(answer(&head, &[&[-3.0], &[1.0]])?, [-2.0]);
    graph.cut(&["sum"], &["y"])?;
    assert_eq!((graph.inputs().len(), answer(&graph, &[&[-1.0, 7.0]])?), (1, vec![0.0, 7.0]));
    Ok(())
}

#[test]
fn edits_need_known_names_and_a_graph_that_is_not_optimized() -> Result<()> {
    type Edit = fn(&mut Graph<Cpu>, &str) -> Result<()>;
    let edits: [Edit; 3] = [Graph::register_output, Graph::make_input, |graph, name| graph.cut(&[name], &["y"])];
    for edit in edits {
        let mut graph = shifted(None)?;
        assert_refused(edit(&mut graph, "nothing"), ErrorKind::Name, "\"nothing\"");
        graph.optimize()?;
        assert_refused(edit(&mut graph, "offset"), ErrorKind::State, "before the graph is optimized");
        assert_refused(edit(&mut reloaded(&graph)?, "offset"), ErrorKind::State, "before the graph is optimized");
    }
    Ok(())
}

#[test]
fn a_models_own_names_win_over_positions() -> Result<()> {
    let mut graph = Graph::<Cpu>::new();
    ["input_1", "other"].iter().try_for_each(|name| graph.add_input(name, DataType::F32, &[]))?;
    assert_eq!([graph.input("input_0")?.name, graph.input("input_1")?.name], ["input_1"; 2]);
    Ok(())
}

#[test]
fn graphs_that_break_the_rules_are_refused() -> Result<()> {
    let cases: [(Change, &str); 8] = [
        (|graph| graph.add_input("x", DataType::F32, &[]), "the input \"x\" is defined twice"),
        (|graph| graph.add_constant("offset", ([1], &[1.0_f32])), "the initializer \"offset\" is defined twice"),
        (|graph| graph.add_input("", DataType::F32, &[]), "an input has an empty name"),
        (|graph| graph.add_constant("", ([1], &[1.0_f32])), "an initializer has an empty name"),
        (|graph| graph.add_op("Relu", &["x"], &["sum"], &[]), "\"sum\" is defined twice"),
        (|graph| graph.add_op("Relu", &["y"], &["x"], &[]), "\"x\" is defined twice"),
        (
            |graph| graph.add_op("Relu", &["w"], &["z"], &[]).and(graph.register_output("z")),
            "\"w\", which nothing defines",
        ),
        (|graph| graph.add_op("Relu", &["z"], &["z"], &[]).and(graph.register_output("z")), "cycle"),
    ];
    for (damage, words) in cases {
        let mut graph = shifted(None)?;
        damage(&mut graph)?;
        assert_refused(graph.optimize(), ErrorKind::Model, words);
    }
    assert_refused(Graph::<Cpu>::new().optimize(), ErrorKind::State, "load a model");
    Ok(())
}

#[test]
fn a_bad_file_is_named_with_its_fault_and_changes_nothing() -> Result<()> {
    let (folder, model, mut graph) = (tempfile::tempdir()?, fs::read(CLASSIFIER)?, shifted(None)?);
    let path = folder.path().join("bad.onnx");
    assert_refused(graph.load(&path), ErrorKind::Io, "bad.onnx");
    let pointer = b"version https://git-lfs.github.com/spec/v1\n";
    for (bytes, words) in
        [(&b""[..], "empty"), (&model[..model.len() / 2], "cut off"), (pointer, "Git LFS"), (b"<html>", "not an ONNX")]
    {
        fs::write(&path, bytes)?;
        assert_refused(graph.load(&path), ErrorKind::Format, words);
    }
    assert_eq!(answer(&graph, &[&[1.0]])?, [2.0]);
    Ok(())
}

#[test]
fn any_flipped_byte_of_a_saved_file_is_refused() -> Result<()> {
    let (folder, mut graph) = (tempfile::tempdir()?, shifted(None)?);
    graph.optimize()?;
    graph.save(folder.path().join("packed"))?;
    let bytes = fs::read(folder.path().join("packed"))?;
    for position in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[position] ^= 0x10;
        assert!(graph.load_bytes(&flipped).is_err(), "byte {position}");
    }
    Ok(())
}

#[test]
fn a_changed_file_fails_its_graph_but_no_net_and_no_older_save() -> Result<()> {
    let (folder, mut graph) = (tempfile::tempdir()?, Graph::<Cpu>::new());
    let [source, packed] = ["model.onnx", "model.anakin"].map(|name| folder.path().join(name));
    fs::copy(CLASSIFIER, &source)?;
    graph.load(&source)?;
    graph.save(&packed)?;
    let (mut net, saved) = (Net::new(&graph)?, fs::read(&packed)?);
    fs::write(&source, vec![0; saved.len() * 2])?;

    assert_refused(classify(&graph, 1), ErrorKind::Io, "changed");
    assert_refused(graph.save(&packed), ErrorKind::Io, "changed");
    assert!(fs::read(&packed)? == saved && fs::read_dir(&folder)?.count() == 2);
    drop((graph, folder));
    assert_eq!(run(&mut net, &[noise(0, &[1, 1, 28, 28])])?, classify(&classifier(), 1)?);
    Ok(())
}

#[test]
fn a_long_chain_needs_no_deep_stack() -> Result<()> {
    let mut sketch = Sketch::default();
    let (x, one) = (sketch.input(DataType::F32, &[None]), sketch.number(1.0));
    let y = (0..3000).fold(x, |x, _| sketch.op("Add", &[&x, &one]));
    sketch.output(&y);
    let thread = std::thread::Builder::new().stack_size(1 << 18).spawn(move || answer(&sketch.graph, &[&[0.0]]))?;
    assert_eq!(thread.join().unwrap()?, [3000.0]);
    Ok(())
}

#[test]
fn an_image_input_takes_pixels() -> Result<()> {
    let (mean, std, pixels) = ([0.5, 0.25, 0.0], [0.5, 1.0, 0.2], [255_u8, 0, 51, 0, 255, 102]);
    let expected: [[f32; 6]; 2] = [[1.0, -1.0, -0.25, 0.75, 1.0, 2.0], [1.0, -0.25, 1.0, -1.0, 0.75, 2.0]];
    for (sizes, expected) in [[None, Some(3), None, None], [None, None, None, Some(3)]].iter().zip(expected) {
        let mut sketch = Sketch::default();
        let (x, yes) = (sketch.input(DataType::F32, sizes), sketch.input(DataType::Bool, &[]));
        let branches = [("then_branch", "Identity"), ("else_branch", "Neg")].map(|(name, operator)| {
            let branch = sketch.subgraph(|branch| {
                let y = branch.op(operator, &[&x]);
                branch.output(&y);
            });
            (name, branch)
        });
        let y = sketch.op_with("If", &[&yes], &branches);
        sketch.output(&y);
        assert_refused(sketch.graph.image_input(&x, &mean, &[1.0]), ErrorKind::Shape, "3 means and 1 deviations");
        assert_refused(sketch.graph.image_input(&x, &mean, &[0.0; 3]), ErrorKind::Value, "no deviation 0");
        assert_refused(sketch.graph.image_input(&x, &[0.0], &[1.0]), ErrorKind::Shape, "no axis of 1 channels");
        sketch.graph.image_input(&x, &mean, &std)?;
        assert_refused(sketch.graph.image_input(&x, &mean, &std), ErrorKind::Type, "not declared as floats");
        let inputs = [Array::from_vec(&[1, 1, 2, 3], pixels.to_vec())?, Array::scalar(true)];
        let found = sketch::run(&mut Net::new(&reloaded(&sketch.graph)?)?, &inputs)?.remove(0);
        assert!(found.as_slice::<f32>()?.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
    }
    Ok(())
}
