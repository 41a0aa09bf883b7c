//! The Machine and the MachineSet. Fields that this provider does not use are kept in `other`, so nothing is lost.
#![allow(missing_docs, reason = "the fields are the Machine API's own, under its names")]

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lenient::nullable;
use super::names::{self, label};
use super::{MachineStatus, ProviderSpec, SpecReading};
use crate::Time;

/// A Machine of `machine.openshift.io/v1beta1`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Machine {
    pub api_version: String,
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    pub spec: MachineSpec,
    #[serde(deserialize_with = "nullable")]
    pub status: MachineStatus,
}

/// Kubernetes object metadata.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    #[serde(deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Time>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The object that another belongs to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// What a Machine should be.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSpec {
    #[serde(deserialize_with = "nullable")]
    pub provider_spec: RawProviderSpec,
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "LifecycleHooks::is_empty")]
    pub lifecycle_hooks: LifecycleHooks,
    #[serde(rename = "authoritativeAPI", skip_serializing_if = "Option::is_none")]
    pub authoritative_api: Option<String>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The providerSpec as it was written. It stays raw, so that a malformed one still loads and is never rewritten.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RawProviderSpec {
    #[serde(skip_serializing_if = "Value::is_null")]
    pub value: Value,
}

/// Holds that others place on a Machine's deletion.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct LifecycleHooks {
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub pre_drain: Vec<Hook>,
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub pre_terminate: Vec<Hook>,
}

impl LifecycleHooks {
    fn is_empty(&self) -> bool {
        self.pre_drain.is_empty() && self.pre_terminate.is_empty()
    }
}

/// One hold on a Machine's deletion.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Hook {
    pub name: String,
    pub owner: String,
}

/// A MachineSet of `machine.openshift.io/v1beta1`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MachineSet {
    pub api_version: String,
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    pub spec: MachineSetSpec,
}

/// How many Machines a set should have, and of what kind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MachineSetSpec {
    /// Absent means 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    #[serde(deserialize_with = "nullable")]
    pub template: MachineTemplate,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What a set's new Machines are made from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MachineTemplate {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    pub spec: MachineSpec,
}

/// A namespace and a name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineKey {
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for MachineKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Metadata {
    /// The object's namespace and name.
    pub fn key(&self) -> MachineKey {
        MachineKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Whether either role label names the control plane.
    pub fn is_control_plane(&self) -> bool {
        [label::ROLE, label::TYPE].iter().any(|key| matches!(self.label(key), Some("master" | "control-plane")))
    }

    /// A label's value, unless it is absent or empty.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}

impl MachineSpec {
    /// Reads the providerSpec.
    pub fn provider(&self) -> SpecReading {
        ProviderSpec::read(&self.provider_spec.value)
    }

    /// A label of `spec.metadata`, which OpenShift copies to the Node.
    pub fn node_label(&self, key: &str) -> Option<&str> {
        self.other.get("metadata")?.get("labels")?.get(key)?.as_str()
    }

    /// Sets or removes such a label.
    pub fn set_node_label(&mut self, key: &str, value: Option<&str>) {
        fn mapping<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Option<&'a mut Map<String, Value>> {
            let child = parent.entry(key).or_insert(Value::Null);
            if child.is_null() {
                *child = Map::new().into();
            }
            child.as_object_mut()
        }
        if self.node_label(key) != value
            && let Some(labels) = mapping(&mut self.other, "metadata").and_then(|it| mapping(it, "labels"))
        {
            match value {
                Some(value) => labels.insert(key.into(), value.into()),
                None => labels.remove(key),
            };
        }
    }
}

impl Machine {
    /// A new Machine of `cluster`, with `provider_spec` as its `spec.providerSpec.value`.
    pub fn new(namespace: &str, name: &str, cluster: &str, provider_spec: Value) -> Self {
        Self {
            api_version: names::API_VERSION.into(),
            kind: "Machine".into(),
            metadata: Metadata {
                name: name.into(),
                namespace: namespace.into(),
                labels: [(label::CLUSTER.into(), cluster.into())].into(),
                ..Metadata::default()
            },
            spec: MachineSpec { provider_spec: RawProviderSpec { value: provider_spec }, ..MachineSpec::default() },
            status: MachineStatus::default(),
        }
    }

    /// The Machine's name, which is also its VSI's.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The Machine's namespace and name.
    pub fn key(&self) -> MachineKey {
        self.metadata.key()
    }

    /// Whether someone has asked for the Machine's deletion.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether it is being deleted and no finalizer keeps it, so that it is as good as gone.
    pub fn is_released(&self) -> bool {
        self.is_deleting() && self.metadata.finalizers.is_empty()
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().any(|finalizer| finalizer == names::FINALIZER)
    }

    /// Whether either role label names the control plane.
    pub fn is_control_plane(&self) -> bool {
        self.metadata.is_control_plane()
    }

    /// The name of the MachineSet that owns the Machine.
    pub fn set_name(&self) -> Option<&str> {
        self.metadata.owner_references.iter().find(|owner| owner.kind == "MachineSet").map(|owner| owner.name.as_str())
    }
}

impl MachineSet {
    /// How many Machines it asks for.
    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }
}
