//! One step of each kind of recurrent layer.

use saber::{Result, Scalar};

use crate::build::Builder;
use crate::graph::{Span, Value};
use crate::operators::activations::Activation;
use crate::operators::operands::plus;
use crate::operators::quantization::exact::dynamic_matmul;
use crate::operators::quantization::grid::Grid;

/// The kind of layer, with the settings that only it has.
#[derive(Clone, Copy)]
pub enum Kind {
    Plain,
    Gru { linear_before_reset: bool },
    Lstm { input_forget: bool },
}

impl Kind {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    pub(super) fn usual_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru { .. } => &["Sigmoid", "Tanh"],
            Self::Lstm { .. } => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// The step of one direction of a layer.
pub(super) struct Cell<'a> {
    pub kind: Kind,
    pub hidden: usize,
    pub activations: &'a [Activation],
    pub clip: Option<f64>,
}

/// What a step reads besides its input and its states.
pub(super) struct Recurrence {
    /// `[hidden, gates * hidden]`
    pub weights: Value,
    /// The grid of weights that are quantized.
    pub grid: Option<Grid>,
    /// The bias of a GRU that is inside its reset gate, or the peepholes of an LSTM.
    pub extra: Option<Value>,
}

/// `x × weights`, in integers if the weights have a grid.
pub(super) fn project(graph: &mut Builder, x: Value, weights: Value, grid: Option<Grid>) -> Result<Value> {
    match grid {
        Some(grid) => dynamic_matmul(graph, x, weights, grid),
        None => graph.matmul(x, weights),
    }
}

impl Cell<'_> {
    /// The next states. `input` holds the share of the layer's input in every gate, with the biases.
    pub fn step(&self, graph: &mut Builder, input: Value, states: &[Value], own: &Recurrence) -> Result<Vec<Value>> {
        if let Kind::Gru { linear_before_reset } = self.kind {
            return Ok(vec![self.gru(graph, input, states[0], own, linear_before_reset)?]);
        }
        let fed_back = project(graph, states[0], own.weights, own.grid)?;
        let sums = graph.map([fed_back, input], |[h, x]| h + x)?;
        match self.kind {
            Kind::Lstm { input_forget } => self.lstm(graph, sums, states[1], own.extra, input_forget),
            _ => Ok(vec![graph.map([sums], |[x]| self.activate(0, x))?]),
        }
    }

    fn gru(&self, graph: &mut Builder, input: Value, state: Value, own: &Recurrence, linear: bool) -> Result<Value> {
        let [x_update, x_reset, x_new] = self.gates(graph, input)?;
        let gates = graph.slice(own.weights, 1, Span::new(0, self.hidden * if linear { 3 } else { 2 }))?;
        let fed_back = graph.matmul(state, gates)?;
        let [h_update, h_reset] = self.gates(graph, fed_back)?;
        let reset = graph.map([x_reset, h_reset], |[x, h]| self.activate(0, x + h))?;
        let third = Span::new(2 * self.hidden, self.hidden);
        let h_new = if linear {
            let h_new = graph.slice(fed_back, 1, third)?;
            let h_new = plus(graph, h_new, own.extra)?;
            graph.map([h_new, reset], |[h, reset]| h * reset)?
        } else {
            let (kept, weights) = (graph.map([state, reset], |[h, r]| h * r)?, graph.slice(own.weights, 1, third)?);
            graph.matmul(kept, weights)?
        };
        graph.map([x_update, h_update, x_new, h_new, state], |[x_update, h_update, x_new, h_new, state]| {
            let update = self.activate(0, x_update + h_update);
            (1.0 - update) * self.activate(1, x_new + h_new) + update * state
        })
    }

    fn lstm(
        &self,
        graph: &mut Builder,
        sums: Value,
        cell: Value,
        peepholes: Option<Value>,
        input_forget: bool,
    ) -> Result<Vec<Value>> {
        let [input, output, forget, new] = self.gates(graph, sums)?;
        let peepholes = peepholes.map(|peepholes| self.gates::<3>(graph, peepholes)).transpose()?;
        let peep = |graph: &mut Builder, gate: Value, number: usize, cell: Value| match peepholes {
            Some(peepholes) => graph.map([gate, peepholes[number], cell], |[x, weight, cell]| x + weight * cell),
            None => Ok(gate),
        };
        let (input, forget) = (peep(graph, input, 0, cell)?, peep(graph, forget, 2, cell)?);
        let cell = graph.map([input, forget, new, cell], |[input, forget, new, cell]| {
            let input = self.activate(0, input);
            let forget = if input_forget { 1.0 - input } else { self.activate(0, forget) };
            forget * cell + input * self.activate(1, new)
        })?;
        let output = peep(graph, output, 1, cell)?;
        let state =
            graph.map([output, cell], |[output, cell]| self.activate(0, output) * self.activations[2].of(cell))?;
        Ok(vec![state, cell])
    }

    /// The first `N` gates, which lie side by side on the last axis.
    fn gates<const N: usize>(&self, graph: &mut Builder, x: Value) -> Result<[Value; N]> {
        let mut gates = [x; N];
        for (number, gate) in gates.iter_mut().enumerate() {
            *gate = graph.slice(x, graph.rank(x) - 1, Span::new(number * self.hidden, self.hidden))?;
        }
        Ok(gates)
    }

    fn activate<'a>(&self, number: usize, x: Scalar<'a>) -> Scalar<'a> {
        self.activations[number].of(self.clip.map_or(x, |clip| x.clamp(-clip, clip)))
    }
}
