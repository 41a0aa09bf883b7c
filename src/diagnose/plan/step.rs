//! One line of a plan, from what a pass would do.

use std::fmt;

use ibmcloud_provider::lifecycle::Action;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineKey, Verdict};
use serde::Serialize;

use crate::diagnose::assessment::Assessment;
use crate::diagnose::inspector::vsi_id;
use crate::manifests::Kind;
use crate::standalone::{Subject, Why};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verb {
    Create,
    Adopt,
    Update,
    Scale,
    Replace,
    Delete,
    /// The Machine would become `Failed`.
    Fail,
    /// It has not joined or something is wrong, and its VSI stays.
    Keep,
    Wait,
    /// It needs a VSI that could not be built.
    Blocked,
    Unknown,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    pub action: Verb,
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// More than 1 for a set's new Machines, which have no names yet.
    pub count: usize,
    pub verdict: Option<String>,
    pub why: String,
    /// What the Go provider will do, where it is in charge.
    pub go_provider: Option<String>,
}

impl Step {
    pub(super) fn new(action: Verb, Subject { kind, key }: Subject, why: String) -> Self {
        let MachineKey { namespace, name } = key;
        Self { action, kind, namespace, name, count: 1, verdict: None, why, go_provider: None }
    }

    /// None for a Machine that has joined and needs nothing. `edit` is why the manifests change it.
    pub(super) fn of(before: &Machine, assessment: &Assessment, edit: Option<&Why>) -> Option<Self> {
        let (after, verdict) = (&assessment.machine, assessment.machine.verdict());
        let found = assessment.instance.as_ref().filter(|_| vsi_id(before).is_none());
        let doing = || format!("It would {}.", assessment.would());
        let (action, why) = match assessment.action() {
            _ if assessment.inconclusive.is_some() && !after.is_deleting() => (Verb::Unknown, assessment.finding()),
            Some(_) if after.is_deleting() => (Verb::Delete, doing()),
            None if after.is_deleting() => (Verb::Delete, assessment.finding()),
            Some(Action::Create(_)) => {
                let spec = after.spec.provider().spec;
                (Verb::Create, format!("A {} VSI in {}, from image {}.", spec.profile, spec.zone, spec.image))
            }
            Some(Action::Delete { .. }) => (Verb::Replace, assessment.finding()),
            Some(_) => (Verb::Update, doing()),
            None if after.has_failed() && !before.has_failed() => (Verb::Fail, assessment.finding()),
            None if assessment.is_blocked() => (Verb::Blocked, assessment.finding()),
            None if let Some(vsi) = found => (Verb::Adopt, format!("VSI {} has its name, and is taken over.", vsi.id)),
            None if edit.is_some() && assessment.instance.is_some() => {
                (Verb::Update, after.message(condition::SPEC_APPLIED).unwrap_or("The VSI stays as it is.").into())
            }
            None if verdict == Some(Verdict::Joined) && after.waiting_for().is_none() => return None,
            None if assessment.is_replacing() => (Verb::Replace, assessment.finding()),
            None if assessment.keeps_vsi() && verdict != Some(Verdict::Booting) => (Verb::Keep, assessment.finding()),
            None => (Verb::Wait, assessment.finding()),
        };
        let why = edit.map(Why::sentence).into_iter().chain([why]).collect::<Vec<_>>().join(" ");
        let verdict = verdict.filter(|verdict| *verdict != Verdict::Joined).map(|verdict| verdict.to_string());
        Some(Self { verdict, ..Self::new(action, Subject::machine(after.key()), why) })
    }
}
