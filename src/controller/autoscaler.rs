//! Whether the cluster autoscaler gives up on a set's stuck Machine before its VSI's successor could join.

use std::time::Duration;

use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::{MachineSet, ReplacementMode, Settings, format_duration, parse_duration};
use serde_json::Value;

use crate::cluster::{Cluster, Collection};

const MIN_SIZE: &str = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size";
const LIMIT: &str = "machine.openshift.io/autoscaling-options-maxnodeprovisiontime";
const DEFAULT_LIMIT: Duration = Duration::from_mins(15);
/// What a replacement takes beside its two boots: two creates, and the delete between them.
const OVERHEAD: Duration = Duration::from_mins(5);

/// What is known of the ClusterAutoscaler `default`, the only one that OpenShift runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Autoscaler {
    #[default]
    Absent,
    Present {
        limit: Duration,
    },
    Unreadable,
}

impl Autoscaler {
    /// A refusal is an answer, and the one that the stock service account gets. An error is worth another try.
    pub(crate) async fn read(cluster: &Cluster) -> Result<Self, HostError> {
        let all = Collection::new("autoscaling.openshift.io/v1", "clusterautoscalers", None);
        match cluster.get::<Value>(&all, "default").await {
            Ok(found) => Ok(found.as_ref().map_or(Self::Absent, Self::of)),
            // The cluster lacks the whole kind.
            Err(error) if error.code() == Some(404) => Ok(Self::Absent),
            Err(error) if error.code() == Some(403) => Ok(Self::Unreadable),
            Err(error) => Err(error.cannot("read the ClusterAutoscaler")),
        }
    }

    /// How long it waits for a Machine of `set` to get a Node. `None` if it would not remove one now.
    pub(crate) fn limit_for(self, set: &MachineSet) -> Option<Duration> {
        let least = least_size(set).filter(|least| u64::from(set.replicas()) > *least);
        let general = match self {
            Self::Absent => return None,
            Self::Present { limit } => limit,
            Self::Unreadable => DEFAULT_LIMIT,
        };
        least.map(|_| own_limit(set).unwrap_or(general))
    }

    pub(crate) fn of(object: &Value) -> Self {
        let given = object["spec"]["maxNodeProvisionTime"].as_str().filter(|text| !text.is_empty());
        given.map_or(Ok(DEFAULT_LIMIT), parse_duration).map_or(Self::Unreadable, |limit| Self::Present { limit })
    }
}

/// The minimum of a set that is autoscaled. The autoscaler never goes below it, so it takes nothing from a set of a fixed size.
fn least_size(set: &MachineSet) -> Option<u64> {
    let size = |key| set.metadata.annotations.get(key).map_or(Some(0), |text| text.parse::<u64>().ok());
    let (least, most) = (size(MIN_SIZE)?, size(MAX_SIZE)?);
    (least < most).then_some(least)
}

/// The autoscaler reads it in lower case, and skips one that is no duration.
fn own_limit(set: &MachineSet) -> Option<Duration> {
    parse_duration(&set.metadata.annotations.get(LIMIT)?.to_lowercase()).ok()
}

/// A set that the autoscaler may shrink in the middle of a replacement. Only for these is the ClusterAutoscaler read.
pub(crate) struct Exposure {
    deadline: Duration,
    own_limit: Option<Duration>,
}

impl Exposure {
    pub(crate) fn of(set: &MachineSet, defaults: &Settings) -> Option<Self> {
        least_size(set)?;
        let layers = [&set.metadata.annotations, &set.spec.template.metadata.annotations];
        let ((settings, _), own_limit) = (defaults.overridden_by(&layers), own_limit(set));
        let exposure = Self { deadline: settings.boot_deadline, own_limit };
        let is_covered = own_limit.is_some_and(|limit| limit >= exposure.enough());
        (settings.replacement != ReplacementMode::Disabled && !is_covered).then_some(exposure)
    }

    /// The autoscaler's clock runs for the Machine, and a new VSI does not reset it.
    fn enough(&self) -> Duration {
        let seconds = self.deadline.saturating_mul(2).saturating_add(OVERHEAD).as_secs();
        Duration::from_secs(seconds.div_ceil(60).saturating_mul(60))
    }

    /// Names the limit and the setting to change, unless the limit is enough or no autoscaler runs.
    pub(crate) fn warning(&self, autoscaler: Autoscaler) -> Option<String> {
        let (deadline, enough) = (format_duration(self.deadline), format_duration(self.enough()));
        let annotate = format!("annotate this MachineSet with {LIMIT}={enough} (OpenShift 4.18 or later)");
        let raise = format!("Set spec.maxNodeProvisionTime of ClusterAutoscaler default to {enough}, or {annotate}.");
        let (limit, source, advice) = match (self.own_limit, autoscaler) {
            (_, Autoscaler::Absent) => return None,
            (Some(limit), _) => (limit, "", format!("Raise this MachineSet's annotation {LIMIT} to {enough}.")),
            (None, Autoscaler::Present { limit }) => (limit, "", raise),
            (None, Autoscaler::Unreadable) => {
                (DEFAULT_LIMIT, " (its default, assumed because the ClusterAutoscaler cannot be read)", raise)
            }
        };
        (limit < self.enough()).then(|| {
            format!(
                "The autoscaler acts first: it removes a Machine that has no Node after {}{source} and lowers \
                 replicas, which undoes a replacement or a hold. With a boot deadline of {deadline}, a stuck VSI's \
                 successor may need {enough} to join. {advice}",
                format_duration(limit)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const DEADLINE: &str = "ibmcloud-provider/boot-deadline";

    fn exposure(annotations: &Value) -> Option<Exposure> {
        let set = serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        Exposure::of(&set, &Settings::default())
    }

    fn with_limit(limit: &str) -> Autoscaler {
        Autoscaler::of(&json!({"spec": {"maxNodeProvisionTime": limit}}))
    }

    #[test]
    fn only_a_set_that_the_autoscaler_may_shrink_too_soon_is_exposed() {
        for (annotations, expected) in [
            (json!({MIN_SIZE: "0", MAX_SIZE: "3"}), true),
            (json!({MAX_SIZE: "3", LIMIT: "34m59s"}), true),
            (json!({MAX_SIZE: "3", LIMIT: "an hour"}), true),
            (json!({MAX_SIZE: "3", LIMIT: "35m", DEADLINE: "2562047h"}), true),
            (json!({}), false),
            (json!({MIN_SIZE: "3", MAX_SIZE: "3"}), false),
            (json!({MIN_SIZE: "-1", MAX_SIZE: "3"}), false),
            (json!({MAX_SIZE: "many"}), false),
            (json!({MAX_SIZE: "3", LIMIT: "35M"}), false),
            (json!({MAX_SIZE: "3", "ibmcloud-provider/replacement": "disabled"}), false),
        ] {
            assert_eq!(exposure(&annotations).is_some(), expected, "{annotations}");
        }
    }

    #[test]
    fn the_limit_is_the_sets_or_else_the_clusters_or_else_the_default() {
        let (plain, annotated) = (json!({MAX_SIZE: "3"}), json!({MAX_SIZE: "3", LIMIT: "20m"}));
        let text = |annotations, autoscaler| exposure(annotations).unwrap().warning(autoscaler).unwrap();
        for (text, limit, advice) in [
            (text(&annotated, with_limit("1h")), "after 20m and", "maxnodeprovisiontime to 35m"),
            (text(&annotated, Autoscaler::Unreadable), "after 20m and", "maxnodeprovisiontime to 35m"),
            (text(&plain, with_limit("30m")), "after 30m and", "ClusterAutoscaler default to 35m"),
            (text(&plain, Autoscaler::of(&json!({}))), "after 15m and", "ClusterAutoscaler default to 35m"),
            (text(&plain, Autoscaler::Unreadable), "after 15m (its default, assumed", "maxnodeprovisiontime=35m"),
        ] {
            assert!(text.contains(limit) && text.contains(advice), "{text}");
        }
    }

    #[test]
    fn there_is_no_warning_with_time_enough_or_without_an_autoscaler() {
        for (annotations, autoscaler) in [
            (json!({MAX_SIZE: "3"}), with_limit("35m")),
            (json!({MAX_SIZE: "3", DEADLINE: "5m"}), Autoscaler::Unreadable),
            (json!({MAX_SIZE: "3", LIMIT: "1m"}), Autoscaler::Absent),
        ] {
            assert_eq!(exposure(&annotations).unwrap().warning(autoscaler), None, "{annotations}");
        }
    }
}
