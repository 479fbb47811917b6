//! The `anakin` command.

#![forbid(unsafe_code)]

mod arguments;
mod benchmark;
mod inputs;
mod outputs;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use anakin::{AsyncRun, Auto, Device, Fp32, Graph, Input, Net, Options, Outputs, Result, RunType, SyncRun};
use arguments::{Command, Model, Pack, Run, Target};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use saber::Context;

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn")).init();
    let done = match Command::parse() {
        Command::Run(arguments) if arguments.sync => run::<SyncRun>(&arguments),
        Command::Run(arguments) => run::<AsyncRun>(&arguments),
        Command::Pack(arguments) => pack(&arguments),
        Command::Devices => devices(),
    };
    done.map_or_else(
        |error| {
            tell(format_args!("error: {error}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Writes a line to standard error, which may be closed.
fn tell(line: std::fmt::Arguments<'_>) {
    _ = writeln!(std::io::stderr(), "{line}");
}

fn load(model: &Model) -> Result<Graph<Auto>> {
    let mut graph = Graph::new();
    graph.load(&model.model)?;
    model.shapes.iter().try_for_each(|(name, shape)| graph.reshape(name, shape))?;
    Ok(graph)
}

fn pack(arguments: &Pack) -> Result<()> {
    let mut graph = load(&arguments.model)?;
    graph.optimize().within(|| arguments.model.model.display())?;
    graph.save(&arguments.output)
}

fn devices() -> Result<()> {
    let describe = |device: anakin::DeviceInfo| {
        let (kind, shared) = (
            if device.is_gpu { "GPU" } else { "not a GPU" },
            if device.shares_host_memory { " shared with the host" } else { "" },
        );
        let anakin::DeviceInfo { index, name, platform, driver, compute_units, memory, .. } = device;
        format!(
            "{index}: {name} ({kind}, {compute_units} compute units, {} MiB{shared}; {platform}, driver {driver})",
            memory >> 20
        )
    };
    print(&Device::list()?.into_iter().map(describe).collect::<Vec<_>>())
}

fn options(arguments: &Run) -> Result<Options> {
    let options = arguments.threads.map_or_else(Options::new, |threads| Options::new().threads(threads.into()));
    Ok(match (arguments.target, &arguments.device) {
        (None | Some(Target::Opencl | Target::Auto), Some(device)) => options.device(Device::find(device)?),
        (_, Some(_)) => {
            Command::command().error(ErrorKind::ArgumentConflict, "--device needs --target opencl or auto").exit()
        }
        (Some(Target::Opencl), None) => options.device(Device::first()?),
        (Some(Target::Auto), None) => options,
        (_, None) => options.cpu(),
    })
}

fn run<R: RunType>(arguments: &Run) -> Result<()> {
    let start = Instant::now();
    let options = options(arguments)?;
    let mut graph = load(&arguments.model)?;
    let opening = start.elapsed();
    let data = inputs::gather(&mut graph, &arguments.inputs)?;
    let destination = outputs::Destination::new(arguments.output.as_deref(), arguments.format, graph.outputs())?;

    let start = Instant::now();
    let mut net: Net<Auto, Fp32, R> = Net::with_options(&graph, &options).within(|| arguments.model.model.display())?;
    let mut timings = benchmark::Timings::new(opening + start.elapsed());
    drop(graph);

    let inputs: Vec<(&str, Input<'_>)> = data.iter().map(|(name, datum)| (name.as_str(), datum.into())).collect();
    let runs = if arguments.benchmark {
        arguments.iterations.map_or(benchmark::ITERATIONS, usize::from).saturating_add(1)
    } else {
        arguments.iterations.map_or(1, usize::from)
    };
    for _ in 1..runs {
        timings.time(|| predict(&mut net, &inputs))?;
    }
    let results = timings.time(|| predict(&mut net, &inputs))?;

    let mut lines = destination.write(&results.to_vec()?)?;
    lines.extend(arguments.benchmark.then(|| timings.summary()));
    lines.extend(arguments.json.then(|| timings.json()));
    print(&lines)
}

/// Runs the net, and brings its outputs to the host.
fn predict<'a, R: RunType>(net: &'a mut Net<Auto, Fp32, R>, inputs: &[(&str, Input<'_>)]) -> Result<Outputs<'a, Auto>> {
    let outputs = net.run(inputs)?;
    outputs.to_vec()?;
    Ok(outputs)
}

fn print(lines: &[String]) -> Result<()> {
    match lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}")) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.within(|| "standard output"),
    }
}
