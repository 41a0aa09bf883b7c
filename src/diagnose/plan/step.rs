//! One line of a plan, from what a pass would do.

use std::fmt;

use ibmcloud_provider::cloud::Instance;
use ibmcloud_provider::lifecycle::Action;
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, MachineKey, ProviderSpec, Verdict};
use serde::Serialize;

use crate::diagnose::assessment::Assessment;
use crate::diagnose::inspector::vsi_id;
use crate::diagnose::other_platform::Finding;
use crate::diagnose::pools::{self, Place, State};
use crate::diagnose::stored_machine::{Manager, after_preemption};
use crate::health::Trouble;
use crate::manifests::Kind;
use crate::standalone::{Subject, Why};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verb {
    Create,
    Adopt,
    Update,
    Scale,
    /// The VSI would be stopped and started, now or in its turn.
    Restart,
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
    pub health: Option<Trouble>,
    pub pool_members: Vec<Place>,
    pub why: String,
    /// What the Go provider will do, where it is in charge.
    pub go_provider: Option<String>,
}

impl Step {
    pub(super) fn new(action: Verb, Subject { kind, key }: Subject, why: String) -> Self {
        let MachineKey { namespace, name } = key;
        let (verdict, health, pool_members, go_provider) = Default::default();
        Self { action, kind, namespace, name, count: 1, verdict, health, pool_members, why, go_provider }
    }

    /// None for a Machine that has joined and has its Node.
    pub(super) fn of_other_platform(key: MachineKey, finding: &Finding) -> Option<Self> {
        let action = match finding {
            Finding::Joined(_) => return None,
            Finding::Unseen(_) => Verb::Unknown,
            Finding::Deleting | Finding::NoInstance(_) | Finding::Waiting(_) => Verb::Wait,
            _ => Verb::Keep,
        };
        let (verdict, health) = (finding.verdict().filter(|it| *it != Verdict::Joined), finding.health());
        let step = Self::new(action, Subject::machine(key), finding.message());
        Some(Self { verdict: verdict.map(|verdict| verdict.to_string()), health, ..step })
    }

    /// None for a Machine that has joined and needs nothing. `edit` is why the manifests change it.
    pub(super) fn of(before: &Machine, assessment: &Assessment, edit: Option<&Why>, manager: Manager) -> Option<Self> {
        let (after, verdict) = (&assessment.machine, assessment.machine.verdict());
        let found = assessment.instance.as_ref().filter(|_| vsi_id(before).is_none());
        let doing = || format!("It would {}.", assessment.would());
        let health = Trouble::of(after);
        let pool_members = pools::places(before);
        // The changes are listed below, and the finding would only repeat one.
        let only_changes_pools = health == Some(Trouble::PoolMembersUpdating) && !changes(&pool_members).is_empty();
        let (action, why) = match assessment.action() {
            _ if assessment.inconclusive.is_some() && !after.is_deleting() => (Verb::Unknown, assessment.finding()),
            Some(_) if after.is_deleting() => (Verb::Delete, doing()),
            None if after.is_deleting() => (Verb::Delete, assessment.finding()),
            Some(Action::Create(_)) => (Verb::Create, new_vsi(&after.spec.provider().spec)),
            Some(Action::Delete { .. }) => (Verb::Replace, assessment.finding()),
            _ if after.was_preempted() => {
                let verb = if before.has_failed() { Verb::Keep } else { Verb::Fail };
                (verb, format!("{} {}", assessment.finding(), after_preemption(after, manager)))
            }
            _ if after.has_failed() && !before.has_failed() => (Verb::Fail, assessment.finding()),
            Some(Action::Stop { .. } | Action::Resize { .. } | Action::Start { .. }) => {
                (Verb::Restart, assessment.finding())
            }
            Some(Action::AddMember(_) | Action::RemoveMember { .. }) => match found {
                Some(vsi) => (Verb::Adopt, adoption(vsi)),
                None if only_changes_pools => (Verb::Update, String::new()),
                None if health == Some(Trouble::PoolMembersUpdating) => (Verb::Update, doing()),
                None => (Verb::Update, assessment.finding()),
            },
            Some(_) => (Verb::Update, doing()),
            None if assessment.is_blocked() => (Verb::Blocked, assessment.finding()),
            None if let Some(vsi) = found => (Verb::Adopt, adoption(vsi)),
            None if assessment.will_restart() => (Verb::Restart, assessment.finding()),
            None if edit.is_some() && only_changes_pools => (Verb::Update, String::new()),
            None if edit.is_some() && health.is_some() => (Verb::Update, assessment.finding()),
            None if edit.is_some() && assessment.instance.is_some() => {
                (Verb::Update, after.message(condition::SPEC_APPLIED).unwrap_or("The VSI stays as it is.").into())
            }
            None if verdict == Some(Verdict::Joined) && after.waiting_for().is_none() => return None,
            None if assessment.is_replacing() => (Verb::Replace, assessment.finding()),
            None if verdict == Some(Verdict::Joined) && health == Some(Trouble::PoolMembersUpdating) => {
                (Verb::Wait, assessment.finding())
            }
            None if assessment.keeps_vsi() && verdict != Some(Verdict::Booting) => (Verb::Keep, assessment.finding()),
            None => (Verb::Wait, assessment.finding()),
        };
        let mut sentences = Vec::from_iter(edit.map(Why::sentence));
        sentences.extend((!why.is_empty()).then_some(why));
        // Any other finding names the change that it is about.
        if !matches!(action, Verb::Keep | Verb::Wait) {
            sentences.extend(changes(&pool_members));
        }
        let why = sentences.join(" ");
        let verdict = verdict.filter(|verdict| *verdict != Verdict::Joined).map(|verdict| verdict.to_string());
        Some(Self { verdict, health, pool_members, ..Self::new(action, Subject::machine(after.key()), why) })
    }
}

fn new_vsi(spec: &ProviderSpec) -> String {
    let class = if spec.is_spot() { "spot " } else { "" };
    let mut text = format!("A {} {class}VSI in {}, from image {}.", spec.profile, spec.zone, spec.image);
    if !spec.fallback_profiles.is_empty() {
        text += &format!(" If there is no room, it falls back to {}.", spec.fallback_profiles.join(", then "));
    }
    text
}

fn adoption(vsi: &Instance) -> String {
    format!("VSI {} has its name, and is taken over.", vsi.id)
}

fn changes(places: &[Place]) -> Vec<String> {
    places.iter().filter(|place| place.state != State::Member).map(Place::sentence).collect()
}
