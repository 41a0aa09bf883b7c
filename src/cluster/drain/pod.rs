//! What a drain reads of a pod, and does about it.

use std::collections::BTreeMap;

use ibmcloud_provider::Time;
use ibmcloud_provider::machine::OwnerReference;
use serde::Deserialize;
use serde::de::IgnoredAny;

const MIRROR: &str = "kubernetes.io/config.mirror";
/// No kubelet will confirm that the pods of an unreachable Node have stopped, so they get one second and no more waiting.
pub(super) const UNREACHABLE_GRACE_SECONDS: i64 = 1;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    pub metadata: PodMetadata,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodMetadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    annotations: BTreeMap<String, IgnoredAny>,
    owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    /// One of `waiting`, `running` and `terminated`.
    state: BTreeMap<String, IgnoredAny>,
}

/// What a drain does about a pod.
#[derive(Debug, PartialEq)]
pub(super) enum Treatment {
    Skip,
    /// Evict it, and do not wait for it.
    Discard,
    Await,
    Evict,
}

impl Pod {
    fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// For a pod that is being deleted: whether only a finalizer keeps it. A kubelet that is done sets the grace to 0.
    fn has_stopped(&self) -> bool {
        let PodStatus { container_statuses: main, init_container_statuses: init, .. } = &self.status;
        let ended = !main.is_empty() && main.iter().chain(init).all(|it| it.state.contains_key("terminated"));
        ended || self.is_finished() || self.metadata.deletion_grace_period_seconds == Some(0)
    }

    pub(super) fn daemon_set(&self) -> Option<&str> {
        let controller = self.metadata.owner_references.iter().find(|owner| owner.controller == Some(true))?;
        (controller.kind == "DaemonSet" && controller.api_version == "apps/v1" && !self.is_finished())
            .then_some(&controller.name)
    }

    /// For a pod that no DaemonSet keeps.
    pub(super) fn treatment(&self, unreachable: bool, now: Time) -> Treatment {
        let has_long_grace = self.metadata.deletion_grace_period_seconds > Some(UNREACHABLE_GRACE_SECONDS);
        match self.metadata.deletion_timestamp {
            _ if self.metadata.annotations.contains_key(MIRROR) => Treatment::Skip,
            Some(_) if self.has_stopped() => Treatment::Skip,
            None if self.is_finished() => Treatment::Discard,
            Some(due) if unreachable && (now - due).num_seconds() > UNREACHABLE_GRACE_SECONDS => Treatment::Skip,
            // Evicting it again would be a write on each step, and can only help by shortening its grace.
            Some(_) if !(unreachable && has_long_grace) => Treatment::Await,
            _ => Treatment::Evict,
        }
    }

    pub(super) fn full_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_terminating_pod_is_given_up_on_only_where_no_kubelet_answers() {
        let now = Time::default();
        for (seconds_past, grace, unreachable, expected) in [
            (600, 30, false, Treatment::Await),
            (2, 1, true, Treatment::Skip),
            (1, 1, true, Treatment::Await),
            (-3000, 3600, true, Treatment::Evict),
        ] {
            let mut pod = Pod::default();
            pod.metadata.deletion_timestamp = Some(now - chrono::TimeDelta::seconds(seconds_past));
            pod.metadata.deletion_grace_period_seconds = Some(grace);
            assert_eq!(pod.treatment(unreachable, now), expected, "{seconds_past}s past a grace of {grace}s");
        }
    }

    #[test]
    fn a_pod_whose_containers_have_ended_is_not_waited_for() {
        let deleted = |grace| json!({"deletionTimestamp": "2030-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace});
        let (ended, runs) = (json!([{"state": {"terminated": {}}}]), json!([{"state": {"running": {}}}]));
        for (metadata, status, expected) in [
            (json!({}), json!({"phase": "Succeeded"}), Treatment::Discard),
            (deleted(30), json!({"phase": "Failed"}), Treatment::Skip),
            (deleted(0), json!({"phase": "Running"}), Treatment::Skip),
            (deleted(30), json!({"containerStatuses": ended}), Treatment::Skip),
            (deleted(30), json!({"containerStatuses": ended, "initContainerStatuses": runs}), Treatment::Await),
            (deleted(30), json!({"phase": "Pending"}), Treatment::Await),
            // Its kubelet is about to start it again.
            (json!({}), json!({"phase": "Running", "containerStatuses": ended}), Treatment::Evict),
        ] {
            let pod = json!({"metadata": metadata, "status": status});
            assert_eq!(Pod::deserialize(&pod).unwrap().treatment(false, Time::default()), expected, "{pod}");
        }
    }
}
