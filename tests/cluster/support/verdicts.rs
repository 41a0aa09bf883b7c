//! Following the boot watch.

use std::time::Duration;

use chrono::SecondsFormat;
use ibmcloud_provider::Time;
use ibmcloud_provider::machine::names::provider_condition::COMPLETED;
use ibmcloud_provider::machine::names::{annotation, condition};
use ibmcloud_provider::machine::{Machine, MachineState, Phase, Verdict};
use mock_ibmcloud::{Instance, Route};
use serde_json::{Value, json};

use super::{MACHINE, World};

/// Flags that spare a test the two seconds between looks at each VSI that comes or goes.
pub const BRISK: &[&str] = &["--poll-interval=300ms"];
pub const PAST_THE_DEADLINE: Duration = Duration::from_mins(16);

/// A time as messages have it.
pub fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The changes that give an object a setting, or take it away.
pub fn setting(name: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {format!("{}{name}", annotation::PREFIX): value.into()}}})
}

/// Whether `message` carries `datum` whole, and not only as a part of a longer name.
pub fn carries(message: &str, datum: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || c == '-';
    message.match_indices(datum).any(|(at, _)| {
        let after = &message[at + datum.len()..];
        !message[..at].ends_with(in_name) && !after.strip_prefix('.').unwrap_or(after).starts_with(in_name)
    })
}

/// The deadline of a Machine that is booting, and the end of its hold.
#[track_caller]
pub fn deadline_and_hold(machine: &Machine) -> (Option<Time>, Option<Time>) {
    match machine.state() {
        MachineState::Booting { deadline, held_until, .. } => (deadline, held_until),
        other => panic!("{} is {other:?}", machine.name()),
    }
}

impl World {
    /// Creates a worker with `changes` merged into it, and waits for its VSI to be published.
    pub async fn provision(&self, name: &str, changes: Value) -> Instance {
        self.add_machine_with(name, changes).await;
        self.machine_where(name, |m| m.status.phase == Some(Phase::Provisioned) && m.status.internal_ip().is_some())
            .await;
        self.cloud.instance(name).unwrap()
    }

    /// Waits for this verdict, with each of `data` in its message: ids, names and times, and no wording.
    pub async fn verdict(&self, name: &str, verdict: Verdict, data: &[&str]) -> Machine {
        self.machine_where(name, |machine| {
            let message = machine.message(condition::NODE_JOINED).unwrap_or_default();
            machine.verdict() == Some(verdict) && data.iter().all(|datum| carries(message, datum))
        })
        .await
    }

    /// Waits for the controller to judge a Machine anew, which shows in its mending an annotation.
    pub async fn judged(&self, name: &str) {
        let smudge = json!({"metadata": {"annotations": {annotation::INSTANCE_STATE: "smudged"}}});
        // The first mending may come early in a pass that has more to do.
        for _ in 0..2 {
            self.api.patch(MACHINE, name, smudge.clone()).await;
            self.machine_where(name, |m| m.metadata.annotations[annotation::INSTANCE_STATE] != "smudged").await;
        }
    }

    /// Asserts that a Machine, judged anew, comes to this verdict and still has its first VSI.
    pub async fn assert_kept(&self, name: &str, verdict: Verdict, data: &[&str]) -> Machine {
        self.judged(name).await;
        let machine = self.verdict(name, verdict, data).await;
        assert_eq!(machine.record().unwrap().replacement, None);
        assert!(!self.deleted().iter().any(|deleted| deleted == name), "the VSI of {name} was deleted");
        machine
    }

    /// Waits for a Machine to publish the successor of its first VSI.
    pub async fn successor(&self, name: &str) -> Instance {
        self.machine_where(name, |m| m.status.provider_status.conditions.iter().any(|c| c.reason == COMPLETED)).await;
        self.cloud.instance(name).unwrap()
    }

    /// The VSI's name for each DELETE that the cloud has had, sorted.
    pub fn deleted(&self) -> Vec<String> {
        let deletes = self.cloud.calls().into_iter().filter(|call| call.route == Route::DeleteInstance);
        let mut names: Vec<_> = deletes.map(|call| call.name.unwrap_or(call.path)).collect();
        names.sort();
        names
    }
}
