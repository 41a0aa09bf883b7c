//! A preview of one pass, and whether this command could see enough to trust it.

use std::ops::Deref;

use ibmcloud_provider::lifecycle::{Decision, Engine, HostError};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, Verdict};

use super::host::ReadOnlyHost;

/// What one pass would decide.
pub(crate) struct Assessment {
    decision: Decision,
    /// What kept the pass from judging, such as a cloud that does not answer.
    pub inconclusive: Option<String>,
}

impl Deref for Assessment {
    type Target = Decision;

    fn deref(&self) -> &Decision {
        &self.decision
    }
}

impl Assessment {
    pub(crate) async fn of(engine: &Engine, host: &ReadOnlyHost, machine: &Machine) -> Self {
        let mut decision = engine.preview(host, machine).await;
        let inconclusive = if decision.is_blocked()
            && let Some(Err(HostError::Unavailable(cause))) = host.user_data(machine).await
        {
            Some(note_hidden_user_data(&mut decision, &cause))
        } else {
            decision.machine.waiting_on().filter(|_| is_unjudged(&decision)).map(|kind| decision.message(kind))
        };
        Self { decision, inconclusive }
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

/// The user data is hidden from us and not from a controller, so what blocks the preview would not block that.
fn note_hidden_user_data(decision: &mut Decision, cause: &str) -> String {
    let overdue =
        decision.instance.iter().map(|vsi| format!("VSI {} is overdue and has shown no sign of boot. ", vsi.id));
    let finding: String = overdue.collect();
    let why = format!("{finding}Whether a VSI would be built cannot be told without the user data: {cause}.");
    for joined in decision.machine.status.conditions.iter_mut().filter(|found| found.kind == condition::NODE_JOINED) {
        (joined.status, joined.reason) = ("Unknown".into(), Verdict::EvidenceUnavailable.to_string());
        joined.message.clone_from(&why);
    }
    why
}
