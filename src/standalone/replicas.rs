//! How a set names its Machines, and which of them go first.

use std::cmp::Reverse;

use ibmcloud_provider::machine::{Machine, Phase, Verdict};

/// Kubernetes' own. It has no vowels, so that a name which a person chose rarely looks like a generated one.
const ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const DELETE_FIRST: [&str; 2] =
    ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"];

/// A name for a new Machine of `set`.
pub(super) fn generate_name(set: &str) -> String {
    let suffix = (0..SUFFIX_LENGTH).filter_map(|_| fastrand::choice(ALPHABET.as_bytes()).copied().map(char::from));
    format!("{set}-{}", suffix.collect::<String>())
}

/// The set for which `name` could have been generated, here or in a cluster.
pub(super) fn generated_for(name: &str) -> Option<&str> {
    let (set, suffix) = name.rsplit_once('-')?;
    (suffix.len() == SUFFIX_LENGTH && suffix.chars().all(|c| ALPHABET.contains(c))).then_some(set)
}

/// The `count` Machines that a scale-down takes, each with the reason for its turn.
pub(super) fn surplus<'a>(members: &[&'a Machine], count: usize) -> Vec<(&'a Machine, &'static str)> {
    let mut members = members.to_vec();
    members.sort_by_cached_key(|machine| (turn(machine).0, Reverse(machine.metadata.creation_timestamp)));
    members.into_iter().take(count).map(|machine| (machine, turn(machine).1)).collect()
}

fn turn(machine: &Machine) -> (u8, &'static str) {
    use Verdict::*;
    if DELETE_FIRST.iter().any(|key| machine.metadata.annotations.contains_key(*key)) {
        return (0, "has the delete-machine annotation");
    }
    match machine.verdict() {
        _ if machine.status.phase == Some(Phase::Failed) => (1, "has failed"),
        Some(Replacing | ReplacementExhausted | ReplacementDisabled | ReplacementHeld | ReplacementBlocked) => {
            (1, "is stuck")
        }
        Some(Joined) => (3, "is the newest"),
        _ => (2, "has not joined"),
    }
}
