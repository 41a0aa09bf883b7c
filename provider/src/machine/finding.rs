//! What was found of a VSI that is overdue. It is part of the record while that VSI is being replaced.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::boot::Answers;

/// A VSI that has failed, or has shown no sign of boot by its deadline.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    /// Its id.
    pub vsi: String,
    /// Its status, with the cloud's reasons for it.
    pub state: String,
    /// The cloud has failed it, so it is overdue whatever its deadline.
    pub failed: bool,
    /// Its boot deadline.
    pub deadline: Time,
    /// What else was seen, or could not be.
    pub notes: Vec<Note>,
}

/// Something that bears on a verdict and does not decide it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Note {
    /// The name and the providerID of another machine's Node, which has this VSI's name or address.
    StaleNode(String, Option<String>),
    /// The host may not read CSRs.
    CsrsForbidden,
    /// The boot check fails, in this way.
    BootCheckFails(String),
    /// What the guest's ports did.
    Probe(Answers),
    /// Nothing has been heard of the guest, and its join depends on this host reaching it.
    MayBeOutOfReach,
    /// What the console showed, or why it could not be seen.
    Console(String),
    /// A note of a newer release.
    #[serde(untagged)]
    Other(serde_json::Value),
}
