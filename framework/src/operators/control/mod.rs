//! Branches and loops.

mod scan;

use parser::Declared;
use saber::{DataType, Result, ensure};

use super::sequences;
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Need, Type, Value};
use crate::lower::{Lowered, Operator, Stop};

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("If", branch);
    table.add("Loop", repeat);
    table.add("Scan", scan::scan);
    table.add("SequenceMap", sequence_map);
}

fn branch(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (condition, captured) = (op.input(0)?, op.captured());
    let (then, otherwise) = (op.subgraph("then_branch")?, op.subgraph("else_branch")?);
    let lower = |graph: &mut _, captured: &[Value], taken| {
        if taken { then(graph, captured) } else { otherwise(graph, captured) }
    };
    if op.as_weight(condition).is_some() {
        let known = op.as_number(condition);
        ensure!(known.is_some(), Shape, "the condition must be one boolean, not {}", op.type_of(condition));
        return Ok(lower(op, &captured, known.is_some_and(|known| known.is_true()))?);
    }
    // A branch that cannot be lowered may be one that these sizes never take, so the run decides.
    op.choose(condition, &captured, lower).map_err(|_| Stop::Needs(vec![(0, Need::Elements)]))
}

fn repeat(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let (count, condition) = (op.optional_datum(0), op.optional_datum(1));
    let (endless, always) = (op.scalar(DataType::I64, i64::MAX)?, op.scalar(DataType::Bool, true)?);
    let carried = (2..op.input_count()).map(|position| op.datum(position)).collect::<Result<Vec<_>>>()?;
    let (body, captured, ports) = (op.subgraph("body")?, op.captured(), &op.attr::<&parser::Graph>("body")?.inputs);
    let limits = [count.unwrap_or(endless), condition.unwrap_or(always)];
    Ok(op.repeat(limits, &carried, &captured, |graph, inputs| {
        let mut inputs = inputs.to_vec();
        // A body may take the iteration's number and the condition as vectors of one element.
        for (input, port) in inputs.iter_mut().zip(ports).take(2) {
            if matches!(&port.declared, Declared::Tensor(_, Some(sizes)) if sizes.len() == 1) {
                *input = graph.unsqueeze(*input, 0)?;
            }
        }
        body(graph, &inputs)
    })?)
}

/// Runs `body` `count` times. It gets the iteration's number, the carried values and the captured ones, and gives
/// the next carried values, followed by values to stack.
fn iterate(
    graph: &mut Builder,
    count: Value,
    [carried, captured]: [&[Value]; 2],
    body: impl Fn(&mut Builder, Value, &[Value], &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let always = graph.scalar(DataType::Bool, true)?;
    graph.repeat([count, always], carried, captured, |graph, inputs| {
        let (carried, captured) = inputs[2..].split_at(carried.len());
        Ok([vec![graph.scalar(DataType::Bool, true)?], body(graph, inputs[0], carried, captured)?].concat())
    })
}

/// The body gets one member of each input that is a sequence, and the other inputs whole.
fn sequence_map(op: &mut Operator<'_>) -> Lowered<Vec<Value>> {
    let inputs = (0..op.input_count().max(1)).map(|position| op.datum(position)).collect::<Result<Vec<_>>>()?;
    if let Some(unknown) = inputs.iter().position(|&input| *op.type_of(input) == Type::Unknown) {
        return Err(Stop::Needs(vec![(unknown, Need::Rank)]));
    }
    let is_sequence = |&position: &usize| position == 0 || matches!(op.type_of(inputs[position]), Type::Sequence(_));
    let mapped: Vec<_> = (0..inputs.len()).filter(is_sequence).collect();
    // Running to the end of the longest sequence makes a shorter one an error.
    let mut count = op.size(0)?;
    for &position in &mapped {
        let length = sequences::length(op, inputs[position])?;
        count = op.map([count, length], |[count, length]| count.max(length))?;
    }
    let (body, captured) = (op.subgraph("body")?, [inputs, op.captured()].concat());
    let empty = vec![sequences::construct(op, &[])?; op.output_count()];
    Ok(iterate(op, count, [&empty, &captured], |graph, iteration, so_far, captured| {
        let mut arguments = captured.to_vec();
        for &position in &mapped {
            arguments[position] = sequences::at(graph, captured[position], iteration)?;
        }
        let results = body(graph, &arguments)?;
        ensure!(results.len() == so_far.len(), Model, "the body gives {} outputs, not {}", results.len(), so_far.len());
        so_far.iter().zip(results).map(|(&sequence, result)| sequences::insert(graph, sequence, result, None)).collect()
    })?)
}
