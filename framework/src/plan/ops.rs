//! Turns one op into a layout and, if it moves or computes anything, into steps on the host or the device.

use std::fmt::Display;

use saber::device::Operand;
use saber::{DataType, Primitive, Result, cpu};

use super::Source;
use super::compile::{Compiler, Request, Side};
use super::layout::Layout;
use super::segment::{Condition, Table, Task};
use crate::graph::{Dim, Op, Span, Value};

/// Shorter runs of a gather save less than the copy that lines them up.
const LEAST_RUN: i64 = 8;

impl Compiler<'_> {
    pub(super) fn op(&mut self, op: &Op, inputs: &[Value], result: Value) -> Result<Layout> {
        let (dtype, dims) = self.graph.type_of(result).tensor()?;
        if let Op::Compute(Primitive::Gather { axes }) = op {
            self.arrange_for_gathers(axes, inputs, dims);
        }
        let operands: Vec<_> = inputs.iter().map(|input| self.layouts[input].clone()).collect();
        Ok(match op {
            Op::Sizes { elements, .. } => self.table(Table::Sizes(elements.clone()), result)?,
            Op::Iota(_) => self.table(Table::Iota, result)?,
            Op::Transpose(order) => operands[0].transposed(order),
            Op::Slice(spans) => {
                for (span, size) in
                    spans.iter().zip(&operands[0].dims).filter(|(span, size)| **span != Span::new(0, *size))
                {
                    self.require(Condition::Inside(span.clone(), size.clone()));
                }
                operands[0].sliced(spans, dims)
            }
            Op::Expand(target) => {
                for sizes in [&operands[0].dims, target] {
                    for (old, new) in sizes.iter().rev().zip(dims.iter().rev()).filter(|(_, new)| new.known().is_some())
                    {
                        self.check((old - 1) * (old - new), sizes, dims);
                    }
                }
                operands[0].expanded(dims)
            }
            Op::Reshape(_) => {
                self.check(Dim::product(&operands[0].dims) - Dim::product(dims), &operands[0].dims, dims);
                operands[0].reshaped(dims).unwrap_or_else(|| Layout::row_major(self.row_major_copy(&operands[0]), dims))
            }
            Op::Concat(axis) => {
                let on_loan = self.allocate_on_loan(inputs[0], result);
                let in_place = usize::from(on_loan.is_some());
                let whole =
                    on_loan.unwrap_or_else(|| self.allocate_for_copies(dtype, dims, self.order_for(result, &operands)));
                let mut start = Dim::from(0);
                for (number, (part, value)) in operands.iter().zip(inputs).enumerate() {
                    for other in (0..dims.len()).filter(|other| other != axis) {
                        self.check(&part.dims[other] - &dims[other], &part.dims, dims);
                    }
                    let starts = (0..dims.len()).map(|i| if i == *axis { start.clone() } else { 0.into() });
                    if number >= in_place {
                        self.place(*value, part, whole.region(starts, &part.dims), *axis);
                    }
                    start = start + &part.dims[*axis];
                }
                whole
            }
            Op::Pad(amounts) => {
                let whole = self.allocate_for_copies(dtype, dims, operands[0].order.clone());
                self.copy(&operands[1], whole.clone());
                self.copy(
                    &operands[0],
                    whole.region(amounts.iter().map(|[before, _]| before.clone()), &operands[0].dims),
                );
                whole
            }
            Op::Compute(primitive) => {
                let followed = if primitive.main_operands() == 0 { &operands } else { &operands[..1] };
                let order = cpu::result_order(primitive, self.order_for(result, followed));
                let task = self.kernel(primitive.clone(), &operands);
                let output = self.produce(task, operands, dtype, dims, order);
                let (stage, steps, _) = self.open_segment();
                let writer = (stage, steps.len() - 1, [false, true].map(|inner| cpu::writes_parts(primitive, inner)));
                self.writers.insert(result, writer);
                output
            }
        })
    }

    /// Where several gathers pick the same places of many channels, as those of a bilinear sample do, a copy with the
    /// channels innermost lets each of them move whole runs.
    fn arrange_for_gathers(&mut self, axes: &[usize], inputs: &[Value], result: &[Dim]) {
        let data = self.layouts[&inputs[0]].clone();
        let is_shared = |axis: usize| inputs[1..].iter().all(|indices| self.layouts[indices].dims[axis].is(1));
        let is_channels =
            |&axis: &usize| !axes.contains(&axis) && is_shared(axis) && data.dims[axis].known() >= Some(LEAST_RUN);
        let gathers = self.plane_gathers.get(&inputs[0]).copied().unwrap_or(0);
        let reads_little = (Dim::product(result) * gathers * LEAST_RUN).below(Dim::product(&data.dims)).is(1);
        if gathers > 1
            && !reads_little
            && self.machine.device.is_none()
            && data.order.last().is_some_and(|innermost| axes.contains(innermost))
            && let Some(channels) = data.order.iter().copied().rfind(is_channels)
        {
            let order = data.order.iter().copied().filter(|&axis| axis != channels).chain([channels]).collect();
            let copy = self.allocate_for_copies(self.buffers[data.buffer].0.dtype, &data.dims, order);
            self.copy(&data, copy.clone());
            self.layouts.insert(inputs[0], copy);
        }
    }

    /// The order in memory of the operand that spans the most axes, as a result that follows it needs no transposing.
    /// An output must end up row-major, so it is written that way where its last axis is the innermost in any case.
    fn order_for(&self, result: Value, operands: &[Layout]) -> Vec<usize> {
        let rank = self.graph.type_of(result).dims().len();
        let is_constant = |layout: &Layout| matches!(self.buffers[layout.buffer].0.home, Some(Source::Constant(_)));
        let candidates = operands.iter().filter(|layout| layout.dims.len() == rank && !is_constant(layout));
        let leader = candidates
            .max_by_key(|layout| (layout.dims.iter().filter(|dim| !dim.is(1)).count(), !layout.order.is_sorted()));
        let must_transpose = |layout: &&Layout| layout.order.last() != rank.checked_sub(1).as_ref();
        leader
            .filter(|layout| must_transpose(layout) || !self.outputs.contains(&result))
            .map_or_else(|| (0..rank).collect(), |layout| layout.order.clone())
    }

    /// A call reads a table where it is made, on the host.
    fn table(&mut self, table: Table, result: Value) -> Result<Layout> {
        let (dtype, dims) = self.graph.type_of(result).tensor()?;
        self.side =
            if self.machine.device.is_some() && !self.arguments.contains(&result) { Side::Device } else { Side::Host };
        Ok(self.produce(Task::Table(table), Vec::new(), dtype, dims, (0..dims.len()).collect()))
    }

    pub(super) fn note_fallback(&self, work: impl Display) {
        if let Some(device) = self.machine.device {
            log::info!("{}: {work} runs on the host, as {} has no kernel for it", self.origin, device.info().name);
        }
    }

    /// Moves to the side that will run a primitive, and gives the operands as that side is told them.
    pub(super) fn choose_side(&mut self, primitive: &Primitive, operands: &[(DataType, &[Dim])]) -> Vec<Operand> {
        let describe = |sizes: fn(&Dim) -> Option<usize>| -> Vec<_> {
            operands.iter().map(|&(dtype, dims)| Operand { dtype, sizes: dims.iter().map(sizes).collect() }).collect()
        };
        let described = self.machine.device.map(|device| (device, describe(Dim::fixed)));
        let supported = described.filter(|(device, operands)| device.backend().supports(primitive, operands));
        self.side = if supported.is_some() { Side::Device } else { Side::Host };
        supported.map_or_else(|| describe(|_| None), |(_, operands)| operands)
    }

    pub(super) fn kernel(&mut self, primitive: Primitive, operands: &[Layout]) -> Task<usize> {
        let weights = match (&primitive, operands) {
            (Primitive::MatMul { .. } | Primitive::Conv { .. }, [_, weights, ..]) => match self.as_whole(weights) {
                Some(Source::Constant(constant)) => Some(constant),
                _ => None,
            },
            _ => None,
        };
        let types: Vec<_> =
            operands.iter().map(|layout| (self.buffers[layout.buffer].0.dtype, &layout.dims[..])).collect();
        let operands = self.choose_side(&primitive, &types);
        if self.side == Side::Host {
            self.note_fallback(format_args!("a {}", primitive.name()));
        }
        let next = self.requests.len();
        Task::Kernel(*self.requests.entry(Request { primitive, side: self.side, operands, weights }).or_insert(next))
    }

    /// Puts a value into its region of a join along `axis`. If nothing else reads it, its own step writes it there.
    fn place(&mut self, value: Value, part: &Layout, region: Layout, axis: usize) {
        let is_innermost = region.order.last() == Some(&axis);
        // A step that writes single elements far apart is slower than a copy.
        let fits = self.uses[value.0] == 1 && part.order == region.order && !(is_innermost && part.dims[axis].is(1));
        let writer = self.writers.get(&value).copied().filter(|writer| fits && writer.2[usize::from(is_innermost)]);
        match (writer, self.open_segment()) {
            (Some((stage, step, _)), (current, steps, _)) if stage == current => steps[step].output = region,
            _ => self.copy(part, region),
        }
    }
}
