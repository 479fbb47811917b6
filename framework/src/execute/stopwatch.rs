//! Times the steps of runs.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use saber::Result;

use super::Conditions;
use crate::plan::StepReport;

/// Collects the times of the runs that are given it.
pub struct Stopwatch {
    start: Instant,
    record: RefCell<Record>,
}

#[derive(Default)]
struct Record {
    /// The position of each step, by its place in its program.
    positions: HashMap<(usize, usize), usize>,
    steps: Vec<StepReport>,
    laps: Vec<Lap>,
}

/// One run of one step.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    /// The step's position among those that have run.
    pub step: usize,
    /// Since the stopwatch was made.
    pub start: Duration,
    /// How long it took.
    pub time: Duration,
}

impl Stopwatch {
    /// Starts one.
    pub fn start() -> Self {
        Self { start: Instant::now(), record: RefCell::default() }
    }

    /// The steps so far, each as it was when it first ran.
    pub fn steps(&self) -> Vec<StepReport> {
        self.record.borrow().steps.clone()
    }

    /// The laps since the last call.
    pub fn take_laps(&self) -> Vec<Lap> {
        self.record.borrow_mut().laps.drain(..).collect()
    }
}

impl Conditions<'_> {
    /// Runs step `number` of a stage. If it is timed, a device is waited for before and after it.
    #[inline]
    pub(super) fn step<S>(
        self,
        (stage, number): (&S, usize),
        describe: impl FnOnce() -> Option<StepReport>,
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.check()?;
        let Some(Stopwatch { start: zero, record }) = self.stopwatch else { return run() };
        let (key, finish) =
            ((std::ptr::from_ref(stage).addr(), number), || self.link.map_or(Ok(()), |link| link.stream.finish()));
        let known = record.borrow().positions.get(&key).copied();
        let add = |report: StepReport| {
            let Record { positions, steps, .. } = &mut *record.borrow_mut();
            steps.push(report);
            *positions.entry(key).or_insert(steps.len() - 1)
        };
        let Some(step) = known.or_else(|| describe().map(add)) else { return run() };
        let start = finish().map(|()| Instant::now())?;
        let time = run().and_then(|()| finish()).map(|()| start.elapsed())?;
        record.borrow_mut().laps.push(Lap { step, start: start - *zero, time });
        Ok(())
    }
}
