//! What a step does, in words and numbers.

use std::sync::Arc;

use saber::{Primitive, Shape, cpu};
use serde::Serialize;

use super::bind_device::DeviceKernel;
use super::layout::Layout;
use super::segment::{Segment, Task};
use super::{Call, Callee, Machine};
use crate::graph::Bindings;
use crate::lower::nodes_in;

/// One step of a plan.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// A primitive such as `conv`, a `chain` of them that runs band by band, a `table` of sizes, a `host function`, or a
    /// `deferred region`.
    pub kind: &'static str,
    /// The model's nodes that it is named for.
    pub nodes: Vec<String>,
    /// Its primitives with their types and shapes.
    pub description: String,
    /// `CPU`, or the name of a device.
    pub place: String,
    /// Those of the definitions, of which Winograd's method does fewer.
    pub multiply_adds: u64,
    /// Of what it reads and writes, but for what stays inside a chain.
    pub bytes: u64,
}

/// A kernel of either side.
pub(crate) trait Described {
    const IS_ON_DEVICE: bool;

    fn primitive(&self) -> &Primitive;

    /// The bytes of an operand that it holds in a form of its own.
    fn packed_bytes(&self, _operand: usize) -> Option<usize> {
        None
    }
}

impl Described for Arc<cpu::Kernel> {
    const IS_ON_DEVICE: bool = false;

    fn primitive(&self) -> &Primitive {
        cpu::Kernel::primitive(self)
    }

    fn packed_bytes(&self, operand: usize) -> Option<usize> {
        cpu::Kernel::packed_bytes(self, operand)
    }
}

impl Described for DeviceKernel {
    const IS_ON_DEVICE: bool = true;

    fn primitive(&self) -> &Primitive {
        &self.primitive
    }
}

impl<K: Described> Segment<K> {
    /// Describes the steps of these `numbers` as one. Sizes that are not known count as nothing.
    pub(crate) fn report(&self, numbers: &[usize], bindings: &Bindings, machine: &Machine) -> StepReport {
        let device = machine.device.filter(|_| K::IS_ON_DEVICE);
        let mut report = StepReport {
            place: device.map_or("CPU".into(), |device| device.info().name.clone()),
            ..StepReport::default()
        };
        let (steps, mut lines) = (numbers.iter().map(|&number| &self.steps[number]), Vec::new());
        let inside: Vec<_> = steps.clone().rev().skip(1).map(|step| step.output.buffer).collect();
        let shape = |layout: &Layout| bindings.shape(&layout.dims).ok();
        let show =
            |layout: &Layout| shape(layout).map_or_else(|| format!("{:?}", layout.dims), |shape| format!("{shape:?}"));
        let bytes = |layout: &Layout| match layout.bind(bindings) {
            Ok(geometry) if !inside.contains(&layout.buffer) => {
                let distinct = geometry.shape.iter().zip(&geometry.strides).filter(|(_, stride)| **stride != 0);
                distinct.map(|(size, _)| size).product::<usize>() * self.buffers[layout.buffer].dtype.size()
            }
            _ => 0,
        };
        for step in steps {
            let (written, mut main) = (bytes(&step.output), 0);
            (report.kind, report.bytes) = ("table", report.bytes + written as u64);
            if let Task::Kernel(kernel) = &step.task {
                let primitive = kernel.primitive();
                (report.kind, main) = (primitive.name(), primitive.main_operands().max(1));
                let read = step.inputs.iter().enumerate().map(|(operand, layout)| match primitive {
                    Primitive::Gather { .. } if operand == 0 => written,
                    _ => kernel.packed_bytes(operand).unwrap_or_else(|| bytes(layout)),
                });
                report.bytes += read.sum::<usize>() as u64;
                let shapes: Option<Vec<Shape>> = step.inputs.iter().map(shape).collect();
                let count = shapes
                    .zip(shape(&step.output))
                    .map(|(operands, result)| primitive.multiply_adds(|i| &operands[i], &result));
                report.multiply_adds = report.multiply_adds.saturating_add(count.unwrap_or(0) as u64);
            }
            let operands: Vec<_> = step.inputs.iter().take(main).map(|layout| show(layout) + " ").collect();
            let dtype = self.buffers[step.output.buffer].dtype;
            lines.push(format!("{} {}-> {dtype} {}", report.kind, operands.concat(), show(&step.output)));
            report.nodes.extend(nodes_in(&step.origin).map(|(name, _)| name.to_owned()));
        }
        report.nodes.dedup();
        StepReport {
            kind: if numbers.len() > 1 { "chain" } else { report.kind },
            description: lines.join("; "),
            ..report
        }
    }
}

impl Call {
    /// Describes it, unless all of its work is that of other steps.
    pub(crate) fn report(&self) -> Option<StepReport> {
        let kind = match self.callee {
            Callee::If(_) | Callee::Loop { .. } | Callee::Move | Callee::Measure(_) => return None,
            Callee::Copy => "copy",
            Callee::Op(_) | Callee::Host(..) => "host function",
            Callee::Deferred(..) => "deferred region",
        };
        let nodes = nodes_in(&self.origin).map(|(name, _)| name.to_owned()).collect();
        let description = format!("{kind} for {}", self.origin);
        Some(StepReport { kind, nodes, description, place: "CPU".into(), ..StepReport::default() })
    }
}
