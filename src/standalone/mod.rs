//! The SQLite host: manifests in, MachineSet replicas, boot checks. See `docs/standalone.md`.
//!
//! `plan` says what the manifests mean for the stored `fleet`. `preflight` and `guard` say whether that may be done, and
//! `manifest_sync` does it. `host` runs the engine's pass over each Machine in the `state`, and `run` is the loop.

mod boot;
mod fleet;
mod guard;
mod host;
mod manifest_sync;
mod plan;
mod preflight;
mod progress;
mod run;
mod state;
#[cfg(test)]
mod tests;

pub use boot::{BootCheck, BootWatch, Guests, NodeSource, settings_from};
pub use fleet::{Fleet, Subject, set_of};
pub use guard::{Guard, Scope};
pub use host::{Activity, Report, Reporter};
pub use manifest_sync::permitted;
pub use plan::{Action, Change, Plan, ProjectedFleet, Why, plan, plan_displacing};
pub use preflight::{Permits, preflight};
pub use progress::{is_settled, status_line};
pub use run::{Cause, Ending, Goal, Loop};
pub use state::{Deletion, Edit, Fault, FollowUp, PastEvent, State, StateError, Target};
