//! kubectl's drain, as one attempt that waits for nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt as _, stream};
use ibmcloud_provider::lifecycle::{Drain, HostError};
use ibmcloud_provider::machine::OwnerReference;
use ibmcloud_provider::{Clock, Time};
use kube::api::PostParams;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Mutex;

use super::api::{ApiError, CALL_LIMIT, Cluster, Collection};
use super::guests::{NodeObject, all_nodes};

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const MIRROR: &str = "kubernetes.io/config.mirror";
/// No kubelet will confirm that the pods of an unreachable Node have stopped, so they get one second and no more waiting.
const UNREACHABLE_GRACE_SECONDS: i64 = 1;
const PODS_AT_ONCE: usize = 8;
const NAMES_SHOWN: usize = 5;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: PodMetadata,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMetadata {
    name: String,
    namespace: String,
    uid: String,
    annotations: BTreeMap<String, IgnoredAny>,
    owner_references: Vec<OwnerReference>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: String,
}

/// What a drain does about a pod.
#[derive(Debug, PartialEq)]
enum Treatment {
    Skip,
    Await,
    Evict,
}

/// Where a pod stands after an attempt.
enum Standing {
    OutOfTheWay,
    Stopping,
    /// Its eviction was refused, by this.
    Held(String),
}

impl Pod {
    fn daemon_set(&self) -> Option<&str> {
        let controller = self.metadata.owner_references.iter().find(|owner| owner.controller == Some(true))?;
        let finished = matches!(self.status.phase.as_str(), "Succeeded" | "Failed");
        (controller.kind == "DaemonSet" && controller.api_version == "apps/v1" && !finished).then_some(&controller.name)
    }

    /// For a pod that no DaemonSet keeps.
    fn treatment(&self, unreachable: bool, now: Time) -> Treatment {
        let has_long_grace = self.metadata.deletion_grace_period_seconds > Some(UNREACHABLE_GRACE_SECONDS);
        match self.metadata.deletion_timestamp {
            _ if self.metadata.annotations.contains_key(MIRROR) => Treatment::Skip,
            Some(due) if unreachable && (now - due).num_seconds() > UNREACHABLE_GRACE_SECONDS => Treatment::Skip,
            // Evicting it again would be a write on each attempt, and can only help by shortening its grace.
            Some(_) if !(unreachable && has_long_grace) => Treatment::Await,
            _ => Treatment::Evict,
        }
    }

    fn full_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

pub(super) struct Drainer {
    cluster: Cluster,
    clock: Arc<dyn Clock>,
    /// Held from looking at the other control-plane Nodes until the cordon, or two passes could both find none cordoned.
    control_plane_turn: Mutex<()>,
}

impl Drainer {
    pub(super) fn new(cluster: Cluster, clock: Arc<dyn Clock>) -> Self {
        Self { cluster, clock, control_plane_turn: Mutex::default() }
    }

    pub(super) async fn attempt(&self, name: &str) -> Result<Drain, HostError> {
        let late = |_| HostError::Unavailable(format!("the API server is too slow to drain Node {name}"));
        tokio::time::timeout(2 * CALL_LIMIT, self.drain(name)).await.map_err(late)?
    }

    async fn drain(&self, name: &str) -> Result<Drain, HostError> {
        let node = self.cluster.get::<NodeObject>(&all_nodes(), name).await;
        let Some(node) = node.map_err(|error| error.cannot(format_args!("read Node {name}")))? else {
            return Ok(Drain::Done);
        };
        let ahead = self.cordon(&node).await.map_err(|error| error.cannot(format_args!("cordon Node {name}")))?;
        if let Some(other) = ahead {
            return Ok(Drain::Blocked(format!(
                "control-plane Node {other} is cordoned, and only one may be drained at a time"
            )));
        }
        let pods = Collection::new("v1", "pods", None).with_fields(&format!("spec.nodeName={name}"));
        let pods = self.cluster.list::<Pod>(&pods).await;
        let pods = pods.map_err(|error| error.cannot(format_args!("list the pods of Node {name}")))?;
        let unreachable = node.is_unreachable();
        let attempts =
            stream::iter(pods).map(|pod| async move { (pod.full_name(), self.clear(&pod, unreachable).await) });
        progress(attempts.buffer_unordered(PODS_AT_ONCE).collect().await)
    }

    /// Cordons the Node, or returns the control-plane Node that it has to wait for.
    async fn cordon(&self, node: &NodeObject) -> Result<Option<String>, ApiError> {
        if node.spec.unschedulable {
            return Ok(None);
        }
        let is_control_plane = CONTROL_PLANE.iter().any(|label| node.metadata.labels.contains_key(*label));
        let turn = if is_control_plane { Some(self.control_plane_turn.lock().await) } else { None };
        for label in CONTROL_PLANE.iter().filter(|_| turn.is_some()) {
            let cordoned = all_nodes().with_labels(label).with_fields("spec.unschedulable=true");
            let names = self.cluster.list::<NodeObject>(&cordoned).await?.into_iter().map(|other| other.metadata.name);
            if let Some(other) = names.filter(|other| *other != node.metadata.name).min() {
                return Ok(Some(other));
            }
        }
        let cordon = json!({"metadata": {"uid": node.metadata.uid}, "spec": {"unschedulable": true}});
        self.cluster.patch(&all_nodes(), &node.metadata.name, None, &cordon).await.map(|_| None)
    }

    async fn clear(&self, pod: &Pod, unreachable: bool) -> Result<Standing, ApiError> {
        let treatment = pod.treatment(unreachable, self.clock.now());
        if treatment == Treatment::Skip || self.has_daemon_set(pod).await? {
            Ok(Standing::OutOfTheWay)
        } else if treatment == Treatment::Await {
            Ok(Standing::Stopping)
        } else {
            self.evict(pod, unreachable).await.map_or_else(standing_after, |()| Ok(Standing::Stopping))
        }
    }

    async fn has_daemon_set(&self, pod: &Pod) -> Result<bool, ApiError> {
        let Some(name) = pod.daemon_set() else { return Ok(false) };
        let sets = Collection::new("apps/v1", "daemonsets", Some(&pod.metadata.namespace));
        Ok(self.cluster.get::<IgnoredAny>(&sets, name).await?.is_some())
    }

    async fn evict(&self, pod: &Pod, unreachable: bool) -> Result<(), ApiError> {
        let PodMetadata { name, namespace, uid, .. } = &pod.metadata;
        let eviction = serde_json::to_vec(&json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {
                // A StatefulSet may by now have put a pod of the same name on another Node.
                "preconditions": {"uid": uid},
                "gracePeriodSeconds": unreachable.then_some(UNREACHABLE_GRACE_SECONDS),
            },
        }))?;
        let pods = Collection::new("v1", "pods", Some(namespace)).requests;
        self.cluster.send(pods.create_subresource("eviction", name, &PostParams::default(), eviction)?).await.map(drop)
    }
}

/// What a refused eviction means.
fn standing_after(error: ApiError) -> Result<Standing, ApiError> {
    let ApiError::Refused(status) = &error else { return Err(error) };
    let cause = |reason| status.details.iter().flat_map(|details| &details.causes).find(|cause| cause.reason == reason);
    if let Some(cause) = cause("DisruptionBudget") {
        // Only the budget's name is kept: its counts move, and each new message would be a write.
        let name = cause.message.strip_prefix("The disruption budget ").and_then(|rest| rest.split(' ').next());
        return Ok(Standing::Held(
            name.map_or("a disruption budget".into(), |name| format!("disruption budget {name}")),
        ));
    }
    match status.code {
        404 if error.is_absent() => Ok(Standing::OutOfTheWay),
        403 if cause("NamespaceTerminating").is_some() => Ok(Standing::Stopping),
        // The pod has been replaced, or the budget was being written. The next attempt's listing tells which.
        409 => Ok(Standing::Stopping),
        429 => Ok(Standing::Held(status.message.clone())),
        _ => Err(error),
    }
}

fn progress(pods: BTreeMap<String, Result<Standing, ApiError>>) -> Result<Drain, HostError> {
    let (mut held, mut stopping) = (Vec::new(), Vec::new());
    for (pod, standing) in pods {
        match standing.map_err(|error| error.cannot(format_args!("evict pod {pod}")))? {
            Standing::OutOfTheWay => {}
            Standing::Stopping => stopping.push(pod),
            Standing::Held(by) => held.push(format!("{pod} ({})", ibmcloud_provider::text::printable(&by, 120))),
        }
    }
    Ok(match (held.is_empty(), stopping.is_empty()) {
        (false, _) => Drain::Blocked(format!("eviction is refused for {}", some_of(&held))),
        (true, false) => Drain::Evicting(format!("waiting for {} to stop", some_of(&stopping))),
        (true, true) => Drain::Done,
    })
}

fn some_of(pods: &[String]) -> String {
    match pods.split_at_checked(NAMES_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("pods {} and {} more", shown.join(", "), rest.len()),
        _ if pods.len() == 1 => format!("pod {}", pods.concat()),
        _ => format!("pods {}", pods.join(", ")),
    }
}

#[cfg(test)]
mod tests {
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
    fn a_crowded_node_gives_a_short_message() {
        let pods = (1..=7).rev().map(|n| (format!("a/{n}"), Ok(Standing::Stopping))).collect();
        let expected = "waiting for pods a/1, a/2, a/3, a/4, a/5 and 2 more to stop";
        assert_eq!(progress(pods), Ok(Drain::Evicting(expected.into())));
    }
}
