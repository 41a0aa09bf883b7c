//! How an engine is set up.

use std::time::Duration;

use secrecy::SecretString;

use crate::machine::Settings;

/// What tells a host that a guest has joined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Joining {
    /// OpenShift's nodelink sets `nodeRef`, and its approver allows two hours for a certificate.
    NodeLink,
    /// A Node appears, in a cluster without the Machine API. The pass sets `nodeRef` itself.
    NodeAppears,
    /// The guest shows any sign of boot.
    SignOfBoot,
    /// The host's boot check passes.
    Probe,
    /// Nothing does. A VSI that has run counts as joined.
    Unwatched,
}

impl Joining {
    /// Whether a join is found only by looking at the guest: nothing announces it, and it leaves no trace.
    pub(super) fn is_polled(self) -> bool {
        matches!(self, Self::SignOfBoot | Self::Probe)
    }
}

/// What holds for every Machine of one engine.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// What counts as joined.
    pub joining: Joining,
    /// The settings of a Machine that no annotation overrides.
    pub settings: Settings,
    /// How often a VSI that runs and has not joined is read. One that has joined is read a quarter as often.
    pub poll_interval: Duration,
    /// Whether this engine listens to consoles. A console takes one listener, so only one engine should.
    pub sample_consoles: bool,
    /// Whether the feature gate `MachineAPIMigration` is on, so that `authoritativeAPI` can pause a Machine.
    pub migration_gate: bool,
    /// The key of the user data's [fingerprints](crate::boot::UserData::fingerprint). It must never change.
    pub fingerprint_key: SecretString,
}

impl Options {
    /// The defaults.
    pub fn new(joining: Joining) -> Self {
        Self {
            joining,
            settings: Settings::default(),
            poll_interval: Duration::from_secs(30),
            sample_consoles: true,
            migration_gate: false,
            fingerprint_key: SecretString::default(),
        }
    }
}
