//! The SQLite host: manifests in, MachineSet replicas, boot checks. See `docs/standalone.md`.
//!
//! [`plan`] says what the manifests mean for the stored [`Fleet`], and [`objections`] and [`Guard`] whether that may be
//! done. [`Loop`] does it, and runs the engine's pass over each Machine in the [`State`].

mod activity;
mod apply;
mod boot_check;
mod boot_watch;
mod credentials;
mod delete_delay;
mod deletion;
mod endpoints;
mod fleet;
mod guard;
mod host;
mod import;
mod keeper;
mod lookout;
mod objections;
mod passes;
mod plan;
mod prober;
mod progress;
mod pruning;
mod replicas;
mod report;
mod room;
mod run;
mod snapshot;
mod state;
mod steady;
mod store;
mod strangers;
#[cfg(test)]
mod tests;

pub use activity::Activity;
pub use apply::permitted;
pub use boot_check::BootCheck;
pub use boot_watch::{BootWatch, StoredWatch, settings_from};
pub use deletion::{Deletion, Sequel, Target};
pub use fleet::{Fleet, Subject, set_of};
pub use guard::{Findings, Guard, Scope, Trouble};
pub use import::set_hold;
pub use lookout::Lookout;
pub use objections::{Permits, objections};
pub use plan::{Action, Change, Plan, plan, plan_displacing};
pub use progress::{is_settled, standing};
pub use report::{Report, Reporter};
pub use run::{Cause, Ending, Goal, Loop};
pub use snapshot::{Guests, Rehearsal};
pub use state::{Edit, Fault, PastEvent, State, StateError};
