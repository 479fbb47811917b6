//! The `anakin` command.

#![forbid(unsafe_code)]

mod arguments;
mod benchmark;
mod inputs;
mod outputs;

use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use anakin::{Cpu, Graph, Input, Net, Options, Result};
use arguments::{Command, Model, Pack, Run};
use clap::Parser;
use saber::Context;

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn")).init();
    let done = match Command::parse() {
        Command::Run(arguments) => run(&arguments),
        Command::Pack(arguments) => pack(&arguments),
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

fn load(model: &Model) -> Result<Graph<Cpu>> {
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

fn run(arguments: &Run) -> Result<()> {
    let start = Instant::now();
    let mut graph = load(&arguments.model)?;
    let opening = start.elapsed();
    let data = inputs::gather(&mut graph, &arguments.inputs)?;
    let destination = outputs::Destination::new(arguments.output.as_deref(), arguments.format, graph.outputs())?;

    let start = Instant::now();
    let options = arguments.threads.map_or_else(Options::new, |threads| Options::new().threads(threads.into()));
    let mut net: Net<Cpu> = Net::with_options(&graph, &options).within(|| arguments.model.model.display())?;
    let mut timings = benchmark::Timings::new(opening + start.elapsed());
    drop(graph);

    let inputs: Vec<(&str, Input<'_>)> = data.iter().map(|(name, datum)| (name.as_str(), datum.into())).collect();
    let runs = if arguments.benchmark {
        arguments.iterations.map_or(benchmark::ITERATIONS, usize::from).saturating_add(1)
    } else {
        arguments.iterations.map_or(1, usize::from)
    };
    for _ in 1..runs {
        timings.time(|| net.run(&inputs))?;
    }
    let results = timings.time(|| net.run(&inputs))?;

    let mut lines = destination.write(&results)?;
    lines.extend(arguments.benchmark.then(|| timings.summary()));
    lines.extend(arguments.json.then(|| timings.json()));
    match lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}")) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.within(|| "standard output"),
    }
}
