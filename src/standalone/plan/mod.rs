//! What the manifests mean for the stored fleet. Nothing here does I/O.

mod change;
pub(super) mod credentials;
pub(super) mod import;
mod live_fields;
mod members;
mod planner;
mod projection;
mod prospect;
mod pruning;
mod recovery;
pub(super) mod replicas;
mod rolling;
mod sets;

pub(crate) use change::{Action, Change, Why};
pub(crate) use planner::{Plan, Terms, plan, plan_displacing};
pub(crate) use projection::ProjectedFleet;
pub(crate) use prospect::Prospect;
