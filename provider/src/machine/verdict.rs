//! The boot watch's verdict, and the one line that says what a Machine is waiting for.

use std::fmt;

use super::names::{condition, provider_condition};
use super::{Machine, Record};

/// What the condition `NodeJoined` says. Each is a reason of that condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The condition is true.
    Joined,
    /// No sign of boot yet, and the deadline is ahead.
    Booting,
    /// The VSI is being replaced.
    Replacing,
    /// A Node has registered, and the Machine does not refer to it yet.
    NodeNotLinked,
    /// The kubelet has asked for a certificate.
    AwaitingCertificateApproval,
    /// The kubelet has asked for a certificate under a name that the Machine does not have.
    NodeNameMismatch,
    /// The console shows that Ignition ran.
    IgnitedButNotJoined,
    /// A source of evidence that should answer does not.
    EvidenceUnavailable,
    /// The successor is overdue too.
    ReplacementExhausted,
    /// This Machine is never replaced.
    ReplacementDisabled,
    /// A successor would come too late for its certificate to be approved.
    ApprovalWindowClosed,
    /// A hold or the cohort delays the replacement.
    ReplacementHeld,
    /// A successor could not be built now.
    ReplacementBlocked,
}

impl Verdict {
    /// Every verdict.
    pub const ALL: &[Self] = &[
        Self::Joined,
        Self::Booting,
        Self::Replacing,
        Self::NodeNotLinked,
        Self::AwaitingCertificateApproval,
        Self::NodeNameMismatch,
        Self::IgnitedButNotJoined,
        Self::EvidenceUnavailable,
        Self::ReplacementExhausted,
        Self::ReplacementDisabled,
        Self::ApprovalWindowClosed,
        Self::ReplacementHeld,
        Self::ReplacementBlocked,
    ];

    /// Whether it rests on a sign of boot short of a join.
    pub(crate) fn shows_boot(self) -> bool {
        use Verdict::{AwaitingCertificateApproval, IgnitedButNotJoined, NodeNameMismatch, NodeNotLinked};
        matches!(self, NodeNotLinked | AwaitingCertificateApproval | NodeNameMismatch | IgnitedButNotJoined)
    }

    pub(crate) fn from_reason(reason: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|verdict| verdict.to_string() == reason)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Machine {
    /// The stored verdict. There is none until the Machine has had a VSI.
    pub fn verdict(&self) -> Option<Verdict> {
        let joined = self.status.condition(condition::NODE_JOINED)?;
        if joined.is_true() { Some(Verdict::Joined) } else { Verdict::from_reason(&joined.reason) }
    }

    /// Any one of these will do, so that losing another does not make a live node look stuck.
    pub(crate) fn has_joined(&self, record: &Record) -> bool {
        self.status.node_ref.is_some() || record.joined_at.is_some() || self.verdict() == Some(Verdict::Joined)
    }

    /// The stored message that best says what the Machine waits for, or else what is amiss with it.
    pub fn waiting_for(&self) -> Option<&str> {
        let status = &self.status;
        let unmet = |kind| status.condition(kind).filter(|found| !found.is_true()).map(|found| found.message.as_str());
        let with_status = |kind, value| status.condition(kind).filter(|found| found.status == value);
        let paused = with_status(condition::PAUSED, "True").map(|found| found.message.as_str());
        let unchecked = with_status(condition::INSTANCE_EXISTS, "Unknown").map(|found| found.message.as_str());
        let not_created = status.provider_status.condition(provider_condition::CREATED);
        let not_created = not_created.filter(|found| found.status == "False").map(|found| found.message.as_str());
        let candidates = if self.is_deleting() {
            let undrained = unmet(condition::DRAINABLE).filter(|_| with_status(condition::DRAINED, "True").is_none());
            vec![undrained, unmet(condition::DRAINED), unmet(condition::TERMINABLE), unmet(condition::INSTANCE_DELETED)]
        } else {
            vec![
                status.error_message.as_deref(),
                unchecked,
                not_created,
                unmet(condition::INSTANCE_DELETED),
                unmet(condition::NODE_JOINED),
                unmet(condition::SPEC_APPLIED),
                unmet(condition::SETTINGS_VALID),
                unmet(condition::TAGS_APPLIED),
            ]
        };
        paused.or_else(|| candidates.into_iter().flatten().next())
    }
}
