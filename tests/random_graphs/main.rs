//! Random graphs must give the plain interpreter's answers when they are optimized, tuned, saved and loaded.
//!
//! `SEEDS=1000..50000 cargo test --test random_graphs` tries other seeds.

mod control;
mod layers;
mod movement;
mod sample;
#[path = "../sketch/mod.rs"]
mod sketch;
mod spelled;

use std::ops::Range;
use std::panic::catch_unwind;

use anakin::{Array, AsyncRun, Cpu, Fp32, Net, OpenCl, Options, Result, RunType, SyncRun, Target};
use saber::{Context, ensure};
use sample::{RUNS, Sample};

const SEEDS: Range<u64> = 0..150;
/// Each builds several programs.
const DEVICE_SEEDS: Range<u64> = 0..16;
const MOST_MOVES: u64 = 8;
/// As a share of the largest element, or of 1. Sums in another order stay far below it, and a wrong element far above.
const TOLERANCE: f32 = 2e-4;

#[test]
fn random_graphs_keep_their_answers() {
    try_seeds(SEEDS, check);
}

#[test]
#[cfg_attr(not(feature = "opencl"), ignore = "needs the feature opencl")]
fn random_graphs_keep_their_answers_on_a_device() {
    try_seeds(DEVICE_SEEDS, check_on_device);
}

/// Holds a sample against the plain interpreter, with some number of threads.
type Check = fn(&Sample, usize) -> Result<()>;

fn try_seeds(usual: Range<u64>, check: Check) {
    let range = |text: String| text.split_once("..").map(|(a, b)| a.parse().unwrap()..b.parse().unwrap());
    let seeds = std::env::var("SEEDS").map_or(usual, |text| range(text).expect("SEEDS is a range such as 0..100"));
    let mut failures = 0;
    for seed in seeds {
        let moves = 1 + seed % MOST_MOVES;
        if fault(seed, moves, check).is_some() {
            let shortest = (1..=moves).find_map(|moves| fault(seed, moves, check));
            eprintln!("seed {seed}: {}\n", shortest.unwrap_or_default());
            failures += 1;
        }
    }
    assert_eq!(failures, 0);
}

fn fault(seed: u64, moves: u64, check: Check) -> Option<String> {
    let message = match catch_unwind(|| check(&Sample::new(seed, moves), 1 + (seed / MOST_MOVES) as usize % 3)) {
        Ok(result) => result.err()?.to_string(),
        Err(_) => "a panic".into(),
    };
    let sample = Sample::new(seed, moves);
    let stray: Vec<_> = sample.stray_feeds().iter().map(|feed| feed.shape().to_vec()).collect();
    Some(format!(
        "{message}\n{}\ninputs in each run: {:?}\nand last: {stray:?}",
        sample.listing.join("\n"),
        sample.inputs
    ))
}

fn answers(sample: &Sample, mut net: Net<impl Target, Fp32, impl RunType>) -> Result<Vec<Vec<Array>>> {
    // The first size comes again, to meet what the net remembers of it.
    let run = |run| sketch::run_any(&mut net, &sample.feeds(run)).within(|| format!("run {run}"));
    let mut answers = (0..RUNS).chain([0]).map(run).collect::<Result<Vec<_>>>()?;
    answers.push(sketch::run_any(&mut net, &sample.stray_feeds()).unwrap_or_default());
    Ok(answers)
}

fn compare_runs(found: &[Vec<Array>], expected: &[Vec<Array>]) -> Result<()> {
    for (run, (found, expected)) in found.iter().zip(expected).enumerate() {
        ensure!(
            found.len() == expected.len(),
            Shape,
            "run {run} gives {} outputs, not {}",
            found.len(),
            expected.len()
        );
        for (output, (found, expected)) in found.iter().zip(expected).enumerate() {
            compare(found, expected).within(|| format!("run {run}, output {output}"))?;
        }
    }
    Ok(())
}

fn check_on_device(sample: &Sample, _: usize) -> Result<()> {
    let expected = answers(sample, Net::<Cpu>::with_options(&sample.graph, &Options::new().plain_interpreter())?)?;
    let graph = sketch::retargeted::<OpenCl>(&sample.graph)?;
    let waited = answers(sample, Net::<_, _, SyncRun>::new(&graph)?)?;
    compare_runs(&waited, &expected)?;
    ensure!(answers(sample, Net::<_, _, AsyncRun>::new(&graph)?)? == waited, Value, "several queues give other bits");
    Ok(())
}

fn check(sample: &Sample, threads: usize) -> Result<()> {
    let answers = |graph, options: &Options| answers(sample, Net::<Cpu>::with_options(graph, options)?);
    let (graph, options) = (&sample.graph, Options::new().threads(threads));
    let expected = answers(graph, &Options::new().threads(1).plain_interpreter()).within(|| "plain")?;
    let mut optimized = graph.clone();
    optimized.optimize()?;
    let tuned = answers(&optimized, &options).within(|| "tuned")?;
    compare_runs(&tuned, &expected)?;
    ensure!(tuned[0] == tuned[RUNS], Value, "the same input gives other bits");
    let loaded = [sketch::reloaded(graph)?, sketch::reloaded(&optimized).within(|| "packed")?];
    for graph in &loaded {
        ensure!(answers(graph, &options).within(|| "loaded")? == tuned, Value, "{graph:?} gives other bits");
    }
    Ok(())
}

fn compare(found: &Array, expected: &Array) -> Result<()> {
    ensure!(found.shape() == expected.shape(), Shape, "the shape {:?}, not {:?}", found.shape(), expected.shape());
    let (found, expected) = (found.as_slice::<f32>()?, expected.as_slice::<f32>()?);
    let scale = expected.iter().filter(|x| x.is_finite()).fold(1.0, |scale, x| x.abs().max(scale));
    for (index, (a, b)) in found.iter().zip(expected).enumerate() {
        let is_close = a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= TOLERANCE * scale;
        ensure!(is_close, Value, "element {index} is {a}, not {b}");
    }
    Ok(())
}
