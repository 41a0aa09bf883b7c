//! What the next loop will create and delete, by the planner.

use std::collections::BTreeMap;

use ibmcloud_provider::Time;

use super::align::Aligned;
use super::step::Step;
use crate::manifests::Manifests;
use crate::output::counted;
use crate::standalone::boot::{BootCheck, BootWatch};
use crate::standalone::fleet::{Subject, set_of};
use crate::standalone::plan::{Action, Terms, plan};
use crate::standalone::preflight::{Permits, preflight};

/// What a plain `vsictl reconcile` does with a restored state, a line each.
#[derive(Debug, Default)]
pub(crate) struct Outlook {
    /// Why it would not start.
    pub stops: Vec<String>,
    pub deletions: Vec<String>,
    pub additions: Vec<String>,
    pub notes: Vec<String>,
}

impl Outlook {
    pub(super) fn of(manifests: &Manifests, Aligned { fleet, steps }: &Aligned, now: Time) -> Self {
        // These have no VSI to lose, and one may be built again once it has left.
        let mut fleet = fleet.clone();
        for (subject, _) in steps.iter().filter(|(_, step)| matches!(step, Step::Leaving)) {
            fleet.machines.remove(&subject.key);
        }
        let mut this = Self { stops: preflight(manifests, &fleet, Permits::default()), ..Self::default() };
        let watch = BootWatch::choose(None, BTreeMap::new(), &fleet).unwrap_or_else(|error| {
            this.stops.push(format!("{error:#}"));
            BootWatch::default()
        });
        let terms = Terms::new(watch.settings().unwrap_or_default(), now);
        let planned = plan(manifests, &fleet, &terms);
        this.notes = [planned.warnings, planned.notes].concat();
        if watch != (BootWatch { check: BootCheck::Auto, flags: BTreeMap::new() }) && this.stops.is_empty() {
            this.notes.push(format!("the next loop uses {watch}, as the state remembers, unless it is given others"));
        }

        if steps.iter().any(|(_, step)| matches!(step, Step::Adopted { .. })) {
            let note = "an adopted VSI counts as built from the present manifests, but for its image, profile and zone. If \
                        they have changed in another way since it was built, `vsictl rollout SET --all` replaces it";
            this.notes.push(note.into());
        }

        for subject in fleet.machines.values().filter(|it| it.is_deleting()).map(|it| Subject::machine(it.key())) {
            this.deletions.push(format!("{subject}: this very VSI was being deleted when the backup was made"));
        }
        let mut surplus = BTreeMap::<_, usize>::new();
        for change in planned.changes {
            let (subject, why) = (&change.subject, &change.why);
            match change.action {
                // Which ones go depends on what the loop then sees of them.
                Action::Retire => {
                    let set = fleet.machines.get(&subject.key).and_then(|machine| set_of(machine));
                    set.into_iter().for_each(|set| *surplus.entry(set).or_default() += 1);
                }
                Action::Recycle | Action::Recover(_) => this.deletions.push(format!("{subject}: {why}")),
                Action::Grow(count) => this.additions.push(format!("{} of {subject}: {why}", counted(count, "VSI"))),
                Action::AddMachine(_) => this.additions.push(format!("{subject}: {why}")),
                _ => {}
            }
        }
        let members = fleet.members();
        for (set, count) in surplus {
            let has = members.get(&set).map_or(0, Vec::len);
            this.deletions.push(format!(
                "{} of {}, chosen as in any scale-down: it has {has}, and the manifests ask for {}. \
                 To keep them all, raise its replicas first.",
                counted(count, "VSI"),
                Subject::set(set),
                has.saturating_sub(count),
            ));
        }
        this
    }
}
