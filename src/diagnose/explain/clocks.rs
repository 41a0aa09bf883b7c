//! The clocks that run against a Machine until it has joined.

use std::time::Duration;

use ibmcloud_provider::machine::{Machine, MachineState, Record, format_duration};
use ibmcloud_provider::{Time, later};
use serde::Serialize;

use crate::controller::autoscaler::Autoscaler;
use crate::diagnose::go::{self, Forecast};
use crate::diagnose::source::Neighbours;
use crate::diagnose::stored_machine::Manager;
use crate::health;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Owner {
    BootDeadline,
    GoProvider,
    HealthCheck,
    Autoscaler,
    Approver,
}

/// With `-o json` this is public: a field may only be added.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub(crate) struct Clock {
    pub name: Owner,
    pub from: Time,
    pub until: Time,
    /// What happens when it runs out.
    pub message: String,
}

/// In the order in which they run out. `machine` is as stored, and `judged` has the verdict.
pub(super) fn of(
    (machine, judged, record): (&Machine, &Machine, &Record),
    manager: Manager,
    go: Option<Forecast>,
    neighbours: &Neighbours,
) -> Vec<Clock> {
    if judged.has_joined() || machine.is_deleting() || machine.has_failed() {
        return Vec::new();
    }
    let in_cluster = [go.and_then(go_provider), health_check(machine, neighbours), autoscaler(machine, neighbours)];
    let in_cluster = in_cluster.into_iter().chain([approver(machine)]).filter(|_| manager != Manager::Standalone);
    let mut clocks: Vec<Clock> =
        [boot_deadline(judged, record, manager)].into_iter().chain(in_cluster).flatten().collect();
    clocks.sort_by_key(|clock| clock.until);
    clocks
}

fn boot_deadline(judged: &Machine, record: &Record, manager: Manager) -> Option<Clock> {
    let vsi = record.vsi.as_ref().filter(|_| !health::boot_is_put_off(judged))?;
    let MachineState::Booting { deadline: Some(until), .. } = judged.state() else { return None };
    let message = match manager {
        _ if record.boot.is_some() => "Nothing: the guest has booted.",
        Manager::GoProvider => "It counts as overdue.",
        _ => "It is overdue, and its VSI may be replaced once.",
    };
    Some(Clock { name: Owner::BootDeadline, from: record.boot_began(vsi.created_at), until, message: message.into() })
}

fn go_provider(forecast: Forecast) -> Option<Clock> {
    let (until, message) = (forecast.time()?, "It deletes the VSI, and creates another.".into());
    Some(Clock { name: Owner::GoProvider, from: until.checked_sub_signed(go::DEADLINE)?, until, message })
}

/// A check counts from the last change of the status, and spares a Machine that nothing would make anew.
fn health_check(machine: &Machine, neighbours: &Neighbours) -> Option<Clock> {
    let is_owned = machine.metadata.owner_references.iter().any(|owner| owner.controller == Some(true));
    let from = machine.status.last_updated.filter(|_| is_owned)?;
    let checks = neighbours.checks.iter();
    let (timeout, name) =
        checks.filter_map(|it| Some((it.timeout_for(&machine.metadata.labels)?, &it.metadata.name))).min()?;
    let message = format!("MachineHealthCheck {name} may delete the Machine.");
    Some(running(Owner::HealthCheck, from, timeout, message))
}

fn autoscaler(machine: &Machine, neighbours: &Neighbours) -> Option<Clock> {
    let set = neighbours.sets.iter().find(|set| machine.set_name() == Some(&set.metadata.name))?;
    let limit = neighbours.autoscaler.limit_for(set)?;
    let mut message = "It deletes the Machine, and lowers replicas.".to_owned();
    if neighbours.autoscaler == Autoscaler::Unreadable {
        message += &format!(" Its limit is taken to be {}.", format_duration(limit));
    }
    Some(running(Owner::Autoscaler, machine.metadata.creation_timestamp?, limit, message))
}

fn approver(machine: &Machine) -> Option<Clock> {
    let (from, until) = (machine.metadata.creation_timestamp?, machine.approval_window_closes()?);
    Some(Clock { name: Owner::Approver, from, until, message: "Its certificate needs approval by hand.".into() })
}

fn running(name: Owner, from: Time, length: Duration, message: String) -> Clock {
    Clock { name, from, until: later(from, length), message }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, from_value, json};

    use super::*;

    /// Each clock, with the minute after the Machine's creation in which it runs out.
    fn minutes(change: impl FnOnce(&mut Value, &mut Value)) -> Vec<(Owner, i64)> {
        let born: Time = "2027-01-01T03:00:00Z".parse().unwrap();
        let owner = json!({"kind": "MachineSet", "name": "w", "controller": true});
        let mut machine = json!({
            "metadata": {"creationTimestamp": born, "ownerReferences": [owner]},
            "status": {"lastUpdated": "2027-01-01T03:02:00Z"},
        });
        let sizes = json!({
            "machine.openshift.io/cluster-api-autoscaler-node-group-min-size": "1",
            "machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "3",
        });
        let mut set = json!({"metadata": {"name": "w", "annotations": sizes}, "spec": {"replicas": 2}});
        change(&mut machine, &mut set);
        let neighbours = Neighbours {
            checks: vec![from_value(json!({})).unwrap()],
            sets: vec![Arc::new(from_value(set).unwrap())],
            autoscaler: Autoscaler::Present { limit: Duration::from_mins(20) },
            gaps: Vec::new(),
        };
        let (machine, go) = (from_value(machine).unwrap(), Forecast::Replaces(later(born, Duration::from_mins(16))));
        let clocks = of((&machine, &machine, &Record::default()), Manager::GoProvider, Some(go), &neighbours);
        clocks.iter().map(|clock| (clock.name, (clock.until - born).num_minutes())).collect()
    }

    #[test]
    fn each_clock_counts_from_its_own_start_and_shows_only_where_it_would_act() {
        use Owner::*;
        assert_eq!(minutes(|_, _| {}), [(HealthCheck, 12), (GoProvider, 16), (Autoscaler, 20), (Approver, 120)]);
        let at_minimum = minutes(|_, set| set["spec"]["replicas"] = json!(1));
        assert_eq!(at_minimum, [(HealthCheck, 12), (GoProvider, 16), (Approver, 120)]);
        let unowned = minutes(|machine, _| machine["metadata"]["ownerReferences"] = json!([]));
        assert_eq!(unowned, [(GoProvider, 16), (Approver, 120)]);
        assert_eq!(minutes(|machine, _| machine["status"]["nodeRef"] = json!({"name": "n"})), []);
    }
}
