//! Operators on sequences and optionals.
//!
//! A sequence whose members are known is looked through, so that it costs nothing unless it is itself needed.

mod host;
mod optionals;

use parser::{Attribute, Attributes};
use saber::{DataType, Result, ensure};

use super::arguments::axis;
use super::movement::cut;
use super::operands::as_dim;
use super::table::Domain;
use crate::build::Builder;
use crate::graph::{Dim, Span, Type, Value, Work};
use crate::lower::{Lowered, Operator, Settings};

/// Longer sequences are left to the run: each change to one that is looked through lists all of its members again.
const MOST_MEMBERS: usize = 1 << 10;

pub(super) fn register(table: &mut Domain<'_>) {
    table.add("ConcatFromSequence", concat_from_sequence);
    table.add("SequenceAt", sequence_at);
    table.add("SequenceConstruct", sequence_construct);
    table.add("SequenceEmpty", sequence_empty);
    table.add("SequenceErase", sequence_erase);
    table.add("SequenceInsert", sequence_insert);
    table.add("SequenceLength", sequence_length);
    table.add("SplitToSequence", split_to_sequence);
    host::register(table);
    optionals::register(table);
}

/// Calls a host function that has one result and no attributes.
fn call(graph: &mut Builder, function: &str, inputs: &[Value], result: Type) -> Value {
    graph.push(Work::Host(function.to_owned(), Attributes::new()), inputs, vec![result])[0]
}

/// The inputs of the call that gives `value`, if it is one of this host function.
fn arguments(graph: &Builder, value: Value, function: &str) -> Option<Vec<Value>> {
    let node = graph.node(value);
    matches!(&node.work, Work::Host(name, _) if name == function).then(|| node.inputs.clone())
}

fn members(graph: &Builder, sequence: Value) -> Option<Vec<Value>> {
    arguments(graph, sequence, "SequenceConstruct").filter(|members| members.len() <= MOST_MEMBERS)
}

/// The element type and rank of a tensor, or of all members of a sequence.
fn kind(graph: &Builder, value: Value) -> Option<(DataType, usize)> {
    match graph.type_of(value) {
        Type::Tensor(dtype, dims) => Some((*dtype, dims.len())),
        Type::Sequence(kind) => *kind,
        _ => None,
    }
}

/// The type of a sequence that holds these tensors, and the members of these sequences.
fn holding(graph: &Builder, parts: &[Value]) -> Type {
    let mut kinds = parts.iter().map(|&part| kind(graph, part));
    Type::Sequence(kinds.next().filter(|&first| kinds.all(|kind| kind == first)).flatten())
}

/// A tensor of the kind that `sequence` holds, with `added` more axes, whose sizes only the run knows.
fn made_from(graph: &mut Builder, sequence: Value, added: usize) -> Type {
    let Some((dtype, rank)) = kind(graph, sequence) else { return Type::Unknown };
    Type::Tensor(dtype, (0..rank + added).map(|_| graph.unknown_size()).collect())
}

/// The sequence of these tensors.
pub(super) fn construct(graph: &mut Builder, members: &[Value]) -> Result<Value> {
    let dtypes: Vec<_> = members.iter().filter_map(|&member| Some(kind(graph, member)?.0)).collect();
    host::expect_one_type(dtypes)?;
    Ok(call(graph, "SequenceConstruct", members, holding(graph, members)))
}

/// The number of members.
pub(super) fn length(graph: &mut Builder, sequence: Value) -> Result<Value> {
    match (members(graph, sequence), Chunks::behind(graph, sequence)) {
        (Some(members), _) => graph.size(members.len()),
        (_, Some(chunks)) => graph.size(chunks.count(graph)),
        _ => Ok(call(graph, "SequenceLength", &[sequence], Type::fixed(DataType::I64, &[]))),
    }
}

/// The member at `position`.
pub(super) fn at(graph: &mut Builder, sequence: Value, position: Value) -> Result<Value> {
    match (graph.as_number(position), members(graph, sequence), Chunks::behind(graph, sequence)) {
        (Some(known), Some(members), _) => Ok(members[host::place(known, members.len(), false)?]),
        (Some(known), _, Some(chunks)) => {
            let first = if known.i64() < 0 { chunks.count(graph) } else { 0.into() };
            chunks.get(graph, first + known.i64())
        }
        _ => {
            let member = made_from(graph, sequence, 0);
            Ok(call(graph, "SequenceAt", &[sequence, position], member))
        }
    }
}

/// The sequence with `tensor` at `position`, or at its end.
pub(super) fn insert(graph: &mut Builder, sequence: Value, tensor: Value, position: Option<Value>) -> Result<Value> {
    if let Some(mut members) = members(graph, sequence)
        && let Some(known) = position.map_or(Some(members.len().into()), |position| graph.as_number(position))
    {
        members.insert(host::place(known, members.len(), true)?, tensor);
        return construct(graph, &members);
    }
    let inputs: Vec<_> = [sequence, tensor].into_iter().chain(position).collect();
    Ok(call(graph, "SequenceInsert", &inputs, holding(graph, &inputs[..2])))
}

fn sequence_at(op: &mut Operator<'_>) -> Lowered {
    let (sequence, position) = (op.datum(0)?, op.datum(1)?);
    Ok(at(op, sequence, position)?)
}

fn sequence_construct(op: &mut Operator<'_>) -> Lowered {
    let members = op.inputs()?;
    Ok(construct(op, &members)?)
}

fn sequence_empty(op: &mut Operator<'_>) -> Lowered {
    op.ignore(&["dtype"]);
    Ok(construct(op, &[])?)
}

fn sequence_erase(op: &mut Operator<'_>) -> Lowered {
    let sequence = op.datum(0)?;
    let position = op.optional_datum(1).map_or_else(|| op.size(-1), Ok)?;
    if let Some((mut members, known)) = members(op, sequence).zip(op.as_number(position)) {
        members.remove(host::place(known, members.len(), false)?);
        return Ok(construct(op, &members)?);
    }
    let shorter = holding(op, &[sequence]);
    Ok(call(op, "SequenceErase", &[sequence, position], shorter))
}

fn sequence_insert(op: &mut Operator<'_>) -> Lowered {
    let (sequence, tensor, position) = (op.datum(0)?, op.input(1)?, op.optional_datum(2));
    Ok(insert(op, sequence, tensor, position)?)
}

fn sequence_length(op: &mut Operator<'_>) -> Lowered {
    let sequence = op.datum(0)?;
    Ok(length(op, sequence)?)
}

fn concat_from_sequence(op: &mut Operator<'_>) -> Lowered {
    let (sequence, chosen, stacks) = (op.datum(0)?, op.attr("axis")?, op.attr_or("new_axis", false)?);
    let Some(((_, rank), mut parts)) = kind(op, sequence).zip(members(op, sequence)) else {
        let joined = made_from(op, sequence, stacks.into());
        let settings = op.forward(&["axis", "new_axis"]);
        return Ok(op.unfolded_host("ConcatFromSequence", settings, &[sequence], vec![joined])?[0]);
    };
    let axis = axis(chosen, rank + usize::from(stacks))?;
    if stacks {
        parts = parts.iter().map(|&part| op.unsqueeze(part, axis)).collect::<Result<_>>()?;
    }
    Ok(op.concat(&parts, axis)?)
}

fn split_to_sequence(op: &mut Operator<'_>) -> Lowered {
    let (whole, split) = (op.input(0)?, op.optional(1)?);
    let (axis, squeezed) = (op.axis_of(whole, 0)?, !op.attr_or("keepdims", true)? && split.is_none());
    let longest = match split {
        Some(lengths) if op.rank(lengths) > 0 => {
            let lengths = op.sizes(1)?;
            let parts = cut(op, whole, axis, &lengths)?;
            return Ok(construct(op, &parts)?);
        }
        Some(longest) => as_dim(op, longest)?,
        None => 1.into(),
    };
    ensure!(longest.known().is_none_or(|longest| longest > 0), Value, "the parts cannot have the length {longest:?}");
    let chunks = Chunks { whole, axis, longest: (longest - 1).as_size()? + 1, squeezed };
    if let Some(count) = chunks.count(op).fixed().filter(|&count| count <= MOST_MEMBERS) {
        let parts = (0..count).map(|position| chunks.get(op, position.into())).collect::<Result<Vec<_>>>()?;
        return Ok(construct(op, &parts)?);
    }
    let settings = [("axis", axis as i64), ("squeezed", squeezed.into())];
    let settings = settings.map(|(name, value)| (name.to_owned(), Attribute::Int(value))).into();
    let parts = Type::Sequence(Some((op.dtype(whole), op.rank(whole) - usize::from(squeezed))));
    let longest = op.size(chunks.longest)?;
    Ok(op.unfolded_host("SplitToSequence", settings, &[whole, longest], vec![parts])?[0])
}

/// A tensor, cut into parts of one length, of which the last may be shorter.
struct Chunks {
    whole: Value,
    axis: usize,
    longest: Dim,
    /// Whether the parts lose the axis.
    squeezed: bool,
}

impl Chunks {
    fn behind(graph: &Builder, sequence: Value) -> Option<Self> {
        let Work::Host(_, settings) = &graph.node(sequence).work else { return None };
        let [whole, longest] = arguments(graph, sequence, "SplitToSequence")?.try_into().ok()?;
        let (axis, squeezed) = host::chunk_settings(&Settings::new(settings)).ok()?;
        Some(Self { whole, axis, longest: graph.as_sizes(longest)?.pop()?, squeezed })
    }

    fn count(&self, graph: &Builder) -> Dim {
        graph.dims(self.whole)[self.axis].div_ceil(&self.longest)
    }

    fn get(&self, graph: &mut Builder, position: Dim) -> Result<Value> {
        let (start, size) = (position * &self.longest, graph.dims(self.whole).swap_remove(self.axis));
        // A part past the end is not empty, so that the slice fails.
        let length = (&size - &start).at_least(1).at_most(&self.longest);
        let part = graph.slice(self.whole, self.axis, Span::new(start, length))?;
        if self.squeezed { graph.squeeze(part, &[self.axis]) } else { Ok(part) }
    }
}
