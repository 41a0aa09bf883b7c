//! Boot checks: how the loop learns that a guest has booted, without a Machine API to say so.

mod check;
mod guests;
mod node_source;
mod prober;
mod watch;

pub(crate) use check::BootCheck;
pub(crate) use guests::Guests;
pub(super) use guests::{NODES_NEED_A_CLUSTER, check_nodes, peers};
pub(crate) use node_source::NodeSource;
pub(super) use prober::{Guest, Prober};
pub(crate) use watch::{BootWatch, settings_from};
