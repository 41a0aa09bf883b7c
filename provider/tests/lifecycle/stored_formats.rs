//! What a release has stored must open whole in every later one. Add to these samples, and never edit one.

use std::path::Path;

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::{Machine, Note, Verdict};
use mock_ibmcloud::{ExistingInstance, Guest, Kind};
use serde_json::{Value, json};

use crate::world::*;

const RECORD: &str = "ibmcloud-provider/record";

fn record_v1() -> Value {
    json!({
        "fromBirth": true,
        "creating": {"region": "us-south", "vpcId": "r006-vpc", "credentials": "credentials",
                     "sentAt": "2030-01-01T00:15:02Z", "unanswered": 1, "absentSince": "2030-01-01T00:15:03Z"},
        "vsi": {"id": "0717_new", "region": "us-south", "vpcId": "r006-vpc", "credentials": "credentials",
                "createdAt": "2030-01-01T00:15:04Z", "adopted": true, "ran": true, "builtFrom": {"image": "rhcos"}},
        "boot": {"vsi": "0717_new", "source": "csr", "node": "a", "at": "2030-01-01T00:17:00Z"},
        "joinedAt": "2030-01-01T00:18:00Z",
        "console": {"at": "2030-01-01T00:16:00Z", "summary": "The console was silent."},
        "replacement": {"oldVsi": "0717_old", "oldCreatedAt": "2030-01-01T00:00:00Z", "at": "2030-01-01T00:15:00Z", "trial": true},
        "deletion": {"since": "2030-01-02T00:00:00Z", "sentAt": "2030-01-02T00:00:15Z", "failure": "refused"},
        "missingSince": "2030-01-02T00:01:00Z",
        "tags": {"owned": ["team:a"], "applied": ["team:b"], "triedAt": "2030-01-01T00:20:00Z"},
    })
}

#[test]
fn a_record_of_version_1_opens_whole() {
    let (mut machine, mut stored) = (machine("a"), record_v1());
    (stored["version"], stored["machine"]) = (json!(1), json!("machines/a"));
    machine.metadata.annotations.insert(RECORD.into(), stored.to_string());

    assert_eq!(json!(machine.record().unwrap()), record_v1());
}

#[test]
fn a_record_with_the_lead_of_the_clouds_clock_opens_whole() {
    let (mut machine, mut record) = (machine("a"), record_v1());
    record["vsi"]["clockAheadSeconds"] = json!(400);
    let mut stored = record.clone();
    (stored["version"], stored["machine"]) = (json!(1), json!("machines/a"));
    machine.metadata.annotations.insert(RECORD.into(), stored.to_string());

    assert_eq!(json!(machine.record().unwrap()), record);
}

#[test]
fn a_record_with_the_time_of_its_successors_request_opens_whole() {
    let (mut machine, mut record) = (machine("a"), record_v1());
    record["replacement"]["successorRequestedAt"] = json!("2030-01-01T00:15:02Z");
    record["boot"] = json!({"vsi": "0717_new", "source": "status", "at": "2030-01-01T00:17:00Z"});
    let mut stored = record.clone();
    (stored["version"], stored["machine"]) = (json!(1), json!("machines/a"));
    machine.metadata.annotations.insert(RECORD.into(), stored.to_string());

    assert_eq!(json!(machine.record().unwrap()), record);
}

#[test]
fn a_record_follows_its_machine_into_a_restore_and_not_into_a_new_life() {
    let vsi = Some("ibm://account///demo/0717_new");
    for (uid, provider_id, opens) in [("first", None, true), ("second", vsi, true), ("second", None, false)] {
        let (mut machine, mut stored) = (machine("a"), record_v1());
        (stored["version"], stored["machine"], stored["uid"]) = (json!(1), json!("machines/a"), json!("first"));
        machine.metadata.annotations.insert(RECORD.into(), stored.to_string());
        (machine.metadata.uid, machine.spec.provider_id) = (Some(uid.into()), provider_id.map(Into::into));

        assert_eq!(json!(machine.record().unwrap()), if opens { record_v1() } else { json!({}) });
    }
}

#[tokio::test]
async fn an_export_that_is_applied_after_its_machine_was_deleted_gets_a_new_vsi() {
    let mut world = World::new();
    world.add_with("a", |machine| machine.metadata.uid = Some("first".into()));
    world.advance(minutes(1)).await;
    let annotations = world.machine("a").metadata.annotations;
    world.delete("a");
    world.advance(minutes(1)).await;

    world.add_with("a", |machine| {
        (machine.metadata.uid, machine.metadata.annotations) = (Some("second".into()), annotations)
    });
    world.advance(minutes(1)).await;

    assert_eq!(world.vsis("a").iter().map(|vsi| vsi.gone_at.is_some()).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn evidence_opens_whole() {
    let stored = json!({
        "namespace": "machines", "machine": "a", "instanceId": "0717_old", "createdAt": "2030-01-01T00:00:00Z",
        "takenAt": "2030-01-01T00:14:15Z", "status": "failed", "summary": "s", "console": "c",
        "statusReasons": [{"code": "cannot_start", "message": "m"}],
    });
    let evidence: Evidence = serde_json::from_value(stored.clone()).unwrap();

    assert_eq!((json!(evidence), json!(evidence.expires_at())), (stored, json!("2030-01-08T00:14:15Z")));
}

#[tokio::test]
async fn a_record_that_is_damaged_or_newer_stops_its_machine_and_is_left_as_it_is() {
    for (record, mention) in [
        (r#"{"version":2,"machine":"machines/a"}"#, "has format 2"),
        (r#"{"version":2,"vsi":"another shape"}"#, "has format 2"),
        (r#"{"version":1,"machine":"machines/a","vsi":{"#, "is damaged"),
    ] {
        let mut world = World::with_first_guest(Guest::Stuck).await;
        world.edit("a", |machine| drop(machine.metadata.annotations.insert(RECORD.into(), record.into())));
        world.advance(minutes(20)).await;
        assert_mentions(&world.waiting_for("a"), &[RECORD, mention]);
        world.delete("a");
        world.advance(minutes(1)).await;

        assert_mentions(&world.waiting_for("a"), &[RECORD, mention]);
        assert_eq!(world.machine("a").metadata.annotations[RECORD], record);
        assert_eq!(world.vsis("a").iter().map(|vsi| vsi.delete_accepted_at).collect::<Vec<_>>(), [None]);
    }
}

#[tokio::test]
async fn a_record_that_the_go_provider_has_outdated_gives_way() {
    let mut world = World::with_first_guest(Guest::Stuck).await;
    world.advance(minutes(1)).await;
    world.cloud.change("a", mock_ibmcloud::Change::Vanish).unwrap();
    let successor = world.cloud.add_instance(ExistingInstance::new("a").guest(Guest::Stuck)).unwrap();
    let stored = json!({"instanceId": successor.id, "conditions": [{"type": "MachineReplacement", "status": "True", "reason": "MachineReplacementCompleted"}]});
    world.edit("a", |machine| {
        machine.spec.provider_id = Some(format!("ibm://account///demo/{}", successor.id));
        machine.status.provider_status = serde_json::from_value(stored).unwrap();
    });
    world.advance(minutes(20)).await;

    assert_eq!((world.verdict("a"), world.vsis("a").len()), (Some(Verdict::ReplacementExhausted), 2));
    assert_eq!(world.machine("a").record().unwrap().vsi.unwrap().id, successor.id);
}

#[test]
fn a_machine_keeps_the_fields_that_we_do_not_know_and_loads_whatever_its_provider_status() {
    let stored = json!({
        "apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine",
        "metadata": {"name": "a", "generation": 3},
        "spec": {"taints": [{"key": "k"}], "providerSpec": {"value": {"VPC": 7, "unknown": true}}},
        "status": {"synchronizedGeneration": 2, "nodeRef": {"name": "a", "uid": "u"}},
    });
    assert_eq!(json!(serde_json::from_value::<Machine>(stored.clone()).unwrap()), stored);

    for (status, id) in [(json!({"InstanceID": "x", "conditions": 3}), Some("x")), (json!("nonsense"), None)] {
        let machine: Machine =
            serde_json::from_value(json!({"status": {"phase": "", "providerStatus": status}})).unwrap();
        assert_eq!((machine.status.phase, machine.status.provider_status.instance_id.as_deref()), (None, id));
    }
}

/// A file that the engine of commit c0fdb6c wrote against the mock: a Machine, with the time and the VSIs of that moment.
fn sample(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lifecycle/stored/c0fdb6c");
    std::fs::read_to_string(folder.join(format!("{name}.json"))).unwrap()
}

/// Each sample with the guest of its VSI, the verdict in which it ends, and the VSIs that are then created and deleted.
const SAMPLES: [(&str, Guest, Option<Verdict>, [usize; 2]); 11] = [
    ("creating", Guest::Healthy, Some(Verdict::Joined), [0, 0]),
    ("booting", Guest::Stuck, Some(Verdict::Joined), [1, 1]),
    ("held", Guest::Stuck, Some(Verdict::Joined), [1, 1]),
    ("sign-csr", Guest::Stuck, Some(Verdict::AwaitingCertificateApproval), [0, 0]),
    ("sign-node", Guest::Stuck, Some(Verdict::NodeNotLinked), [0, 0]),
    ("sign-console", Guest::NeverJoins, Some(Verdict::IgnitedButNotJoined), [0, 0]),
    ("replacing-old-deleting", Guest::Stuck, Some(Verdict::Joined), [1, 1]),
    ("replacing-old-gone", Guest::Stuck, Some(Verdict::Joined), [1, 0]),
    ("successor-booting", Guest::Stuck, Some(Verdict::ReplacementExhausted), [0, 0]),
    ("joined", Guest::Stuck, Some(Verdict::Joined), [0, 0]),
    ("deleting", Guest::Healthy, None, [0, 1]),
];

/// A world at the moment of a sample. Its host sees no Node and no CSR, so a sign of boot is known only from the Machine.
fn resumed(name: &str, guest: Guest) -> World {
    let (mut world, text) = (World::new(), sample(name));
    let time = |value: &Value| value.as_str().unwrap().parse::<Time>().unwrap();
    // The mock gives its VPC a random id.
    let old_vpc = serde_json::from_str::<Value>(&text).unwrap()["vpcId"].take();
    let text = text.replace(old_vpc.as_str().unwrap(), &world.cloud.resource(Kind::Vpc, "vpc").unwrap().id);
    let mut sample: Value = serde_json::from_str(&text).unwrap();
    world.skip((time(&sample["now"]) - world.now()).to_std().unwrap());
    for vsi in sample["vsis"].as_array().unwrap() {
        let existing = ExistingInstance::new("a").id(vsi["id"].as_str().unwrap()).created_at(time(&vsi["createdAt"]));
        let existing = if vsi["status"] == "deleting" { existing.status("deleting") } else { existing };
        world.cloud.add_instance(existing.guest(guest.clone())).unwrap();
    }
    world.insert(serde_json::from_value(sample["machine"].take()).unwrap());
    world
}

#[test]
fn what_c0fdb6c_stored_opens_whole() {
    for (name, ..) in SAMPLES {
        let stored = serde_json::from_str::<Value>(&sample(name)).unwrap()["machine"].take();
        let machine: Machine = serde_json::from_value(stored.clone()).unwrap();
        let mut record: Value = serde_json::from_str(&machine.metadata.annotations[RECORD]).unwrap();
        record.as_object_mut().unwrap().retain(|field, _| !["version", "machine", "uid"].contains(&field.as_str()));

        assert_eq!((json!(machine), json!(machine.record().unwrap())), (stored, record), "{name}");
    }
    let stored: Value = serde_json::from_str(&sample("evidence")).unwrap();
    assert_eq!(json!(serde_json::from_value::<Evidence>(stored.clone()).unwrap()), stored);
}

#[tokio::test]
async fn the_machines_that_c0fdb6c_stored_are_carried_on() {
    for (name, guest, verdict, created_and_deleted) in SAMPLES {
        let mut world = resumed(name, guest);
        let before = world.vsis("a").len();

        world.settle().await.unwrap();

        let vsis = world.vsis("a");
        let deleted = vsis.iter().filter(|vsi| vsi.gone_at.is_some()).count();
        let ended = world.exists("a").then(|| world.verdict("a").unwrap());
        assert_eq!((ended, [vsis.len() - before, deleted]), (verdict, created_and_deleted), "{name}");
        if ended.is_some() {
            let record = world.machine("a").record().unwrap();
            let was_replaced = created_and_deleted[0] == 1 || name == "successor-booting";
            assert_eq!((record.vsi.unwrap().adopted, record.replacement.is_some()), (false, was_replaced), "{name}");
        }
    }
}

#[tokio::test]
async fn the_deadline_and_the_hold_that_c0fdb6c_stored_end_on_time() {
    for (name, end) in [("booting", "2030-01-01T00:15:00Z"), ("held", "2030-01-01T00:40:00Z")] {
        let mut world = resumed(name, Guest::Stuck);

        world.advance(minutes(30)).await;

        assert_eq!(world.vsis("a")[0].delete_accepted_at, end.parse().ok(), "{name}");
    }
}

#[tokio::test]
async fn the_console_summary_that_c0fdb6c_stored_is_still_shown() {
    let mut world = resumed("held", Guest::Stuck);
    let record = |machine: &Machine| serde_json::from_str::<Value>(&machine.metadata.annotations[RECORD]).unwrap();
    let note = record(&resumed("replacing-old-deleting", Guest::Stuck).machine("a"))["console"].take();
    world.edit("a", |machine| {
        let mut stored = record(machine);
        stored["console"] = note;
        machine.metadata.annotations.insert(RECORD.into(), stored.to_string());
    });

    world.advance(minutes(1)).await;

    world.assert_kept("a", Verdict::ReplacementHeld);
    assert_matches!(&world.finding("a").notes[..], [Note::Console(said)] if said.contains("network is unreachable"));
}
