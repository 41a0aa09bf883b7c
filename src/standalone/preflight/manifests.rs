//! Refuses manifests that would empty or double a fleet.

use std::collections::BTreeSet;

use ibmcloud_provider::machine::Metadata;

use super::endpoints::endpoint_mismatch;
use crate::manifests::{Kind, Manifests};
use crate::standalone::fleet::{Fleet, Subject};

/// What the user has allowed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Permits {
    /// Delete what the manifests no longer hold.
    pub prune: bool,
    /// Take over VSIs that the state does not know.
    pub adopt: bool,
    /// Use other endpoints than the state was run against.
    pub accept_endpoints: bool,
}

/// Why `manifests` may not be applied to `fleet`.
pub(crate) fn preflight(manifests: &Manifests, fleet: &Fleet, permits: Permits) -> Vec<String> {
    let sets = manifests.sets.iter().map(|set| (Kind::MachineSet, &set.metadata));
    let machines = manifests.machines.iter().map(|machine| (Kind::Machine, &machine.metadata));
    let listed: Vec<(Subject, &Metadata)> =
        sets.chain(machines).map(|(kind, metadata)| (Subject { kind, key: metadata.key() }, metadata)).collect();
    let subjects: BTreeSet<&Subject> = listed.iter().map(|(subject, _)| subject).collect();

    let mut found = Vec::new();
    if listed.is_empty() && permits.prune {
        found.push("the manifests hold no Machine or MachineSet, so --prune refuses: it would delete them all".into());
    } else if listed.is_empty() && fleet.endpoints.is_none() {
        found.push("the manifests hold no Machine or MachineSet".into());
    }
    found.extend(endpoint_mismatch(fleet, &manifests.endpoints).filter(|_| !permits.accept_endpoints));

    let is_new = |subject: &Subject| !fleet.contains(subject) && !fleet.deleted.contains(subject);
    for (subject, metadata) in listed.iter().filter(|(subject, _)| is_new(subject)) {
        let of_known_set = metadata.owner_references.iter().any(|owner| {
            let mut set = subject.key.clone();
            set.name.clone_from(&owner.name);
            fleet.sets.contains_key(&set)
        });
        if metadata.uid.is_some() && !permits.adopt && !of_known_set {
            let place = manifests.origin(subject.kind, &subject.key).map(|origin| format!("{origin}: "));
            found.push(format!(
                "{}{subject} has a uid, so it was exported from a cluster, whose controller may still manage its VSIs. \
                 Once it does not, --adopt takes them over.",
                place.unwrap_or_default()
            ));
        }
        // Two Machines of one name would share a VSI, and two sets would double a fleet.
        let mut same_name = fleet.named(subject.kind, &subject.key.name).into_iter();
        if let Some(old) = same_name.find(|key| !subjects.contains(&Subject { kind: subject.kind, key: key.clone() })) {
            found.push(format!(
                "{subject} is in namespace {} in the manifests, and in {} in the state. \
                 Restore its namespace, or `vsictl delete` it first.",
                subject.key.namespace, old.namespace
            ));
        }
    }
    found
}
