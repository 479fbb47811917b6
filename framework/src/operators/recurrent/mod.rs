//! RNN, GRU and LSTM.

mod cell;
pub(super) mod scan;

use saber::{DataType, Result, bail, ensure};

pub(super) use self::cell::Kind;
use self::cell::{Cell, Recurrence, project};
use self::scan::scan;
use super::casts::widen;
use super::operands::{plus, sizes_of, with_sizes};
use super::quantization::grid::Grid;
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Span, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::activations::Activation;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("RNN", |op| float_layer(op, Kind::Plain));
    table
        .add("GRU", |op| float_layer(op, Kind::Gru { linear_before_reset: op.attr_or("linear_before_reset", false)? }));
    table.add("LSTM", |op| float_layer(op, Kind::Lstm { input_forget: op.attr_or("input_forget", false)? }));
}

/// The weights of a layer's input or of its state.
#[derive(Clone, Copy)]
pub(super) struct Weights {
    /// `[directions, depth, gates * hidden]`. Quantized ones have their zero point taken off.
    pub values: Value,
    /// The grid of quantized ones, by direction.
    pub grid: Option<Grid>,
}

/// The inputs of a layer, with time as the first axis of a sequence and the direction as that of the rest.
struct Layer {
    x: Value,
    weights: [Weights; 2],
    bias: Option<Value>,
    peepholes: Option<Value>,
    initial: Vec<Value>,
    /// `[steps, batch, 1]`: whether a step is inside its sequence.
    inside: Option<Value>,
}

fn float_layer(op: &mut Operator<'_>, kind: Kind) -> Lowered<Vec<Value>> {
    let mut weights = |position: usize| -> Lowered<Weights> {
        let weights = op.input(position)?;
        let weights = widened_floats(op, weights)?;
        Ok(Weights { values: op.transpose(weights, [0, 2, 1])?, grid: None })
    };
    let weights = [weights(1)?, weights(2)?];
    layer(op, kind, weights)
}

/// States of half-size floats would be rounded at every step.
fn widened_floats(graph: &mut Builder, x: Value) -> Result<Value> {
    let dtype = graph.dtype(x);
    ensure!(dtype.is_float(), Type, "expected floats, found {dtype}");
    widen(graph, x)
}

/// The node as a layer with these weights for its input and its state.
pub(super) fn layer(op: &mut Operator<'_>, kind: Kind, weights: [Weights; 2]) -> Lowered<Vec<Value>> {
    let backwards: &[bool] = match op.attr_or("direction", "forward")? {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => bail!(Model, "{other:?} is not a direction"),
    };
    let [_, hidden, _] = sizes_of(op, weights[1].values)?;
    let (hidden, clip, batch_first) = (op.fixed(&hidden)?, op.optional_attr("clip")?, op.attr_or("layout", false)?);
    ensure!(op.attr_or("hidden_size", hidden)? == hidden, Shape, "hidden_size differs from the weights' {hidden}");
    op.ignore(&["output_sequence"]);
    let layer = Layer::read(op, kind, weights, [backwards.len(), hidden], batch_first)?;
    let (activations, each) = (activations(op, kind, backwards.len())?, kind.usual_activations().len());

    let mut directions = Vec::new();
    for (direction, (&backwards, activations)) in backwards.iter().zip(activations.chunks(each)).enumerate() {
        directions.push(layer.run(op, &Cell { kind, hidden, activations, clip }, direction, backwards)?);
    }
    let dtype = op.dtype(op.input(0)?);
    let outputs = (0..=layer.initial.len()).map(|output| {
        let direction_axis = usize::from(output == 0);
        let parts = directions.iter().map(|outputs| op.unsqueeze(outputs[output], direction_axis));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let joined = op.concat(&parts, direction_axis)?;
        let joined = if batch_first { op.move_axis(joined, direction_axis + 1, 0)? } else { joined };
        op.cast(joined, dtype)
    });
    Ok(outputs.collect::<Result<_>>()?)
}

/// The activations of all directions. Each takes the next alpha and the next beta if it has such a parameter.
fn activations(op: &Operator<'_>, kind: Kind, directions: usize) -> Result<Vec<Activation>> {
    let usual = kind.usual_activations().repeat(directions);
    let names = op.optional_attr::<&[String]>("activations")?;
    let names = names.map_or(usual.clone(), |names| names.iter().map(String::as_str).collect());
    ensure!(names.len() >= usual.len(), Model, "expected {} activations, found {}", usual.len(), names.len());
    let list = |name| op.attr_or(name, Vec::<f64>::new()).map(Vec::into_iter);
    let mut parameters = [list("activation_alpha")?, list("activation_beta")?];
    names.iter().map(|name| Activation::named(name, |which| parameters[which].next())).collect()
}

impl Layer {
    fn read(
        op: &mut Operator<'_>,
        kind: Kind,
        mut weights: [Weights; 2],
        [directions, hidden]: [usize; 2],
        batch_first: bool,
    ) -> Lowered<Self> {
        let batch_second = |graph: &mut Builder, x: Value| {
            let x = widened_floats(graph, x)?;
            graph.transpose(x, if batch_first { [1, 0, 2] } else { [0, 1, 2] })
        };
        let x = op.input(0)?;
        let x = batch_second(op, x)?;
        let ([steps, batch, _], width) = (sizes_of(op, x)?, Dim::from(hidden) * kind.gates());
        for weights in &mut weights {
            let [_, depth, _] = sizes_of(op, weights.values)?;
            weights.values = with_sizes(op, "weights", weights.values, &[directions.into(), depth, width.clone()])?;
        }
        let mut vectors = |position: usize, size: Dim| -> Lowered<Option<Value>> {
            let Some(vectors) = op.optional(position)? else { return Ok(None) };
            let vectors = widened_floats(op, vectors)?;
            Ok(Some(with_sizes(op, "biases and peepholes", vectors, &[directions.into(), size])?))
        };
        let is_lstm = matches!(kind, Kind::Lstm { .. });
        let (bias, peepholes) =
            (vectors(3, width * 2)?, if is_lstm { vectors(7, Dim::from(hidden) * 3)? } else { None });

        let (dtype, state_dims) = (op.dtype(x), [directions.into(), batch.clone(), hidden.into()]);
        let mut initial = Vec::new();
        for position in 5..=5 + usize::from(is_lstm) {
            initial.push(match op.optional(position)? {
                Some(state) => {
                    batch_second(op, state).and_then(|state| with_sizes(op, "initial state", state, &state_dims))?
                }
                None => op.scalar(dtype, 0).and_then(|zero| op.expand(zero, state_dims.clone()))?,
            });
        }
        let inside = op.optional(4)?.map(|lengths| {
            let lengths = with_sizes(op, "lengths", lengths, &[batch])?;
            let operands = [op.iota(steps, 2)?, op.with_trailing_axes(lengths, 1)?];
            op.map(operands, |[step, length]| step.lt(length.cast(DataType::I64)))
        });
        Ok(Self { x, weights, bias, peepholes, initial, inside: inside.transpose()? })
    }

    /// One direction's output at every step, followed by its last states.
    fn run(&self, graph: &mut Builder, cell: &Cell<'_>, direction: usize, backwards: bool) -> Result<Vec<Value>> {
        let own = |graph: &mut Builder, x: Value| {
            ensure!(graph.rank(x) > 0, Shape, "a scale needs an axis of directions");
            let x = graph.slice(x, 0, Span::new(direction, 1))?;
            graph.squeeze(x, &[0])
        };
        let optional = |graph: &mut Builder, x: Option<Value>| x.map(|x| own(graph, x)).transpose();
        let in_order = |graph: &mut Builder, x: Value| if backwards { graph.reverse(x, 0) } else { Ok(x) };
        let [of_input, of_state] = self.weights;
        let own_grid =
            |graph: &mut Builder, grid: Option<Grid>| grid.map(|grid| grid.change(|x| own(graph, x))).transpose();

        let (weights, grid) = (own(graph, of_input.values)?, own_grid(graph, of_input.grid)?);
        let (inputs, bias) = (project(graph, self.x, weights, grid)?, optional(graph, self.bias)?);
        let (bias, inner_bias) = bias.map(|bias| join_biases(graph, cell, bias)).transpose()?.unzip();
        let inputs = [Some(plus(graph, inputs, bias)?), self.inside];
        let sequences = inputs.into_iter().flatten().map(|x| in_order(graph, x)).collect::<Result<Vec<_>>>()?;

        let (grid, extra) =
            (own_grid(graph, of_state.grid)?, optional(graph, self.peepholes)?.or(inner_bias.flatten()));
        let (scale, zero) = (grid.map(|grid| grid.scale), grid.and_then(|grid| grid.zero));
        let weights: Vec<_> = [Some(own(graph, of_state.values)?), scale, zero, extra].into_iter().flatten().collect();
        let initial = self.initial.iter().map(|&state| own(graph, state)).collect::<Result<Vec<_>>>()?;
        let [steps, batch, _] = sizes_of(graph, self.x)?;
        let (last, emitted) = scan(graph, &steps, &sequences, &initial, &weights, |graph, step| {
            let grid = scale.map(|_| Grid { scale: step.weights[1], zero: zero.map(|_| step.weights[2]) });
            let recurrence =
                Recurrence { weights: step.weights[0], grid, extra: extra.and(step.weights.last().copied()) };
            let mut next = cell.step(graph, step.items[0], step.states, &recurrence)?;
            let mut output = next[0];
            // Outside its sequence, a state stands still and the output is zero.
            if let Some(&inside) = step.items.get(1) {
                output = graph.map([inside, output], |[inside, output]| inside.select(output, 0.0))?;
                for (next, &old) in next.iter_mut().zip(step.states) {
                    *next = graph.map([inside, *next, old], |[inside, next, old]| inside.select(next, old))?;
                }
            }
            Ok((next, vec![output]))
        })?;
        let outputs = graph.reshape(emitted[0], [steps, batch, cell.hidden.into()])?;
        Ok([vec![in_order(graph, outputs)?], last].concat())
    }
}

/// The sum of the input's bias and the state's, and the part of the latter that a GRU keeps inside its reset gate.
fn join_biases(graph: &mut Builder, cell: &Cell<'_>, both: Value) -> Result<(Value, Option<Value>)> {
    let width = cell.kind.gates() * cell.hidden;
    let (of_input, mut of_state) =
        (graph.slice(both, 0, Span::new(0, width))?, graph.slice(both, 0, Span::new(width, width))?);
    let mut inner = None;
    if let Kind::Gru { linear_before_reset: true } = cell.kind {
        inner = Some(graph.slice(of_state, 0, Span::new(2 * cell.hidden, cell.hidden))?);
        let (outer, zero) =
            (graph.slice(of_state, 0, Span::new(0, 2 * cell.hidden))?, graph.scalar(graph.dtype(both), 0)?);
        of_state = graph.pad(outer, vec![[0.into(), cell.hidden.into()]], zero)?;
    }
    Ok((plus(graph, of_input, Some(of_state))?, inner))
}
