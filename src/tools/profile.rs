//! The measured time of each step.

use std::collections::BTreeMap;
use std::time::Instant;

use framework::execute::{Lap, Stopwatch};
use saber::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use super::StepReport;
use crate::{Input, Net, Precision, RunType, Target};

/// What [`Net::profile`] measures. Each time is that in one prediction, as the median of all.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// In the order in which they first ran.
    pub steps: Vec<TimedStep>,
    /// From the slowest to the quickest.
    pub kinds: Vec<TimedKind>,
    /// The sum of the steps.
    pub step_seconds: f64,
    /// A whole prediction, with the timing in it.
    pub seconds: f64,
    /// How many were timed.
    pub runs: usize,
    /// Those of the last one.
    #[serde(skip)]
    laps: Vec<Lap>,
}

/// A time, and what was done in it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Rates {
    /// How often a step ran.
    pub calls: usize,
    /// For all of those calls.
    pub seconds: f64,
    /// Billions of multiply-adds a second.
    pub gmacs_per_second: f64,
    /// Billions of bytes a second.
    pub gigabytes_per_second: f64,
}

/// One step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimedStep {
    /// What one call of it does.
    #[serde(flatten)]
    pub step: StepReport,
    /// Its time.
    #[serde(flatten)]
    pub rates: Rates,
}

/// All steps of one kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimedKind {
    /// As in [`StepReport::kind`].
    pub kind: &'static str,
    /// Their time.
    #[serde(flatten)]
    pub rates: Rates,
}

impl Rates {
    /// For steps, each with its calls and its seconds.
    fn of<'a>(steps: impl Iterator<Item = (&'a StepReport, usize, f64)>) -> Self {
        let (mut calls, mut seconds, mut work) = (0, 0.0, [0.0; 2]);
        for (step, own_calls, own_seconds) in steps {
            (calls, seconds) = (calls + own_calls, seconds + own_seconds);
            work = [
                work[0] + step.multiply_adds as f64 * own_calls as f64,
                work[1] + step.bytes as f64 * own_calls as f64,
            ];
        }
        let [gmacs_per_second, gigabytes_per_second] =
            work.map(|work| if seconds > 0.0 { work / seconds / 1e9 } else { 0.0 });
        Self { calls, seconds, gmacs_per_second, gigabytes_per_second }
    }
}

impl<T: Target, P: Precision, R: RunType> Net<T, P, R> {
    /// Times each step of so many `runs` on `inputs`, after one that is not timed. The state does not advance.
    /// A device is waited for after each step, so its steps do not overlap as they otherwise may.
    pub fn profile(&mut self, inputs: &[(&str, Input<'_>)], runs: usize) -> Result<Profile> {
        Profile::measure(runs, &mut |stopwatch| self.rehearse(inputs, stopwatch))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

impl Profile {
    fn measure(runs: usize, run: &mut dyn FnMut(&Stopwatch) -> Result<()>) -> Result<Self> {
        ensure!(runs > 0, Limit, "a profile needs at least one run");
        let (stopwatch, mut wholes, mut totals) = (Stopwatch::start(), Vec::new(), Vec::new());
        let mut laps = run(&stopwatch).map(|()| stopwatch.take_laps())?;
        for _ in 0..runs {
            let start = Instant::now();
            run(&stopwatch)?;
            wholes.push(start.elapsed().as_secs_f64());
            laps = stopwatch.take_laps();
            let mut own = vec![(0, 0.0); laps.iter().map(|lap| lap.step + 1).max().unwrap_or(0)];
            laps.iter().for_each(|lap| own[lap.step] = (own[lap.step].0 + 1, own[lap.step].1 + lap.time.as_secs_f64()));
            totals.push(own);
        }
        let timed = |(position, step): (usize, StepReport)| {
            let own = |run: &Vec<(usize, f64)>| run.get(position).copied().unwrap_or_default();
            let (calls, seconds) = (own(&totals[runs - 1]).0, median(totals.iter().map(|run| own(run).1).collect()));
            TimedStep { rates: Rates::of([(&step, calls, seconds)].into_iter()), step }
        };
        let (steps, mut by_kind): (Vec<_>, _) =
            (stopwatch.steps().into_iter().enumerate().map(timed).collect(), BTreeMap::new());
        for TimedStep { step, rates } in &steps {
            by_kind.entry(step.kind).or_insert_with(Vec::new).push((step, rates.calls, rates.seconds));
        }
        let mut kinds: Vec<_> =
            by_kind.into_iter().map(|(kind, all)| TimedKind { kind, rates: Rates::of(all.into_iter()) }).collect();
        kinds.sort_by(|a, b| b.rates.seconds.total_cmp(&a.rates.seconds));
        let step_seconds = kinds.iter().fold(0.0, |sum, kind| sum + kind.rates.seconds);
        Ok(Self { steps, kinds, step_seconds, seconds: median(wholes), runs, laps })
    }

    /// A row for each step. A name that a spreadsheet would take for a formula gets an apostrophe before it.
    pub fn to_csv(&self) -> String {
        let as_text = |text: &str| {
            format!("{}{text}", if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" })
        };
        let header = "nodes,kind,place,calls,microseconds,multiply_adds,bytes,gmacs_per_second,gigabytes_per_second,description\n";
        let mut writer = csv::Writer::from_writer(Vec::from(header));
        for TimedStep { step, rates } in &self.steps {
            let names = (as_text(&step.nodes.join(" + ")), step.kind, as_text(&step.place));
            let (time, work) = ((rates.calls, rates.seconds * 1e6), (step.multiply_adds, step.bytes));
            let speeds = (rates.gmacs_per_second, rates.gigabytes_per_second);
            writer.serialize((names, time, work, speeds, &step.description)).expect("a vector takes any row");
        }
        String::from_utf8_lossy(&writer.into_inner().expect("a vector takes any row")).into_owned()
    }

    /// The last run in Chrome's trace format, which Perfetto and speedscope open.
    pub fn to_trace(&self) -> String {
        let first = self.laps.first().map(|lap| lap.start).unwrap_or_default();
        let event = |lap: &Lap| {
            let step = &self.steps[lap.step].step;
            let [start, time] = [lap.start - first, lap.time].map(|time| time.as_nanos() as f64 / 1e3);
            let name = if step.nodes.is_empty() { step.kind.to_owned() } else { step.nodes.join(" + ") };
            json!({ "name": name, "cat": step.kind, "ph": "X", "ts": start, "dur": time, "pid": 1, "tid": 1, "args": step })
        };
        json!({ "traceEvents": Vec::from_iter(self.laps.iter().map(event)) }).to_string()
    }
}
