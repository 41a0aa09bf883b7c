//! A preview of one pass, worded as what would happen.

use ibmcloud_provider::Time;
use ibmcloud_provider::cloud::{Instance, InstanceStatus};
use ibmcloud_provider::lifecycle::{Engine, HostError, Intention, Outcome, Preview};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, Phase, Verdict};

use super::host::ReadOnlyHost;

/// What one pass would make of a Machine.
pub(crate) struct Assessment {
    /// The Machine as the pass would store it.
    pub after: Machine,
    pub intention: Option<Intention>,
    pub instance: Option<Instance>,
    pub outcome: Outcome,
    /// What kept the pass from judging, such as a cloud that does not answer.
    pub inconclusive: Option<String>,
}

impl Assessment {
    pub(crate) async fn of(engine: &Engine, host: &ReadOnlyHost, machine: &Machine) -> Self {
        let Preview { machine: after, intention, instance, outcome, .. } = engine.preview(host, machine).await;
        let mut assessment = Self { after, intention, instance, outcome, inconclusive: None };
        if assessment.is_blocked()
            && let Some(Err(HostError::Unavailable(cause))) = host.user_data(machine).await
        {
            assessment.note_hidden_user_data(&cause);
        } else if assessment.is_unjudged() {
            assessment.inconclusive = assessment.after.waiting_for().map(String::from);
        }
        assessment
    }

    /// Whether a VSI is wanted, and could not be built.
    pub(crate) fn is_blocked(&self) -> bool {
        let exists = self.after.status.condition(condition::INSTANCE_EXISTS);
        let lacks_vsi = exists.is_some_and(|exists| exists.reason == "InstanceNotCreated") && self.is_managed();
        self.intention.is_none() && (lacks_vsi || self.after.verdict() == Some(Verdict::ReplacementBlocked))
    }

    fn is_managed(&self) -> bool {
        !self.after.is_deleting() && self.after.status.phase != Some(Phase::Failed)
    }

    fn is_unjudged(&self) -> bool {
        let has = |kind, status: &str| self.after.status.condition(kind).is_some_and(|found| found.status == status);
        let answered =
            self.instance.is_some() || self.after.record().is_ok_and(|record| record.missing_since.is_some());
        match self.after.is_deleting() {
            true => !answered && has(condition::INSTANCE_DELETED, "False"),
            false if !self.is_managed() => false,
            false => {
                has(condition::NODE_JOINED, "Unknown") || (!answered && has(condition::INSTANCE_EXISTS, "Unknown"))
            }
        }
    }

    /// The user data is hidden from us and not from a controller, so what blocks the preview would not block that.
    fn note_hidden_user_data(&mut self, cause: &str) {
        let finding = match &self.instance {
            Some(vsi) => format!("VSI {} is overdue and has shown no sign of boot. ", vsi.id),
            None => String::new(),
        };
        let why = format!("{finding}Whether a VSI would be built cannot be told without the user data: {cause}.");
        for joined in self.after.status.conditions.iter_mut().filter(|found| found.kind == condition::NODE_JOINED) {
            (joined.status, joined.reason) = ("Unknown".into(), Verdict::EvidenceUnavailable.to_string());
            joined.message.clone_from(&why);
        }
        self.inconclusive = Some(why);
    }

    /// What the pass would do, in the words that follow "would".
    pub(crate) fn would(&self) -> String {
        match &self.intention {
            Some(Intention::Create) => "create a VSI".into(),
            Some(Intention::Replace(id)) => format!("delete VSI {id} and create its one successor"),
            Some(Intention::Retag) => "bring the VSI's tags into line with the spec".into(),
            Some(Intention::Drain(node)) => format!("drain Node {node}, and then delete the VSI"),
            Some(Intention::Delete(id)) => format!("delete VSI {id}"),
            Some(Intention::DeleteNode(node)) => format!("delete Node {node}, whose VSI is gone"),
            Some(Intention::Release) => "let the Machine go, as it has no VSI".into(),
            Some(other) => format!("{other:?}"),
            None if self.inconclusive.is_some() => "look again".into(),
            None if self.after.status.phase == Some(Phase::Failed) => "leave the Machine as Failed".into(),
            None if self.keeps_vsi() => "keep the VSI".into(),
            None => "wait".into(),
        }
    }

    /// Whether the VSI was judged, and would stay.
    pub(crate) fn keeps_vsi(&self) -> bool {
        let judged =
            self.inconclusive.is_none() && self.after.verdict().is_some_and(|found| found != Verdict::Replacing);
        judged && self.instance.is_some() && !self.after.is_deleting()
    }

    /// What was found. The engine writes of what it does, and here nothing has been done.
    pub(crate) fn finding(&self) -> String {
        let joined = self.after.status.condition(condition::NODE_JOINED).map(|joined| joined.message.as_str());
        let is_going = self.instance.as_ref().is_some_and(|vsi| vsi.status == InstanceStatus::Deleting);
        let message = match (&self.inconclusive, &self.intention) {
            (Some(inconclusive), _) => inconclusive,
            (None, Some(Intention::Create)) => "It has no VSI.",
            (None, Some(Intention::Replace(_))) => joined.unwrap_or_default(),
            (None, Some(_)) if self.after.is_deleting() => "The Machine is being deleted.",
            (None, None) if self.after.is_deleting() && is_going => "The Machine and its VSI are being deleted.",
            (None, _) if self.after.verdict() == Some(Verdict::Replacing) && !self.is_blocked() => {
                "The old VSI of its one replacement is being deleted."
            }
            (None, _) => self.after.waiting_for().or(joined).unwrap_or_default(),
        };
        let found = message.trim_end_matches("It is being replaced, which happens only once.").trim_end();
        found.replace(" is being replaced", " is due to be replaced").replace(" is kept", " would be kept")
    }
}

/// The last time in one of the engine's messages. A deadline is read from there, as the flags that set it are not stored.
pub(super) fn time_in(message: &str) -> Option<Time> {
    message.rsplit(' ').find_map(|word| word.trim_end_matches(['.', ',', ':']).parse().ok())
}
