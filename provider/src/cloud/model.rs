//! The little that the provider needs to know of a VSI and a profile.

use std::fmt;
use std::net::IpAddr;

use secrecy::{ExposeSecret as _, SecretString};
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::boot::hide_user_data;

/// A virtual server instance (VSI).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instance {
    /// Its id.
    pub id: String,
    /// Its name, which anyone in the account can change.
    pub name: String,
    /// Its CRN, by which it is tagged.
    pub crn: String,
    /// The id of its VPC.
    pub vpc_id: String,
    /// Its zone's name.
    pub zone: String,
    /// Its profile's name.
    pub profile: String,
    /// What it was built from, unless that was a volume or a snapshot.
    pub image: Option<Image>,
    /// When it was created, by the cloud's clock.
    pub created_at: Time,
    /// Its status, which says nothing of whether the guest booted.
    pub status: InstanceStatus,
    /// Its `status_reasons` and `lifecycle_reasons`.
    pub reasons: Vec<StatusReason>,
    /// IBM has suspended it, so it cannot be started or deleted.
    pub suspended: bool,
    /// IBM Cloud may pre-empt it.
    pub spot: bool,
    /// Its primary address, once one is chosen. Never `0.0.0.0`.
    pub address: Option<IpAddr>,
}

impl Instance {
    /// The same VSI, fit to show: the cloud's reasons may quote the user data from which it was made.
    #[must_use]
    pub fn without_user_data(mut self, user_data: &SecretString) -> Self {
        for reason in &mut self.reasons {
            reason.message = hide_user_data(&reason.message, user_data.expose_secret());
        }
        self
    }

    /// Whether it runs, or is in a state that only a VSI that has run can reach.
    pub(crate) fn shows_that_it_ran(&self) -> bool {
        matches!(self.status, InstanceStatus::Running | InstanceStatus::Restarting)
            || self.reasons.iter().any(|reason| reason.code.starts_with("stopped_"))
    }

    fn has_reason(&self, codes: &[&str]) -> bool {
        self.reasons.iter().any(|reason| codes.contains(&reason.code.as_str()))
    }

    /// Whether its last start failed because its zone or its placement group is full. That may still show after a stop.
    pub(crate) fn found_no_room(&self) -> bool {
        self.has_reason(&["cannot_start_capacity", "cannot_start_placement_group"])
    }

    pub(crate) fn has_no_room(&self) -> bool {
        self.status == InstanceStatus::Failed && self.found_no_room()
    }

    pub(crate) fn is_preempted(&self) -> bool {
        self.status == InstanceStatus::Stopped && self.has_reason(&["stopped_by_preemption"])
    }

    /// The cloud gives a reason when it stops a VSI. That of a failed start may still show after a person's stop.
    pub(crate) fn was_stopped_by_a_person(&self) -> bool {
        matches!(self.status, InstanceStatus::Stopping | InstanceStatus::Stopped)
            && self.reasons.iter().all(|reason| reason.code.starts_with("cannot_start"))
    }

    /// Whether the cloud has failed or stopped it, for a reason that IBM does not give another remedy for.
    pub(crate) fn restart_may_help(&self) -> bool {
        let is_down = match self.status {
            InstanceStatus::Failed => true,
            InstanceStatus::Stopped => self.has_reason(&["stopped_by_host_failure", "stopped_by_preemption"]),
            _ => false,
        };
        let lasting =
            ["encryption_key_deleted", "failed_registration", "failed_licensing", "stopped_for_image_creation"];
        is_down && !self.suspended && !self.has_reason(&lasting)
    }

    /// Its status, with the cloud's reasons for it.
    pub(crate) fn state(&self) -> String {
        let reasons: Vec<String> = self.reasons.iter().take(3).map(StatusReason::to_string).collect();
        if reasons.is_empty() { self.status.to_string() } else { format!("{} ({})", self.status, reasons.join("; ")) }
    }
}

/// An image, as a VSI names it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Image {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
}

impl Image {
    /// Whether a spec's name, id or CRN means this image.
    pub(crate) fn is(&self, reference: &str) -> bool {
        reference == self.name || reference.rsplit(':').next() == Some(&self.id)
    }
}

/// A VSI's `status`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "IBM's own names")]
pub enum InstanceStatus {
    #[default]
    Pending,
    Starting,
    Running,
    Stopping,
    Stopped,
    Restarting,
    Failed,
    Deleting,
    /// A value that this release does not know. It is shown, and waited out.
    Other(String),
}

impl InstanceStatus {
    /// The status as the cloud spells it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Pending => "pending",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Restarting => "restarting",
            Self::Failed => "failed",
            Self::Deleting => "deleting",
            Self::Other(status) => status,
        }
    }
}

impl From<&str> for InstanceStatus {
    fn from(text: &str) -> Self {
        use InstanceStatus::*;
        [Pending, Starting, Running, Stopping, Stopped, Restarting, Failed, Deleting]
            .into_iter()
            .find(|known| known.as_str() == text)
            .unwrap_or_else(|| Other(crate::text::printable(text, 63)))
    }
}

impl fmt::Display for InstanceStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The cloud's own account of why a VSI is as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusReason {
    /// Such as `cannot_start_capacity`.
    pub code: String,
    /// Text for people.
    pub message: String,
}

impl fmt::Display for StatusReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message.trim_end_matches('.'))
    }
}

/// The capacity of an instance profile. `None` is unknown, not zero.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The number of vCPUs.
    pub vcpus: Option<u32>,
    /// The memory in GiB.
    pub memory_gib: Option<u32>,
    /// The number of GPUs: 0 for a profile without any.
    pub gpus: Option<u32>,
    /// `nvidia`, `amd` or `intel`.
    pub gpu_manufacturer: Option<String>,
    /// `amd64` or `s390x`.
    pub architecture: Option<String>,
}
