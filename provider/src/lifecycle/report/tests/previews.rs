//! The words for a decision that has not been carried out.

use std::collections::BTreeSet;

use super::*;
use crate::boot::evidence::Node;
use crate::lifecycle::{Action, Next};
use crate::machine::names::condition::NODE_JOINED;
use crate::machine::{Location, Phase};
use crate::testkit;

const OVERDUE: &str = "VSI v1 is running and showed no sign of boot by 2030-01-01T00:15:00Z.";

fn location() -> Location {
    Location { region: "us-south".into(), vpc_id: "vpc".into(), credentials: None }
}

fn delete() -> Action {
    Action::Delete { location: location(), id: vsi(), evidence: None }
}

fn replacing() -> Reason {
    Reason::Replacing { vsi: vsi(), finding: Some(finding(vec![])) }
}

fn kept(why: KeepReason) -> Reason {
    Reason::Kept { finding: Some(finding(vec![])), why }
}

/// A decision that reports `reported`, on a Machine whose VSI, if it has one, is in that status.
fn decision(reported: &[Reason], vsi: Option<InstanceStatus>, action: Option<Action>) -> Decision {
    let mut machine = testkit::machine("a");
    let stored = machine.status.clone();
    let reasons = reported.iter().map(|it| (show(it, &mut machine.status, &stored, minute(0)), it.clone())).collect();
    let instance = vsi.map(|status| Instance { status, ..Instance::default() });
    Decision { machine, reasons, next: action.map_or(Next::Rest, Next::Act), instance }
}

fn of_deleted(mut decision: Decision) -> Decision {
    decision.machine.metadata.deletion_timestamp = Some(minute(0));
    decision
}

#[test]
fn a_preview_claims_nothing_to_have_been_done() {
    for (reason, expected) in [
        (replacing(), OVERDUE),
        (Reason::Replacing { vsi: vsi(), finding: None }, "VSI v1 is due to be replaced, which happens only once."),
        (
            Reason::ReplacingUnread { vsi: vsi(), error: busy() },
            "VSI v1 is due to be replaced, and cannot be read: Busy. This is tried again.",
        ),
        (
            kept(KeepReason::Changing),
            &format!("{OVERDUE} It would be kept until it reaches a status by which it can be judged."),
        ),
        (
            Reason::InvalidSpec(problems()),
            "The VSI would be kept as it is, but the providerSpec is invalid: zone: is required; is odd.",
        ),
        (
            Reason::Deleting { wait: DeletionWait::Doubt(Doubt::Cloud(busy())), overdue: false },
            "The Machine would be kept until its VSI is known to be gone: Busy. This is tried again.",
        ),
    ] {
        assert_eq!(message(&reason, Mood::Would), expected);
    }
}

#[test]
fn outside_text_keeps_its_mood() {
    let outside = "The key is kept in a vault that is being replaced, which happens only once.";
    let blocked = KeepReason::Blocked(CloudError::new(ErrorKind::RetryLater, outside));
    let noted = Reason::Replacing { vsi: vsi(), finding: Some(finding(vec![Note::Console(outside.into())])) };

    assert_eq!(
        message(&kept(blocked), Mood::Would),
        format!("{OVERDUE} It would be kept, as no successor could be built: {outside} This is tried again.")
    );
    assert_eq!(message(&noted, Mood::Would), format!("{OVERDUE} {outside}"));
}

#[test]
fn each_action_has_its_words() {
    let (attach, detach) = (BTreeSet::new(), BTreeSet::new());
    for (action, expected) in [
        (Action::Create(location()), "create a VSI"),
        (delete(), "delete VSI v1 and create its one successor"),
        (
            Action::Retag { location: location(), crn: "crn".into(), attach, detach },
            "bring the VSI's tags into line with the spec",
        ),
        (Action::Drain("n1".into()), "drain Node n1, and then delete the VSI"),
        (Action::DeleteNode(Node { name: "n1".into(), ..Node::default() }), "delete Node n1, whose VSI is gone"),
        (Action::KeepEvidence(Box::default()), "keep the console's log"),
        (Action::Release, "let the Machine go, as it has no VSI"),
    ] {
        assert_eq!(decision(&[], None, Some(action)).would(), expected);
    }
}

#[test]
fn a_decision_says_what_it_found_and_what_it_would_do() {
    use InstanceStatus::{Deleting, Running};
    let mut failed = decision(&[Reason::FailedMissing], None, None);
    failed.machine.status.phase = Some(Phase::Failed);
    let (joined, refused) = (|| Reason::Joined(Join::Recorded), Reason::CreateFailed(busy()));
    let suspended = format!("{OVERDUE} IBM has suspended it, so it cannot be deleted. Ask IBM's support.");
    let going = || Reason::Deleting { wait: DeletionWait::Unjudged(vsi()), overdue: false };
    for (decision, found, would) in [
        (decision(&[Reason::NotCreated], None, Some(Action::Create(location()))), "It has no VSI.", "create a VSI"),
        (decision(&[Reason::NotCreated, refused.clone()], None, None), "Busy. This is tried again.", "wait"),
        (decision(&[joined()], Some(Running), None), "A node has joined.", "keep the VSI"),
        (decision(&[kept(KeepReason::Suspended)], Some(Running), None), &suspended, "keep the VSI"),
        (
            decision(&[replacing(), going()], Some(Running), Some(delete())),
            OVERDUE,
            "delete VSI v1 and create its one successor",
        ),
        (
            decision(&[replacing(), going()], Some(Deleting), None),
            "The old VSI of its one replacement is being deleted.",
            "wait",
        ),
        (decision(&[replacing(), Reason::NotCreated, refused], None, None), "Busy. This is tried again.", "wait"),
        (
            decision(&[Reason::Cancelling { vsi: vsi(), at: minute(20), why: None }], Some(Running), None),
            "The replacement of VSI v1 would be called off at 2030-01-01T00:20:00Z, unless a delete that was already sent takes \
             effect: it has shown a sign of boot",
            "wait",
        ),
        (
            decision(&[Reason::ReplacingUnread { vsi: vsi(), error: busy() }], None, None),
            "VSI v1 is due to be replaced, and cannot be read: Busy. This is tried again.",
            "wait",
        ),
        (of_deleted(decision(&[], Some(Running), Some(delete()))), "The Machine is being deleted.", "delete VSI v1"),
        (of_deleted(decision(&[joined()], Some(Deleting), None)), "The Machine and its VSI are being deleted.", "wait"),
        (failed, "can't find created instance", "leave the Machine as Failed"),
    ] {
        assert_eq!((&*decision.finding(), &*decision.would()), (found, would), "{:?}", decision.reasons);
    }
}

#[test]
fn a_condition_that_the_decision_left_alone_says_what_it_did_before() {
    let mut decision = decision(&[Reason::Replacing { vsi: vsi(), finding: None }], None, None);
    assert_eq!(decision.message(NODE_JOINED), "VSI v1 is due to be replaced, which happens only once.");

    decision.reasons.clear();
    assert_eq!(decision.message(NODE_JOINED), "VSI v1 is being replaced, which happens only once.");
}
