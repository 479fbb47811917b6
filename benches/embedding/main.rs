//! Streams and workers on real models. `benches/yardstick/yardstick embedding` prepares the files, runs this, and judges
//! the line of JSON that it prints.

mod frames;
mod requests;
mod whisper;

use std::alloc::System;
use std::path::{Path, PathBuf};

use anakin::{Array, Cpu, Declared, Graph, Result};
use clap::Parser;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[derive(Parser)]
enum Trial {
    /// `inputs` has one array for each input that is not tied, with a first axis for the frames.
    Frames {
        model: PathBuf,
        output: String,
        input: String,
        inputs: PathBuf,
    },
    Whisper {
        encoder: PathBuf,
        decoder: PathBuf,
        features: PathBuf,
        end: i64,
        prompt: Vec<i64>,
    },
    Requests {
        model: PathBuf,
        count: usize,
    },
}

fn main() -> Result<()> {
    // `cargo bench` and `cargo test` have no files to give.
    let Ok(trial) = Trial::try_parse() else {
        eprintln!("run `benches/yardstick/yardstick embedding`");
        return Ok(());
    };
    let report = match trial {
        Trial::Frames { model, output, input, inputs } => {
            frames::run(load(&model)?, [&output, &input], &read(&inputs)?)
        }
        Trial::Whisper { encoder, decoder, features, end, prompt } => {
            whisper::run([load(&encoder)?, load(&decoder)?], &read(&features)?[0].1, &prompt, end)
        }
        Trial::Requests { model, count } => requests::run(&load(&model)?, count),
    };
    report.map(|report| println!("{report}"))
}

fn load(path: &Path) -> Result<Graph<Cpu>> {
    let mut graph = Graph::new();
    graph.load(path).map(|()| graph)
}

fn read(path: &Path) -> Result<Vec<(String, Array)>> {
    let arrays = parser::tensors::read(path, &Declared::Unknown)?.into_iter();
    arrays.map(|(name, datum)| Ok((name.unwrap_or_default(), datum.tensor()?.clone()))).collect()
}
