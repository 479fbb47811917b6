//! Logs the time of each step on the host, beside what the machine can do.

use std::time::Duration;

use saber::Result;
use saber::cpu::Ceilings;

use crate::plan::{Action, BoundStep, Machine};

/// Bare WebAssembly has no clock.
#[inline]
pub(super) fn is_wanted() -> bool {
    cfg!(not(target_os = "unknown")) && log::log_enabled!(log::Level::Trace)
}

/// A share can pass 100%: Winograd's method does fewer multiply-adds than are counted, and caches are faster than
/// memory.
pub(super) fn log(steps: &[BoundStep], times: &[Duration], machine: &Machine) -> Result<()> {
    let measure = || {
        Ceilings::measure(machine.isa(), &machine.team).inspect(|ceilings| {
            log::trace!(
                "ceilings: {:.1} GMAC/s, and {:.1} GB/s from memory",
                ceilings.multiply_adds / 1e9,
                ceilings.bytes / 1e9
            );
        })
    };
    let ceilings = machine.ceilings.get_or_init(measure).clone()?;
    for (step, seconds) in steps.iter().zip(times.iter().map(Duration::as_secs_f64)) {
        if let Action::Kernel(kernel) = &step.work.action {
            let rate = |amount: usize, ceiling: f64, unit: &str| {
                let rate = amount as f64 / seconds;
                format!("{:6.1} {unit} {:4.0}%", rate / 1e9, 100.0 * rate / ceiling)
            };
            let arithmetic = rate(kernel.multiply_adds(), ceilings.multiply_adds, "GMAC/s");
            let traffic = rate(kernel.bytes(), ceilings.bytes, "GB/s");
            log::trace!("{:9.2} µs {arithmetic} {traffic}  {kernel}, {}", seconds * 1e6, step.work.origin);
        }
    }
    Ok(())
}
