//! Getting one VSI deleted, for a replacement or for good, and saying why when it will not go.

use std::time::Duration;

use super::Draft;
use super::conditions::State;
use crate::clock::stamp;
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::Evidence;
use crate::lifecycle::facts::{Action, Then};
use crate::machine::names::condition;
use crate::machine::{Deletion, Location};

const OVERDUE: Duration = Duration::from_secs(10 * 60);

impl Draft<'_> {
    /// Whether [`delete`](Self::delete) would send a request for a VSI that is not `deleting`.
    pub(super) fn delete_is_due(&self) -> bool {
        let paused = self.record.deletion.as_ref().and_then(|deletion| self.pause_after(deletion.sent_at));
        self.seen.facts.deleted.is_none() && paused.is_none()
    }

    pub(super) fn delete(&mut self, vsi: &Instance, location: Location, evidence: Option<Box<Evidence>>) -> Then {
        let (now, going) = (self.timestamp(), vsi.status == InstanceStatus::Deleting);
        let send = !going && self.delete_is_due();
        let mut deletion = self.record.deletion.take().unwrap_or(Deletion { since: now, sent_at: now, failure: None });
        if let Some(Err(error)) = &self.seen.facts.deleted {
            deletion.failure = Some(error.to_string());
        } else if !going && self.stored_state(&vsi.id) == Some(InstanceStatus::Deleting) {
            deletion.failure = Some(format!("it was being deleted and then became {}", vsi.state()));
        }
        if send {
            deletion.sent_at = now;
        }

        let progress = format!("The deletion of VSI {} was asked for at {}.", vsi.id, stamp(deletion.since));
        let detail = match &deletion.failure {
            Some(failure) => format!("An attempt failed: {failure}. It is tried again."),
            None if vsi.reasons.is_empty() => String::new(),
            None => format!("It is {}.", vsi.state()),
        };
        let failing = deletion.failure.is_some();
        let interval = self.change_interval(deletion.since);
        self.record.deletion = Some(deletion);
        self.show_deletion(failing, format!("{progress} {detail}"));
        if send {
            return Then::Act(Action::Delete { location, id: vsi.id.clone(), evidence });
        }
        self.wait_urgently(interval)
    }

    /// Says what a deletion waits for. One that has taken 10 minutes is overdue, whatever the cause.
    pub(super) fn show_deletion(&mut self, failing: bool, message: String) {
        let since = match &self.record.deletion {
            Some(deletion) => Some(deletion.since),
            // Nothing has been sent. The wait began when the drain and the hooks let go.
            None => [condition::DRAINED, condition::TERMINABLE]
                .iter()
                .filter_map(|kind| self.machine.status.condition(kind)?.last_transition_time)
                .max(),
        };
        let state = if since.is_some_and(|since| self.elapsed(since) >= OVERDUE) {
            let advice = "The deletion is overdue. If the cause is on IBM's side, ask IBM's support.";
            State::warning(condition::DELETION_OVERDUE, format!("{message} {advice}"))
        } else if failing {
            State::warning("DeleteFailed", message)
        } else {
            State::info("Deleting", message)
        };
        self.set(condition::INSTANCE_DELETED, state);
    }
}
