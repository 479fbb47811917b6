//! The state that a net carries from one prediction to the next.

use std::sync::Arc;

use framework::execute::{Argument, Carry, Feed};
use framework::graph::{Bindings, Dim, Graph};
use parser::{Declared, Size, show_sizes};
use saber::{Context, DataType, Datum, Element, Result, Shape, bail, ensure, error};

use super::session::Session;
use super::{Net, outputs};
use crate::interface::Ports;
use crate::tensor::Supply;
use crate::{Any, Input, Precision, RunType, Target, TensorView, Tie};

/// Each of these calls takes the name of either end of a [tie](crate::Graph::tie).
impl<T: Target, P: Precision, R: RunType> Net<T, P, R> {
    /// The value that the next prediction will get. A cache that grows in place is copied for this.
    pub fn get_state<D: Element>(&self, name: &str) -> Result<TensorView<'_, T, D, Any>> {
        outputs::view(name, self.session.states[self.session.find_state(name)?].carry.get()?)
    }

    /// The same for any element type, on the host.
    pub fn state_datum(&self, name: &str) -> Result<&Datum> {
        self.session.states[self.session.find_state(name)?].carry.get()?.on_host(None)
    }

    /// Replaces that value by a copy of `value`.
    pub fn set_state<'a>(&mut self, name: &str, value: impl Into<Input<'a>>) -> Result<()> {
        self.session.set_state(name, &value.into())
    }

    /// Starts the stream anew for `batch` sequences: every state is zeros, or empty along the axis that it grows on.
    /// A new net is in this state, for one sequence.
    pub fn reset_state(&mut self, batch: usize) -> Result<()> {
        self.session.reset_state(batch)
    }

    /// Makes sequence `order[i]` of every state its sequence `i`, as a beam search does after each token.
    /// If the batch size is free, `order` may have any length.
    pub fn reorder_state(&mut self, order: &[usize]) -> Result<()> {
        self.session.reorder_state(order)
    }
}

/// One tied value.
#[derive(Clone)]
pub(super) struct State {
    pub carry: Carry,
    /// The axis of the batch, if its size is free.
    batch: Option<usize>,
}

impl State {
    /// The states of `ties`. If they `grow_in_place`, the graph is changed to take and give its caches in that form.
    pub fn all<'a>(
        ties: impl Iterator<Item = &'a Tie>,
        [inputs, outputs]: [&Ports; 2],
        graph: &mut Arc<Graph>,
        grow_in_place: bool,
    ) -> Result<Vec<Self>> {
        let mut states = Vec::new();
        for tie in ties {
            let positions = [inputs.find(&tie.input)?, outputs.find(&tie.output)?];
            let growing = graph.growing_axis(positions);
            let batch = batch_axis(graph, positions[1], declared(inputs, positions[0]).1, growing);
            let first = growing.filter(|_| grow_in_place).unwrap_or(0);
            if first > 0 {
                Arc::make_mut(graph).move_axis_first(positions, first);
            }
            states.push(Self { carry: Carry::new(positions, tie.keeps_first, first), batch });
        }
        if grow_in_place && !states.is_empty() {
            Arc::make_mut(graph).prune_all();
        }
        Ok(states)
    }
}

fn declared(inputs: &Ports, position: usize) -> (DataType, &[Size]) {
    match &inputs.list[position].declared {
        Declared::Tensor(dtype, Some(sizes)) => (*dtype, sizes),
        _ => unreachable!("only such an input can be tied"),
    }
}

/// The free axis that is named for the batch, or else the first of the first two that a prediction does not lengthen.
fn batch_axis(graph: &Graph, output: usize, sizes: &[Size], growing: Option<usize>) -> Option<usize> {
    let mut ones = Bindings::default();
    ones.reset(graph.symbols);
    let symbols = graph.inputs.iter().flat_map(|&input| graph.type_of(input).dims()).filter_map(Dim::as_symbol);
    symbols.for_each(|symbol| ones.set(symbol, 1));
    let given = graph.type_of(graph.outputs[output]).dims();
    let is_steady = |axis: usize| given.get(axis).and_then(|dim| ones.size(dim).ok()).is_none_or(|size| size == 1);
    let free = || (0..sizes.len()).filter(|&axis| matches!(sizes[axis], Size::Free(_)) && Some(axis) != growing);
    let named = free().find(|&axis| matches!(&sizes[axis], Size::Free(name) if name.to_lowercase().contains("batch")));
    named.or_else(|| free().find(|&axis| axis < 2 && is_steady(axis)))
}

impl Session {
    fn find_state(&self, name: &str) -> Result<usize> {
        let ends = [&self.inputs, &self.outputs].into_iter().zip(&self.tied);
        let found = ends.filter_map(|(ports, tied)| tied[ports.position(name)?]).next();
        found.ok_or_else(|| error!(Name, "{name:?} is not tied; see Graph::tie"))
    }

    fn set_state(&mut self, name: &str, value: &Input<'_>) -> Result<()> {
        let (state, fetched) = (self.find_state(name)?, std::cell::OnceCell::new());
        let feed = match value.supply()? {
            Supply::Host(feed) => feed,
            on_device => on_device.to_datum().map(|datum| Feed::Datum(fetched.get_or_init(|| datum)))?,
        };
        let [input, _] = self.states[state].carry.positions;
        self.check(input, Argument::Host(feed).form())?;
        self.states[state].carry.set(feed)
    }

    /// Those of a state's first two axes that are fixed to the size `batch`, if one of an untied input's is too.
    fn fixed_batch_axes(&self, state: &State, batch: usize) -> impl Iterator<Item = usize> {
        let leading = move |position: usize| {
            let sizes = if let Declared::Tensor(_, Some(sizes)) = &self.inputs.list[position].declared {
                &sizes[..]
            } else {
                &[]
            };
            (0..sizes.len().min(2)).filter(move |&axis| sizes[axis] == Size::Fixed(batch))
        };
        let is_fed =
            (0..self.tied[0].len()).any(|input| self.tied[0][input].is_none() && leading(input).next().is_some());
        leading(state.carry.positions[0]).filter(move |_| is_fed)
    }

    /// The shape of a state at the start of a stream.
    fn start_of(&self, state: &State, batch: usize) -> Result<(DataType, Shape)> {
        let input = state.carry.positions[0];
        let ((dtype, sizes), name) = (declared(&self.inputs, input), &self.inputs.list[input].name);
        let size = |(axis, size): (usize, &Size)| match size {
            Size::Fixed(size) => *size,
            Size::Free(_) if Some(axis) == state.batch => batch,
            Size::Free(_) => 0,
        };
        let shape: Shape = sizes.iter().enumerate().map(size).collect();
        let fits = batch == 1
            || self.fixed_batch_axes(state, batch).next().is_some()
            || self.states.iter().any(|state| state.batch.is_some());
        ensure!(fits, Shape, "state {name:?} takes {}, which has no room for a batch of {batch}", show_sizes(sizes));
        saber::element_count(&shape)?;
        self.runner.program().machine().check_memory(dtype.bytes_of(&shape))?;
        self.check_largest(input, &shape).map(|()| (dtype, shape))
    }

    pub fn reset_state(&mut self, batch: usize) -> Result<()> {
        self.states.iter().try_for_each(|state| self.start_of(state, batch).map(drop))?;
        (0..self.states.len()).try_for_each(|number| {
            let (dtype, shape) = self.start_of(&self.states[number], batch)?;
            self.states[number].carry.reset(dtype, &shape)
        })
    }

    /// The axis that `order` is applied to. A state that all sequences share has none.
    fn axis_to_reorder(&self, state: &State, order: &[usize]) -> Result<Option<usize>> {
        let (_, mut shape) = state.carry.form().map_err(|datum| error!(Type, "it is {}", datum.kind()))?;
        let (mut fixed, is_free) =
            (self.fixed_batch_axes(state, order.len()), self.states.iter().any(|state| state.batch.is_some()));
        let could_be_fixed = order.len() > 1 && shape.iter().take(2).any(|&size| size == order.len());
        let axis = match (state.batch.filter(|&axis| axis < shape.len()), fixed.next(), fixed.next()) {
            (Some(axis), ..) => axis,
            _ if is_free && !could_be_fixed || order == [0] && shape.contains(&1) => return Ok(None),
            (None, Some(axis), None) if !is_free => axis,
            _ => bail!(Shape, "the shape {shape:?} does not show which axis is a batch of {}", order.len()),
        };
        if let Some(position) = order.iter().find(|&&position| position >= shape[axis]) {
            bail!(Value, "the position {position} is out of range for a batch of {}", shape[axis]);
        }
        shape[axis] = order.len();
        self.check_largest(state.carry.positions[0], &shape).map(|()| Some(axis))
    }

    fn reorder_state(&mut self, order: &[usize]) -> Result<()> {
        let axis = |state: &State| {
            let name = &self.inputs.list[state.carry.positions[0]].name;
            self.axis_to_reorder(state, order).within(|| format!("state {name:?}"))
        };
        let axes = self.states.iter().map(axis).collect::<Result<Vec<_>>>()?;
        let mut states = self.states.iter_mut().zip(axes);
        states.try_for_each(|(state, axis)| axis.map_or(Ok(()), |axis| state.carry.reorder(axis, order)))
    }
}
