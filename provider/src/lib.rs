//! An IBM Cloud VPC provider for OpenShift's Machine API, without a Kubernetes client, a database or a terminal.
//!
//! - [`Actuator`] creates, finds, updates and deletes the virtual server instance (VSI) of one Machine.
//! - [`lifecycle::Engine`] carries Machines through their whole lives, and replaces a VSI that is stuck before Ignition,
//!   once. It keeps them in a [`lifecycle::Host`]: the [`lifecycle::MemoryHost`], or one of yours.
//! - [`cloud::IbmCloud`] is the client for IBM Cloud, and [`machine`] has the Machine API's types.
//!
//! The first two have an example that runs against the crate `mock-ibmcloud`.
#![warn(missing_docs)]

mod actuator;
pub mod boot;
mod clock;
pub mod cloud;
pub mod lifecycle;
pub mod machine;
mod redact;
pub mod text;

pub use actuator::{Actuator, Removal};
pub use clock::{Clock, Monotonic, ScaledClock, SystemClock, Time};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
