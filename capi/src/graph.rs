//! Loading a model, and changing it.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use anakin::{Cpu, Graph};

use crate::arguments::{Out, answer, given, list, text};
use crate::status::{AnakinStatus, Result, guard};

/// A model, from which nets are made. They do not depend on it.
pub struct AnakinGraph(pub(crate) Graph<Cpu>);

fn loaded(out: Out<'_, Box<AnakinGraph>>, load: impl FnOnce(&mut Graph<Cpu>) -> Result<()>) -> AnakinStatus {
    let mut graph = Graph::new();
    guard(|| answer(out, || load(&mut graph).map(|()| Box::new(AnakinGraph(graph)))))
}

/// Loads a model from a file, which the graph holds open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_graph_load(
    path: *const c_char,
    out: Option<&mut MaybeUninit<Box<AnakinGraph>>>,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    loaded(out, |graph| Ok(graph.load(unsafe { text(path, "path") }?)?))
}

/// Loads a model from a copy of `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_graph_load_bytes(
    data: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<Box<AnakinGraph>>>,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    loaded(out, |graph| Ok(graph.load_bytes(unsafe { list(data.cast(), size, "data") }?)?))
}

/// The same with no copy. The bytes must stay as they are until the graph and all of its nets are freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_graph_load_static(
    data: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<Box<AnakinGraph>>>,
) -> AnakinStatus {
    // SAFETY: the header's rules; nothing but the graph and its nets keeps the slice.
    loaded(out, |graph| Ok(graph.load_static(unsafe { list(data.cast(), size, "data") }?)?))
}

/// Fixes the shape of an input, whatever sizes the file declares. Free sizes need no such call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_graph_reshape(
    graph: Option<&mut AnakinGraph>,
    name: *const c_char,
    shape: *const usize,
    rank: usize,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| unsafe { Ok(given(graph, "graph")?.0.reshape(text(name, "name")?, list(shape, rank, "shape")?)?) })
}

/// Makes nets feed `output` back to `input`. A `*` in the one matches any text, which then stands for that in the other.
/// If the tie `keeps_first`, only the first prediction's output is taken.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_graph_tie(
    graph: Option<&mut AnakinGraph>,
    output: *const c_char,
    input: *const c_char,
    keeps_first: bool,
) -> AnakinStatus {
    let tie = if keeps_first { Graph::tie_first } else { Graph::tie };
    // SAFETY: the header's rules.
    guard(|| unsafe { Ok(tie(&mut given(graph, "graph")?.0, text(output, "output")?, text(input, "input")?)?) })
}

/// Makes an input take `ANAKIN_U8` pixels as `[batch, height, width, channels]`, and compute `(pixel / 255 - mean) / deviation`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anakin_graph_image_input(
    graph: Option<&mut AnakinGraph>,
    name: *const c_char,
    mean: *const f32,
    deviation: *const f32,
    channels: usize,
) -> AnakinStatus {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (mean, deviation) = (list(mean, channels, "mean")?, list(deviation, channels, "deviation")?);
        Ok(given(graph, "graph")?.0.image_input(text(name, "name")?, mean, deviation)?)
    })
}

/// Frees a graph, unless it is null.
#[unsafe(no_mangle)]
pub extern "C" fn anakin_graph_free(graph: Option<Box<AnakinGraph>>) {
    drop(graph);
}
