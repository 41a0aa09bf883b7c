//! An IBM Cloud VPC provider for OpenShift's Machine API, without a Kubernetes client, a database or a terminal.
//!
//! This test runs the real engine against a mock cloud, in simulated time. It needs tokio and the feature `testkit`.
//!
//! ```
//! use std::time::Duration;
//!
//! use ibmcloud_provider::machine::Verdict;
//! use ibmcloud_provider::testkit::{Error, Guest, GuestRule, TestKit};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Error> {
//! # /*
//! #[tokio::test]
//! async fn a_stuck_vsi_is_replaced_and_its_successor_joins() -> Result<(), Error> {
//! # */
//!     let mut kit = TestKit::new()?;
//!     kit.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
//!     kit.add("worker");
//!
//!     kit.advance(Duration::from_secs(14 * 60)).await;
//!     assert_eq!(kit.verdict("worker"), Some(Verdict::Booting));
//!
//!     kit.settle().await?;
//!     assert_eq!(kit.verdict("worker"), Some(Verdict::Joined));
//!     assert_eq!(kit.vsis("worker").len(), 2);
//!     Ok(())
//! }
//! ```
//!
//! - [`Actuator`] creates, finds, updates and deletes the virtual server instance (VSI) of one Machine.
//! - [`lifecycle::Engine`] carries Machines through their whole lives, and replaces a VSI that is stuck before Ignition,
//!   once. It keeps them in a [`lifecycle::Host`]: the [`lifecycle::MemoryHost`], or one of yours.
//! - [`probe::NetworkProbe`] finds out whether a guest has booted, and [`boot::ConsoleLog`] why it has not.
//! - [`cloud::IbmCloud`] is the client for IBM Cloud, and [`machine`] has the Machine API's types.
//! - `testkit` holds the engine, the mock cloud and a clock in one value. `cargo doc --features testkit` shows it.
#![warn(missing_docs)]

mod actuator;
pub mod boot;
mod clock;
pub mod cloud;
pub mod lifecycle;
pub mod machine;
pub mod probe;
mod redact;
#[cfg(feature = "testkit")]
pub mod testkit;
pub mod text;

pub use actuator::{Actuator, Removal};
pub use clock::{Clock, Monotonic, SystemClock, Time, between, later, stamp};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
