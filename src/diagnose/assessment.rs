//! A preview of one pass, and whether this command could see enough to trust it.

use std::ops::Deref;

use ibmcloud_provider::cloud::ErrorKind;
use ibmcloud_provider::lifecycle::{Decision, Engine, HostError, KeepReason, Reason};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, Verdict};

use super::host::ReadOnlyHost;

/// What one pass would decide.
pub(crate) struct Assessment {
    decision: Decision,
    /// What kept the pass from judging, such as a cloud that does not answer.
    pub inconclusive: Option<String>,
    /// The VSI is overdue and has shown no sign of boot. All that is in doubt is whether a successor could be built.
    pub is_stuck: bool,
    /// The cloud was not asked, and `instance` is what the Machine's status says.
    pub is_offline: bool,
}

impl Deref for Assessment {
    type Target = Decision;

    fn deref(&self) -> &Decision {
        &self.decision
    }
}

impl From<Decision> for Assessment {
    fn from(decision: Decision) -> Self {
        let unjudged = decision.machine.waiting_on().filter(|_| is_unjudged(&decision));
        Self { inconclusive: unjudged.map(|kind| decision.message(kind)), is_stuck: false, is_offline: false, decision }
    }
}

impl Assessment {
    pub(crate) async fn of(engine: &Engine, host: &ReadOnlyHost, machine: &Machine) -> Self {
        let decision = engine.preview(host, machine).await;
        if decision.is_blocked()
            && let Some(Err(HostError::Unavailable(cause))) = host.user_data(machine).await
        {
            return Self::lacking(decision, machine, &format!("the user data: {cause}"));
        }
        Self::from(decision)
    }

    /// The same without the cloud, by what the Machine's status says of its VSI.
    pub(crate) async fn offline(engine: &Engine, host: &ReadOnlyHost, machine: &Machine) -> Self {
        let decision = engine.preview_offline(host, machine).await;
        let assessment = match decision.reasons.get(condition::NODE_JOINED) {
            Some(Reason::Kept { why: KeepReason::Blocked(error), .. }) if error.kind == ErrorKind::RetryLater => {
                Self::lacking(decision, machine, "IBM Cloud and the user data")
            }
            _ => Self::from(decision),
        };
        Self { is_offline: true, ..assessment }
    }

    /// `what` is hidden from us and not from a controller, so what blocks the preview would not block that.
    fn lacking(mut decision: Decision, stored: &Machine, what: &str) -> Self {
        let doubt = format!("Whether a VSI would be built cannot be told without {what}.");
        let Some(vsi) = &decision.instance else {
            let refusal = stored.waiting_for().filter(|_| stored.status.provider_status.creation_is_failing());
            let refusal = refusal.map(|why| format!(": {}", why.trim_end_matches('.'))).unwrap_or_default();
            return Self { inconclusive: Some(format!("It has no VSI{refusal}. {doubt}")), ..Self::from(decision) };
        };
        let why = format!("VSI {} is overdue and has shown no sign of boot. {doubt}", vsi.id);
        for joined in decision.machine.status.conditions.iter_mut().filter(|it| it.kind == condition::NODE_JOINED) {
            (joined.status, joined.reason) = ("Unknown".into(), Verdict::EvidenceUnavailable.to_string());
            joined.message.clone_from(&why);
        }
        Self { inconclusive: Some(why), is_stuck: true, ..Self::from(decision) }
    }

    pub(crate) fn would(&self) -> String {
        if self.inconclusive.is_some() && self.action().is_none() { "look again".into() } else { self.decision.would() }
    }

    pub(crate) fn keeps_vsi(&self) -> bool {
        self.inconclusive.is_none() && self.decision.keeps_vsi()
    }

    pub(crate) fn finding(&self) -> String {
        self.inconclusive.clone().unwrap_or_else(|| self.decision.finding())
    }
}

fn is_unjudged(Decision { machine, instance, .. }: &Decision) -> bool {
    let answered = instance.is_some() || machine.record().is_ok_and(|record| record.missing_since.is_some());
    let is = |kind, status| machine.status.is(kind, status);
    match machine.is_deleting() {
        true => !answered && is(condition::INSTANCE_DELETED, "False"),
        false if machine.has_failed() => false,
        false => is(condition::NODE_JOINED, "Unknown") || (!answered && is(condition::INSTANCE_EXISTS, "Unknown")),
    }
}
