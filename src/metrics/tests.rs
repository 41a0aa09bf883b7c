use ibmcloud_provider::SystemClock;
use serde_json::{Value, json};

use super::*;

const DEADLINE: Option<Duration> = Some(Duration::from_secs(900));

/// A Machine whose VSI was created at Unix time 60.
fn machine(phase: &str, verdict: Option<Verdict>, mut record: Value) -> Machine {
    record["version"] = json!(1);
    record["machine"] = json!("ns/a");
    record["vsi"] = json!({"id": "i", "region": "r", "vpcId": "v", "createdAt": "1970-01-01T00:01:00Z"});
    let conditions = verdict.map(|verdict| {
        let status = if verdict == Verdict::Joined { "True" } else { "False" };
        [json!({"type": "NodeJoined", "status": status, "reason": verdict.to_string()})]
    });
    serde_json::from_value(json!({
        "metadata": {
            "namespace": "ns", "name": "a", "creationTimestamp": "1970-01-01T00:00:00Z",
            "annotations": {"ibmcloud-provider/record": record.to_string()},
        },
        "status": {"phase": phase, "conditions": conditions},
    }))
    .unwrap()
}

#[track_caller]
fn assert_has(metrics: &Metrics, expected: &str) {
    let text = metrics.render();
    assert!(text.lines().any(|line| line == expected), "no {expected} in\n{text}");
}

#[test]
fn failures_are_counted_under_the_go_names_until_the_machine_is_gone() {
    let (metrics, machine) = (Metrics::new(Arc::new(SystemClock)), machine("Provisioning", None, json!({})));
    metrics.show(&machine, DEADLINE);
    for reason in ["FailedCreate", "Create", "FailedCreate"] {
        metrics.count_event(&machine, reason);
    }
    assert_has(&metrics, "# TYPE mapi_instance_create_failed counter");
    assert_has(&metrics, r#"mapi_instance_create_failed{name="a",namespace="ns",reason="FailedCreate"} 2"#);

    metrics.forget(&machine.key());
    metrics.count_event(&machine, "FailedDelete");
    assert!(!metrics.render().contains(r#"name="a""#));
}

#[test]
fn only_a_machine_that_still_awaits_its_node_has_a_deadline() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    let waiting = machine("Provisioned", Some(Verdict::NodeNotLinked), json!({}));
    metrics.show(&waiting, DEADLINE);
    metrics.show(&waiting, None);
    let series = r#"ibmcloud_provider_boot_deadline_timestamp_seconds{name="a",namespace="ns",reason="NodeNotLinked"}"#;
    assert_has(&metrics, &format!("{series} 960"));
    assert_has(&metrics, r#"ibmcloud_provider_machines{reason="NodeNotLinked"} 1"#);

    let (mut deleting, mut paused) = (waiting.clone(), waiting);
    deleting.metadata.deletion_timestamp = Some(Time::UNIX_EPOCH);
    deleting.metadata.finalizers.push("held".into());
    paused.status.conditions.push(serde_json::from_value(json!({"type": "Paused", "status": "True"})).unwrap());
    for settled in [deleting, paused, machine("Running", Some(Verdict::Joined), json!({}))] {
        metrics.show(&settled, DEADLINE);
        assert!(!metrics.render().contains(r#"name="a""#), "{settled:?}");
    }
}

#[test]
fn a_diagnosis_is_counted_by_its_cause_until_the_machine_joins() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    let show = |verdict| {
        let mut machine = machine("Provisioned", Some(verdict), json!({}));
        machine.status.provider_status.diagnosis =
            serde_json::from_value(json!({"stage": "fetch", "cause": "dns"})).unwrap();
        metrics.show(&machine, DEADLINE);
    };
    show(Verdict::Booting);
    assert_has(&metrics, r#"ibmcloud_provider_boot_diagnosis{name="a",namespace="ns",stage="fetch",cause="dns"} 1"#);
    assert_has(&metrics, r#"ibmcloud_provider_boot_causes{cause="dns"} 1"#);
    assert_has(&metrics, r#"ibmcloud_provider_boot_causes{cause="timeout"} 0"#);

    show(Verdict::Joined);
    assert_has(&metrics, r#"ibmcloud_provider_boot_causes{cause="dns"} 0"#);
    assert!(!metrics.render().contains(r#"name="a""#));
}

#[test]
fn an_overdue_deletion_names_its_machine() {
    let (metrics, mut machine) = (Metrics::new(Arc::new(SystemClock)), machine("Deleting", None, json!({})));
    let overdue = json!({"type": "InstanceDeleted", "status": "False", "reason": "DeletionOverdue"});
    machine.status.conditions.push(serde_json::from_value(overdue).unwrap());
    metrics.show(&machine, DEADLINE);
    assert_has(&metrics, r#"ibmcloud_provider_deletion_overdue{name="a",namespace="ns"} 1"#);
}

#[test]
fn a_replacement_and_its_join_are_each_counted_once() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    let replacement = json!({"oldVsi": "old", "at": "1970-01-01T00:00:30Z"});
    let joined = json!({"replacement": replacement, "joinedAt": "1970-01-01T00:05:00Z"});
    let life = [
        machine("Provisioned", Some(Verdict::Booting), json!({})),
        machine("Provisioned", Some(Verdict::Replacing), json!({"replacement": replacement})),
        machine("Provisioned", Some(Verdict::Booting), joined.clone()),
        machine("Running", Some(Verdict::Joined), joined.clone()),
        machine("Running", Some(Verdict::Joined), joined),
    ];
    life.windows(2).for_each(|write| metrics.count_change(&write[0], &write[1]));
    assert_has(&metrics, r#"ibmcloud_provider_replacements_total{stage="started"} 1"#);
    assert_has(&metrics, r#"ibmcloud_provider_replacements_total{stage="joined"} 1"#);
    assert_has(&metrics, r#"ibmcloud_provider_replacements_total{stage="exhausted"} 0"#);
    assert_has(&metrics, "ibmcloud_provider_time_to_join_seconds_sum 240.0");
    assert_has(&metrics, r#"mapi_machine_phase_transition_seconds_count{phase="Running"} 1"#);
}

#[test]
fn taking_over_a_running_machine_is_no_join() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    metrics.count_change(&machine("Running", None, json!({})), &machine("Running", Some(Verdict::Joined), json!({})));
    assert_has(&metrics, "ibmcloud_provider_time_to_join_seconds_count 0");
}

fn with_condition(mut machine: Machine, kind: &str, reason: &str, severity: &str) -> Machine {
    let unmet = json!({"type": kind, "status": "False", "reason": reason, "severity": severity});
    machine.status.conditions.push(serde_json::from_value(unmet).unwrap());
    machine
}

#[test]
fn a_shortage_has_no_deadline_and_the_boot_after_it_counts_from_the_start() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    for verdict in [Verdict::WaitingForCapacity, Verdict::ApprovalWindowClosed] {
        let waiting = machine("Provisioning", Some(verdict), json!({}));
        let mut waiting = with_condition(waiting, "InstanceRunning", "BeingRestarted", "Warning");
        waiting.status.provider_status.restart = serde_json::from_value(json!({"shortage": true})).unwrap();
        metrics.show(&waiting, DEADLINE);
        assert_has(&metrics, r#"ibmcloud_provider_waiting_for_capacity{name="a",namespace="ns"} 1"#);
        assert!(!metrics.render().contains("boot_deadline_timestamp_seconds{"));
    }

    let record = json!({"startedAt": "1970-01-01T01:00:00Z"});
    let booting = machine("Provisioned", Some(Verdict::Booting), record.clone());
    metrics.show(&booting, DEADLINE);
    let series = r#"ibmcloud_provider_boot_deadline_timestamp_seconds{name="a",namespace="ns",reason="Booting"}"#;
    assert_has(&metrics, &format!("{series} 4500"));
    assert!(!metrics.render().contains("waiting_for_capacity{"));

    let record = json!({"startedAt": record["startedAt"], "joinedAt": "1970-01-01T01:02:00Z"});
    metrics.count_change(&booting, &machine("Running", Some(Verdict::Joined), record));
    assert_has(&metrics, "ibmcloud_provider_time_to_join_seconds_sum 120.0");
}

#[test]
fn a_deleted_machine_is_not_unhealthy_and_its_pools_can_still_fail() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    let joined = machine("Running", Some(Verdict::Joined), json!({}));
    let stopped = with_condition(joined, "InstanceRunning", "InstanceStopped", "Warning");
    metrics.show(&with_condition(stopped.clone(), "PoolMembersApplied", "Updating", "Info"), DEADLINE);
    assert_has(&metrics, r#"ibmcloud_provider_unhealthy{name="a",namespace="ns",cause="InstanceStopped"} 1"#);
    assert_has(&metrics, r#"ibmcloud_provider_unhealthy_machines{cause="InstanceStopped"} 1"#);
    assert!(!metrics.render().contains("pool_members_failing{"));

    let mut deleted = with_condition(stopped, "PoolMembersApplied", "UpdateFailed", "Warning");
    deleted.metadata.deletion_timestamp = Some(Time::UNIX_EPOCH);
    deleted.metadata.finalizers.push("held".into());
    metrics.show(&deleted, DEADLINE);
    assert_has(&metrics, r#"ibmcloud_provider_unhealthy_machines{cause="InstanceStopped"} 0"#);
    assert_has(&metrics, r#"ibmcloud_provider_pool_members_failing{name="a",namespace="ns"} 1"#);
}

#[test]
fn a_watcher_counts_what_happens_after_its_first_look_once_and_nothing_that_is_only_previewed() {
    let metrics = Metrics::new(Arc::new(SystemClock));
    let look = |stored: &Machine, verdict| {
        let previewed = machine("Provisioned", verdict, json!({"joinedAt": "1970-01-01T00:05:00Z"}));
        metrics.show(&previewed, DEADLINE);
        metrics.count_progress(stored, &previewed);
    };
    let mut stored = machine("Provisioned", None, json!({}));
    [Verdict::Booting, Verdict::Replacing].into_iter().for_each(|verdict| look(&stored, Some(verdict)));
    assert_has(&metrics, r#"ibmcloud_provider_replacements_total{stage="started"} 0"#);

    let replaced = json!([{"type": "MachineReplacement", "reason": "MachineReplacementCompleted"}]);
    stored.status = serde_json::from_value(json!({"providerStatus": {"conditions": replaced}})).unwrap();
    for verdict in [Verdict::ReplacementExhausted, Verdict::Joined] {
        [Some(verdict), None, Some(verdict)].into_iter().for_each(|verdict| look(&stored, verdict));
    }
    metrics.forget(&stored.key());
    look(&stored, Some(Verdict::Joined));

    for stage in ["started", "exhausted", "joined"] {
        assert_has(&metrics, &format!(r#"ibmcloud_provider_replacements_total{{stage="{stage}"}} 1"#));
    }
    assert_has(&metrics, "ibmcloud_provider_time_to_join_seconds_sum 240.0");
    assert_has(&metrics, "ibmcloud_provider_shortest_boot_deadline_seconds 900");
}
