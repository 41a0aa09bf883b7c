//! What is kept of one object, and what keeping it costs.

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::CertificateRequest;
use ibmcloud_provider::machine::{Machine, MachineSet};
use serde_json::Value;

use super::layout::Kind;
use crate::cluster::{Cached as _, KnownNode, Parsed, read_machine, read_set};
use crate::controller::health_check::HealthCheck;

/// An object's share of the maps that hold it.
const ENTRY_BYTES: usize = 400;
/// The least that a map with anything in it allocates.
const MAP_BYTES: usize = 640;

pub(super) enum Object {
    Machine(Parsed<Machine>),
    Set(Parsed<MachineSet>),
    HealthCheck(Box<HealthCheck>),
    Node(KnownNode),
    /// `None` unless it is a new kubelet's.
    Request(Option<CertificateRequest>),
    /// As the API server would send it.
    Plain(Value),
    /// It could not be read, for this reason.
    Lost(String),
}

pub(super) struct Kept {
    pub object: Object,
    version: Option<u128>,
    /// An estimate of its memory.
    pub bytes: usize,
}

impl Kept {
    pub(super) fn lost(cause: String) -> Self {
        Self { bytes: ENTRY_BYTES + cause.len(), object: Object::Lost(cause), version: None }
    }

    pub(super) fn read(kind: Kind, mut value: Value) -> serde_json::Result<Self> {
        let version = value["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok());
        // A Lease's say which provider renews it.
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut).filter(|_| kind != Kind::Lease)
        {
            metadata.remove("managedFields");
        }
        let weigh_parts =
            |paths: &[&str]| -> usize { paths.iter().filter_map(|path| value.pointer(path)).map(text_bytes).sum() };
        let bytes = match kind {
            // The caches hold most of these twice.
            Kind::Node => 2 * weigh_parts(&["/metadata/uid", "/spec/providerID", "/status/addresses"]) + ENTRY_BYTES,
            Kind::Request => 0,
            _ => weigh(&value),
        };
        let object = match kind {
            Kind::Machine => Object::Machine(read_machine(&value.to_string())?),
            Kind::MachineSet => Object::Set(read_set(&value.to_string())?),
            Kind::HealthCheck => Object::HealthCheck(serde_json::from_value(value)?),
            Kind::Node => KnownNode::read(&value.to_string())?.map_or(Object::Plain(Value::Null), Object::Node),
            Kind::Request => Object::Request(CertificateRequest::read(&value.to_string())?),
            _ => Object::Plain(value),
        };
        let asked = if let Object::Request(Some(request)) = &object { request.node.len() } else { 0 };
        Ok(Self { object, version, bytes: ENTRY_BYTES + bytes + 2 * asked })
    }

    /// Of two copies of an object, one that was read whole counts, and then the newer.
    pub(super) fn outranks(&self, other: &Self) -> bool {
        let rank = |kept: &Self| {
            let is_partial =
                matches!(kept.object, Object::Machine(Parsed::Partial(..)) | Object::Set(Parsed::Partial(..)));
            (!matches!(kept.object, Object::Lost(_)), !is_partial, kept.version)
        };
        rank(self) > rank(other)
    }
}

fn weigh(value: &Value) -> usize {
    match value {
        Value::Object(map) if !map.is_empty() => {
            let entries = map.iter().map(|(key, value)| key.len() + weigh(value)).sum::<usize>();
            MAP_BYTES * map.len().div_ceil(10) + entries
        }
        Value::Array(items) => items.iter().map(|item| size_of::<Value>() + weigh(item)).sum(),
        other => other.as_str().map_or(0, str::len),
    }
}

/// For the parts of an object that are kept as plain strings.
fn text_bytes(value: &Value) -> usize {
    match value {
        Value::Object(map) => map.values().map(text_bytes).sum(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        other => size_of::<String>() + other.as_str().map_or(0, str::len),
    }
}

/// The newest time at which the cluster is known to have written `object`.
pub(super) fn newest_time(object: &Value) -> Option<Time> {
    let fields =
        ["/metadata/creationTimestamp", "/metadata/deletionTimestamp", "/status/lastUpdated", "/spec/renewTime"];
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let changes = conditions.flat_map(|condition| [&condition["lastHeartbeatTime"], &condition["lastTransitionTime"]]);
    let times = fields.iter().filter_map(|field| object.pointer(field)).chain(changes);
    times.filter_map(|time| time.as_str()?.parse().ok()).max()
}
