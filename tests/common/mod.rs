//! What the tests of both binaries share.

mod front;
mod markers;
mod shift;

pub use front::*;
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::machine::names::{annotation, condition};
pub use markers::*;
use mock_ibmcloud::{MockCloud, Route};
use serde_json::Value;
pub use shift::Shift;

/// Whether all that keeps a deleted Machine is a create without an answer, whose VSI is absent so far.
pub fn awaits_unanswered_create(machine: &Machine) -> bool {
    let Some(waiting) = machine.status.unmet(condition::INSTANCE_DELETED) else { return false };
    let record: Value = serde_json::from_str(&machine.metadata.annotations[annotation::RECORD]).unwrap();
    (&*waiting.reason, &*waiting.severity) == ("Deleting", "Info")
        && record["creating"]["unanswered"].as_u64() > Some(0)
        && record["creating"]["absentSince"].is_string()
        && record["vsi"].is_null()
}

/// The end of a Machine that was replaced once and then deleted: two VSIs, one after the other, and no call twice.
#[track_caller]
pub fn assert_two_vsis_came_and_went(cloud: &MockCloud) {
    let [old, new] = &cloud.history()[..] else { panic!("{:#?}", cloud.history()) };
    assert!(old.gone_at.is_some_and(|gone| gone <= new.appeared_at) && new.gone_at.is_some(), "{old:#?} {new:#?}");
    assert_eq!([Route::CreateInstance, Route::DeleteInstance].map(|route| cloud.count(route)), [2, 2]);
}

/// The words of a `vsictl` command line. A command that probes guests is kept to the mock's own port.
pub fn words(line: &str, cloud: &MockCloud) -> Vec<String> {
    let mut words: Vec<String> = line.split_whitespace().map(String::from).collect();
    let command = words.iter().position(|word| !word.starts_with('-'));
    let probes =
        command.filter(|at| ["reconcile", "plan", "explain", "status", "watch"].contains(&words[*at].as_str()));
    if let Some(at) = probes.filter(|_| !line.contains("--probe-ports")) {
        words.insert(at + 1, format!("--probe-ports={}", cloud.ssh_port()));
    }
    words
}
