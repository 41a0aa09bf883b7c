//! The promises, checked against the mock's own history and not against what the loop says of itself.

use std::collections::BTreeSet;

use ibmcloud_provider::{Time, later};
use mock_ibmcloud::Instance;
use serde::Serialize;

use super::facts::Facts;
use super::outcome;
use super::tracker::TrackedMachine;
use crate::output::first_few;

/// With `-o json` this is public: a field may only be added.
#[derive(Debug, Serialize)]
pub(super) struct Promise {
    pub name: &'static str,
    pub description: &'static str,
    pub kept: bool,
    pub violations: Vec<String>,
}

pub(super) fn check(facts: &Facts) -> Vec<Promise> {
    let promise = |name, description, violations: Vec<String>| Promise {
        name,
        description,
        kept: violations.is_empty(),
        violations,
    };
    let mut promises = vec![
        promise("once", "No Machine had more than two VSIs", facts.third_vsis()),
        promise("no-twin", "No Machine had two VSIs at a time", facts.twins()),
        promise("not-early", "No VSI was replaced before its deadline", facts.early_replacements()),
        promise(
            "not-live",
            "No VSI was replaced after it had booted, or against its manifests",
            facts.live_replacements(),
        ),
        promise("no-leak", "No VSI was left without a Machine", facts.leaks()),
    ];
    if let Some(rollout) = &facts.rollout {
        let toll = rollout.target.toll(&facts.history);
        let (reached, most, size) = (toll.given_image.len(), toll.most_vsis, rollout.target.size);
        let spread = (reached > 1).then(|| format!("{reached} Machines got it: {}", first_few(&toll.given_image)));
        let lost = toll.old_deleted.iter().map(|vsi| format!("VSI {} of {} was deleted", vsi.id, vsi.name));
        let excess = (most > size + 1).then(|| format!("there were {most} VSIs at once for {size} replicas"));
        promises.extend([
            promise("one-newcomer", "No more than one Machine got the bad image", spread.into_iter().collect()),
            promise("old-kept", "No old VSI was deleted", lost.collect()),
            promise("surge", "There were never more VSIs than replicas plus one", excess.into_iter().collect()),
        ]);
    }
    // Without a Machine there was no incident.
    if !facts.machines.is_empty() {
        promises.push(promise("outcome", facts.incident.right_outcome(), outcome::faults(facts)));
    }
    promises
}

impl Facts {
    fn names_where(&self, holds: impl Fn(&[&Instance]) -> bool) -> impl Iterator<Item = &str> {
        let names: BTreeSet<&str> = self.history.iter().map(|vsi| &*vsi.name).collect();
        names.into_iter().filter(move |name| holds(&self.vsis(name)))
    }

    fn third_vsis(&self) -> Vec<String> {
        self.names_where(|vsis| vsis.len() > 2)
            .map(|name| format!("{name} had {} VSIs", self.vsis(name).len()))
            .collect()
    }

    fn twins(&self) -> Vec<String> {
        let overlap = |[old, new]: &[&Instance; 2]| old.gone_at.is_none_or(|gone| gone > new.appeared_at);
        let names = self.names_where(|vsis| vsis.array_windows().any(overlap));
        names.map(|name| format!("{name} got a VSI before its last one was gone")).collect()
    }

    /// Each delete that the administrator had not asked for.
    fn replacements(&self) -> impl Iterator<Item = (&TrackedMachine, &Instance, Time)> {
        self.machines.iter().flat_map(move |tracked| {
            let asked = tracked.behaviour.deleted_by().and_then(|event| self.time_of(event));
            let deletes = self
                .vsis(tracked.name())
                .into_iter()
                .filter_map(move |vsi| Some((tracked, vsi, vsi.delete_accepted_at?)));
            deletes.filter(move |(.., at)| asked.is_none_or(|asked| *at < asked))
        })
    }

    fn early_replacements(&self) -> Vec<String> {
        let early = self.replacements().filter(|(tracked, vsi, at)| *at < later(vsi.created_at, tracked.deadline));
        early
            .map(|(tracked, vsi, _)| format!("VSI {} of {} was deleted before its deadline", vsi.id, tracked.name()))
            .collect()
    }

    fn live_replacements(&self) -> Vec<String> {
        let wrong = self.replacements().filter_map(|(tracked, vsi, at)| {
            let why = if vsi.ignited_when_deleted {
                "had booted"
            } else if tracked.is_protected && tracked.hold_until.is_none_or(|until| at < until) {
                "was to be kept"
            } else {
                return None;
            };
            Some(format!("VSI {} of {} {why}, and was deleted", vsi.id, tracked.name()))
        });
        wrong.collect()
    }

    fn leaks(&self) -> Vec<String> {
        let is_owned = |vsi: &Instance| {
            self.machines.iter().filter(|tracked| tracked.name() == vsi.name).any(|tracked| {
                match (vsi.gone_at, tracked.removed_at) {
                    (Some(gone), removed) => removed.is_none_or(|removed| gone <= removed),
                    (None, None) => tracked.machine.status.provider_status.instance_id.as_ref() == Some(&vsi.id),
                    (None, Some(_)) => false,
                }
            })
        };
        let leaked = self.history.iter().filter(|vsi| !is_owned(vsi));
        leaked.map(|vsi| format!("VSI {} ({}) was left without a Machine", vsi.id, vsi.name)).collect()
    }
}
