//! Machines as other tools take them, from what is stored alone. See `docs/inventory.md`.

pub(crate) mod ansible;
pub(crate) mod prometheus;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::machine::names::{condition, label};
use serde_json::Value;

use crate::selector::{is_dns_name, is_label_key};

/// The Machines that an inventory is made from.
pub(crate) struct Selection<'a> {
    pub chosen: Vec<&'a Machine>,
    /// The chosen ones and the rest. Clashes are judged among all, so that a selector renames nothing.
    pub all: Vec<&'a Machine>,
}

pub(crate) struct Inventory {
    pub document: Value,
    /// What could not be put into it.
    pub warnings: BTreeSet<String>,
}

/// What both inventories say of a Machine.
struct Entry<'a> {
    machine: &'a Machine,
    address: IpAddr,
    stage: Stage,
    zone: String,
    profile: String,
    labels: BTreeMap<&'a str, &'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    Booting,
    Joined,
    /// It has failed or its VSI is gone, so its address may be someone else's by now.
    Failed,
    Deleting,
}

impl Stage {
    fn of(machine: &Machine) -> Self {
        let is_lost = machine.status.with_reason(condition::INSTANCE_EXISTS, condition::INSTANCE_MISSING).is_some();
        if machine.is_deleting() {
            Self::Deleting
        } else if machine.has_failed() || is_lost {
            Self::Failed
        } else if machine.has_joined() {
            Self::Joined
        } else {
            Self::Booting
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Booting => "booting",
            Self::Joined => "joined",
            Self::Failed => "failed",
            Self::Deleting => "deleting",
        }
    }
}

impl<'a> Entry<'a> {
    /// None if it has no address. No API server has checked a manifest's labels, or anything in a must-gather.
    fn of(machine: &'a Machine, warnings: &mut BTreeSet<String>) -> Option<Self> {
        let (name, metadata) = (machine.name(), &machine.metadata);
        let Ok(address) = machine.status.internal_ip()?.parse() else {
            warnings.insert(format!("machine/{name} is left out, as its address is not an IP address"));
            return None;
        };
        if !is_dns_name(name) || !is_dns_name(&metadata.namespace) {
            warnings.insert(format!("machine/{name} is left out, as Kubernetes would refuse its name or namespace"));
            return None;
        }
        let labels = metadata.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let (labels, refused): (BTreeMap<_, _>, _) = labels.partition(|(key, _)| is_label_key(key));
        warnings.extend(
            refused.keys().map(|key| format!("the label {key:?} is left out, as Kubernetes would refuse its key")),
        );
        let spec = machine.spec.provider().spec;
        let zone = metadata.label(label::ZONE).map_or(spec.zone, String::from);
        let profile = metadata.label(label::INSTANCE_TYPE).map_or(spec.profile, String::from);
        Some(Self { machine, address, stage: Stage::of(machine), zone, profile, labels })
    }

    /// What lasts as long as the Machine. A value that it lacks is empty.
    fn identity(&self) -> [(&'static str, &str); 4] {
        [
            ("vsi_name", self.machine.name()),
            ("vsi_namespace", &self.machine.metadata.namespace),
            ("vsi_set", self.machine.set_name().unwrap_or_default()),
            ("vsi_zone", &self.zone),
        ]
    }

    /// What may change.
    fn details(&self) -> [(&'static str, &str); 3] {
        [
            ("vsi_id", self.machine.status.provider_status.instance_id.as_deref().unwrap_or_default()),
            ("vsi_profile", &self.profile),
            ("vsi_stage", self.stage.name()),
        ]
    }
}
