//! A Machine's life: pure decisions, and the pass that carries them out.

mod engine;
mod events;
mod evidence;
mod host;
mod options;
mod queue;

pub use engine::{Engine, Intention, Outcome, Preview};
pub use events::Event;
pub use evidence::Evidence;
pub use host::{CertificateRequest, Drain, GuestQuery, Host, HostError, Node, Probe, Sightings};
pub use options::{Joining, Options};
pub use queue::{Priority, WorkQueue};
