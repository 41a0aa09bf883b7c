//! Getting one VSI deleted, for a replacement or for good, and saying why when it will not go.

use std::time::Duration;

use super::{Found, Inputs, Update};
use crate::cloud::InstanceStatus;
use crate::lifecycle::report::{DeletionWait, Reason, delete_fell_back};
use crate::lifecycle::{Action, Evidence, Next};
use crate::machine::names::condition;
use crate::machine::{Deletion, Record};

const OVERDUE: Duration = Duration::from_secs(10 * 60);

/// Whether [`delete`] would send a request for a VSI that is not `deleting`.
pub(crate) fn is_due(input: &Inputs, record: &Record) -> bool {
    let paused = record.deletion.as_ref().and_then(|deletion| input.time.pause_after(deletion.sent_at));
    input.facts.deleted.is_none() && paused.is_none()
}

pub(crate) fn delete(input: &Inputs, out: &mut Update, found: Found, evidence: Option<Box<Evidence>>) -> Next {
    let Found { vsi, location, .. } = found;
    let (now, going) = (input.time.timestamp(), vsi.status == InstanceStatus::Deleting);
    let send = !going && is_due(input, &out.record);
    let deletion = out.record.deletion.get_or_insert(Deletion { since: now, sent_at: now, failure: None });
    if let Some(Err(error)) = &input.facts.deleted {
        deletion.failure = Some(error.to_string());
    } else if !going && input.stored_status(&vsi.id) == Some(InstanceStatus::Deleting) {
        deletion.failure = Some(delete_fell_back(vsi));
    }
    if send {
        deletion.sent_at = now;
    }
    let (since, failure) = (deletion.since, deletion.failure.clone());
    let state = (!vsi.reasons.is_empty()).then(|| vsi.state());
    show(input, out, DeletionWait::Requested { vsi: vsi.id.clone(), since, failure, state });
    match send {
        true => Next::Act(Action::Delete { location, id: vsi.id.clone(), evidence }),
        false => input.time.wait_urgently(input.time.change_interval(since)),
    }
}

/// Says what a deletion waits for. One that has taken 10 minutes is overdue, whatever the cause.
pub(crate) fn show(input: &Inputs, out: &mut Update, wait: DeletionWait) {
    // Until a request is sent, the wait counts from when the drain and the hooks let go.
    let let_go = [condition::DRAINED, condition::TERMINABLE]
        .map(|kind| out.machine.status.condition(kind)?.last_transition_time);
    let since = out.record.deletion.as_ref().map(|deletion| deletion.since).or(let_go.into_iter().flatten().max());
    out.report(Reason::Deleting { wait, overdue: since.is_some_and(|since| input.time.elapsed(since) >= OVERDUE) });
}
