//! The state's semantics and its bounds.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use ibmcloud_provider::SystemClock;
use ibmcloud_provider::lifecycle::{Evidence, HostError};
use ibmcloud_provider::machine::{Machine, Phase};
use serde_json::Value;
use tempfile::TempDir;

use super::history::EVENTS_PER_MACHINE;
use super::*;

/// A state with one Machine, which has a finalizer.
fn state() -> (TempDir, State, Machine) {
    let dir = TempDir::new().unwrap();
    let mut state = State::claim(dir.path()).unwrap();
    let mut machine = Machine::new("ns", "a", "test", Value::Null);
    machine.metadata.finalizers.push("ours".into());
    let machine = state.edit(Utc::now(), |edit| edit.put_machine(machine)).unwrap();
    (dir, state, machine)
}

fn in_phase(machine: &Machine, phase: Phase) -> Machine {
    let mut machine = machine.clone();
    machine.status.phase = Some(phase);
    machine
}

#[tokio::test]
async fn of_two_writes_from_one_reading_only_the_first_is_stored() {
    let (dir, state, machine) = state();
    let (store, _news) = Store::start(state, Arc::new(SystemClock)).unwrap();

    let (first, second) = tokio::join!(
        biased;
        store.swap(&machine, in_phase(&machine, Phase::Running)),
        store.swap(&machine, in_phase(&machine, Phase::Failed)),
    );

    assert_eq!(second, Err(HostError::Conflict));
    assert_eq!(*State::read_only(dir.path()).unwrap().fleet().unwrap().machines[&machine.key()], first.unwrap());
}

#[tokio::test]
async fn another_processes_delete_wakes_the_pass_and_its_own_write_does_not() {
    let (dir, state, machine) = state();
    let (store, mut events) = Store::start(state, Arc::new(SystemClock)).unwrap();
    let stale = store.swap(&machine, in_phase(&machine, Phase::Running)).await.unwrap();
    assert!(matches!(events.recv().await, Some(StoreEvent::Machine { by_pass: true, .. })));

    State::open(dir.path()).unwrap().edit(Utc::now(), |edit| edit.delete_machine(stale.clone(), "test")).unwrap();

    let Some(StoreEvent::Machine { by_pass: false, after: Some(deleting), .. }) = events.recv().await else { panic!() };
    assert_eq!(store.swap(&stale, in_phase(&stale, Phase::Failed)).await, Err(HostError::Conflict));
    let mut released = (*deleting).clone();
    released.metadata.finalizers.clear();
    store.swap(&deleting, released).await.unwrap();
    assert!(store.fleet().machines.is_empty());
}

#[test]
fn a_full_disk_is_named_and_the_whole_edit_is_undone() {
    let (_dir, mut state, machine) = state();
    state.connection.pragma_update(None, "max_page_count", 1).unwrap();
    let large = Machine::new("ns", "large", "test", "x".repeat(100_000).into());

    let result = state.edit(Utc::now(), |edit| {
        edit.delete_machine(machine.clone(), "test")?;
        edit.put_machine(large)
    });

    assert_eq!(result.unwrap_err().fault, Fault::Full);
    assert_eq!(state.fleet().unwrap().machines.into_values().collect::<Vec<_>>(), [machine.into()]);
}

#[test]
fn evidence_is_capped_and_lasts_seven_days() {
    let (_dir, mut state, machine) = state();
    let (key, now) = (machine.key(), Utc::now());
    let keep = |edit: &Edit, number: usize| {
        let mut evidence = Evidence::default();
        (evidence.namespace, evidence.machine) = (key.namespace.clone(), key.name.clone());
        (evidence.instance_id, evidence.taken_at) = (number.to_string(), now);
        edit.keep_evidence(&evidence)
    };
    state.edit(now, |edit| (0..=Evidence::CAP).try_for_each(|number| keep(edit, number))).unwrap();

    for (days, left) in [(6, Evidence::CAP), (7, 0)] {
        state.edit(now + TimeDelta::days(days), |edit| edit.expire_history()).unwrap();
        let kept = state.evidence(&key, now).unwrap();
        assert_eq!(kept.len(), left);
        assert!(kept.iter().all(|evidence| evidence.instance_id != "0"), "the oldest goes first");
    }
}

#[test]
fn a_machine_keeps_its_last_events_and_one_that_is_gone_keeps_them_for_a_week() {
    let (_dir, mut state, machine) = state();
    let (live, gone, now) = (machine.key(), Machine::new("ns", "gone", "test", Value::Null).key(), Utc::now());
    state.edit(now, |edit| edit.note(&gone, "Test", "")).unwrap();
    state
        .edit(now, |edit| (0..=EVENTS_PER_MACHINE).try_for_each(|n| edit.note(&live, "Test", &n.to_string())))
        .unwrap();

    for (days, namespaces) in [(6, &["ns"][..]), (8, &[])] {
        state.edit(now + TimeDelta::days(days), |edit| edit.expire_history()).unwrap();
        assert_eq!(state.namespaces_of("gone").unwrap(), namespaces);
    }
    let events = state.events(&live).unwrap();
    assert_eq!((events.len(), &*events[0].message), (EVENTS_PER_MACHINE as usize, "1"));
}
