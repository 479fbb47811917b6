//! A net's inputs, outputs and state.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use anakin::{Any, Cpu, Element, Net, TensorView};

use crate::arguments::{answer, given, list, refusal, text};
use crate::net::AnakinNet;
use crate::status::{AnakinStatus, Result, guard};
use crate::tensor::{AnakinPort, AnakinTensor, Described, Receiver};

fn at<'a>(ports: &'a [Described], index: usize, side: &str) -> Result<&'a Described> {
    ports.get(index).ok_or_else(|| refusal(format!("there is no {side} {index}; the model has {}", ports.len())))
}

/// The input or the state of this name.
enum Destination<'a> {
    Input(&'a mut Net<Cpu>, &'a str),
    State(&'a mut Net<Cpu>, &'a str),
}

impl Receiver for Destination<'_> {
    fn receive<D: Element>(self, view: TensorView<'_, Cpu, D, Any>) -> anakin::Result<()> {
        match self {
            Self::Input(net, name) => net.set_in(name, &view),
            Self::State(net, name) => net.set_state(name, view),
        }
    }
}

/// The number of inputs, tied ones too.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_input_count(
    net: Option<&AnakinNet>,
    out: Option<&mut MaybeUninit<usize>>,
) -> AnakinStatus {
    guard(|| answer(out, || Ok(given(net, "net")?.inputs.len())))
}

/// The number of outputs.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_output_count(
    net: Option<&AnakinNet>,
    out: Option<&mut MaybeUninit<usize>>,
) -> AnakinStatus {
    guard(|| answer(out, || Ok(given(net, "net")?.outputs.len())))
}

/// Describes an input.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_input_port(
    net: Option<&AnakinNet>,
    index: usize,
    out: Option<&mut MaybeUninit<AnakinPort>>,
) -> AnakinStatus {
    guard(|| answer(out, || at(&given(net, "net")?.inputs, index, "input").map(Described::port)))
}

/// Describes an output. Its declared sizes are hints.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_output_port(
    net: Option<&AnakinNet>,
    index: usize,
    out: Option<&mut MaybeUninit<AnakinPort>>,
) -> AnakinStatus {
    guard(|| answer(out, || at(&given(net, "net")?.outputs, index, "output").map(Described::port)))
}

/// Copies a tensor into an input, which takes its shape and stays set between predictions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_set_input(
    net: Option<&mut AnakinNet>,
    name: *const c_char,
    tensor: Option<&AnakinTensor>,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        given(tensor, "tensor")?.give_to(Destination::Input(&mut given(net, "net")?.net, text(name, "name")?))
    })
}

/// The same by the input's position.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_set_input_at(
    net: Option<&mut AnakinNet>,
    index: usize,
    tensor: Option<&AnakinTensor>,
) -> AnakinStatus {
    guard(|| {
        let AnakinNet { net, inputs, .. } = given(net, "net")?;
        // SAFETY: the header's rules.
        unsafe { given(tensor, "tensor")?.give_to(Destination::Input(net, &at(inputs, index, "input")?.name)) }
    })
}

/// Borrows an output of the last prediction, until the next call that takes this net as a pointer that is not const.
/// Setting an input does not end that time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_get_output(
    net: Option<&AnakinNet>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<AnakinTensor>>,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| answer(out, || AnakinTensor::of(given(net, "net")?.net.out_datum(unsafe { text(name, "name") }?)?)))
}

/// The same by the output's position.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_get_output_at(
    net: Option<&AnakinNet>,
    index: usize,
    out: Option<&mut MaybeUninit<AnakinTensor>>,
) -> AnakinStatus {
    guard(|| {
        let AnakinNet { net, outputs, .. } = given(net, "net")?;
        answer(out, || AnakinTensor::of(net.out_datum(&at(outputs, index, "output")?.name)?))
    })
}

/// Borrows a state for as long as an output, by the name of either end of its tie.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_get_state(
    net: Option<&AnakinNet>,
    name: *const c_char,
    out: Option<&mut MaybeUninit<AnakinTensor>>,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| answer(out, || AnakinTensor::of(given(net, "net")?.net.state_datum(unsafe { text(name, "name") }?)?)))
}

/// Replaces a state by a copy of a tensor, which must not be borrowed from that same state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_set_state(
    net: Option<&mut AnakinNet>,
    name: *const c_char,
    tensor: Option<&AnakinTensor>,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        given(tensor, "tensor")?.give_to(Destination::State(&mut given(net, "net")?.net, text(name, "name")?))
    })
}

/// Starts the stream anew for `batch` sequences: every state is zeros, or empty along the axis that it grows on.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_net_reset_state(net: Option<&mut AnakinNet>, batch: usize) -> AnakinStatus {
    guard(|| Ok(given(net, "net")?.net.reset_state(batch)?))
}

/// Makes sequence `order[i]` of every state its sequence `i`, for `count` sequences.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_net_reorder_state(
    net: Option<&mut AnakinNet>,
    order: *const usize,
    count: usize,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| Ok(given(net, "net")?.net.reorder_state(unsafe { list(order, count, "order") }?)?))
}
