//! Looking into a model: what it is made of, where its time goes, and whether its answers are right.
//!
//! [`Graph::inspect`](crate::Graph::inspect), [`Net::profile`](crate::Net::profile) and
//! [`Graph::validate`](crate::Graph::validate) each give a report, which prints as text and serializes with `serde`.

mod dashboard;
mod inspect;
mod outline;
mod profile;
mod text;
mod validate;

pub use framework::plan::{Lifetime, PlannedStep, StepReport, Survey};
pub use inspect::{Ceilings, Fusion, Inspection, PortReport};
pub use outline::{NodeReport, Operand};
pub use profile::{Profile, Rates, TimedKind, TimedStep};
pub use text::printable;
pub use validate::{CheckedValue, Reference, Validation};
