//! What the Go provider will do with a Machine. This describes another program, and decides nothing.

use std::fmt;

use chrono::TimeDelta;
use ibmcloud_provider::cloud::{Instance, InstanceStatus};
use ibmcloud_provider::lifecycle::Decision;
use ibmcloud_provider::machine::names::provider_condition::CREATED;
use ibmcloud_provider::machine::names::{annotation, label};
use ibmcloud_provider::machine::{Machine, Phase, ProviderSpec, ReplaceStage, Unhealthy};
use ibmcloud_provider::{Time, stamp};
use secrecy::ExposeSecret as _;
use serde_json::Value;

use super::host::ReadOnlyHost;

/// It has no setting for this.
pub(super) const DEADLINE: TimeDelta = TimeDelta::minutes(15);

/// The controller that last held the provider's lease.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leader {
    pub is_ours: bool,
    /// When the lease ran out, or will unless it is renewed.
    pub until: Time,
}

/// Whether the Go provider manages a cluster's `machine`. The lease says best: a record outlasts a swap back.
pub(crate) fn is_in_charge(machine: &Machine, leader: Option<&Leader>) -> bool {
    match leader {
        Some(leader) => !leader.is_ours,
        None => machine.status.phase.is_some() && !machine.metadata.annotations.contains_key(annotation::RECORD),
    }
}

/// The fields of `spec` that act over a VSI's whole life, and that the Go provider ignores.
pub(super) fn ignored_fields(spec: &ProviderSpec) -> impl Iterator<Item = &'static str> + use<> {
    let fields = [
        ("fallbackProfiles", !spec.fallback_profiles.is_empty()),
        ("availabilityClass", spec.availability_class.is_some()),
        ("loadBalancerPoolMembers", !spec.load_balancer_pool_members.is_empty()),
    ];
    fields.into_iter().filter_map(|(field, is_set)| is_set.then_some(field))
}

/// The Go provider's next step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Forecast {
    /// It deletes the VSI at this time and creates another, unless the Machine has a Node by then.
    Replaces(Time),
    /// Anything else, in the words that follow its name.
    Other(&'static str),
}

impl Forecast {
    pub(crate) async fn of(host: &ReadOnlyHost, machine: &Machine, vsi: Option<&Instance>) -> Self {
        let forecast = Self::from_status(machine, vsi);
        if !matches!(forecast, Self::Replaces(_)) {
            return forecast;
        }
        match host.user_data(machine).await {
            Some(Ok(data)) if merges_one_config(data.expose_secret()) => forecast,
            // The installer's user data qualifies.
            Some(Err(_)) => forecast,
            _ => Self::Other("will not replace the VSI: its user data does not merge exactly one https config"),
        }
    }

    /// The same, by what a preview of `machine` has found.
    pub(crate) async fn after(host: &ReadOnlyHost, machine: &Machine, preview: &Decision) -> Self {
        if preview.machine.unhealthy() == Some(Unhealthy::InstanceMissing) && !machine.has_failed() {
            return Self::Other("marks the Machine as Failed when it next looks");
        }
        Self::of(host, machine, preview.instance.as_ref()).await
    }

    fn from_status(machine: &Machine, vsi: Option<&Instance>) -> Self {
        let stored = &machine.status.provider_status;
        let status = vsi.map(|vsi| vsi.status.clone()).or(stored.instance_state.as_deref().map(InstanceStatus::from));
        let created = vsi.map(|vsi| vsi.created_at).or(stored.condition(CREATED).and_then(|c| c.last_transition_time));
        Self::Other(match (machine.status.phase, machine.replace_stage()) {
            _ if machine.is_deleting() => "drains the Node, deletes the VSI and lets the Machine go",
            (Some(Phase::Failed), _) => "does nothing more for a Failed Machine",
            _ if machine.status.node_ref.is_some() => "leaves the VSI alone",
            (_, ReplaceStage::Completed) => "has replaced the VSI once, and will not do so again",
            (_, stage) if stage != ReplaceStage::Unrequested => "is replacing the VSI",
            (Some(Phase::Provisioned), _) if machine.spec.provider_id.is_none() => "is replacing the VSI",
            _ if stored.instance_id.is_none() => "keeps trying to create the VSI",
            _ if matches!(status, Some(InstanceStatus::Failed | InstanceStatus::Stopped)) => {
                "neither starts nor replaces a VSI that has failed or is stopped"
            }
            _ if machine.metadata.label(label::ROLE) == Some("master") => {
                "does not replace a control-plane Machine's VSI, from OpenShift 4.17 on"
            }
            _ => match created.and_then(|created| created.checked_add_signed(DEADLINE)) {
                Some(time) if status == Some(InstanceStatus::Running) => return Self::Replaces(time),
                _ => "replaces a VSI only while it runs, once it is 15 minutes old and has no Node",
            },
        })
    }

    pub(crate) fn describe(self, show: impl Fn(Time) -> String) -> String {
        match self {
            Self::Replaces(time) => format!(
                "The Go provider deletes the VSI and creates another from {} on, unless the Machine has a Node first.",
                show(time)
            ),
            Self::Other(words) => format!("The Go provider {words}."),
        }
    }

    pub(crate) fn time(self) -> Option<Time> {
        if let Self::Replaces(time) = self { Some(time) } else { None }
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(stamp))
    }
}

fn merges_one_config(user_data: &str) -> bool {
    let config: Value = serde_json::from_str(user_data).unwrap_or_default();
    let merged = config["ignition"]["config"]["merge"].as_array().map(Vec::as_slice);
    matches!(merged, Some([only]) if only["source"].as_str().is_some_and(|url| url.starts_with("https://")))
}

#[cfg(test)]
mod tests {
    use ibmcloud_provider::machine::names::provider_condition::{COMPLETED, REPLACEMENT};
    use serde_json::json;

    use super::*;

    fn stuck(change: impl FnOnce(&mut Value)) -> Machine {
        let created = json!({"type": CREATED, "lastTransitionTime": "2027-01-01T03:00:00Z"});
        let vsi = json!({"instanceId": "id", "instanceState": "running", "conditions": [created]});
        let mut machine = json!({
            "metadata": {"labels": {}},
            "spec": {"providerID": "ibm://account///cluster/id"},
            "status": {"phase": "Provisioned", "providerStatus": vsi},
        });
        change(&mut machine);
        serde_json::from_value(machine).unwrap()
    }

    #[test]
    fn it_replaces_only_a_running_worker_without_a_node_and_only_once() {
        let time = |machine| Forecast::from_status(&machine, None).time().map(stamp);
        assert_eq!(time(stuck(|_| {})).as_deref(), Some("2027-01-01T03:15:00Z"));
        assert_eq!(time(stuck(|m| m["status"]["nodeRef"] = json!({"name": "a"}))), None);
        assert_eq!(time(stuck(|m| m["metadata"]["labels"][label::ROLE] = json!("master"))), None);
        assert_eq!(time(stuck(|m| m["status"]["providerStatus"]["instanceState"] = json!("failed"))), None);
        let replaced = json!([{"type": REPLACEMENT, "reason": COMPLETED}]);
        assert_eq!(time(stuck(|m| m["status"]["providerStatus"]["conditions"] = replaced)), None);
    }

    #[test]
    fn only_one_merged_https_config_qualifies() {
        let merging = |urls: &[&str]| {
            let sources: Vec<_> = urls.iter().map(|url| json!({"source": url})).collect();
            merges_one_config(&json!({"ignition": {"config": {"merge": sources}}}).to_string())
        };
        assert!(merging(&["https://a"]));
        assert!(!merging(&["http://a"]) && !merging(&["https://a", "https://b"]) && !merges_one_config("#!/bin/sh"));
    }
}
