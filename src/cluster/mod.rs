//! All that talks to Kubernetes on the pass's behalf.
//!
//! [`Cluster`] is a connection, with plain reads. [`Nodes`] adds the signs of boot and the drain, and needs no Machine API.
//! [`ClusterHost`] adds the Machines. Starting any of them writes nothing.

mod api;
mod cache;
mod connect;
mod drain;
mod events;
mod evidence;
mod fresh;
mod guests;
mod host;
mod inputs;
mod kubeconfig;
mod machines;
mod nodes;
mod parsed;
mod patch;
mod recorder;
mod watch;

pub use api::Cluster;
pub(crate) use api::Collection;
pub(crate) use cache::Cached;
pub use events::RecordedEvent;
pub(crate) use guests::{KnownNode, SavedGuests, short_name};
pub use host::{ClusterHost, Observer};
pub(crate) use kubeconfig::Kubeconfigs;
pub(crate) use machines::{read_machine, read_set};
pub use nodes::Nodes;
pub use parsed::{Parsed, Unreadable};
