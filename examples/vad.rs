//! Prints the segments of a WAV file that hold speech, with Silero VAD.
//!
//! ```sh
//! pip download --no-deps silero-vad==6.3 && unzip -j silero_vad-*.whl '*/silero_vad.onnx'
//! cargo run --release --example vad -- silero_vad.onnx speech.wav
//! ```

use std::{error::Error, path::Path, path::PathBuf, process::ExitCode};

use anakin::{Cpu, Graph, Net, Options, Tensor};
use clap::Parser;
use hound::{SampleFormat, WavReader};

const RATE: usize = 16_000;
/// The model hears a frame of 32 ms, after the end of the frame before.
const FRAME: usize = 512;
const CONTEXT: usize = 64;
/// Speech starts above the first probability, and ends after so many frames below the second.
const THRESHOLDS: [f32; 2] = [0.5, 0.35];
const PAUSE: usize = 4;

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    /// At any rate, with any number of channels.
    wav: PathBuf,
}

fn main() -> ExitCode {
    detect(&Arguments::parse())
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn detect(Arguments { model, wav }: &Arguments) -> Result<(), Box<dyn Error>> {
    let mut samples = vec![0.0; CONTEXT];
    samples.extend(read_sound(wav).map_err(|error| format!("cannot read {}: {error}", wav.display()))?);

    let mut graph = Graph::<Cpu>::new();
    graph.load(model)?;
    graph.tie("stateN", "state")?;
    let mut net: Net<Cpu> = Net::with_options(&graph, &Options::new().threads(1))?;
    *net.get_in("sr")? = Tensor::from_vec([0; 0], vec![RATE as i64])?;
    net.get_in::<f32>("input")?.re_alloc([1, CONTEXT + FRAME])?;
    net.prepare()?;

    // The first frame of the open segment, and the one after its last loud frame.
    let mut segment = None;
    let print = |[start, end]: [usize; 2]| println!("{:.2} s to {:.2} s", seconds(start), seconds(end));
    // This loop is fit for an audio thread, but for its printing.
    for (frame, window) in samples.windows(CONTEXT + FRAME).step_by(FRAME).enumerate() {
        net.get_in("input")?.mutable_data()?.copy_from_slice(window);
        net.prediction()?;
        let probability = net.get_out::<f32>("output")?.data()?[0];
        if probability > THRESHOLDS[usize::from(segment.is_some())] {
            segment.get_or_insert([frame; 2])[1] = frame + 1;
        }
        segment.take_if(|[_, end]| frame + 1 >= *end + PAUSE).into_iter().for_each(print);
    }
    segment.into_iter().for_each(print);
    Ok(())
}

fn seconds(frames: usize) -> f64 {
    (frames * FRAME) as f64 / RATE as f64
}

/// One channel at the model's rate. Each sample is the mean of those that it spans, which is enough to find speech.
fn read_sound(path: &Path) -> hound::Result<Vec<f32>> {
    let mut reader = WavReader::open(path)?;
    let (spec, length) = (reader.spec(), u64::from(reader.duration()));
    let full_scale = 2.0_f32.powi(i32::from(spec.bits_per_sample) - 1);
    let all: Vec<f32> = match spec.sample_format {
        SampleFormat::Float => reader.samples().collect::<Result<_, _>>()?,
        SampleFormat::Int => {
            reader.samples().map(|x| x.map(|x: i32| x as f32 / full_scale)).collect::<Result<_, _>>()?
        }
    };
    let (channels, rate) = (usize::from(spec.channels), u64::from(spec.sample_rate));
    let start = |sample: u64| (sample * rate / RATE as u64) as usize * channels;
    let mean = |sample: u64| {
        let span = &all[start(sample)..start(sample + 1).max(start(sample) + channels)];
        span.iter().sum::<f32>() / span.len() as f32
    };
    Ok((0..(length * RATE as u64).checked_div(rate).unwrap_or(0)).map(mean).collect())
}
