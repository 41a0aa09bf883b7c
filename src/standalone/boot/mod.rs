//! Boot checks: how the loop learns that a guest has booted, without a Machine API to say so.

mod check;
mod guests;
mod node_source;
mod prober;
mod watch;

pub use check::BootCheck;
pub use guests::Guests;
pub(super) use guests::{NODES_NEED_A_CLUSTER, check_nodes, peers};
pub use node_source::NodeSource;
pub(super) use prober::{Guest, Prober};
pub use watch::{BootWatch, settings_from};
