//! The work on sequences that is left to the run.

use saber::{Array, DataType, Datum, Number, Result, bail, ensure, error};

use crate::graph::{Bindings, Kernels, Op, Span, Type, evaluate};
use crate::lower::Settings;
use crate::operators::arguments::axis;
use crate::operators::table::{Domain, HostCall};

/// The most parts of a split. An empty tensor can have an axis of any size, and each part takes memory.
const MOST_PARTS: usize = 1 << 24;

pub(super) fn register(table: &mut Domain<'_>) {
    let mut add = |name, function: fn(&HostCall<'_>) -> Result<Datum>| {
        table.host(name, move |call| Ok(vec![function(call)?]));
    };
    add("ConcatFromSequence", concat);
    add("SequenceAt", at);
    add("SequenceConstruct", construct);
    add("SequenceErase", erase);
    add("SequenceInsert", insert);
    add("SequenceLength", |call| Ok(Array::scalar(call.datum(0)?.sequence()?.len() as i64).into()));
    add("SplitToSequence", split);
}

/// The place that `position` names among `count` members, counting from the end if it is negative.
pub(super) fn place(position: Number, count: usize, may_be_end: bool) -> Result<usize> {
    let Number::Int(int) = position else { bail!(Type, "the position {position} is no integer") };
    let place = usize::try_from(if int < 0 { int + count as i128 } else { int }).ok();
    let inside = place.filter(|&place| place < count + usize::from(may_be_end));
    inside.ok_or_else(|| error!(Value, "the position {position} is out of range for a sequence of {count}"))
}

pub(super) fn expect_one_type(dtypes: impl IntoIterator<Item = DataType>) -> Result<()> {
    let mut dtypes = dtypes.into_iter();
    let Some(first) = dtypes.next() else { return Ok(()) };
    match dtypes.find(|&other| other != first) {
        Some(other) => bail!(Type, "a sequence cannot hold both {first} and {other}"),
        None => Ok(()),
    }
}

/// The axis of a split, and whether the parts lose it.
pub(super) fn chunk_settings(settings: &Settings<'_>) -> Result<(usize, bool)> {
    Ok((settings.get("axis")?, settings.get("squeezed")?))
}

fn number(call: &HostCall<'_>, input: usize) -> Result<Number> {
    let array = call.tensor(input)?;
    let only = array.numbers().next().filter(|_| array.count() == 1);
    only.ok_or_else(|| error!(Shape, "expected one number, found {} {:?}", array.dtype(), array.shape()))
}

/// Runs an op that only moves elements.
fn run(op: &Op, inputs: &[Array]) -> Result<Array> {
    let types: Vec<_> = inputs.iter().map(|input| Type::fixed(input.dtype(), input.shape())).collect();
    evaluate(op, inputs, &op.infer(&types.iter().collect::<Vec<_>>())?, &Bindings::default(), Kernels::Plain)
}

fn at(call: &HostCall<'_>) -> Result<Datum> {
    let members = call.datum(0)?.sequence()?;
    Ok(members[place(number(call, 1)?, members.len(), false)?].clone().into())
}

fn construct(call: &HostCall<'_>) -> Result<Datum> {
    let members = call.inputs.iter().map(|input| input.tensor().cloned()).collect::<Result<Vec<_>>>()?;
    expect_one_type(members.iter().map(Array::dtype))?;
    Ok(Datum::Sequence(members))
}

fn erase(call: &HostCall<'_>) -> Result<Datum> {
    let mut members = call.datum(0)?.sequence()?.to_vec();
    members.remove(place(number(call, 1)?, members.len(), false)?);
    Ok(Datum::Sequence(members))
}

fn insert(call: &HostCall<'_>) -> Result<Datum> {
    let (mut members, tensor) = (call.datum(0)?.sequence()?.to_vec(), call.tensor(1)?);
    expect_one_type(members.first().into_iter().chain([tensor]).map(Array::dtype))?;
    let position = if call.inputs.len() > 2 { number(call, 2)? } else { members.len().into() };
    members.insert(place(position, members.len(), true)?, tensor.clone());
    Ok(Datum::Sequence(members))
}

fn concat(call: &HostCall<'_>) -> Result<Datum> {
    let (members, stacks) = (call.datum(0)?.sequence()?, call.settings.get_or("new_axis", false)?);
    let Some(rank) = members.first().map(|first| first.shape().len()) else { bail!(Value, "the sequence is empty") };
    ensure!(members.iter().all(|member| member.shape().len() == rank), Shape, "the members differ in rank");
    let axis = axis(call.settings.get("axis")?, rank + usize::from(stacks))?;
    let part = |member: &Array| {
        let (before, after) = member.shape().split_at(axis);
        member.clone().reshaped(&[before, if stacks { &[1] } else { &[] }, after].concat())
    };
    Ok(run(&Op::Concat(axis), &members.iter().map(part).collect::<Result<Vec<_>>>()?)?.into())
}

fn split(call: &HostCall<'_>) -> Result<Datum> {
    let (whole, longest) = (call.tensor(0)?, number(call, 1)?);
    let (axis, squeezed) = chunk_settings(&call.settings)?;
    let Some((&size, longest @ 1..)) = whole.shape().get(axis).zip(usize::try_from(longest.int()).ok()) else {
        bail!(Value, "cannot cut axis {axis} of {:?} into parts of {longest}", whole.shape())
    };
    ensure!(size / longest <= MOST_PARTS, Limit, "a sequence would have more than {MOST_PARTS} members");
    let part = |start: usize| {
        let mut spans: Vec<_> = whole.shape().iter().map(|&size| Span::new(0, size)).collect();
        spans[axis] = Span::new(start, longest.min(size - start));
        let part = run(&Op::Slice(spans), std::slice::from_ref(whole))?;
        if squeezed { part.reshaped(&[&whole.shape()[..axis], &whole.shape()[axis + 1..]].concat()) } else { Ok(part) }
    };
    (0..size).step_by(longest).map(part).collect::<Result<_>>().map(Datum::Sequence)
}
