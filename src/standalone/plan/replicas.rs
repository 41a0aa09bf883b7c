//! How a set names its Machines, and which of them go first.

use std::collections::BTreeSet;

use ibmcloud_provider::machine::Verdict::{
    Joined, ReplacementBlocked, ReplacementDisabled, ReplacementExhausted, ReplacementHeld, Replacing,
    WaitingForCapacity,
};
use ibmcloud_provider::machine::{Machine, MachineKey, Phase, Unhealthy};

use super::members::{Members, Standing};

/// Kubernetes' own. It has no vowels, so that a name which a person chose rarely looks like a generated one.
const ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const DELETE_FIRST: [&str; 2] =
    ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"];

/// A name for a new Machine of `set`.
pub(crate) fn generate_name(set: &str) -> String {
    let suffix = (0..SUFFIX_LENGTH).filter_map(|_| fastrand::choice(ALPHABET.as_bytes()).copied().map(char::from));
    format!("{set}-{}", suffix.collect::<String>())
}

/// The set for which `name` could have been generated, here or in a cluster.
pub(crate) fn generated_for(name: &str) -> Option<&str> {
    let (set, suffix) = name.rsplit_once('-')?;
    (suffix.len() == SUFFIX_LENGTH && suffix.chars().all(|c| ALPHABET.contains(c))).then_some(set)
}

pub(crate) fn is_marked(machine: &Machine) -> bool {
    DELETE_FIRST.iter().any(|key| machine.metadata.annotations.contains_key(*key))
}

/// Whether the Machine's status shows a running VSI, and nothing casts doubt on that.
pub(crate) fn is_believed_running(machine: &Machine) -> bool {
    machine.status.provider_status.instance_state.as_deref() == Some("running")
        && machine.record().is_ok_and(|record| record.missing_since.is_none() && record.deletion.is_none())
}

/// Whether the Machine has just missed a VSI that had not joined. In a state from a backup it is about to adopt that
/// VSI's successor, which may be healthy.
pub(crate) fn may_have_a_successor(machine: &Machine) -> bool {
    machine.status.phase != Some(Phase::Failed)
        && machine.record().is_ok_and(|record| {
            record.missing_since.is_some() && record.joined_at.is_none() && record.vsi.is_some_and(|vsi| vsi.ran)
        })
}

/// Why a Machine goes in a scale-down. The first go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DeleteRank {
    Marked,
    Failed,
    /// Ahead of those that are stuck or stopped, whose VSIs may yet be of use.
    Missing,
    Stuck,
    NotRunning,
    NodeMissing,
    NotJoined,
    OutOfService,
    Healthy,
}

impl DeleteRank {
    fn of(set: &Members, machine: &Machine, marked: &BTreeSet<MachineKey>) -> Self {
        match machine.verdict() {
            _ if is_marked(machine) || marked.contains(&machine.key()) => Self::Marked,
            _ if machine.status.phase == Some(Phase::Failed) => Self::Failed,
            _ if machine.record().is_ok_and(|record| record.missing_since.is_some()) => Self::Missing,
            Some(Replacing | ReplacementExhausted | ReplacementDisabled | ReplacementHeld | ReplacementBlocked) => {
                Self::Stuck
            }
            Some(Joined) if machine.unhealthy() == Some(Unhealthy::NodeMissing) => Self::NodeMissing,
            Some(Joined) if is_believed_running(machine) => match set.standing(machine) {
                Standing::Serving => Self::Healthy,
                _ => Self::OutOfService,
            },
            Some(Joined | WaitingForCapacity) => Self::NotRunning,
            _ => Self::NotJoined,
        }
    }
}

/// The `count` of `candidates` that a scale-down takes, each with the reason why. `marked` are the user's first choice.
pub(super) fn surplus<'a>(
    set: &Members,
    candidates: impl Iterator<Item = &'a Machine>,
    count: usize,
    marked: &BTreeSet<MachineKey>,
) -> Vec<(&'a Machine, &'static str)> {
    if count == 0 {
        return Vec::new();
    }
    let policy = set.set.spec.other.get("deletePolicy").and_then(|policy| policy.as_str()).unwrap_or_default();
    let is_outdated = |machine: &Machine| policy.is_empty() && !set.outdated(machine).is_empty();
    let mut members: Vec<_> = candidates.collect();
    members.sort_by_key(|machine| machine.metadata.creation_timestamp);
    if policy != "Oldest" {
        members.reverse();
    }
    members.sort_by_cached_key(|it| (DeleteRank::of(set, it, marked), set.is_held(it), !is_outdated(it)));
    let spares_held = members.iter().skip(count).any(|machine| set.is_held(machine));
    let reason = |machine: &Machine| match DeleteRank::of(set, machine, marked) {
        DeleteRank::Marked => "has the delete-machine annotation",
        DeleteRank::Failed => "has failed",
        DeleteRank::Missing | DeleteRank::NotRunning => "has no running VSI",
        DeleteRank::NodeMissing => "has lost its Node",
        DeleteRank::Stuck => "is stuck",
        DeleteRank::NotJoined => "has not joined",
        DeleteRank::OutOfService => "is not in service",
        DeleteRank::Healthy if is_outdated(machine) => "is outdated",
        DeleteRank::Healthy if spares_held && !set.is_held(machine) => "is not held",
        DeleteRank::Healthy if policy == "Oldest" => "is the oldest",
        DeleteRank::Healthy => "is the newest",
    };
    members.into_iter().take(count).map(|machine| (machine, reason(machine))).collect()
}
