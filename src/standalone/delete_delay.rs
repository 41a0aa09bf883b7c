//! Makes an edit wait if it would delete a Machine that has joined, so that a slip can be undone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibmcloud_provider::machine::{MachineKey, Phase, Verdict};
use tokio::time::Instant;

use super::{Change, Fleet, Plan};
use crate::manifests::Kind;

/// Long enough to see the warning and undo the edit, and for a checkout or a sync to finish.
pub(super) const DEFAULT: Duration = Duration::from_secs(60);

/// When a plan deletes a Machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum When {
    Deferred,
    Now,
}

fn deletions(plan: &Plan) -> BTreeMap<&MachineKey, When> {
    let deletes = |change: &&Change| change.action.deletes() && change.subject.kind == Kind::Machine;
    let lists = [(&plan.deferred, When::Deferred), (&plan.changes, When::Now)].into_iter();
    lists.flat_map(|(list, when)| list.iter().filter(deletes).map(move |change| (&change.subject.key, when))).collect()
}

/// What an edit would delete, and the manifests in force would not, or not yet.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Losses {
    pub joined: BTreeSet<MachineKey>,
    pub others: BTreeSet<MachineKey>,
}

impl Losses {
    pub(super) fn of(edit: &Plan, in_force: &Plan, fleet: &Fleet) -> Self {
        let earlier = deletions(in_force);
        let new = deletions(edit).into_iter().filter(|(key, when)| Some(when) > earlier.get(key));
        let (joined, others) = new.map(|(key, _)| key.clone()).partition(|key| {
            fleet.machines.get(key).is_some_and(|machine| {
                machine.verdict() == Some(Verdict::Joined) && machine.status.phase != Some(Phase::Failed)
            })
        });
        Self { joined, others }
    }
}

/// What becomes of an edit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ruling {
    Apply,
    /// It waits for the whole delay, from now.
    Announce,
    /// It deletes nothing that was not announced, and waits for the rest of that delay.
    Wait(Duration),
}

/// The wait of one edit after another. It is real time on any clock, because people run on real time.
#[derive(Debug)]
pub(super) struct DeleteDelay {
    pub length: Duration,
    announced: Option<(BTreeSet<MachineKey>, Instant)>,
}

impl DeleteDelay {
    pub(super) fn new(length: Duration) -> Self {
        Self { length, announced: None }
    }

    pub(super) fn weigh(&mut self, losses: &Losses, now: Instant) -> Ruling {
        if losses.joined.is_empty() || self.length.is_zero() {
            return Ruling::Apply;
        }
        match &self.announced {
            // Otherwise a tool that touches the files every half minute would hold a scale-down up for ever.
            Some((machines, since)) if losses.joined.is_subset(machines) => {
                let left = self.length.saturating_sub(now.duration_since(*since));
                if left.is_zero() { Ruling::Apply } else { Ruling::Wait(left) }
            }
            _ => {
                self.announced = Some((&losses.joined | &losses.others, now));
                Ruling::Announce
            }
        }
    }

    /// Ends the wait. True if there was one.
    pub(super) fn end(&mut self) -> bool {
        self.announced.take().is_some()
    }
}
