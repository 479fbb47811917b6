//! Graphs for tests, written as expressions: each new value gets a name of its own.

#![allow(dead_code, reason = "each test program uses its own part")]

use anakin::{
    Array, Attribute, Cpu, DataType, Datum, Error, ErrorKind, Graph, Input, Net, Precision, Result, RunType, Target,
};

/// The shipped classifier, from `image` `[batch, 1, 28, 28]` to `logits` `[batch, 10]`.
pub const CLASSIFIER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/classify/model.onnx");

#[derive(Default)]
pub struct Sketch {
    pub graph: Graph<Cpu>,
    /// One line for each value.
    pub listing: Vec<String>,
}

impl Sketch {
    fn define(&mut self, meaning: String) -> String {
        let name = format!("v{}", self.listing.len());
        self.listing.push(format!("{name} = {meaning}"));
        name
    }

    pub fn input(&mut self, dtype: DataType, shape: &[Option<usize>]) -> String {
        let name = self.define(format!("input {dtype} {shape:?}"));
        self.graph.add_input(&name, dtype, shape).unwrap();
        name
    }

    pub fn constant(&mut self, array: Array) -> String {
        let first: Vec<_> = array.numbers().take(8).map(|number| number.to_string()).collect();
        let name = self.define(format!("constant {:?} {}", array.shape(), first.join(" ")));
        self.graph.add_constant(&name, Datum::from(array)).unwrap();
        name
    }

    pub fn number(&mut self, value: f32) -> String {
        self.constant(Array::scalar(value))
    }

    pub fn ints(&mut self, values: &[i64]) -> String {
        self.constant(Array::vector(values.to_vec()))
    }

    pub fn weights(&mut self, shape: &[usize]) -> String {
        self.constant(noise(self.listing.len() as u64, shape))
    }

    pub fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.op_with(operator, inputs, &[])
    }

    pub fn op_with(&mut self, operator: &str, inputs: &[&str], attributes: &[(&str, Attribute)]) -> String {
        let shown: Vec<_> = attributes.iter().filter(|(_, value)| !matches!(value, Attribute::Graph(_))).collect();
        let name = self.define(format!("{operator} {inputs:?} {shown:?}"));
        self.graph.add_op(operator, inputs, &[&name], attributes).unwrap();
        name
    }

    pub fn output(&mut self, name: &str) {
        self.listing.push(format!("output {name}"));
        self.graph.register_output(name).unwrap();
    }

    /// The graph of all that `build` adds.
    pub fn subgraph(&mut self, build: impl FnOnce(&mut Self)) -> Attribute {
        let outer = std::mem::take(&mut self.graph);
        build(self);
        std::mem::replace(&mut self.graph, outer).into()
    }
}

/// Seeded floats from -1 to 1.
pub fn noise(seed: u64, shape: &[usize]) -> Array {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_numbers(DataType::F32, shape, std::iter::repeat_with(|| 2.0 * random.f64() - 1.0)).unwrap()
}

/// The outputs for inputs that are given by position.
pub fn run(net: &mut Net<Cpu>, inputs: &[Array]) -> Result<Vec<Array>> {
    run_any(net, inputs)
}

/// The same on any net.
pub fn run_any(net: &mut Net<impl Target, impl Precision, impl RunType>, inputs: &[Array]) -> Result<Vec<Array>> {
    let data: Vec<_> =
        inputs.iter().enumerate().map(|(i, array)| (format!("input_{i}"), Datum::from(array.clone()))).collect();
    let inputs: Vec<(&str, Input)> = data.iter().map(|(name, datum)| (name.as_str(), datum.into())).collect();
    net.run(&inputs)?.to_vec()?.into_iter().map(|(_, datum)| datum.tensor().cloned()).collect()
}

/// The elements of the first output, for inputs that are vectors.
pub fn answer(graph: &Graph<Cpu>, inputs: &[&[f32]]) -> Result<Vec<f32>> {
    let inputs: Vec<_> = inputs.iter().map(|values| Array::vector(values.to_vec())).collect();
    Ok(run(&mut Net::new(graph)?, &inputs)?[0].as_slice()?.to_vec())
}

/// A net in a block of just the size that it needs.
pub fn in_block(graph: &Graph<Cpu>, threads: usize, largest: &[(&str, &[usize])]) -> Result<Net<Cpu>> {
    let options = anakin::Options::new().threads(threads);
    Net::in_block(graph, &options, largest, vec![0xFF; Net::<Cpu>::block_bytes(graph, &options, largest)?].leak())
}

/// The graph that a saved file of `graph` gives.
pub fn reloaded(graph: &Graph<Cpu>) -> Result<Graph<Cpu>> {
    retargeted(graph)
}

/// The same for any target.
pub fn retargeted<T: Target>(graph: &Graph<Cpu>) -> Result<Graph<T>> {
    converted(graph)
}

/// The same from and to any precision.
pub fn converted<T: Target, P: Precision>(graph: &Graph<Cpu, impl Precision>) -> Result<Graph<T, P>> {
    let (file, mut loaded) = (tempfile::NamedTempFile::new()?.into_temp_path(), Graph::new());
    graph.save(&file)?;
    loaded.load_bytes(&std::fs::read(&file)?).map(|()| loaded)
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error: Error = result.err().unwrap_or_else(|| panic!("no error with {words:?}"));
    assert!(error.kind() == kind && error.to_string().contains(words), "expected {kind:?} {words:?}, found {error:?}");
}
