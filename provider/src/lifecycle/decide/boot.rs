//! A VSI whose guest has not joined: wait for its deadline, and then keep it or replace it.

use super::replace;
use super::shared::signs::Signs;
use super::shared::timing::{BRISK, USUAL_CHANGE};
use super::shared::{Found, Inputs, Policy, Update, console, keep};
use crate::Time;
use crate::clock::{between, later};
use crate::cloud::{Instance, InstanceStatus};
use crate::lifecycle::report::{KeepReason, Reason};
use crate::lifecycle::{Joining, Need, Next};
use crate::machine::{Finding, Note, OnExhausted};

pub(super) fn step(
    input: &Inputs,
    policy: &Policy,
    out: &mut Update,
    found: &Found,
    signs: Signs,
) -> Result<Next, Need> {
    let (vsi, deadline) = (found.vsi, policy.deadline(found.vsi.created_at));
    let (time_left, failed) = (between(input.time.cautious_now(), deadline), vsi.status == InstanceStatus::Failed);
    out.record.vsi.iter_mut().for_each(|recorded| recorded.deadline = Some(deadline));
    let next = match signs {
        Signs::Joined | Signs::Booted => next_look(input, vsi),
        _ if !time_left.is_zero() && !failed => {
            // A failing probe is no news before the deadline, and how it fails changes from try to try.
            let notes = match signs {
                Signs::None(notes) if input.options.joining != Joining::Probe => notes,
                _ => Vec::new(),
            };
            let state = (!vsi.reasons.is_empty()).then(|| vsi.state());
            out.report(Reason::Booting { vsi: vsi.id.clone(), deadline, state, notes });
            next_look(input, vsi).no_later_than(later(input.time.now, time_left))
        }
        Signs::Unavailable(cause) => keep_overdue(input, out, vsi, None, KeepReason::NoEvidence(cause)),
        Signs::None(mut notes) => {
            notes.extend(out.record.console.as_ref().map(|note| Note::Console(note.summary.clone())));
            let finding = Finding { vsi: vsi.id.clone(), state: vsi.state(), failed, deadline, notes };
            match keep::judge(input, policy, out, found)? {
                Ok(trial) => replace::request(input, out, finding, trial),
                Err(KeepReason::Exhausted) if gives_up(input, policy, out) => {
                    input.guest(&out.record, vsi.address, true)?;
                    out.report(Reason::Kept { finding: Some(finding.clone()), why: KeepReason::Exhausted });
                    out.fail(Reason::FailedToJoin(finding))
                }
                Err(why) => keep_overdue(input, out, vsi, Some(finding), why),
            }
        }
    };
    console::sample_meanwhile(input, policy, out, next, found)
}

/// A look that a scale-up delayed could miss the deadline, so only a VSI that has just been created waits its turn.
fn next_look(input: &Inputs, vsi: &Instance) -> Next {
    let time = input.time;
    // Nothing wakes us for a probe.
    let usual = if input.options.joining == Joining::NodeLink { time.poll } else { BRISK.min(time.poll) };
    match time.starting_interval(vsi) {
        Some(interval) if time.elapsed(vsi.created_at) < USUAL_CHANGE => time.wait(interval),
        interval => time.wait_urgently(interval.unwrap_or(usual).min(usual)),
    }
}

fn keep_overdue(input: &Inputs, out: &mut Update, vsi: &Instance, finding: Option<Finding>, why: KeepReason) -> Next {
    let lapses = if let KeepReason::Cohort { next, .. } = why { Some(next) } else { why.ends_at() };
    out.report(Reason::Kept { finding, why });
    let next = next_look(input, vsi).no_later_than(later(input.time.now, input.time.retry_interval()));
    next.no_later_than(lapses.unwrap_or(Time::MAX_UTC))
}

/// A failed Machine is one that a MachineHealthCheck deletes, so whatever keeps a VSI also keeps it from that.
fn gives_up(input: &Inputs, policy: &Policy, out: &Update) -> bool {
    policy.settings.on_exhausted == OnExhausted::Fail
        && policy.problem.is_none()
        && keep::hold(input, policy).is_none()
        && !input.machine.is_control_plane()
        && !out.record.is_adopted()
}
