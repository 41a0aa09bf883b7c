//! The pure parts: the plan, the merge, the order of a scale-down, and the wait for a steady file.

use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::Reasons;
use ibmcloud_provider::machine::names::{FINALIZER, annotation, label};
use ibmcloud_provider::machine::{Machine, MachineSet, Phase, Settings};
use serde_json::{Value, from_value, json};
use tokio::time::Instant;

use super::fleet::set_hold;
use super::manifest_sync::debounce::{Debounce, QUIET};
use super::manifest_sync::delete_delay::{Decision, DeleteDelay, Losses};
use super::plan::{Plan, import, replicas};
use super::*;
use crate::manifests::{Kind, Manifests};

pub(super) fn terms(prune: bool) -> Terms {
    Terms { prune, ..Terms::new(Settings::default(), Time::UNIX_EPOCH) }
}

fn plan(manifests: &Manifests, fleet: &Fleet, prune: bool) -> Plan {
    super::plan(manifests, fleet, &terms(prune))
}

fn manifests(sets: &[&MachineSet], machines: &[&Machine]) -> Manifests {
    let mut manifests = Manifests::default();
    manifests.sets = sets.iter().copied().cloned().collect();
    manifests.machines = machines.iter().copied().cloned().collect();
    manifests
}

fn set(replicas: Option<u32>) -> MachineSet {
    let template = json!({
        "metadata": { "labels": { label::CLUSTER: "demo" } },
        "spec": { "providerSpec": { "value": {} } },
    });
    let spec = json!({ "replicas": replicas, "template": template });
    from_value(json!({ "metadata": { "namespace": "ns", "name": "pool" }, "spec": spec })).unwrap()
}

fn member(name: &str, minute: i64, status: Value) -> Machine {
    let mut machine = import::new_member(&set(None), name);
    machine.metadata.creation_timestamp = Time::from_timestamp(minute * 60, 0);
    machine.status = from_value(status).unwrap();
    machine
}

fn verdict(reason: &str) -> Value {
    let status = if reason == "Joined" { "True" } else { "False" };
    json!({
        "phase": if reason == "Joined" { "Running" } else { "Provisioned" },
        "conditions": [{ "type": "NodeJoined", "status": status, "reason": reason }],
        "providerStatus": { "instanceId": "id", "instanceState": "running" },
    })
}

fn fleet(set: Option<MachineSet>, machines: impl IntoIterator<Item = Machine>) -> Fleet {
    Fleet {
        sets: set.into_iter().map(|set| (set.metadata.key(), set.into())).collect(),
        machines: machines.into_iter().map(|machine| (machine.key(), machine.into())).collect(),
        ..Fleet::default()
    }
}

fn summary(plan: &Plan) -> Vec<String> {
    plan.changes.iter().map(|change| format!("{} {}", change.action.verb(), change.subject.key.name)).collect()
}

#[test]
fn a_scale_down_takes_the_marked_then_the_failed_and_stuck_then_the_unjoined_then_the_newest() {
    let mut marked = member("marked", 1, verdict("Joined"));
    marked.metadata.annotations.insert("machine.openshift.io/delete-machine".into(), String::new());
    let machines = [
        marked,
        member("stuck", 2, verdict("ReplacementExhausted")),
        member("failed", 3, json!({ "phase": "Failed" })),
        member("booting", 4, verdict("Booting")),
        member("old", 5, verdict("Joined")),
        member("young", 6, verdict("Joined")),
    ];

    let plan = plan(&manifests(&[&set(Some(1))], &[]), &fleet(Some(set(Some(1))), machines), false);

    assert_eq!(summary(&plan), ["marked", "failed", "stuck", "booting", "young"].map(|name| format!("delete {name}")));
}

#[test]
fn a_scale_down_follows_the_delete_policy_a_members_manifest_and_a_vsi_that_has_stopped() {
    let mut stopped = member("stopped", 2, verdict("Joined"));
    stopped.status.provider_status.instance_state = Some("stopped".into());
    let [old, chosen, young] =
        [("old", 1), ("chosen", 3), ("young", 4)].map(|(name, at)| member(name, at, verdict("Joined")));
    let (mut pool, mut written) = (set(Some(1)), chosen.clone());
    pool.spec.other.insert("deletePolicy".into(), "Oldest".into());
    written.metadata.annotations.insert("machine.openshift.io/delete-machine".into(), String::new());

    let plan =
        plan(&manifests(&[&pool], &[&written]), &fleet(Some(pool.clone()), [old, stopped, chosen, young]), false);

    assert_eq!(summary(&plan), ["delete chosen", "delete stopped", "delete old"]);
}

#[test]
fn outdated_machines_go_before_current_ones_that_have_joined_unless_a_policy_is_set() {
    let mut outdated = member("outdated", 2, verdict("Joined"));
    outdated.spec.provider_spec.value = json!({ "image": "earlier" });
    let [old, young] = [("old", 1), ("young", 3)].map(|(name, at)| member(name, at, verdict("Joined")));
    let machines = [old, outdated, young, member("booting", 4, verdict("Booting"))];
    for (policy, goes) in [(None, "outdated"), (Some("Newest"), "young"), (Some("Oldest"), "old")] {
        let mut pool = set(Some(2));
        pool.spec.other.extend(policy.map(|policy| ("deletePolicy".into(), policy.into())));

        let plan = plan(&manifests(&[&pool], &[]), &fleet(Some(pool.clone()), machines.clone()), false);

        assert_eq!(summary(&plan), ["booting", goes].map(|name| format!("delete {name}")));
    }
}

#[test]
fn a_scale_down_takes_a_held_machine_last_among_its_equals() {
    let [old, mut young] = [("old", 1), ("young", 2)].map(|(name, at)| member(name, at, verdict("Joined")));
    set_hold(&mut young.metadata, Time::from_timestamp(3600, 0));
    let planned = |replicas| {
        let pool = set(Some(replicas));
        summary(&plan(&manifests(&[&pool], &[]), &fleet(Some(pool.clone()), [old.clone(), young.clone()]), false))
    };

    assert_eq!(planned(1), ["delete old"]);
    assert_eq!(planned(0), ["delete old", "delete young"]);
}

#[test]
fn prune_waits_until_all_that_the_manifests_ask_for_exists_and_has_joined() {
    let single = |name: &str| {
        let mut machine = member(name, 0, verdict("Joined"));
        machine.metadata.owner_references.clear();
        machine
    };
    let (pool, bastion) = (set(Some(1)), single("bastion"));
    let whole = fleet(Some(pool.clone()), [member("a", 0, verdict("Joined")), bastion.clone(), single("unlisted")]);
    let prunes = |fleet: &Fleet| {
        summary(&plan(&manifests(&[&pool], &[&bastion]), fleet, true)).contains(&"delete unlisted".into())
    };
    assert!(prunes(&whole));

    let mishaps: [fn(&mut Machine); 4] = [
        |machine| machine.status = from_value(verdict("Booting")).unwrap(),
        |machine| machine.status.phase = Some(Phase::Failed),
        |machine| machine.status.provider_status.instance_state = Some("deleting".into()),
        |machine| machine.metadata.deletion_timestamp = Some(Time::UNIX_EPOCH),
    ];
    for (name, subject) in [("a", Subject::set(pool.metadata.key())), ("bastion", Subject::machine(bastion.key()))] {
        let key = single(name).key();
        for (number, mishap) in mishaps.iter().enumerate() {
            let mut fleet = whole.clone();
            mishap(Arc::make_mut(fleet.machines.get_mut(&key).unwrap()));
            assert!(!prunes(&fleet), "{name}, mishap {number}");
        }
        let mut deleted = whole.clone();
        deleted.machines.remove(&key);
        deleted.sets.remove(&subject.key);
        deleted.deleted.insert(subject);
        assert!(!prunes(&deleted), "{name}");
    }
}

#[test]
fn a_set_that_has_lost_its_replicas_line_keeps_its_size() {
    let fleet = fleet(Some(set(Some(2))), ["a", "b"].map(|name| member(name, 0, verdict("Joined"))));

    assert_eq!(summary(&plan(&manifests(&[&set(None)], &[]), &fleet, true)), [""; 0]);
}

#[test]
fn prune_deletes_nothing_for_manifests_that_hold_nothing() {
    let fleet = fleet(Some(set(Some(1))), [member("a", 0, verdict("Joined"))]);

    assert_eq!(summary(&plan(&Manifests::default(), &fleet, true)), [""; 0]);
}

#[test]
fn a_deleted_set_may_come_back_once_it_has_left_the_manifests() {
    let mut fleet = Fleet::default();
    fleet.deleted.insert(Subject::set(set(None).metadata.key()));

    assert_eq!(summary(&plan(&manifests(&[&set(Some(2))], &[]), &fleet, false)), [""; 0]);
    assert_eq!(summary(&plan(&Manifests::default(), &fleet, false)), ["forget pool"]);
}

/// A Machine as a pass leaves it, or as a cluster exports it. `whose` marks the values that the pass owns.
fn lived(whose: &str) -> Machine {
    from_value(json!({
        "metadata": {
            "namespace": "ns", "name": "a", "uid": whose, "resourceVersion": whose, "finalizers": [FINALIZER],
            "labels": { "team": whose, label::ZONE: whose },
            "annotations": { annotation::RECORD: whose, annotation::INSTANCE_STATE: whose },
        },
        "spec": { "providerID": whose },
        "status": { "phase": "Running", "providerStatus": { "instanceId": whose } },
    }))
    .unwrap()
}

#[test]
fn a_manifest_brings_nothing_of_its_life_elsewhere() {
    let expected = json!({
        "apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine",
        "metadata": { "namespace": "ns", "name": "a", "labels": { "team": "theirs", label::ZONE: "theirs" } },
    });

    assert_eq!(import::new_machine(&lived("theirs")), from_value(expected).unwrap());
}

#[test]
fn an_edit_changes_nothing_that_the_pass_owns() {
    let mut expected = lived("ours");
    expected.metadata.labels.insert("team".into(), "theirs".into());

    assert_eq!(import::merged_machine(&lived("theirs"), &lived("ours"), None).as_ref(), Some(&expected));
    assert_eq!(import::merged_machine(&lived("theirs"), &expected, None), None);
}

#[test]
fn a_manifest_can_lengthen_a_hold_and_not_shorten_it() {
    let at = |hour: i64| Time::from_timestamp(hour * 3600, 0);
    for (written_hold, in_force) in [(None, at(5)), (at(4), at(5)), (at(6), at(6))] {
        let mut written = lived("theirs");
        set_hold(&mut written.metadata, written_hold);

        let merged = import::merged_machine(&written, &lived("ours"), at(5)).unwrap();

        assert_eq!(merged.metadata.annotations[annotation::HOLD_UNTIL].parse().ok(), in_force);
    }
}

#[test]
fn an_edit_does_not_revive_a_failed_machine_that_has_had_a_vsi() {
    let mut stored = lived("ours");
    stored.status.phase = Some(Phase::Failed);

    let plan = plan(&manifests(&[], &[&lived("theirs")]), &fleet(None, [stored]), false);

    let Action::UpdateMachine(edited) = &plan.changes[0].action else { panic!("{plan:?}") };
    assert_eq!(edited.status.phase, Some(Phase::Failed));
}

#[test]
fn a_name_is_found_in_every_namespace() {
    let keys = [("a", "x"), ("a", "y"), ("a-b", "y"), ("b", "z"), ("c", "y")];
    let fleet = fleet(None, keys.map(|(namespace, name)| Machine::new(namespace, name, "test", Value::Null)));

    let found: Vec<_> = fleet.named(Kind::Machine, "y").into_iter().map(|key| key.namespace).collect();

    assert_eq!(found, ["a", "a-b", "c"]);
}

#[test]
fn a_generated_name_tells_its_set() {
    assert_eq!(replicas::generated_for(&replicas::generate_name("pool-a")), Some("pool-a"));
    assert_eq!(["pool-admin", "pool-x7k2", "x7k2p"].map(replicas::generated_for), [None; 3]);
}

#[test]
fn a_file_that_is_caught_half_written_never_counts() {
    let (start, moment) = (Instant::now(), QUIET - Duration::from_millis(1));
    let mut file = Debounce::new("replicas: 10");

    assert!(!file.has_settled_on("replicas: 1", start));
    assert!(!file.has_settled_on("replicas: 1", start + moment));
    assert!(!file.has_settled_on("replicas: 12", start + QUIET));
    assert!(!file.has_settled_on("replicas: 12", start + QUIET + moment));
    assert!(file.has_settled_on("replicas: 12", start + QUIET * 2));
    assert!(!file.has_settled_on("replicas: 12", start + QUIET * 3), "an edit counts once");
}

fn losses(joined: &[&str], others: &[&str]) -> Losses {
    let keys = |names: &[&str]| names.iter().map(|name| member(name, 0, json!({})).key()).collect();
    Losses { joined: keys(joined), others: keys(others), ..Losses::default() }
}

#[test]
fn an_edit_loses_what_the_manifests_in_force_do_not_delete_or_not_yet() {
    let [old, new, other] = ["pool", "new", "other"].map(|name| {
        let mut set = set(Some(u32::from(name != "other")));
        set.metadata.name = name.into();
        set
    });
    let mut fleet = fleet(Some(old.clone()), [member("a", 0, verdict("Joined"))]);
    fleet.sets.insert(other.metadata.key(), other.clone().into());
    let lost = |in_force: &[&MachineSet], edit: &[&MachineSet]| {
        let [in_force, edit] = [in_force, edit].map(|sets| plan(&manifests(sets, &[]), &fleet, true));
        Losses::of(&edit, &in_force, &fleet, &Settings::default())
    };

    assert_eq!(lost(&[&old, &other], &[&other]), losses(&["a"], &[]), "a file is missing");
    assert_eq!(lost(&[&old], &[&new]), losses(&["a"], &[]), "the set is renamed");
    assert_eq!(lost(&[&new], &[&new, &other]), losses(&[], &[]), "that has had its wait");
    assert_eq!(lost(&[&new, &other], &[&other]), losses(&["a"], &[]), "what held up the pruning is missing");
}

#[test]
fn an_edit_waits_if_it_takes_away_what_keeps_a_vsi_and_not_if_it_adds_that() {
    let with = |setting: &[(&str, &str)]| {
        let mut set = set(Some(1));
        let annotations =
            setting.iter().map(|(name, value)| (format!("{}{name}", annotation::PREFIX), (*value).into()));
        set.metadata.annotations.extend(annotations);
        set
    };
    let waits = |before: &MachineSet, after: &MachineSet, reason| {
        let fleet = fleet(Some(before.clone()), [member("a", 0, verdict(reason))]);
        let edit = plan(&manifests(&[after], &[]), &fleet, false);
        !Losses::of(&edit, &Plan::default(), &fleet, &Settings::default()).needing_delay().is_empty()
    };

    for (setting, reason) in [
        (("replacement", "disabled"), "ReplacementDisabled"),
        (("hold-until", "2999-01-01T00:00:00Z"), "ReplacementHeld"),
        (("boot-deadline", "1h"), "Booting"),
    ] {
        let (guarded, bare) = (with(&[setting]), with(&[]));
        let found = [waits(&guarded, &bare, reason), waits(&bare, &guarded, reason), waits(&guarded, &bare, "Joined")];
        assert_eq!(found, [true, false, false], "{setting:?}");
    }
}

#[test]
fn the_delete_delay_starts_again_only_for_a_machine_that_was_not_announced() {
    let (start, minute) = (Instant::now(), Duration::from_secs(60));
    let mut delay = DeleteDelay::new(minute);

    assert_eq!(delay.decide(&losses(&[], &["booting"]), start), Decision::Apply);
    assert_eq!(delay.decide(&losses(&["a"], &["b"]), start), Decision::Announce);
    assert_eq!(delay.decide(&losses(&["a", "b"], &[]), start + minute / 2), Decision::Wait(minute / 2));
    assert_eq!(delay.decide(&losses(&["a", "c"], &[]), start + minute), Decision::Announce);
    assert_eq!(delay.decide(&losses(&["c"], &[]), start + minute * 2), Decision::Apply);
    assert!(delay.end());
    assert_eq!(delay.decide(&losses(&["c"], &[]), start + minute * 2), Decision::Announce);
    assert_eq!(DeleteDelay::new(Duration::ZERO).decide(&losses(&["a"], &[]), start), Decision::Apply);
}

#[test]
fn a_run_that_names_no_boot_check_takes_the_remembered_one_with_its_flags() {
    let flags = |pairs: &[(&str, &str)]| pairs.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
    let earlier =
        BootWatch { check: BootCheck::Tcp(22), flags: flags(&[("boot-deadline", "1h"), ("trial-slots", "1")]) };
    let fleet = Fleet { boot_watch: Some(earlier.stored()), ..Fleet::default() };
    let choose = |named| BootWatch::choose(named, flags(&[("trial-slots", "2")]), &fleet).unwrap().to_string();

    assert_eq!(choose(None), "--boot-check tcp:22 --boot-deadline 1h --trial-slots 2");
    assert_eq!(choose(Some(BootCheck::Tcp(23))), "--boot-check tcp:23 --boot-deadline 1h --trial-slots 2");
    assert_eq!(choose(Some(BootCheck::None)), "--boot-check none --trial-slots 2");
}

#[test]
fn a_boot_check_is_shown_without_what_may_be_secret() {
    let check: BootCheck = "http://user:password@{ip}:8080/ready?token=t".parse().unwrap();

    assert_eq!(check.to_string(), "http://{ip}:8080/ready");
}

#[test]
fn a_machine_stays_given_up_when_its_record_is_damaged() {
    for status in [json!({ "phase": "Failed" }), verdict("ReplacementExhausted")] {
        let mut machine = member("a", 0, status);
        machine.metadata.annotations.insert(annotation::RECORD.into(), "{x".into());
        assert!(progress::is_given_up(&machine, &Reasons::new(), Time::UNIX_EPOCH));
    }
}

/// A Machine that has joined, and has had this condition since time 0.
fn troubled(name: &str, kind: &str, reason: &str, severity: &str) -> Machine {
    let mut machine = member(name, 0, verdict("Joined"));
    let unmet = json!({ "type": kind, "status": "False", "reason": reason, "severity": severity, "lastTransitionTime": Time::UNIX_EPOCH });
    machine.status.conditions.push(from_value(unmet).unwrap());
    machine
}

#[test]
fn a_change_to_a_pool_is_waited_for_and_a_failure_that_may_pass_for_a_minute() {
    let is_given_up = |machine: &Machine, seconds| {
        progress::is_given_up(machine, &Reasons::new(), Time::from_timestamp(seconds, 0).unwrap())
    };
    let updating = troubled("a", "PoolMembersApplied", "Updating", "Info");
    let failing = troubled("a", "PoolMembersApplied", "UpdateFailed", "Warning");
    assert_eq!(
        [is_given_up(&updating, 999), is_given_up(&failing, 59), is_given_up(&failing, 60)],
        [false, false, true]
    );
    assert!(is_given_up(&troubled("a", "NodeExists", "NodeMissing", "Warning"), 0));
}

#[test]
fn a_scale_down_takes_what_has_no_room_or_no_node_before_what_is_booting() {
    let machines = [
        troubled("nodeless", "NodeExists", "NodeMissing", "Warning"),
        member("roomless", 1, verdict("WaitingForCapacity")),
        member("booting", 2, verdict("Booting")),
    ];
    let plan = plan(&manifests(&[&set(Some(1))], &[]), &fleet(Some(set(Some(1))), machines), false);
    assert_eq!(summary(&plan), ["delete roomless", "delete nodeless"]);
}

fn preempted(name: &str) -> Machine {
    let mut machine = troubled(name, "InstanceRunning", "Preempted", "Warning");
    machine.status.phase = Some(Phase::Failed);
    machine
}

#[test]
fn a_preempted_machine_is_no_replica_and_its_deletion_waits_for_nothing() {
    let stored = fleet(Some(set(Some(2))), [preempted("taken"), member("kept", 1, verdict("Joined"))]);
    let planned = |replicas| plan(&manifests(&[&set(Some(replicas))], &[]), &stored, false);
    assert_eq!(summary(&planned(2)), ["delete taken", "scale pool"]);
    assert_eq!(summary(&planned(1)), ["delete taken", "update pool"]);

    assert_eq!(Losses::beyond(&Default::default(), &planned(2), &stored), Losses::default());
    assert_eq!(permitted(planned(2).changes, &Default::default()).len(), 1);
}

#[test]
fn a_set_that_has_left_the_manifests_keeps_its_preempted_machine_until_it_is_pruned() {
    let mut other = set(Some(0));
    other.metadata.name = "other".into();
    let mut stored = fleet(Some(set(Some(1))), [preempted("taken")]);
    stored.sets.insert(other.metadata.key(), other.clone().into());
    assert_eq!(summary(&plan(&manifests(&[&other], &[]), &stored, false)), [""; 0]);
    assert_eq!(summary(&plan(&manifests(&[&other], &[]), &stored, true)), ["delete taken", "delete pool"]);
}

#[test]
fn a_sets_machines_follow_its_pools_and_fallbacks_alone_and_leaving_a_pool_waits() {
    let item = json!({ "loadBalancer": "lb", "pool": "web", "port": 80 });
    let mut edited = set(Some(1));
    edited.spec.template.spec.provider_spec.value =
        json!({ "image": "new", "FallbackProfiles": ["small"], "loadBalancerPoolMembers": [item] });
    let planned = |set: &MachineSet, machine: &Machine| {
        let stored = fleet(Some(set.clone()), [machine.clone()]);
        let edit = plan(&manifests(&[set], &[]), &stored, false);
        (Losses::of(&edit, &Plan::default(), &stored, &Settings::default()).needing_delay().len(), edit.changes)
    };
    let mut machine = member("a", 0, verdict("Joined"));
    machine.spec.provider_id = Some("ibm://account///demo/id".into());

    let (delayed, changes) = planned(&edited, &machine);
    let [plan::Change { action: plan::Action::UpdateMachine(updated), .. }] = &changes[..] else {
        panic!("{changes:?}")
    };
    let expected = json!({ "FallbackProfiles": ["small"], "loadBalancerPoolMembers": [item] });
    assert_eq!((delayed, &updated.spec.provider_spec.value), (0, &expected));
    assert!(planned(&edited, updated).1.is_empty());

    machine = (**updated).clone();
    let added = json!({
        "loadBalancer": "lb", "pool": "web", "port": 80, "loadBalancerId": "l", "poolId": "p", "region": "r", "vpcId": "v",
        "vsi": "id", "target": "10.0.0.1", "id": "m",
    });
    machine.status.provider_status.pool_members.push(from_value(added).unwrap());
    assert_eq!(planned(&set(Some(1)), &machine).0, 1);
}
