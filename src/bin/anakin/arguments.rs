//! The command's flags.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anakin::PrecisionKind;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};

/// Runs, packs and examines neural networks.
#[derive(Parser)]
#[command(name = "anakin", version)]
pub enum Command {
    /// Runs a model on input files, or on random values.
    Run(Run),
    /// Optimizes a model and saves it as one file that loads quickly.
    Pack(Pack),
    /// Describes a model and its plan, with no run.
    Inspect(Inspect),
    /// Times each step.
    Profile(Profile),
    /// Compares the optimized model's values with the plain interpreter's, or with files.
    Validate(Validate),
    /// Lists the OpenCL devices.
    Devices,
}

#[derive(Args)]
pub struct Model {
    /// An ONNX, Caffe, Paddle or packed file.
    #[arg(long, value_name = "FILE")]
    pub model: PathBuf,
    /// Fixes the shape of an input, as in image=1x3x224x224.
    #[arg(long = "shape", value_name = "NAME=SIZES", value_parser = shape)]
    pub shapes: Vec<(String, Vec<usize>)>,
    /// How the model's float work runs. A packed file keeps any other precision than fp32.
    #[arg(long, default_value = "fp32", value_parser = PossibleValuesParser::new(PrecisionKind::ALL.map(PrecisionKind::name)).try_map(|name| name.parse::<PrecisionKind>()))]
    pub precision: PrecisionKind,
    /// Gives one node another precision, as in /fc/Gemm=fp32.
    #[arg(long = "node-precision", value_name = "NODE=PRECISION", value_parser = node_precision)]
    pub node_precisions: Vec<(String, PrecisionKind)>,
    /// Feeds an output back to an input, as in 'present.*=past_key_values.*'.
    #[arg(long = "tie", value_name = "OUTPUT=INPUT", value_parser = tie)]
    pub ties: Vec<(String, String)>,
    /// The same, but only the first run's output is taken.
    #[arg(long = "tie-first", value_name = "OUTPUT=INPUT", value_parser = tie)]
    pub first_ties: Vec<(String, String)>,
}

/// A model with its inputs and its machine.
#[derive(Args)]
pub struct Trial {
    #[command(flatten)]
    pub model: Model,
    /// A .npy, .npz or .pb file, or raw little-endian values. Files with no name fill the inputs in order.
    #[arg(long = "input", value_name = "[NAME=]FILE")]
    pub inputs: Vec<OsString>,
    /// Where the model runs. auto takes a GPU if there is one [default: cpu, or with --device opencl].
    #[arg(long)]
    pub target: Option<Target>,
    /// The OpenCL device, by its index or a part of its name [default: the first].
    #[arg(long, value_name = "INDEX|NAME")]
    pub device: Option<String>,
    /// The number of threads [default: all cores].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Prints JSON: for run, a last line that has every time.
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub trial: Trial,
    /// A file for the only output (.npz takes several), or FOLDER/ for output_0, output_1, ..
    #[arg(long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// The format of the files in an output folder [default: npy].
    #[arg(long, requires = "output")]
    pub format: Option<Format>,
    /// Uses one queue of the device, not several.
    #[arg(long)]
    pub sync: bool,
    /// How often to run [default: 1, or with --benchmark 20 after the first].
    #[arg(long, value_name = "N")]
    pub iterations: Option<NonZeroUsize>,
    /// Prints the median time of a run, its spread, and the runs a second.
    #[arg(long)]
    pub benchmark: bool,
}

#[derive(Args)]
pub struct Pack {
    #[command(flatten)]
    pub model: Model,
    /// The file to write, by custom FILE.anakin.
    #[arg(long, value_name = "FILE")]
    pub output: PathBuf,
    /// For --precision int8: a folder of samples of the inputs, one in each .npy, .npz, .pb or .bin file.
    #[arg(long, value_name = "FOLDER")]
    pub calibrate: Option<PathBuf>,
    /// How the range of an activation is chosen.
    #[arg(long, default_value = "clipped", requires = "calibrate")]
    pub calibration: Calibration,
}

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    pub trial: Trial,
    /// Writes the dashboard, in place of the text.
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Runs the model, and colours the dashboard by time.
    #[arg(long, requires = "html")]
    pub profile: bool,
    /// The ceiling of arithmetic for the estimate, in billions of multiply-adds a second.
    #[arg(long, value_name = "RATE", default_value_t = 100.0)]
    pub gmacs: f64,
    /// That of memory, in billions of bytes a second.
    #[arg(long, value_name = "RATE", default_value_t = 30.0)]
    pub gigabytes: f64,
}

#[derive(Args)]
pub struct Profile {
    #[command(flatten)]
    pub trial: Trial,
    /// How many runs are timed, after a first one.
    #[arg(long, value_name = "N", default_value = "20")]
    pub iterations: NonZeroUsize,
    /// Writes a row for each step.
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Writes a trace for Perfetto or speedscope.
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

#[derive(Args)]
pub struct Validate {
    #[command(flatten)]
    pub trial: Trial,
    /// The right values by their names: a .npz file, or a folder of .npy or .pb files [default: the plain interpreter].
    #[arg(long, value_name = "PATH")]
    pub reference: Option<PathBuf>,
    /// Compares nothing, which is quicker for --crc and --dump.
    #[arg(long, conflicts_with = "reference")]
    pub no_reference: bool,
    /// The relative L2 error that a value may have.
    #[arg(long, value_name = "ERROR", default_value_t = 1e-4)]
    pub tolerance: f64,
    /// Prints a CRC-32 of each value.
    #[arg(long)]
    pub crc: bool,
    /// Writes each value to FOLDER/NAME.npy.
    #[arg(long, value_name = "FOLDER")]
    pub dump: Option<PathBuf>,
    /// Dumps only this value.
    #[arg(long = "value", value_name = "NAME", requires = "dump")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Npy,
    Pb,
    Bin,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Calibration {
    /// From the least value to the largest.
    MinMax,
    /// Clips outliers as far as that lowers the squared error.
    Clipped,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Target {
    Cpu,
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    X86,
    #[cfg(any(target_arch = "arm", target_arch = "aarch64"))]
    Arm,
    Opencl,
    Auto,
}

fn shape(text: &str) -> Result<(String, Vec<usize>), String> {
    let (name, sizes) = text.rsplit_once('=').ok_or("expected NAME=SIZES, as in image=1x3x224x224")?;
    let size =
        |size: &str| size.parse().map_err(|_| format!("{size:?} is not a size; expected sizes such as 1x3x224x224"));
    Ok((name.to_owned(), sizes.split('x').filter(|_| !sizes.is_empty()).map(size).collect::<Result<_, _>>()?))
}

fn node_precision(text: &str) -> Result<(String, PrecisionKind), String> {
    let (name, precision) = text.rsplit_once('=').ok_or("expected NODE=PRECISION, as in /fc/Gemm=fp32")?;
    Ok((name.to_owned(), precision.parse().map_err(|error: anakin::Error| error.to_string())?))
}

fn tie(text: &str) -> Result<(String, String), &'static str> {
    let (output, input) = text.split_once('=').ok_or("expected OUTPUT=INPUT, as in '*_new=*'")?;
    Ok((output.to_owned(), input.to_owned()))
}
