//! Making a net, and running it.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use anakin::{Cpu, Graph, Net, Options, Port};

use crate::arguments::{answer, given, list, text};
use crate::graph::AnakinGraph;
use crate::interrupt::AnakinInterrupt;
use crate::status::{AnakinStatus, Result, guard};
use crate::tensor::Described;

/// A model that is ready to run on the CPU, with its inputs, outputs and state.
#[derive(Clone)]
pub struct AnakinNet {
    pub(crate) net: Net<Cpu>,
    pub(crate) inputs: Vec<Described>,
    pub(crate) outputs: Vec<Described>,
}

impl AnakinNet {
    fn new(graph: &Graph<Cpu>, net: Net<Cpu>) -> Box<Self> {
        let (tied_inputs, tied_outputs): (Vec<_>, Vec<_>) =
            graph.ties().into_iter().map(|tie| (tie.input, tie.output)).unzip();
        let describe = |ports: &[Port], tied: &[String]| {
            ports.iter().map(|port| Described::new(port, tied.contains(&port.name))).collect()
        };
        Box::new(Self {
            inputs: describe(net.inputs(), &tied_inputs),
            outputs: describe(net.outputs(), &tied_outputs),
            net,
        })
    }
}

/// The settings of a net. A field that is 0 has its default, and so have all where the pointer to it is null.
#[repr(C)]
pub struct AnakinOptions {
    /// The threads of a prediction, the caller's included. With 1, no thread is started. The default is all cores.
    pub threads: usize,
    /// Refuses a model, or an input size, that needs more bytes than these.
    pub memory_cap: usize,
}

fn settings(options: Option<&AnakinOptions>) -> Options {
    let Some(&AnakinOptions { threads, memory_cap }) = options else { return Options::new() };
    let options = if threads == 0 { Options::new() } else { Options::new().threads(threads) };
    if memory_cap == 0 { options } else { options.memory_cap(memory_cap) }
}

/// The largest shape of an input.
#[repr(C)]
pub struct AnakinLargest {
    /// The input's name.
    pub name: *const c_char,
    /// The number of axes.
    pub rank: usize,
    /// The size of each.
    pub shape: *const usize,
}

/// # Safety
/// The header's rules.
unsafe fn shapes<'a>(largest: *const AnakinLargest, count: usize) -> Result<Vec<(&'a str, &'a [usize])>> {
    // SAFETY: the caller's promise.
    unsafe {
        let shape = |input: &AnakinLargest| Ok((text(input.name, "name")?, list(input.shape, input.rank, "shape")?));
        list(largest, count, "largest")?.iter().map(shape).collect()
    }
}

/// Makes a net that takes any input sizes which the model allows.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_new(
    graph: Option<&AnakinGraph>,
    options: Option<&AnakinOptions>,
    out: Option<&mut MaybeUninit<Box<AnakinNet>>>,
) -> AnakinStatus {
    guard(|| {
        let AnakinGraph(graph) = given(graph, "graph")?;
        answer(out, || Ok(AnakinNet::new(graph, Net::with_options(graph, &settings(options))?)))
    })
}

/// The bytes that `anakin_net_new_in_block` needs for the same arguments, on this kind of CPU.
/// `largest` has `count` shapes: one for each input that has a free size.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_block_bytes(
    graph: Option<&AnakinGraph>,
    options: Option<&AnakinOptions>,
    largest: *const AnakinLargest,
    count: usize,
    out: Option<&mut MaybeUninit<usize>>,
) -> AnakinStatus {
    guard(|| {
        // SAFETY: the header's rules.
        let (AnakinGraph(graph), largest) = (given(graph, "graph")?, unsafe { shapes(largest, count) }?);
        answer(out, || Ok(Net::<Cpu>::block_bytes(graph, &settings(options), &largest)?))
    })
}

/// Makes a net whose weights, inputs, outputs, state and arena lie in `block`, of any alignment and contents.
/// The block is the net's until that and all of its clones are freed.
///
/// It allocates nothing for the largest sizes, nor for smaller ones that `anakin_net_prepare` has seen.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_new_in_block(
    graph: Option<&AnakinGraph>,
    options: Option<&AnakinOptions>,
    largest: *const AnakinLargest,
    count: usize,
    block: *mut c_void,
    bytes: usize,
    out: Option<&mut MaybeUninit<Box<AnakinNet>>>,
) -> AnakinStatus {
    // SAFETY: the header's rules. The block is zeroed before it is taken for bytes, and only the nets keep it.
    guard(|| unsafe {
        let (AnakinGraph(graph), largest) = (given(graph, "graph")?, shapes(largest, count)?);
        list(block.cast::<MaybeUninit<u8>>(), bytes, "block")?;
        let block = given(std::ptr::NonNull::new(block.cast::<u8>()), "block")?;
        answer(out, || {
            block.write_bytes(0, bytes);
            let block = std::slice::from_raw_parts_mut(block.as_ptr(), bytes);
            Ok(AnakinNet::new(graph, Net::in_block(graph, &settings(options), &largest, block)?))
        })
    })
}

/// Makes another stream over the same weights, which starts from this one's inputs and state.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_clone(
    net: Option<&AnakinNet>,
    out: Option<&mut MaybeUninit<Box<AnakinNet>>>,
) -> AnakinStatus {
    guard(|| answer(out, || Ok(Box::new(given(net, "net")?.clone()))))
}

/// Does all the work that only a first prediction of the current inputs would do, and leaves the state alone.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_prepare(net: Option<&mut AnakinNet>) -> AnakinStatus {
    guard(|| Ok(given(net, "net")?.net.prepare()?))
}

/// Computes the outputs from the inputs. `interrupt` may be null. After an error the state is as it was before.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_predict(net: Option<&mut AnakinNet>, interrupt: Option<&AnakinInterrupt>) -> AnakinStatus {
    guard(|| {
        let net = &mut given(net, "net")?.net;
        Ok(match interrupt {
            Some(interrupt) => net.prediction_until(&interrupt.read()),
            None => net.prediction(),
        }?)
    })
}

/// What a net holds, in bytes.
#[repr(C)]
pub struct AnakinMemory {
    /// The packed weights, which its clones share.
    pub weights: usize,
    /// The arena, the kernels' scratch and the outputs.
    pub values: usize,
    /// The tied values.
    pub state: usize,
}

/// Reports the memory of a net.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_memory(
    net: Option<&AnakinNet>,
    out: Option<&mut MaybeUninit<AnakinMemory>>,
) -> AnakinStatus {
    guard(|| {
        let anakin::MemoryUse { weights, values, state, .. } = given(net, "net")?.net.memory();
        answer(out, || Ok(AnakinMemory { weights, values, state }))
    })
}

/// Frees the outputs, and all that the net keeps for the sizes that it has met.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_trim(net: Option<&mut AnakinNet>) -> AnakinStatus {
    guard(|| given(net, "net").map(|net| net.net.trim()))
}

/// Frees a net, unless it is null.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_free(net: Option<Box<AnakinNet>>) {
    drop(net);
}
