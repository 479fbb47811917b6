//! Turns a compiler's drafts into a program: builds its kernels and reads its constants.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parser::Weight;
use saber::cpu::{Kernel, WeightSource};
use saber::device::DeviceArray;
use saber::{Arithmetic, Array, Datum, Result, Store};

use super::bind_device::DeviceKernel;
use super::compile::{Compiler, Draft, Request, Side};
use super::segment::{Buffer, Segment};
use super::{Machine, Program, Source, Stage};
use crate::build::Quantized;
use crate::execute::Slot;
use crate::precision::Precision;

/// A kernel of either side.
enum Built {
    Host(Arc<Kernel>),
    Device(DeviceKernel),
}

enum Done {
    Kernel(Built),
    Constant(Array),
}

/// The sides that read a datum.
#[derive(Clone, Copy, Default, PartialEq)]
struct Readers {
    host: bool,
    device: bool,
}

impl Compiler<'_> {
    /// Builds the kernels and reads the other constants, on all threads.
    pub(super) fn finish(self, loans: Vec<Option<usize>>, outputs: Vec<usize>) -> Result<Program> {
        let Self { graph, machine, buffers, stages, requests, weights, slots, .. } = self;
        let weight_bytes = bytes_of(&weights);
        machine.check_memory(weight_bytes)?;
        let (kernels, weights) = build_all(requests, weights, machine)?;
        let buffers: Vec<_> = buffers.into_iter().map(|(buffer, _)| buffer).collect();
        let stages: Vec<_> = stages.into_iter().map(|draft| stage(draft, &buffers, &kernels)).collect();

        let mut constants: Vec<_> = weights.iter().map(|weight| (weight, Readers::default())).collect();
        let mut inputs = vec![Readers::default(); graph.inputs.len()];
        let reads = stages.iter().map(|stage| match stage {
            Stage::Host(segment) => (&segment.sources, Side::Host),
            Stage::Device(segment) => (&segment.sources, Side::Device),
            Stage::Call(call) => (&call.inputs, Side::Host),
        });
        for (sources, side) in reads {
            for &source in sources {
                let readers = match source {
                    Source::Constant(constant) => &mut constants[constant].1,
                    Source::Input(input) => &mut inputs[input],
                    Source::Slot(_) => continue,
                };
                *if side == Side::Host { &mut readers.host } else { &mut readers.device } = true;
            }
        }
        let constants = machine.team.try_map(&constants, |&(weight, readers), _| load(weight, readers, machine))?;
        machine.device.inspect(|device| device.backend().trim());
        Ok(Program {
            machine: machine.clone(),
            inputs: graph.inputs.iter().map(|&input| graph.type_of(input).clone()).collect(),
            device_inputs: inputs.iter().map(|readers| readers.device && !readers.host).collect(),
            stages,
            loans,
            outputs,
            kernels: kernels
                .into_iter()
                .filter_map(|kernel| if let Built::Host(kernel) = kernel { Some(kernel) } else { None })
                .collect(),
            constants,
            slots,
            symbols: graph.symbols,
            weight_bytes,
        })
    }
}

/// The kernels, in the order of their numbers, and the weights. Those that no kernel packs, such as an embedding, are
/// read meanwhile, so that no thread waits for the one that has the largest.
fn build_all(
    requests: HashMap<Request, usize>,
    mut weights: Vec<Weight>,
    machine: &Machine,
) -> Result<(Vec<Built>, Vec<Weight>)> {
    let packed: HashSet<_> = requests.keys().filter_map(|request| request.weights).collect();
    let on_host = requests.keys().filter(|request| request.side == Side::Host);
    let bytes = bytes_of(on_host.filter_map(|request| Some(&weights[request.weights?])));
    let stores = match &machine.store {
        Some(store) => vec![store.clone()],
        None => Store::for_threads(bytes, machine.team.threads())?.into_iter().map(Arc::new).collect(),
    };
    let unpacked = (0..weights.len()).filter(|constant| machine.device.is_none() && !packed.contains(constant));
    let mut jobs: Vec<_> = requests.iter().map(|(request, &number)| (number, Some(request), request.weights)).collect();
    jobs.extend(unpacked.map(|constant| (constant, None, Some(constant))));
    jobs.sort_by_key(|&(number, _, constant)| (Reverse(bytes_of(constant.map(|constant| &weights[constant]))), number));
    let done = machine.team.try_map(&jobs, |&(number, request, _), thread| match request {
        Some(request) => build(request, &weights, &stores[thread % stores.len()], machine).map(Done::Kernel),
        None => weights[number].load().map(Done::Constant),
    })?;
    let mut kernels = BTreeMap::new();
    for (&(number, ..), done) in jobs.iter().zip(done) {
        match done {
            Done::Kernel(kernel) => _ = kernels.insert(number, kernel),
            Done::Constant(array) => weights[number] = array.into(),
        }
    }
    Ok((kernels.into_values().collect(), weights))
}

fn build(request: &Request, weights: &[Weight], store: &Store, machine: &Machine) -> Result<Built> {
    let Request { primitive, side, operands, .. } = request;
    let weights = request.weights.map(|constant| Unread(&weights[constant]));
    let weights = weights.as_ref().map(|weight| weight as &dyn WeightSource);
    let arithmetic = match machine.precision {
        Precision::Fp16 => Arithmetic::Halves,
        Precision::Int8 | Precision::Int4 => Arithmetic::Fixed,
        Precision::Fp32 | Precision::Fp64 => Arithmetic::Singles,
    };
    if let Some(device) = machine.device.filter(|_| *side == Side::Device) {
        let kernel = device.backend().kernel(primitive, operands, weights, arithmetic)?;
        return Ok(Built::Device(DeviceKernel { kernel, primitive: primitive.clone().into() }));
    }
    let types: Vec<_> = operands.iter().map(|operand| (operand.dtype, operand.sizes.len())).collect();
    Kernel::new(primitive, &types, weights.map(|weights| (weights, store)), machine.isa().with(arithmetic))
        .map(|kernel| Built::Host(Arc::new(kernel)))
}

fn stage(draft: Draft, buffers: &[Buffer], kernels: &[Built]) -> Stage {
    macro_rules! segment {
        ($side:ident, $steps:expr, $checks:expr) => {{
            let kernel = |number: usize| match &kernels[number] {
                Built::$side(kernel) => kernel.clone(),
                _ => unreachable!("a segment's steps are of its own side"),
            };
            Stage::$side(Segment::new($steps, $checks, buffers, kernel, |kernel, operand| kernel.has_packed(operand)))
        }};
    }
    match draft {
        Draft::Segment(Side::Host, steps, checks) => segment!(Host, steps, checks),
        Draft::Segment(Side::Device, steps, checks) => segment!(Device, steps, checks),
        Draft::Call(call) => Stage::Call(call),
    }
}

/// Reads a constant to the sides that need it.
fn load(weight: &Weight, readers: Readers, machine: &Machine) -> Result<Slot> {
    if readers == Readers::default() {
        return Ok(Slot::default());
    }
    let mut array = weight.load()?;
    if let Some(store) = &machine.store {
        array.move_to(store.take(array.bytes().len())?);
    }
    match machine.device.filter(|_| !readers.host) {
        Some(device) => {
            let stream = device.backend().shared_stream()?;
            DeviceArray::written(array.dtype(), array.shape(), array.bytes(), device, stream).map(Slot::from)
        }
        None => Ok(Datum::from(array).into()),
    }
}

fn bytes_of<'a>(weights: impl IntoIterator<Item = &'a Weight>) -> usize {
    weights.into_iter().map(|weight| weight.dtype().bytes_of(weight.shape())).fold(0, usize::saturating_add)
}

struct Unread<'a>(&'a Weight);

impl WeightSource for Unread<'_> {
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn slab_axis(&self) -> Option<usize> {
        self.0.slab_axis()
    }

    fn read(&self, slab: Option<Range<usize>>) -> Result<Array> {
        slab.map_or_else(|| self.0.load(), |range| self.0.load_slab(range))
    }

    fn read_quantized(&self) -> Result<Option<saber::Quantized>> {
        self.0.source().map(Quantized::load).transpose()
    }
}
