//! The reports, as text. No name from a model can move the terminal's cursor.

use std::fmt::{Display, Formatter, Result};

use super::{CheckedValue, Inspection, PlannedStep, PortReport, Profile, Rates, Validation};

/// As in `25.53 M`, for a unit to follow.
fn scaled(value: f64) -> String {
    let power = (1..=4).rfind(|&power| value >= 1e3_f64.powi(power)).unwrap_or(0);
    format!(
        "{:.*} {}",
        if power == 0 { 0 } else { 2 },
        value / 1e3_f64.powi(power),
        ["", "k", "M", "G", "T"][power as usize]
    )
}

/// The text with its control characters escaped, so that a terminal only shows it.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| printable(name))).join(", ")
}

impl Display for PortReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}", printable(&self.name))?;
        self.alias.iter().try_for_each(|alias| write!(f, " ({alias})"))?;
        write!(f, ": {}", printable(&self.declared))?;
        self.shape.iter().try_for_each(|shape| write!(f, ", planned as {shape:?}"))?;
        self.tied_to.iter().try_for_each(|other| write!(f, ", tied to {}", printable(other)))
    }
}

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (title, ports) in [("inputs", &self.inputs), ("outputs", &self.outputs)] {
            writeln!(f, "{title}")?;
            ports.iter().try_for_each(|port| writeln!(f, "  {port}"))?;
        }
        let operators = self.operators.iter().map(|(operator, count)| format!("{count} {operator}"));
        writeln!(f, "operators\n  {}", list(&Vec::from_iter(operators)))?;
        for (operator, nodes) in &self.unsupported {
            writeln!(f, "  not supported: {} in {}", printable(operator), list(nodes))?;
        }
        if !self.fusions.is_empty() {
            writeln!(f, "fused")?;
            self.fusions
                .iter()
                .try_for_each(|fusion| writeln!(f, "  into {}: {}", fusion.into, list(&fusion.nodes)))?;
        }
        if let Some(refusal) = &self.refusal {
            return write!(
                f,
                "parameters: {}\nno plan: {}",
                scaled(self.parameters as f64).trim_end(),
                printable(refusal)
            );
        }
        writeln!(f, "steps\n  {:>6} {:>11} {:>10}  place: nodes: work", "runs", "arithmetic", "traffic")?;
        for PlannedStep { step, runs, is_sized, .. } in &self.plan.steps {
            let amount = |amount: u64, unit: &str| if *is_sized { scaled(amount as f64) + unit } else { "?".into() };
            let (arithmetic, traffic) = (amount(step.multiply_adds, "MAC"), amount(step.bytes, "B"));
            let (place, nodes, work) = (printable(&step.place), list(&step.nodes), printable(&step.description));
            writeln!(f, "  {runs:>6} {arithmetic:>11} {traffic:>10}  {place}: {nodes}: {work}")?;
        }
        let [parameters, multiply_adds] = [self.parameters, self.multiply_adds].map(|count| scaled(count as f64));
        let [weights, arena, scratch] =
            [self.weight_bytes, self.plan.arena_bytes, self.plan.scratch_bytes].map(|bytes| scaled(bytes as f64));
        writeln!(
            f,
            "parameters: {}\nwork: {multiply_adds}MAC in {} steps, {}",
            parameters.trim_end(),
            self.plan.steps.len(),
            self.precision
        )?;
        writeln!(
            f,
            "memory: weights {weights}B, arena {arena}B for {} values, scratch {scratch}B",
            self.plan.lifetimes.len()
        )?;
        let (gmacs, gigabytes) = (self.ceilings.multiply_adds / 1e9, self.ceilings.bytes / 1e9);
        write!(f, "estimate: {:.3} ms at {gmacs} GMAC/s and {gigabytes} GB/s", self.estimated_seconds * 1e3)?;
        match self.plan.steps.iter().filter(|planned| !planned.is_sized && planned.runs > 0).count() {
            0 => Ok(()),
            count => {
                write!(f, ", without {count} of the steps, whose sizes only a run knows or do not fit these inputs")
            }
        }
    }
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let heading = |f: &mut Formatter<'_>, last: &str| {
            writeln!(f, "{:>10} {:>6} {:>6} {:>7} {:>7}  {last}", "µs", "share", "calls", "GMAC/s", "GB/s")
        };
        let row = |f: &mut Formatter<'_>, rates: &Rates, last: &str| {
            let Rates { calls, seconds, gmacs_per_second: gmacs, gigabytes_per_second: gigabytes } = rates;
            let (micros, share) = (seconds * 1e6, 100.0 * seconds / self.step_seconds.max(f64::MIN_POSITIVE));
            writeln!(f, "{micros:10.1} {share:5.1}% {calls:6} {gmacs:7.1} {gigabytes:7.1}  {last}")
        };
        heading(f, "place: nodes: work")?;
        for timed in &self.steps {
            let step = &timed.step;
            row(f, &timed.rates, &printable(&format!("{}: {}: {}", step.place, list(&step.nodes), step.description)))?;
        }
        writeln!(f).and_then(|()| heading(f, "kind"))?;
        self.kinds.iter().try_for_each(|kind| row(f, &kind.rates, kind.kind))?;
        let (steps, whole) = (self.step_seconds * 1e3, self.seconds * 1e3);
        write!(f, "\nthe steps take {steps:.3} ms of {whole:.3} ms, as medians of {} runs", self.runs)
    }
}

impl Display for CheckedValue {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "value {:?}", self.name)?;
        let mut origin = self.node.iter().zip(&self.operator);
        origin.try_for_each(|(node, operator)| write!(f, " of node \"{node}\" ({})", printable(operator)))?;
        write!(f, ", {}", self.form)?;
        self.expected_form
            .iter()
            .filter(|form| **form != self.form)
            .try_for_each(|form| write!(f, " against {form}"))?;
        let mut errors = self.error.iter().zip(&self.largest_difference);
        errors.try_for_each(|(error, largest)| {
            write!(f, ": relative L2 error {error:.2e}, largest difference {largest:.2e}")
        })
    }
}

impl Display for Validation {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Some(first) = self.unmatched.first() {
            writeln!(f, "references that match no value: {}, such as {first:?}", self.unmatched.len())?;
        }
        if !self.unchecked_outputs.is_empty() {
            writeln!(f, "outputs that are not compared: {}", list(&self.unchecked_outputs))?;
        }
        if self.checks_only_kernels {
            writeln!(f, "a packed file is compared with itself; the values of its source would check the packing too")?;
        }
        let (compared, tolerance) =
            (self.values.iter().filter_map(|value| Some((value, value.error?))), self.tolerance);
        let count = compared.clone().count();
        match (&self.first_difference, compared.clone().max_by(|a, b| a.1.total_cmp(&b.1))) {
            (Some(first), _) => {
                let differing = compared.filter(|&(_, error)| error > tolerance).count();
                write!(f, "{differing} of {count} values differ by more than {tolerance:e}; the first is {first}")
            }
            (None, Some((worst, _))) => {
                write!(f, "no difference over {tolerance:e} in {count} values; the largest is in {worst}")
            }
            (None, None) => write!(f, "{} values, and none is compared", self.values.len()),
        }
    }
}
