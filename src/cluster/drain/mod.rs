//! kubectl's drain, in steps that wait for nothing.

mod attempt;
mod pod;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt as _, stream};
use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::{Drain, HostError};
use kube::api::PostParams;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Mutex;

use self::attempt::Attempt;
use self::pod::{Pod, PodMetadata, Treatment, UNREACHABLE_GRACE_SECONDS};
use super::api::{ApiError, CALL_LIMIT, Cluster, Collection};
use super::guests::{NodeObject, all_nodes};
use crate::output::first_few;

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const PODS_AT_ONCE: usize = 8;

/// A pod's state after a step.
enum PodState {
    Cleared,
    Stopping,
    /// Its eviction was refused, by this.
    Held(String),
}

pub(super) struct Drainer {
    cluster: Cluster,
    clock: Arc<dyn Clock>,
    /// Held from looking at the other control-plane Nodes until the cordon, or two passes could both find none cordoned.
    control_plane_lock: Mutex<()>,
    /// By the Node's uid. One that is lost only starts again.
    attempts: parking_lot::Mutex<HashMap<String, Attempt>>,
}

impl Drainer {
    pub(super) fn new(cluster: Cluster, clock: Arc<dyn Clock>) -> Self {
        Self { cluster, clock, control_plane_lock: Mutex::default(), attempts: Default::default() }
    }

    pub(super) async fn step(&self, name: &str) -> Result<Drain, HostError> {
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

        let mut attempt = self.attempt_for(&node);
        loop {
            let listed = attempt.select(&pods, self.clock.monotonic());
            let states = self.clear_all(listed, node.is_unreachable()).await;
            let left = states.iter().filter(|(_, state)| !matches!(state, Ok(PodState::Cleared)));
            let refused = left.clone().any(|(_, state)| !matches!(state, Ok(PodState::Stopping)));
            attempt.note(left.map(|(pod, _)| *pod), refused, self.clock.monotonic());
            if !attempt.wants_last_listing() {
                self.attempts.lock().insert(node.metadata.uid, attempt);
                return progress(states.into_iter().map(|(pod, state)| (pod.full_name(), state)).collect());
            }
        }
    }

    fn attempt_for(&self, node: &NodeObject) -> Attempt {
        let (mut attempts, now) = (self.attempts.lock(), self.clock.monotonic());
        attempts.retain(|_, attempt| !attempt.is_abandoned(now));
        // Anything may have come to a Node that was uncordoned.
        attempts.get(&node.metadata.uid).filter(|_| node.spec.unschedulable).cloned().unwrap_or_default()
    }

    async fn clear_all<'p>(&self, pods: Vec<&'p Pod>, unreachable: bool) -> Vec<(&'p Pod, Result<PodState, ApiError>)> {
        let clear = |pod| async move { (pod, self.clear(pod, unreachable).await) };
        let steps: Vec<_> = pods.into_iter().map(clear).collect();
        stream::iter(steps).buffer_unordered(PODS_AT_ONCE).collect().await
    }

    /// Cordons the Node, or returns the control-plane Node that it has to wait for.
    async fn cordon(&self, node: &NodeObject) -> Result<Option<String>, ApiError> {
        if node.spec.unschedulable {
            return Ok(None);
        }
        let is_control_plane = CONTROL_PLANE.iter().any(|label| node.metadata.labels.contains_key(*label));
        let lock = if is_control_plane { Some(self.control_plane_lock.lock().await) } else { None };
        for label in CONTROL_PLANE.iter().filter(|_| lock.is_some()) {
            let cordoned = all_nodes().with_labels(label).with_fields("spec.unschedulable=true");
            let names = self.cluster.list::<NodeObject>(&cordoned).await?.into_iter().map(|other| other.metadata.name);
            if let Some(other) = names.filter(|other| *other != node.metadata.name).min() {
                return Ok(Some(other));
            }
        }
        let cordon = json!({"metadata": {"uid": node.metadata.uid}, "spec": {"unschedulable": true}});
        self.cluster.patch(&all_nodes(), &node.metadata.name, None, &cordon).await.map(|_| None)
    }

    async fn clear(&self, pod: &Pod, unreachable: bool) -> Result<PodState, ApiError> {
        match pod.treatment(unreachable, self.clock.now()) {
            Treatment::Skip => Ok(PodState::Cleared),
            Treatment::Discard => {
                // If this fails, the pod goes with its Node.
                let _ = self.evict(pod, unreachable).await;
                Ok(PodState::Cleared)
            }
            _ if self.has_daemon_set(pod).await? => Ok(PodState::Cleared),
            Treatment::Await => Ok(PodState::Stopping),
            Treatment::Evict => {
                self.evict(pod, unreachable).await.map_or_else(state_after, |()| Ok(PodState::Stopping))
            }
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
fn state_after(error: ApiError) -> Result<PodState, ApiError> {
    let ApiError::Refused(status) = &error else { return Err(error) };
    let cause = |reason| status.details.iter().flat_map(|details| &details.causes).find(|cause| cause.reason == reason);
    if let Some(cause) = cause("DisruptionBudget") {
        // Only the budget's name is kept: its counts move, and each new message would be a write.
        let name = cause.message.strip_prefix("The disruption budget ").and_then(|rest| rest.split(' ').next());
        return Ok(PodState::Held(
            name.map_or("a disruption budget".into(), |name| format!("disruption budget {name}")),
        ));
    }
    match status.code {
        404 if error.is_absent() => Ok(PodState::Cleared),
        403 if cause("NamespaceTerminating").is_some() => Ok(PodState::Stopping),
        // The pod has been replaced, or the budget was being written. The next step's listing tells which.
        409 => Ok(PodState::Stopping),
        429 => Ok(PodState::Held(status.message.clone())),
        _ => Err(error),
    }
}

fn progress(pods: BTreeMap<String, Result<PodState, ApiError>>) -> Result<Drain, HostError> {
    let (mut held, mut stopping) = (Vec::new(), Vec::new());
    for (pod, state) in pods {
        match state.map_err(|error| error.cannot(format_args!("evict pod {pod}")))? {
            PodState::Cleared => {}
            PodState::Stopping => stopping.push(pod),
            PodState::Held(by) => held.push(format!("{pod} ({})", ibmcloud_provider::text::printable(&by, 120))),
        }
    }
    Ok(match (held.is_empty(), stopping.is_empty()) {
        (false, _) => Drain::Blocked(format!("eviction is refused for {}", some_of(&held))),
        (true, false) => Drain::Evicting(format!("waiting for {} to stop", some_of(&stopping))),
        (true, true) => Drain::Done,
    })
}

fn some_of(pods: &[String]) -> String {
    format!("{} {}", if pods.len() == 1 { "pod" } else { "pods" }, first_few(pods))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_node_gives_a_short_message() {
        let pods = (1..=7).rev().map(|n| (format!("a/{n}"), Ok(PodState::Stopping))).collect();
        let expected = "waiting for pods a/1, a/2, a/3, a/4, a/5 and 2 more to stop";
        assert_eq!(progress(pods), Ok(Drain::Evicting(expected.into())));
    }
}
