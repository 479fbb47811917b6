//! The `anakin` command.

#![forbid(unsafe_code)]

mod arguments;
mod benchmark;
mod calibrate;
mod inputs;
mod outputs;
mod tools;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anakin::{
    AsyncRun, Auto, Device, Graph, Input, Net, Options, Outputs, Precision, PrecisionKind, Result, RunType, SyncRun,
};
use arguments::{Command, Model, Pack, Run, Target, Trial};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use saber::Context;

/// Evaluates `$body` with `$P` as the type of a precision.
macro_rules! with_precision {
    ($kind:expr, $P:ident => $body:expr) => {
        with_precision!($kind, $P => $body; Fp32 Fp64 Fp16 Int8 Int4)
    };
    ($kind:expr, $P:ident => $body:expr; $($each:ident)+) => {
        match $kind {
            $(PrecisionKind::$each => {
                type $P = anakin::$each;
                $body
            })+
        }
    };
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn")).init();
    let done = match Command::parse() {
        Command::Run(arguments) if arguments.sync => {
            with_precision!(arguments.trial.model.precision, P => run::<P, SyncRun>(&arguments))
        }
        Command::Run(arguments) => {
            with_precision!(arguments.trial.model.precision, P => run::<P, AsyncRun>(&arguments))
        }
        Command::Pack(arguments) => match &arguments.calibrate {
            Some(folder) => pack_calibrated(&arguments, folder),
            None => with_precision!(arguments.model.precision, P => pack::<P>(&arguments)),
        },
        Command::Inspect(arguments) => {
            with_precision!(arguments.trial.model.precision, P => tools::inspect::<P>(&arguments))
        }
        Command::Profile(arguments) => {
            with_precision!(arguments.trial.model.precision, P => tools::profile::<P>(&arguments))
        }
        Command::Validate(arguments) => {
            with_precision!(arguments.trial.model.precision, P => tools::validate::<P>(&arguments))
        }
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
    _ = writeln!(std::io::stderr(), "{}", anakin::tools::printable(&line.to_string()));
}

fn load<P: Precision>(model: &Model) -> Result<Graph<Auto, P>> {
    let mut graph = Graph::new();
    graph.load(&model.model)?;
    model.shapes.iter().try_for_each(|(name, shape)| graph.reshape(name, shape))?;
    model.ties.iter().try_for_each(|(output, input)| graph.tie(output, input))?;
    model.first_ties.iter().try_for_each(|(output, input)| graph.tie_first(output, input))?;
    Ok(graph)
}

fn set_node_precisions<P: Precision>(graph: &mut Graph<Auto, P>, model: &Model) -> Result<()> {
    let set = model.node_precisions.iter().try_for_each(|(name, precision)| graph.set_node_precision(name, *precision));
    set.within(|| model.model.display())
}

fn pack<P: Precision>(arguments: &Pack) -> Result<()> {
    let mut graph = load::<P>(&arguments.model)?;
    set_node_precisions(&mut graph, &arguments.model)?;
    graph.optimize().within(|| arguments.model.model.display())?;
    graph.save(&arguments.output)
}

fn pack_calibrated(arguments: &Pack, folder: &Path) -> Result<()> {
    if arguments.model.precision != PrecisionKind::Int8 {
        Command::command().error(ErrorKind::ArgumentConflict, "--calibrate needs --precision int8").exit()
    }
    let mut graph = load(&arguments.model)?;
    set_node_precisions(&mut graph, &arguments.model)?;
    let report = calibrate::calibrate(&mut graph, folder, arguments.calibration)?;
    graph.save(&arguments.output)?;
    print(&report)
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

fn options(arguments: &Trial) -> Result<Options> {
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

fn run<P: Precision, R: RunType>(arguments: &Run) -> Result<()> {
    let (trial, start) = (&arguments.trial, Instant::now());
    let options = options(trial)?;
    let mut graph = load(&trial.model)?;
    let opening = start.elapsed();
    let data = inputs::gather(&mut graph, &trial.inputs)?;
    let destination = outputs::Destination::new(arguments.output.as_deref(), arguments.format, graph.outputs())?;

    let start = Instant::now();
    set_node_precisions(&mut graph, &trial.model)?;
    let mut net: Net<Auto, P, R> = Net::with_options(&graph, &options).within(|| trial.model.model.display())?;
    let mut timings = benchmark::Timings::new(opening + start.elapsed());
    let inputs = inputs::start(&graph, &mut net, &data)?;
    drop(graph);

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
    lines.extend(trial.json.then(|| timings.json()));
    print(&lines)
}

/// Runs the net, and brings its outputs to the host.
fn predict<'a, P: Precision, R: RunType>(
    net: &'a mut Net<Auto, P, R>,
    inputs: &[(&str, Input<'_>)],
) -> Result<Outputs<'a, Auto>> {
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
