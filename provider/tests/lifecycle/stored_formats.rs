//! What a release has stored must open whole in every later one. Add to these samples, and never edit one.

use ibmcloud_provider::lifecycle::Evidence;
use ibmcloud_provider::machine::{Machine, Verdict};
use mock_ibmcloud::{ExistingInstance, Guest};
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
