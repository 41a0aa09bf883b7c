//! A Machine's life: pure decisions, and the pass that carries them out.

mod cohort;
mod console;
mod decide;
mod engine;
mod events;
mod evidence;
mod facts;
mod guest;
mod host;
mod memory;
mod options;
mod pass;
mod queue;

pub use engine::{Engine, Intention, Outcome, Preview};
pub use events::Event;
pub use evidence::Evidence;
pub use guest::{Drain, GuestQuery};
pub use host::{Host, HostError};
pub use memory::MemoryHost;
pub use options::{Joining, Options};
pub use queue::{Priority, WorkQueue};

pub use crate::boot::evidence::{CertificateRequest, GuestEvidence, Node, Probe};
