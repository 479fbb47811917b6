//! A model that is ready to run.

mod options;
mod outputs;
mod session;

use std::fmt;
use std::marker::PhantomData;

pub use options::Options;
pub use outputs::Outputs;
use saber::device::Device;
use saber::{Element, Result};
use session::{Held, Session};

use crate::tensor::{Home, Supply};
use crate::{Any, AsyncRun, Fp32, Graph, Input, Precision, RunType, Target, Tensor, TensorView};

/// A model with its weights packed and its memory planned. It takes any input sizes that the model allows.
///
/// A net does not depend on its graph or on any file. A clone shares the weights, and has its own inputs and outputs.
///
/// ```
/// use anakin::{Cpu, Graph, Net};
///
/// let mut graph = Graph::<Cpu>::new();
/// graph.load("examples/classify/model.onnx")?;
/// let mut net: Net<Cpu> = Net::new(&graph)?;
///
/// let pixels = [0.5_f32; 28 * 28];
/// let outputs = net.run(&[("image", ([1, 1, 28, 28], &pixels).into())])?;
/// assert_eq!(outputs.get::<f32>("logits")?.shape(), [1, 10]);
/// # Ok::<(), anakin::Error>(())
/// ```
pub struct Net<T: Target, P: Precision = Fp32, R: RunType = AsyncRun> {
    session: Session,
    modes: PhantomData<(T, P, R)>,
}

impl<T: Target, P: Precision, R: RunType> Net<T, P, R> {
    /// A net with the default [`Options`]. A graph that is not optimized yet is optimized for it.
    pub fn new(graph: &Graph<T, P>) -> Result<Self> {
        Self::with_options(graph, &Options::default())
    }

    /// The same with other options.
    pub fn with_options(graph: &Graph<T, P>, options: &Options) -> Result<Self> {
        let session = Session::new(&graph.document, options, options.device_for::<T>(graph.precision())?, R::WAITS)?;
        Ok(Self { session, modes: PhantomData })
    }

    /// The device that it runs on; `None` for the CPU.
    pub fn device(&self) -> Option<Device> {
        self.session.device
    }

    /// An input, to fill or to replace. It stays set between predictions.
    pub fn get_in<D: Element>(&mut self, name: &str) -> Result<&mut Tensor<T, D, Any>> {
        let held = self
            .session
            .held(name, D::DATA_TYPE, |device| Box::new(Tensor::<T, D, Any>::empty_at(Some(Home::on(device)))))?;
        Ok((held as &mut dyn std::any::Any).downcast_mut().expect("an element type has one tensor type"))
    }

    /// Computes the outputs from the inputs. For sizes that the net has met lately, a CPU allocates nothing.
    pub fn prediction(&mut self) -> Result<()> {
        self.session.predict(&[])
    }

    /// An output of the last prediction. It waits for a device, and stays on it.
    pub fn get_out<D: Element>(&self, name: &str) -> Result<TensorView<'_, T, D, Any>> {
        self.session.output(name).and_then(|slot| outputs::view(name, slot))
    }

    /// Predicts from `inputs`, which are read where they lie and last for this call.
    /// An input that is not among them is taken from [`Net::get_in`].
    pub fn run(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<Outputs<'_, T>> {
        self.session.predict(inputs)?;
        Ok(Outputs::of(&self.session))
    }
}

impl<T: Target, P: Precision, R: RunType> Clone for Net<T, P, R> {
    fn clone(&self) -> Self {
        Self { session: self.session.clone(), modes: PhantomData }
    }
}

impl<T: Target, P: Precision, R: RunType> fmt::Debug for Net<T, P, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Net")
            .field("inputs", &self.session.inputs.list)
            .field("outputs", &self.session.outputs.list)
            .finish()
    }
}

impl<T: Target, D: Element> Held for Tensor<T, D, Any> {
    fn dtype(&self) -> saber::DataType {
        D::DATA_TYPE
    }

    fn supply(&self) -> Result<Option<Supply<'_>>> {
        self.is_filled().then(|| self.supply()).transpose()
    }

    fn duplicate(&self) -> Box<dyn Held> {
        Box::new(self.clone())
    }
}
