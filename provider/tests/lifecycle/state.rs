//! What `Machine::state()` says through a Machine's life, and what is stored for it.

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{Drain, Evidence};
use ibmcloud_provider::machine::names::annotation::RECORD;
use ibmcloud_provider::machine::{
    Finding, Hook, Invalid, Machine, MachineState, Note, ReplaceStage, SignSource, TeardownStage, Verdict,
};
use mock_ibmcloud::{Change, Console, ExistingInstance, Fault, Guest, GuestRule, Route};
use serde_json::{Value, json};

use crate::takeover::{ID, provider_id};
use crate::world::*;

fn state(world: &World) -> MachineState {
    world.machine("a").state()
}

/// The deadline and the hold's end of a Machine that is booting.
#[track_caller]
fn times(machine: &Machine) -> (Option<Time>, Option<Time>) {
    match machine.state() {
        MachineState::Booting { deadline, held_until, .. } => (deadline, held_until),
        other => panic!("it is not booting: {other:?}"),
    }
}

#[track_caller]
fn assert_replacing(world: &World, id: &str, expected: ReplaceStage) {
    assert_matches!(state(world), MachineState::Replacing { old, stage } if old.id == id && stage == expected);
}

fn stored_record(machine: &Machine) -> Value {
    machine.metadata.annotations[RECORD].parse().unwrap()
}

fn edit_record(machine: &mut Machine, change: impl FnOnce(&mut Value)) {
    let mut record = stored_record(machine);
    change(&mut record);
    machine.metadata.annotations.insert(RECORD.into(), record.to_string());
}

fn recorded_finding(world: &World) -> Option<Finding> {
    world.machine("a").record().unwrap().replacement.unwrap().finding
}

/// A world whose stuck VSI is being replaced, and has had its delete refused.
async fn replacement_refused() -> World {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests_forbidden = true);
    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    world.advance(minutes(16)).await;
    world
}

#[tokio::test]
async fn a_machine_that_is_stuck_once_goes_through_each_state_on_its_way_to_joining() {
    let mut world = World::new();
    world.guests_join = false;
    world.cloud.configure(|settings| settings.deletion = minutes(1));
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck).first_of_each_name());
    world.add("a");
    assert_eq!(state(&world), MachineState::Provisioning);

    world.advance(minutes(1)).await;
    let first = world.vsis("a").remove(0).id;
    assert_matches!(state(&world), MachineState::Booting { vsi, .. } if vsi.id == first && vsi.confirmed);
    assert_eq!(times(&world.machine("a")), (Some(time("00:15:00")), None));

    world.cloud.inject(Fault::status(Route::DeleteInstance, 403)).unwrap();
    world.advance(minutes(15)).await;
    assert_replacing(&world, &first, ReplaceStage::Requested);

    world.cloud.clear_faults();
    world.cloud.inject(Fault::status(Route::CreateInstance, 403)).unwrap();
    for old_vsis in [1, 0] {
        world.advance(seconds(45)).await;
        assert_eq!(world.cloud.instances().len(), old_vsis);
        assert_replacing(&world, &first, ReplaceStage::InProgress);
    }

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    let successor = world.vsis("a").remove(1);
    assert_matches!(state(&world), MachineState::Booting { vsi, .. } if vsi.id == successor.id);
    assert_eq!(times(&world.machine("a")), (Some(successor.created_at + minutes(15)), None));

    world.guests_join = true;
    world.advance(minutes(1)).await;
    assert_matches!(state(&world), MachineState::Joined { vsi } if vsi.id == successor.id);
}

#[tokio::test]
async fn a_deleted_machine_goes_through_each_stage_of_its_teardown() {
    let mut world = World::joined().await;
    world.edit("a", |machine| {
        machine.metadata.finalizers.push("example.test/other".into());
        machine.spec.lifecycle_hooks.pre_terminate.push(Hook::default());
    });
    world.host.script.lock().drain = Some(Drain::Blocked("a budget".into()));
    world.delete("a");
    world.advance(minutes(1)).await;
    assert_eq!(state(&world), MachineState::Deleting(TeardownStage::Draining));

    world.host.script.lock().drain = None;
    world.pass("a").await;
    world.advance(minutes(1)).await;
    assert_eq!(state(&world), MachineState::Deleting(TeardownStage::Drained(time("00:02:00"))));

    world.edit("a", |machine| machine.spec.lifecycle_hooks.pre_terminate.clear());
    world.advance(minutes(1)).await;
    assert_eq!(state(&world), MachineState::Deleting(TeardownStage::Released));
    assert!(world.machine("a").has_joined());
}

#[tokio::test]
async fn a_holds_end_is_shown_from_the_deadline_on_and_goes_when_the_hold_is_lifted() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.set("a", "hold-until", "2030-01-01T00:40:00Z");
    world.advance(minutes(14)).await;
    assert_eq!(times(&world.machine("a")), (Some(time("00:15:00")), None));

    world.advance(minutes(2)).await;
    assert_eq!(times(&world.machine("a")), (Some(time("00:15:00")), Some(time("00:40:00"))));

    // A longer deadline keeps the VSI from being replaced as the hold goes.
    world.set("a", "boot-deadline", "30m");
    world.set("a", "hold-until", "none");
    world.pass("a").await;
    assert_eq!(times(&world.machine("a")), (Some(time("00:30:00")), None));
}

#[tokio::test]
async fn a_holds_end_goes_when_something_else_keeps_the_vsi() {
    let causes: [fn(&mut World); 3] = [
        |world| world.set("a", "replacement", "disabled"),
        |world| world.ask_for_certificate("a", "a"),
        |world| world.host.script.lock().guest_evidence_fails = true,
    ];
    for cause in causes {
        let mut world = World::with_first_guest(Guest::Stuck).await;
        world.set("a", "hold-until", "2030-01-01T00:40:00Z");
        world.advance(minutes(16)).await;
        assert_eq!(times(&world.machine("a")).1, Some(time("00:40:00")));

        cause(&mut world);
        world.pass("a").await;
        assert_eq!(times(&world.machine("a")), (Some(time("00:15:00")), None), "{:?}", world.verdict("a"));
    }
}

#[tokio::test]
async fn a_machine_that_its_cohort_holds_has_an_end_only_once_another_has_joined() {
    let mut world = World::with(|options| options.settings.trial_slots = 1);
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    ["a", "b"].into_iter().for_each(|name| world.add(name));
    world.advance(minutes(20)).await;
    assert_matches!(world.keep_reason("b"), KeepReason::Cohort { .. });
    assert_eq!(times(&world.machine("b")), (Some(time("00:15:00")), None));

    world.cloud.ignite("a").unwrap();
    world.advance(minutes(1)).await;
    assert_eq!(times(&world.machine("b")), (Some(time("00:15:00")), Some(time("00:25:00"))));
}

#[tokio::test]
async fn an_edited_boot_deadline_is_stored_before_and_after_it_has_passed() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.set("a", "replacement", "disabled");
    world.advance(minutes(10)).await;
    for (setting, deadline, verdict) in [
        ("25m", "00:25:00", Verdict::Booting),
        ("5m", "00:05:00", Verdict::ReplacementDisabled),
        ("8m", "00:08:00", Verdict::ReplacementDisabled),
    ] {
        world.set("a", "boot-deadline", setting);
        world.pass("a").await;

        let machine = world.machine("a");
        assert_eq!((times(&machine).0, machine.verdict()), (Some(time(deadline)), Some(verdict)));
        assert_eq!(stored_record(&machine)["vsi"]["deadline"], json!(time(deadline)));
    }
}

#[tokio::test]
async fn an_edited_boot_deadline_is_stored_while_the_guest_cannot_be_seen() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(10)).await;
    world.host.script.lock().guest_evidence_fails = true;
    world.set("a", "boot-deadline", "5m");

    world.pass("a").await;

    let machine = world.machine("a");
    assert_eq!((times(&machine).0, machine.verdict()), (Some(time("00:05:00")), Some(Verdict::EvidenceUnavailable)));
}

#[tokio::test]
async fn a_record_without_a_deadline_gives_way_to_the_times_in_an_older_releases_verdict() {
    let booting = "Waiting until 2030-01-01T00:15:00Z for VSI 0717_old to boot.";
    let overdue = "VSI 0717_old is running and showed no sign of boot by 2030-01-01T00:15:00Z.";
    let held = format!("{overdue} It is kept until 2030-01-01T00:40:00Z, as ibmcloud-provider/hold-until asks.");
    let cohort = "zone us-south-1, image rhcos and Ignition source none";
    let released = format!(
        "{overdue} Another machine with {cohort} has joined since. \
         This one has until 2030-01-01T00:25:00Z to boot by itself."
    );
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(1)).await;
    for (reason, message, expected) in [
        ("Booting", booting, (Some(time("00:15:00")), None)),
        ("ReplacementHeld", &held, (None, Some(time("00:40:00")))),
        ("ReplacementHeld", &released, (None, Some(time("00:25:00")))),
    ] {
        let mut machine = world.machine("a");
        edit_record(&mut machine, |record| drop(record["vsi"].as_object_mut().unwrap().remove("deadline").unwrap()));
        let verdict = machine.status.conditions.iter_mut().find(|condition| condition.kind == "NodeJoined").unwrap();
        (verdict.reason, verdict.message) = (reason.into(), message.into());

        assert_eq!(times(&machine), expected, "{message}");
    }
}

#[tokio::test]
async fn a_paused_machine_is_paused_whatever_else_is_true_of_it() {
    let mut world = World::with(|options| options.migration_gate = true);
    world.add_with("a", |machine| machine.spec.authoritative_api = Some("ClusterAPI".into()));
    world.pass("a").await;
    assert_eq!(state(&world), MachineState::Paused);

    world.set("a", "record", "{");
    assert_eq!(state(&world), MachineState::Paused);
}

#[tokio::test]
async fn a_damaged_record_comes_before_a_join_and_a_deletion() {
    let mut world = World::joined().await;
    world.set("a", "record", "{");
    let damaged = MachineState::DamagedRecord(world.machine("a").record().unwrap_err());
    assert_eq!(state(&world), damaged);

    world.delete("a");
    world.advance(minutes(1)).await;
    assert_eq!(state(&world), damaged);
}

#[tokio::test]
async fn a_machine_that_lacks_its_label_or_its_provider_spec_is_invalid_until_it_is_deleted() {
    for lack in [Invalid::NoClusterLabel, Invalid::NoProviderSpec] {
        let mut world = World::joined().await;
        world.edit("a", |machine| match lack {
            Invalid::NoClusterLabel => machine.metadata.labels.clear(),
            _ => machine.spec.provider_spec.value = json!(null),
        });
        assert_eq!(state(&world), MachineState::Invalid(lack));

        world.delete("a");
        assert_eq!(state(&world), MachineState::Deleting(TeardownStage::Draining));
    }
}

#[tokio::test]
async fn a_joined_machine_whose_vsi_has_gone_is_failed_until_it_is_deleted() {
    let mut world = World::joined().await;
    world.cloud.change("a", Change::Vanish).unwrap();
    world.advance(minutes(5)).await;
    assert_eq!((state(&world), world.machine("a").has_joined()), (MachineState::Failed, true));

    world.delete("a");
    assert_eq!(state(&world), MachineState::Deleting(TeardownStage::Draining));
}

#[test]
fn a_replacement_by_the_go_provider_is_seen_without_a_record() {
    for (reason, published, replacing) in [
        (None, provider_id(ID), None),
        (Some("Requested"), provider_id(ID), Some(ReplaceStage::Requested)),
        (Some("Requested"), None, Some(ReplaceStage::Requested)),
        (Some("InProgress"), None, Some(ReplaceStage::InProgress)),
        (Some("Failed"), None, Some(ReplaceStage::Other)),
        // From here on the VSI is the successor.
        (Some("InProgress"), provider_id(ID), None),
        (Some("Completed"), provider_id(ID), None),
    ] {
        let mut world = World::new();
        world.add_from_go(published, world.go_status(reason));

        match replacing {
            Some(stage) => assert_replacing(&world, ID, stage),
            None => assert_matches!(state(&world), MachineState::Booting { vsi, deadline: None, .. } if vsi.id == ID),
        }
    }
}

#[tokio::test]
async fn a_replacement_that_is_taken_over_has_no_finding() {
    let mut world = World::new();
    world.cloud.add_instance(ExistingInstance::new("a").id(ID).guest(Guest::Stuck)).unwrap();
    world.cloud.inject(Fault::stay_deleting()).unwrap();
    world.add_from_go(None, world.go_status(Some("Requested")));
    world.advance(minutes(1)).await;

    assert_replacing(&world, ID, ReplaceStage::InProgress);
    assert_eq!(world.verdict_reason("a"), Reason::Replacing { vsi: ID.into(), finding: None });
}

#[tokio::test]
async fn the_finding_outlasts_a_restart_and_an_outage_and_goes_with_the_old_vsi() {
    let mut world = replacement_refused().await;
    let (finding, old) = (world.finding("a"), world.vsis("a").remove(0).id);
    assert_eq!((&finding.vsi, &*finding.state, finding.failed), (&old, "running", false));
    assert_eq!((finding.deadline, &finding.notes[..]), (time("00:15:00"), &[Note::CsrsForbidden][..]));

    // The finding could not be made again from what is seen now.
    world.edit_guest_evidence("a", |guest_evidence| guest_evidence.requests_forbidden = false);
    world.restart().await.unwrap();
    world.advance(minutes(1)).await;
    assert_eq!(world.finding("a"), finding);

    let outage = world.cloud.inject(Fault::status(Route::AnyVpc, 403)).unwrap();
    world.advance(minutes(1)).await;
    assert_matches!(world.verdict_reason("a"), Reason::ReplacingUnread { vsi, .. } if vsi == old);
    world.cloud.clear_fault(outage);
    world.advance(minutes(1)).await;
    assert_eq!(world.finding("a"), finding);

    world.cloud.clear_faults();
    world.cloud.inject(Fault::status(Route::CreateInstance, 403)).unwrap();
    world.advance(minutes(1)).await;
    assert_eq!((world.cloud.instances().len(), recorded_finding(&world)), (0, Some(finding)));

    world.cloud.clear_faults();
    world.advance(minutes(1)).await;
    world.assert_replaced_and_joined("a");
    assert_eq!(recorded_finding(&world), None);
}

#[tokio::test]
async fn a_newer_releases_sign_keeps_the_vsi_and_outlasts_a_rewrite_of_the_record() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(1)).await;
    let sign = json!({"vsi": world.vsis("a")[0].id, "source": "heartbeat", "at": world.now()});
    world.edit("a", |machine| edit_record(machine, |record| record["boot"] = sign.clone()));
    world.edit_spec("a", "tags", json!([{"name": "team"}]));
    world.advance(minutes(20)).await;

    world.assert_kept("a", Verdict::IgnitedButNotJoined);
    let source = SignSource::Other("heartbeat".into());
    assert_matches!(world.verdict_reason("a"), Reason::Booted { sign, .. } if sign.source == source);
    let record = stored_record(&world.machine("a"));
    assert_eq!((&record["boot"], &record["tags"]["applied"]), (&sign, &json!(["team"])));
}

#[tokio::test]
async fn a_newer_releases_notes_open_and_outlast_a_rewrite_of_the_record() {
    let mut world = replacement_refused().await;
    let (bare, with_data) = (json!("zoneIsDown"), json!({"probeFailed": {"port": 22623}}));
    let notes = json!([bare, "csrsForbidden", with_data]);
    world.edit("a", |machine| edit_record(machine, |record| record["replacement"]["finding"]["notes"] = notes.clone()));
    let before = stored_record(&world.machine("a"));
    world.advance(minutes(1)).await;

    assert_eq!(world.finding("a").notes, [Note::Other(bare), Note::CsrsForbidden, Note::Other(with_data)]);
    let after = stored_record(&world.machine("a"));
    assert_ne!(after["deletion"], before["deletion"], "each attempt to delete rewrites the record");
    assert_eq!(after["replacement"]["finding"]["notes"], notes);
}

#[tokio::test]
async fn evidence_says_whether_the_console_was_denied_whatever_its_summary() {
    for (console, denied) in [(Console::Forbidden, true), (Console::Busy, false), (Console::Brief, false)] {
        let mut world = World::with(|options| options.sample_consoles = true).and_first_guest(Guest::Stuck).await;
        world.cloud.configure(|settings| settings.console = console);
        world.advance(minutes(15)).await;

        let mut stored = json!(world.host.memory.evidence()[0]);
        stored["summary"] = json!(if denied { "" } else { DENIED });
        assert_eq!(serde_json::from_value::<Evidence>(stored).unwrap().console_was_denied(), denied, "{console:?}");
    }
}

/// As releases without the field worded it.
const DENIED: &str = "The console could not be seen, for want of the Console Administrator role.";

#[test]
fn an_older_releases_evidence_says_so_in_its_summary() {
    for (summary, denied) in [(DENIED, true), ("The console could not be seen, as someone was using it.", false)] {
        let evidence: Evidence = serde_json::from_value(json!({"summary": summary})).unwrap();

        assert_eq!(evidence.console_was_denied(), denied, "{summary}");
    }
}
