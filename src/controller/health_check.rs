//! Whether a MachineHealthCheck deletes a set's stuck Machines before the boot watch can replace their VSIs.

use std::collections::BTreeMap;
use std::time::Duration;

use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{
    MachineSet, MachineTemplate, Metadata, ReplacementMode, Settings, format_duration, parse_duration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt as _};
use serde::Deserialize;
use serde_json::{Value, json};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const PAUSED: &str = "cluster.x-k8s.io/paused";

/// A MachineHealthCheck of `machine.openshift.io/v1beta1`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct HealthCheck {
    /// Its namespace must be set, as a set's must.
    pub metadata: Metadata,
    spec: Spec,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: LabelSelector,
    node_startup_timeout: Value,
    max_unhealthy: Value,
}

impl HealthCheck {
    /// How long it gives a Machine with these labels to get a Node. `None` if it never acts on one.
    pub(crate) fn timeout_for(&self, labels: &BTreeMap<String, String>) -> Option<Duration> {
        let selects = Selector::try_from(self.spec.selector.clone()).ok()?.matches(labels);
        let disarmed = self.metadata.annotations.contains_key(PAUSED)
            || [json!(0), json!("0"), json!("0%")].contains(&self.spec.max_unhealthy);
        let timeout = match &self.spec.node_startup_timeout {
            Value::Null => DEFAULT_TIMEOUT,
            other => parse_duration(other.as_str()?).ok()?,
        };
        (selects && !disarmed && !timeout.is_zero()).then_some(timeout)
    }
}

/// Says which of `checks` acts on a stuck Machine of `set` before its boot deadline, if any does.
///
/// Equal times are no cause: the deadline counts from the VSI's creation, and the check from a later status change.
pub(crate) fn warning<'a>(
    set: &MachineSet,
    checks: impl IntoIterator<Item = &'a HealthCheck>,
    defaults: &Settings,
) -> Option<String> {
    let template = &set.spec.template;
    let (settings, _) = defaults.overridden_by(&[&set.metadata.annotations, &template.metadata.annotations]);
    let labels = possible_labels(template);
    let in_namespace = checks.into_iter().filter(|check| check.metadata.namespace == set.metadata.namespace);
    let timeout = |check: &HealthCheck| labels.iter().find_map(|labels| check.timeout_for(labels));
    let (timeout, name) = in_namespace.filter_map(|check| Some((timeout(check)?, &check.metadata.name))).min()?;
    (timeout < settings.boot_deadline && settings.replacement != ReplacementMode::Disabled).then(|| {
        let (timeout, deadline) = (format_duration(timeout), format_duration(settings.boot_deadline));
        format!(
            "MachineHealthCheck {name} acts first: it remediates a Machine that has no Node after {timeout}, and the \
             boot deadline is {deadline}, so a stuck VSI is deleted with its Machine instead of being examined and \
             replaced. Raise its nodeStartupTimeout above {deadline}, or lower ibmcloud-provider/boot-deadline."
        )
    })
}

/// The labels of a Machine once it has a VSI, for each profile that this may have.
fn possible_labels(template: &MachineTemplate) -> Vec<BTreeMap<String, String>> {
    let spec = template.spec.provider().spec;
    let with_profile = |profile| {
        let added = [(label::REGION, &*spec.region), (label::ZONE, &*spec.zone), (label::INSTANCE_TYPE, profile)];
        let added = added.into_iter().chain(spec.is_spot().then_some((label::INTERRUPTIBLE, "")));
        template
            .metadata
            .labels
            .clone()
            .into_iter()
            .chain(added.map(|(key, value)| (key.into(), value.into())))
            .collect()
    };
    spec.profiles().into_iter().map(with_profile).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warn(set_annotations: Value, checks: Value) -> Option<String> {
        let set = json!({
            "metadata": {"annotations": set_annotations},
            "spec": {"template": {
                "metadata": {"labels": {"role": "worker"}},
                "spec": {"providerSpec": {"value": {"zone": "us-south-1"}}},
            }},
        });
        let checks: Vec<HealthCheck> = serde_json::from_value(checks).unwrap();
        warning(&serde_json::from_value(set).unwrap(), &checks, &Settings::default())
    }

    #[test]
    fn only_a_check_that_would_act_sooner_is_a_cause() {
        let expression =
            |operator| json!({"matchExpressions": [{"key": "role", "operator": operator, "values": ["worker"]}]});
        for (check, expected) in [
            (json!({}), true),
            (json!({"spec": {"selector": expression("In"), "nodeStartupTimeout": "14m59s"}}), true),
            (json!({"spec": {"selector": {"matchLabels": {"machine.openshift.io/zone": "us-south-1"}}}}), true),
            (json!({"spec": {"selector": expression("NotIn")}}), false),
            (json!({"spec": {"selector": expression("Resembles")}}), false),
            (json!({"spec": {"nodeStartupTimeout": "15m"}}), false),
            (json!({"spec": {"nodeStartupTimeout": "0"}}), false),
            (json!({"spec": {"maxUnhealthy": 0}}), false),
            (json!({"metadata": {"namespace": "elsewhere"}}), false),
            (json!({"metadata": {"annotations": {PAUSED: ""}}}), false),
        ] {
            assert_eq!(warn(json!({}), json!([check])).is_some(), expected, "{check}");
        }
    }

    #[test]
    fn a_check_may_select_on_spot_or_on_a_fallback_profile() {
        let warns = |provider_spec: &Value, labels: &Value| {
            let set = json!({"spec": {"template": {"spec": {"providerSpec": {"value": provider_spec}}}}});
            let check = serde_json::from_value(json!({"spec": {"selector": {"matchLabels": labels}}})).unwrap();
            warning(&serde_json::from_value(set).unwrap(), [&check], &Settings::default()).is_some()
        };
        for (provider_spec, labels) in [
            (json!({"availabilityClass": "spot"}), json!({label::INTERRUPTIBLE: ""})),
            (json!({"profile": "a", "fallbackProfiles": ["b"]}), json!({label::INSTANCE_TYPE: "b"})),
        ] {
            assert!(warns(&provider_spec, &labels) && !warns(&json!({"profile": "a"}), &labels), "{labels}");
        }
    }

    #[test]
    fn the_sets_own_settings_count() {
        assert_eq!(warn(json!({"ibmcloud-provider/boot-deadline": "8m"}), json!([{}])), None);
        assert_eq!(warn(json!({"ibmcloud-provider/replacement": "disabled"}), json!([{}])), None);
    }

    #[test]
    fn the_quickest_check_is_named_with_both_times() {
        let check = |name, timeout| json!({"metadata": {"name": name}, "spec": {"nodeStartupTimeout": timeout}});
        let text = warn(json!({}), json!([check("a", "12m"), check("b", "300s")])).unwrap();
        assert!(text.starts_with("MachineHealthCheck b acts first"), "{text}");
        assert!(text.contains("after 5m, and the boot deadline is 15m"), "{text}");
    }
}
