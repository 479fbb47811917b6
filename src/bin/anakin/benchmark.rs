//! The times that `run` measures, and how they are reported.

use std::time::{Duration, Instant};

/// The runs after the first, unless a flag says otherwise.
pub const ITERATIONS: usize = 20;

/// Times in milliseconds.
pub struct Timings {
    load: f64,
    /// The first run, then the others.
    runs: Vec<f64>,
}

impl Timings {
    pub fn new(load: Duration) -> Self {
        Self { load: load.as_secs_f64() * 1e3, runs: Vec::new() }
    }

    pub fn time<T>(&mut self, run: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = run();
        self.runs.push(start.elapsed().as_secs_f64() * 1e3);
        result
    }

    /// There must have been at least two runs.
    pub fn summary(&self) -> String {
        let (load, first, mut runs) = (self.load, self.runs[0], self.runs[1..].to_vec());
        runs.sort_by(f64::total_cmp);
        let (count, fastest, slowest) = (runs.len(), runs[0], runs[runs.len() - 1]);
        let median = runs[(count - 1) / 2].midpoint(runs[count / 2]);
        format!(
            "load {load:.1} ms, first run {first:.3} ms\n\
             median {median:.3} ms over {count} runs (from {fastest:.3} to {slowest:.3}), {:.1} runs a second",
            1e3 / median
        )
    }

    /// There must have been a run.
    pub fn json(&self) -> String {
        serde_json::json!({ "load_ms": self.load, "first_run_ms": self.runs[0], "runs_ms": self.runs[1..] }).to_string()
    }
}
