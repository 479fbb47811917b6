//! A model that is ready to run.

mod block;
mod options;
mod outputs;
#[cfg(feature = "tools")]
mod probe;
mod session;
mod stream;

use std::fmt;
use std::marker::PhantomData;

pub use options::Options;
pub use outputs::Outputs;
#[cfg(feature = "tools")]
pub(crate) use probe::predict_once;
use saber::device::Device;
use saber::{Datum, Element, Result};
use session::{Held, Purpose, Session};

use crate::tensor::{Home, Supply};
use crate::{Any, AsyncRun, Fp32, Graph, Input, Interrupt, Port, Precision, RunType, Target, Tensor, TensorView};

/// A model with its weights packed and its memory planned. It takes any input sizes that the model allows.
///
/// A net does not depend on its graph or on any file. A clone shares the weights, and has its own inputs, outputs and
/// state.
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
        Session::new(&graph.document, options, options.device_for::<T>(graph.precision())?, R::WAITS, None)
            .map(Self::of)
    }

    fn of(session: Session) -> Self {
        Self { session, modes: PhantomData }
    }

    /// The model's inputs, tied ones too.
    pub fn inputs(&self) -> &[Port] {
        &self.session.inputs.list
    }

    /// The model's outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.session.outputs.list
    }

    /// The threads of a prediction, the caller's included.
    pub fn threads(&self) -> usize {
        self.session.runner.program().machine().team.threads()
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

    /// Copies a view into an input. One that the model does not take is refused, and changes nothing.
    pub fn set_in<D: Element>(&mut self, name: &str, value: &TensorView<'_, impl Target, D, Any>) -> Result<()> {
        self.session.check(self.session.inputs.find(name)?, Ok((D::DATA_TYPE, value.valid_shape())))?;
        self.get_in(name)?.copy_from(value)
    }

    /// Computes the outputs from the inputs. For sizes that the net has met lately, a CPU allocates nothing.
    /// After an error the state is as it was before the call.
    pub fn prediction(&mut self) -> Result<()> {
        self.session.predict(&[], Purpose::Predict(None))
    }

    /// The same until `interrupt` stops it.
    pub fn prediction_until(&mut self, interrupt: &Interrupt) -> Result<()> {
        self.session.predict(&[], Purpose::Predict(Some(interrupt)))
    }

    /// Does all the work that only a first prediction of the current inputs would do, and leaves the state alone.
    ///
    /// After it, a net with one thread sets inputs of these sizes, predicts and gives its outputs with no allocation,
    /// lock or system call. That holds for the branches that these inputs take, unless they have a host function
    /// or the state changes its shape.
    pub fn prepare(&mut self) -> Result<()> {
        self.session.states.iter_mut().try_for_each(|state| state.carry.touch())?;
        self.session.predict(&[], Purpose::Rehearse(None))
    }

    /// An output of the last prediction. It waits for a device, and stays on it.
    pub fn get_out<D: Element>(&self, name: &str) -> Result<TensorView<'_, T, D, Any>> {
        self.session.output(name).and_then(|slot| outputs::view(name, slot))
    }

    /// The same for any kind and element type, on the host.
    pub fn out_datum(&self, name: &str) -> Result<&Datum> {
        self.session.output(name)?.on_host(None)
    }

    /// Predicts from `inputs`, which are read where they lie and last for this call.
    /// An input that is not among them is taken from [`Net::get_in`].
    pub fn run(&mut self, inputs: &[(&str, Input<'_>)]) -> Result<Outputs<'_, T>> {
        self.run_with(inputs, None)
    }

    /// The same until `interrupt` stops it.
    pub fn run_until(&mut self, inputs: &[(&str, Input<'_>)], interrupt: &Interrupt) -> Result<Outputs<'_, T>> {
        self.run_with(inputs, Some(interrupt))
    }

    pub(crate) fn run_with(
        &mut self,
        inputs: &[(&str, Input<'_>)],
        interrupt: Option<&Interrupt>,
    ) -> Result<Outputs<'_, T>> {
        self.session.predict(inputs, Purpose::Predict(interrupt))?;
        Ok(Outputs::of(&self.session))
    }

    /// The memory that it holds.
    pub fn memory(&self) -> MemoryUse {
        self.session.memory()
    }

    /// Frees the outputs, and all that it keeps for the sizes that it has met. The inputs and the state stay.
    /// A net in a block keeps everything.
    pub fn trim(&mut self) {
        self.session.trim();
    }
}

/// What a net holds, in bytes, on the host and on its device together. The tensors of [`Net::get_in`] are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// The packed weights, which its clones share.
    pub weights: usize,
    /// The arena, the kernels' scratch and the outputs. They grow to what the largest inputs so far have needed.
    pub values: usize,
    /// The tied values, with their room to grow.
    pub state: usize,
}

impl<T: Target, P: Precision, R: RunType> Clone for Net<T, P, R> {
    fn clone(&self) -> Self {
        Self::of(self.session.clone())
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

    fn duplicate(&self, shares: bool) -> Box<dyn Held> {
        Box::new(match shares {
            true => self.clone(),
            false if self.is_filled() => self.to_layout().unwrap_or_else(|_| self.clone()),
            false => Self::new(),
        })
    }
}
