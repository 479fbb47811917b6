//! A model, before it is made ready to run.

mod calibrate;
mod compose;
mod document;
mod edit;
mod image;
mod ties;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::Path;
use std::{fmt, io};

pub use calibrate::Samples;
pub(crate) use document::Document;
use parser::{Bytes, Port};
use saber::Result;
pub use ties::Tie;

use crate::operator::Implementation;
use crate::{Fp32, Precision, PrecisionKind, Target};

/// A model that can be changed, optimized and saved. A [`Net`](crate::Net) runs it.
///
/// Weights stay in the model's file, which the graph holds open, until a net or [`Graph::save`] reads them.
///
/// ```
/// use anakin::{Cpu, Graph};
///
/// let mut graph = Graph::<Cpu>::new();
/// graph.load("examples/classify/model.onnx")?;
/// graph.reset_batch_size("image", 4)?;
/// graph.optimize()?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("classify.anakin");
/// graph.save(&path)?;
///
/// graph.load(&path)?;
/// assert!(graph.is_optimized());
/// # Ok::<(), anakin::Error>(())
/// ```
#[derive(Clone)]
pub struct Graph<T: Target, P: Precision = Fp32> {
    pub(crate) document: Document,
    modes: PhantomData<(T, P)>,
}

impl<T: Target, P: Precision> Default for Graph<T, P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Target, P: Precision> Graph<T, P> {
    /// A graph with no model.
    pub fn new() -> Self {
        const { assert!(!(T::IS_DEVICE && matches!(P::KIND, PrecisionKind::Fp64)), "Fp64 runs on CPUs only") };
        Self { document: Document::new(P::KIND), modes: PhantomData }
    }

    /// Replaces the model by an ONNX, Caffe, Paddle or saved file. After an error the graph is as it was.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.document.open(parser::load(path.as_ref())?)
    }

    /// The same from a copy of `bytes`. It reads no file, so the model must hold its own weights.
    pub fn load_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.document.open(parser::load_bytes(Bytes::copy_from_slice(bytes), None)?)
    }

    /// The same for a model with external data. `resolver` gives the contents of each file that the model names.
    pub fn load_bytes_with(&mut self, bytes: &[u8], resolver: impl Fn(&str) -> io::Result<Vec<u8>>) -> Result<()> {
        let resolver = |location: &str| resolver(location).map(Bytes::from);
        self.document.open(parser::load_bytes(Bytes::copy_from_slice(bytes), Some(&resolver))?)
    }

    /// [`Graph::load_bytes`] with no copy, for `include_bytes!`. Any alignment will do.
    pub fn load_static(&mut self, bytes: &'static [u8]) -> Result<()> {
        self.document.open(parser::load_bytes(Bytes::from_static(bytes), None)?)
    }

    /// Adds an [operator](crate::operator) such as `acme.Warp`, before or after a model is loaded. It wins over a
    /// built-in operator and over a function of the model.
    ///
    /// A saved file holds no code, so register the same operators to run it. An optimized one has its operators
    /// lowered already, and looks up only host functions and what was left to the run.
    pub fn register_operator(&mut self, name: &str, implementation: Implementation) -> Result<()> {
        self.document.register_operator(name, implementation)
    }

    /// The inputs, in order. An initializer is not among them until [`Graph::make_input`] names it.
    pub fn inputs(&self) -> Vec<Port> {
        self.document.inputs().list
    }

    /// One input, by its name or as `input_0`, `input_1`, .. by its position.
    pub fn input(&self, name: &str) -> Result<Port> {
        let mut inputs = self.document.inputs();
        inputs.find(name).map(|position| inputs.list.swap_remove(position))
    }

    /// The outputs, in order. Their declared sizes are hints.
    pub fn outputs(&self) -> Vec<Port> {
        self.document.outputs().list
    }

    /// The notes of the model's producer.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.document.model.metadata
    }

    /// Makes an inner value the next output. It must come before [`Graph::optimize`].
    pub fn register_output(&mut self, name: &str) -> Result<()> {
        self.document.register_output(name)
    }

    /// Keeps only what computes `outputs`, and makes `inputs` inputs in place of what computed them.
    /// It must come before [`Graph::optimize`].
    pub fn cut(&mut self, inputs: &[&str], outputs: &[&str]) -> Result<()> {
        self.document.cut(inputs, outputs)
    }

    /// Lets the caller feed an initializer, which loses its own value. It must come before [`Graph::optimize`].
    pub fn make_input(&mut self, name: &str) -> Result<()> {
        self.document.make_input(name)
    }

    /// Fixes the shape of an input, whatever sizes the file declares for it.
    pub fn reshape(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        self.document.reshape(name, shape)
    }

    /// Fixes the first size of an input, and leaves the others as they are.
    pub fn reset_batch_size(&mut self, name: &str, batch: usize) -> Result<()> {
        self.document.reset_batch_size(name, batch)
    }

    /// Gives the products, convolutions and embeddings of the node of this name another precision than the graph's.
    /// A node with no name goes by its first output.
    pub fn set_node_precision(&mut self, name: &str, precision: PrecisionKind) -> Result<()> {
        self.document.set_node_precision(name, precision)
    }

    /// The precision that it runs at: `P`, or that of a file which was packed with another than [`Fp32`].
    pub fn precision(&self) -> PrecisionKind {
        self.document.precision()
    }

    /// Lowers the operators to primitives, folds constants, fuses what it can, and narrows the weights.
    pub fn optimize(&mut self) -> Result<()> {
        self.document.optimize()
    }

    /// Whether the graph has been optimized, here or before it was saved.
    pub fn is_optimized(&self) -> bool {
        self.document.optimized.is_some()
    }

    /// Writes the graph and its weights as one file for every machine. If that fails, an older file stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.document.save(path.as_ref())
    }
}

impl<T: Target, P: Precision> fmt::Debug for Graph<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut graph = f.debug_struct("Graph");
        graph
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .field("optimized", &self.is_optimized())
            .finish()
    }
}
