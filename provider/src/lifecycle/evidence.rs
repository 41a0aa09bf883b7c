//! What is kept of a stuck VSI after it is gone.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::boot::Diagnosis;
use crate::clock::later;
use crate::cloud::StatusReason;

/// A stuck VSI as it was when its fault showed, or at its deadline. Hosts store this as JSON, so a field may only be added.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Evidence {
    /// The Machine's namespace.
    pub namespace: String,
    /// The Machine's name.
    pub machine: String,
    /// The VSI's id.
    pub instance_id: String,
    /// When the VSI was created.
    pub created_at: Time,
    /// When this was taken.
    pub taken_at: Time,
    /// The VSI's status then.
    pub status: String,
    /// The cloud's reasons for that status.
    pub status_reasons: Vec<StatusReason>,
    /// What the console showed, or why it could not be seen.
    pub summary: String,
    /// The same as data, if something was heard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// The console's head and tail, without control characters and tokens.
    pub console: String,
    /// Whether the key was refused the console.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) console_denied: Option<bool>,
}

impl Evidence {
    /// How many pieces a host keeps. The oldest go first.
    pub const CAP: usize = 100;

    /// Whether the console was refused because the API key lacks the Console Administrator role.
    pub fn console_was_denied(&self) -> bool {
        // Evidence without the field is from a release that kept this only in the summary.
        self.console_denied.unwrap_or_else(|| self.summary.contains("for want of the Console Administrator role"))
    }

    /// When a host may discard it: after seven days.
    pub fn expires_at(&self) -> Time {
        later(self.taken_at, Duration::from_secs(7 * 24 * 3600))
    }
}
