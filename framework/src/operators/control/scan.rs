//! Scan: a loop over the slices of some tensors.

use saber::{Result, ensure};

use super::iterate;
use crate::build::Builder;
use crate::graph::{Dim, Span, Type, Value};
use crate::lower::{Lowered, Operator};
use crate::operators::arguments::axis;
use crate::operators::operands::{as_dim, expect_size, zero_like};

/// The axis along which a tensor is read or written, and the direction.
#[derive(Clone, Copy, Default, PartialEq)]
struct Course {
    axis: i64,
    backwards: bool,
}

/// A scan, apart from the values that it runs on.
struct Scan<Body> {
    body: Body,
    states: usize,
    read: Vec<Course>,
    written: Vec<Course>,
}

pub(super) fn scan(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let has_batches = op.version() < 9;
    let inputs = (has_batches.into()..op.input_count()).map(|input| op.input(input)).collect::<Lowered<Vec<_>>>()?;
    let scanned: usize = op.attr("num_scan_inputs")?;
    ensure!((1..=inputs.len()).contains(&scanned), Model, "cannot scan {scanned} of {} inputs", inputs.len());
    let states = inputs.len() - scanned;
    let stacks = op.attr::<&parser::Graph>("body")?.outputs.len().saturating_sub(states);
    let directions = if has_batches { "directions" } else { "scan_input_directions" };
    let read = courses(op, ["scan_input_axes", directions], scanned)?;
    let written = courses(op, ["scan_output_axes", "scan_output_directions"], stacks)?;
    let (scan, captured) = (Scan { body: op.subgraph("body")?, states, read, written }, op.captured());
    if has_batches {
        let lengths = op.optional(0)?;
        return Ok(scan.run_on_batches(op, lengths, &inputs, &captured)?);
    }
    Ok(scan.run(op, &inputs, &captured)?)
}

fn courses(op: &Operator<'_>, [axes, directions]: [&str; 2], count: usize) -> Result<Vec<Course>> {
    let (along, flags) = (op.attr_or(axes, vec![0_i64; count])?, op.attr_or(directions, vec![0_i64; count])?);
    ensure!([along.len(), flags.len()] == [count; 2], Model, "{axes} and {directions} need {count} entries");
    Ok(along.into_iter().zip(flags).map(|(axis, flag)| Course { axis, backwards: flag != 0 }).collect())
}

impl<Body: Fn(&mut Builder, &[Value]) -> Result<Vec<Value>>> Scan<Body> {
    fn run(&self, graph: &mut Builder, inputs: &[Value], captured: &[Value]) -> Result<Vec<Value>> {
        let (states, scanned) = inputs.split_at(self.states);
        let mut ordered = Vec::new();
        for (&input, course) in scanned.iter().zip(&self.read) {
            let moved = graph.move_axis(input, axis(course.axis, graph.rank(input))?, 0)?;
            ordered.push(if course.backwards { graph.reverse(moved, 0)? } else { moved });
        }
        let mut outputs = for_each_slice(graph, [states, &ordered, captured], &self.body)?;
        let written = outputs[self.states..].iter_mut().zip(&self.written);
        for (output, course) in written.filter(|(_, course)| **course != Course::default()) {
            let stack = expect_rank(graph, *output)?;
            let stack = if course.backwards { graph.reverse(stack, 0)? } else { stack };
            *output = graph.move_axis(stack, 0, axis(course.axis, graph.rank(stack))?)?;
        }
        Ok(outputs)
    }

    /// In opset 8 everything has a batch axis in front. Each entry has its own length, and zeros fill its outputs.
    fn run_on_batches(
        &self,
        graph: &mut Builder,
        lengths: Option<Value>,
        inputs: &[Value],
        captured: &[Value],
    ) -> Result<Vec<Value>> {
        let batches: Vec<_> = inputs.iter().copied().chain(lengths).collect();
        for_each_slice(graph, [&[], &batches, captured], |graph, values| {
            let (entry, rest) = values.split_at(inputs.len());
            if lengths.is_none() {
                return self.run(graph, entry, rest);
            }
            let (mut entry, length) = (entry.to_vec(), as_dim(graph, rest[0])?.as_size()?);
            let longest = leading_size(graph, entry[self.states])?;
            for input in &mut entry[self.states..] {
                let used = Span::new(0, &length);
                *input = graph.slice(*input, 0, used)?;
            }
            let mut outputs = self.run(graph, &entry, &rest[1..])?;
            for output in &mut outputs[self.states..] {
                let stack = expect_rank(graph, *output)?;
                let mut amounts = vec![[0, 0].map(Dim::from); graph.rank(stack)];
                amounts[0][1] = (&longest - &length).as_size()?;
                let zero = zero_like(graph, stack)?;
                *output = graph.pad(stack, amounts, zero)?;
            }
            Ok(outputs)
        })
    }
}

/// Runs `body` on the states, one slice of the first axis of each scanned tensor, and the captured values.
fn for_each_slice(
    graph: &mut Builder,
    [states, scanned, captured]: [&[Value]; 3],
    body: impl Fn(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let length = leading_size(graph, scanned[0])?;
    let checked = |&input: &Value| leading_size(graph, input).and_then(|_| expect_size(graph, input, 0, &length));
    let passed = [&scanned.iter().map(checked).collect::<Result<Vec<_>>>()?, captured].concat();
    let count = graph.size(&length)?;
    let mut outputs = iterate(graph, count, [states, &passed], |graph, iteration, states, passed| {
        let (scanned, captured) = passed.split_at(scanned.len());
        let slices = scanned.iter().map(|&input| graph.take(input, iteration, 0)).collect::<Result<Vec<_>>>()?;
        body(graph, &[states, &slices, captured].concat())
    })?;
    // The loop never ends early, so the height of each stack is known.
    for stack in &mut outputs[states.len()..] {
        if *graph.type_of(*stack) != Type::Unknown {
            *stack = expect_size(graph, *stack, 0, &length)?;
        }
    }
    Ok(outputs)
}

fn leading_size(graph: &Builder, scanned: Value) -> Result<Dim> {
    Ok(graph.dims(scanned).swap_remove(axis(0, graph.rank(scanned))?))
}

fn expect_rank(graph: &Builder, stack: Value) -> Result<Value> {
    let is_known = *graph.type_of(stack) != Type::Unknown;
    ensure!(is_known, Unsupported, "an output whose rank only the run knows cannot be reversed, moved or filled");
    Ok(stack)
}
