//! The page's side of the engine, as a WebAssembly module that imports nothing.
//!
//! Requests and replies pass through one run of bytes, the mailbox. A call gives the length of its reply, or the
//! negated length of an error's text.

use std::cell::RefCell;
use std::error::Error;

use anakin::{Cpu, Graph, Net};

const SIDE: usize = 28;

thread_local! {
    static MAILBOX: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static NET: RefCell<Option<Net<Cpu>>> = const { RefCell::new(None) };
}

/// Makes the mailbox `length` bytes long, and gives its address.
// SAFETY: nothing else in the module has the name of this or the other exports.
#[unsafe(no_mangle)]
pub extern "C" fn mailbox(length: usize) -> *mut u8 {
    MAILBOX.with_borrow_mut(|mailbox| {
        mailbox.resize(length, 0);
        mailbox.as_mut_ptr()
    })
}

/// Takes an ONNX or a saved model.
#[unsafe(no_mangle)]
pub extern "C" fn load() -> isize {
    answer(|model| {
        let mut graph = Graph::<Cpu>::new();
        graph.load_bytes(model)?;
        NET.set(Some(Net::new(&graph)?));
        Ok(Vec::new())
    })
}

/// Takes 28 x 28 grey levels, and replies with a float for each class.
#[unsafe(no_mangle)]
pub extern "C" fn classify() -> isize {
    answer(|levels| {
        let pixels: Vec<_> = levels.iter().map(|&level| f32::from(level) / 255.0).collect();
        NET.with_borrow_mut(|net| {
            let net = net.as_mut().ok_or("no model is loaded")?;
            let outputs = net.run(&[("image", ([1, 1, SIDE, SIDE], pixels.as_slice()).into())])?;
            Ok(outputs.get::<f32>("logits")?.to_vec()?.into_iter().flat_map(f32::to_le_bytes).collect())
        })
    })
}

fn answer(reply: impl FnOnce(&[u8]) -> Result<Vec<u8>, Box<dyn Error>>) -> isize {
    MAILBOX.with_borrow_mut(|mailbox| {
        let sign;
        (sign, *mailbox) = reply(mailbox).map_or_else(|error| (-1, error.to_string().into()), |bytes| (1, bytes));
        sign * mailbox.len().cast_signed()
    })
}
