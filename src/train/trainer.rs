//! Runs the steps of training, and holds the weights between them.

use std::collections::HashSet;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use framework::execute::{Argument, Conditions, Link, Runner, Slot};
use framework::plan::{Machine, Program};
use num_traits::Float;
use saber::device::Stream;
use saber::{Array, Context, DataType, Datum, Element, Result, ensure, error};

use super::step::{FIGURES, Source, Step};
use super::{AnyVar, Optimizer, Var, checkpoint};
use crate::interface::Ports;
use crate::tensor::Supply;
use crate::{Any, Cpu, Graph, Input, Options, PrecisionKind, Target, Tensor};

/// Lowers a loss, one batch at a time, by changing the weights of its network. It keeps its own copy of them.
///
/// The loss, its gradients and the optimizer are one graph, which is optimized and run as any model is.
pub struct Trainer<T: Target> {
    core: Core,
    target: PhantomData<T>,
}

struct Core {
    runner: Runner,
    stream: Option<Box<dyn Stream>>,
    optimizer: Optimizer,
    ports: Ports,
    sources: Vec<Source>,
    loss_type: DataType,
    /// Each weight, followed by its moments.
    state: Vec<(String, Slot)>,
    steps: u64,
}

impl<T: Target> Trainer<T> {
    /// A trainer of every weight that `loss` varies with, with the default [`Options`].
    pub fn new<D: Element + Float>(loss: Var<'_, D>, optimizer: Optimizer) -> Result<Self> {
        Self::with_options(loss, optimizer, &Options::default())
    }

    /// The same with other threads, another device or a memory cap.
    pub fn with_options<D: Element + Float>(loss: Var<'_, D>, optimizer: Optimizer, options: &Options) -> Result<Self> {
        let operators = loss.network().state.borrow().operators.clone();
        let machine = options.machine(operators, options.device_for::<T>(PrecisionKind::Fp32)?)?;
        Ok(Self { core: Core::new(loss.into(), optimizer, &machine)?, target: PhantomData })
    }

    /// Takes one step on a batch, and gives its loss from before that.
    ///
    /// After an error the trainer is as it was. A loss or a gradient that is not finite is an error of the kind
    /// [`Value`](crate::ErrorKind::Value).
    pub fn step(&mut self, batch: &[(&str, Input<'_>)]) -> Result<f64> {
        self.core.step(batch)
    }

    /// The number of steps that are done.
    pub fn steps(&self) -> u64 {
        self.core.steps
    }

    /// A weight as it is now, on the host.
    pub fn weight<D: Element>(&self, name: &str) -> Result<Tensor<Cpu, D, Any>> {
        let found = self.core.state.iter().find(|(own, _)| own == name);
        let array = on_host(&found.ok_or_else(|| error!(Name, "no weight {name:?} is trained"))?.1)?;
        ensure!(array.dtype() == D::DATA_TYPE, Type, "weight {name:?} holds {}, not {}", array.dtype(), D::DATA_TYPE);
        Ok(Tensor::from_array(array))
    }

    /// [`Network::graph`](super::Network::graph) with the weights as they are now. The outputs may be those of another
    /// network that uses the same names.
    pub fn graph(&self, outputs: &[(&str, AnyVar<'_>)]) -> Result<Graph<T>> {
        let (_, first) = outputs.first().ok_or_else(|| error!(State, "a graph needs an output"))?;
        first.network.graph_with(outputs, self.core.arrays()?.into_iter().collect())
    }

    /// Writes the weights, the optimizer's moments and the number of steps. If that fails, an older file stays whole.
    pub fn save_checkpoint(&self, path: impl AsRef<Path>) -> Result<()> {
        checkpoint::save(path.as_ref(), self.core.steps, self.core.arrays()?)
    }

    /// Goes on from a checkpoint of the same network and method. After an error the trainer is as it was.
    pub fn load_checkpoint(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (steps, arrays) = checkpoint::load(path.as_ref(), self.core.arrays()?)?;
        self.core.state.iter_mut().zip(arrays).for_each(|((_, slot), array)| *slot = Datum::from(array).into());
        self.core.steps = steps;
        Ok(())
    }
}

fn on_host(slot: &Slot) -> Result<Array> {
    slot.on_host(None)?.tensor().cloned()
}

impl Core {
    fn new(loss: AnyVar<'_>, optimizer: Optimizer, machine: &Machine) -> Result<Self> {
        optimizer.check()?;
        let Step { graph, sources, ports, state } = Step::new(loss, &optimizer)?;
        Ok(Self {
            runner: Runner::new(Program::compile(&graph, machine)?),
            stream: machine.device.map(|device| device.backend().stream(machine.lanes)).transpose()?,
            optimizer,
            ports: Ports::new("input", ports, HashSet::new()),
            sources,
            loss_type: loss.dtype(),
            state: state.into_iter().map(|(name, first)| (name, Datum::from(first).into())).collect(),
            steps: 0,
        })
    }

    fn arrays(&self) -> Result<Vec<(&str, Array)>> {
        self.state.iter().map(|(name, slot)| Ok((name.as_str(), on_host(slot)?))).collect()
    }

    fn step(&mut self, batch: &[(&str, Input<'_>)]) -> Result<f64> {
        let machine = self.runner.program().machine();
        let link = machine.device.zip(self.stream.as_deref()).map(|(device, stream)| Link { device, stream });
        link.map_or(Ok(()), |link| link.stream.forget_failures())?;
        let _seat = machine.team.take_seat();
        let mut given: Vec<Option<Result<_, Slot>>> = vec![None; self.ports.list.len()];
        for (name, input) in batch {
            let position = self.ports.find(name)?;
            let found = match (input.supply().within(|| format!("input {name:?}"))?, link) {
                (Supply::Host(feed), None) => Ok(feed),
                (supply, _) => Err(supply.stage(link, false)?),
            };
            self.ports.check(position, argument(&found).form())?;
            ensure!(given[position].replace(found).is_none(), Name, "input {name:?} is given twice");
        }
        let [rate, correction] =
            self.optimizer.schedule(self.steps).map(|x| Array::from_numbers(self.loss_type, &[], [x]));
        let numbers = [rate?, correction?, Array::scalar(self.steps.cast_signed())].map(|x| Slot::from(Datum::from(x)));
        let arguments = self.sources.iter().map(|&source| {
            Ok(match source {
                Source::Batch(position) => argument(
                    given[position]
                        .as_ref()
                        .ok_or_else(|| error!(State, "input {:?} is not given", self.ports.list[position].name))?,
                ),
                Source::State(number) => Argument::Slot(&self.state[number].1),
                Source::Schedule(number) => Argument::Slot(&numbers[number]),
                Source::Step => Argument::Slot(&numbers[2]),
            })
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let conditions = Conditions { link, ..Conditions::default() };
        let queued = self.runner.run(arguments.len(), &|position| arguments[position], conditions);
        link.map_or(Ok(()), |link| link.stream.finish()).and(queued)?;

        let figure = |output: usize| -> Result<f64> {
            Ok(self.runner.output(output).on_host(link)?.tensor()?.numbers().map(|number| number.float()).sum())
        };
        let loss = figure(0)?;
        ensure!(loss.is_finite(), Value, "the loss is {loss}; the weights are as they were");
        ensure!(figure(1)?.is_finite(), Value, "a gradient is not finite; the weights are as they were");
        // The old state is the memory of the one after next.
        self.state.iter_mut().zip(FIGURES..).for_each(|((_, slot), output)| self.runner.swap_output(output, slot));
        self.steps += 1;
        Ok(loss)
    }
}

fn argument<'a>(given: &'a Result<framework::execute::Feed<'a>, Slot>) -> Argument<'a> {
    given.as_ref().map_or_else(Argument::Slot, |&feed| Argument::Host(feed))
}

impl<T: Target> fmt::Debug for Trainer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer").field("optimizer", &self.core.optimizer).field("steps", &self.core.steps).finish()
    }
}
