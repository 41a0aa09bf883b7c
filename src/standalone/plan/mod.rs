//! What the manifests mean for the stored fleet. Nothing here does I/O.

mod change;
pub(super) mod credentials;
pub(super) mod import;
mod planner;
mod projection;
mod pruning;
pub(super) mod replicas;

pub use change::{Action, Change, Why};
pub use planner::{Plan, plan, plan_displacing};
pub use projection::ProjectedFleet;
