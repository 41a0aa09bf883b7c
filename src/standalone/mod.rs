//! The SQLite host: manifests in, MachineSet replicas, boot checks. See `docs/standalone.md`.
//!
//! `plan` says what the manifests mean for the stored `fleet`. `preflight` and `guard` say whether that may be done, and
//! `manifest_sync` does it. `host` runs the engine's pass over each Machine in the `state`, and `run` is the loop.

mod boot;
mod fleet;
mod guard;
mod host;
mod local_user_data;
mod manifest_sync;
mod outdated;
mod plan;
mod preflight;
mod progress;
mod restore;
pub(crate) mod rollout;
mod run;
mod series;
#[cfg(test)]
mod simulation;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use boot::{BootCheck, BootWatch, Guests, NodeSource, peers, settings_from};
pub(crate) use fleet::{Fleet, Subject, set_of};
pub(crate) use guard::{Guard, Scope};
pub(crate) use host::{Activity, Report, Reporter};
pub(crate) use local_user_data::LocalUserData;
pub(crate) use manifest_sync::permitted;
pub(crate) use plan::{Action, Change, ProjectedFleet, Prospect, Terms, Why, plan, plan_displacing};
pub(crate) use preflight::{Permits, preflight};
pub(crate) use progress::{is_settled, status_line, time_to_settle};
pub(crate) use restore::{Restore, Restored};
pub(crate) use run::{Cause, Ending, Goal, Loop};
pub(crate) use state::{Deletion, FollowUp, Target, back_up};
pub use state::{Fault, PastEvent, State, StateError};
