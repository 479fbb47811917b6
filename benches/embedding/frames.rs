//! A tied model, frame by frame, as an audio thread runs it.

use std::time::Instant;

use anakin::{Array, Cpu, DataType, Element, Graph, Net, Options, Result, TensorView};
use serde_json::{Value, json};
use stats_alloc::Region;

/// Gives every output of every frame, their times, and the allocations after `prepare`.
pub fn run(mut graph: Graph<Cpu>, [output, input]: [&str; 2], inputs: &[(String, Array)]) -> Result<Value> {
    graph.tie(output, input)?;
    let mut net: Net<Cpu> = Net::with_options(&graph, &Options::new().threads(1))?;
    let set_inputs = |net: &mut Net<Cpu>, frame: usize| {
        inputs.iter().try_for_each(|(name, all)| match all.dtype() {
            DataType::I64 => set::<i64>(net, name, all, frame),
            _ => set::<f32>(net, name, all, frame),
        })
    };
    set_inputs(&mut net, 0)?;
    let (ports, frames) = (graph.outputs(), inputs[0].1.shape()[0]);
    let mut first = net.clone();
    first.prediction()?;
    let sizes = ports.iter().map(|port| Ok(first.get_out::<f32>(&port.name)?.size())).sum::<Result<usize>>()?;
    let (mut values, mut micros) = (Vec::with_capacity(frames * sizes), Vec::with_capacity(frames));
    drop(first);
    net.prepare()?;

    let region = Region::new(crate::ALLOCATOR);
    for frame in 0..frames {
        let start = Instant::now();
        set_inputs(&mut net, frame)?;
        net.prediction()?;
        micros.push(start.elapsed().as_secs_f64() * 1e6);
        for port in &ports {
            values.extend_from_slice(net.get_out::<f32>(&port.name)?.data()?);
        }
    }
    let allocations = region.change().allocations + region.change().reallocations;
    Ok(json!({ "allocations": allocations, "micros": micros, "values": values }))
}

fn set<D: Element>(net: &mut Net<Cpu>, name: &str, all: &Array, frame: usize) -> Result<()> {
    let length = all.count() / all.shape()[0];
    let values = &all.as_slice::<D>()?[frame * length..][..length];
    net.set_in(name, &TensorView::<Cpu, D, _>::from_slice(&all.shape()[1..], values)?)
}
