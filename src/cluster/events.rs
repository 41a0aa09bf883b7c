//! Events, in the core group: older releases do not grant `events.k8s.io`.

use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::names::annotation;
use ibmcloud_provider::text::printable;
use serde_json::Value;

use super::api::{Cluster, Collection};

pub(super) fn events_in(namespace: &str) -> Collection {
    Collection::new("v1", "events", Some(namespace))
}

/// An event as a cluster holds it, whoever recorded it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RecordedEvent {
    /// The name of the object that it is about.
    pub subject: String,
    /// That object's uid, which tells it from an earlier one of its name.
    pub uid: Option<String>,
    /// When it last happened.
    pub at: Time,
    /// The component that recorded it.
    pub source: String,
    pub warning: bool,
    /// Such as `Create`.
    pub reason: String,
    /// What happened, fit to print.
    pub message: String,
    /// The record with which `vsictl watch` judged the Machine.
    pub record: Option<String>,
}

impl RecordedEvent {
    pub(crate) fn read(event: &Value) -> Self {
        let first = |paths: &[&str]| paths.iter().find_map(|path| event.pointer(path)?.as_str()).unwrap_or_default();
        let at = first(&["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"]);
        Self {
            subject: first(&["/involvedObject/name"]).into(),
            uid: event["involvedObject"]["uid"].as_str().map(String::from),
            record: event["metadata"]["annotations"][annotation::RECORD].as_str().map(String::from),
            at: at.parse().unwrap_or_default(),
            source: printable(first(&["/source/component", "/reportingComponent"]), 100),
            warning: event["type"] == "Warning",
            reason: printable(first(&["/reason"]), 128),
            message: printable(first(&["/message"]), 1024),
        }
    }
}

impl Cluster {
    /// The events that the cluster still has of every Machine, or of every one that has had this name, oldest first.
    pub async fn machine_events(&self, namespace: &str, name: Option<&str>) -> Result<Vec<RecordedEvent>, HostError> {
        let named = name.map(|name| format!(",involvedObject.name={name}")).unwrap_or_default();
        self.machine_events_where(namespace, &named).await
    }

    /// The same for those that `source` has recorded.
    pub(crate) async fn events_from(&self, namespace: &str, source: &str) -> Result<Vec<RecordedEvent>, HostError> {
        self.machine_events_where(namespace, &format!(",source={source}")).await
    }

    /// `more` continues the field selector.
    async fn machine_events_where(&self, namespace: &str, more: &str) -> Result<Vec<RecordedEvent>, HostError> {
        let own = events_in(namespace).with_fields(&format!("involvedObject.kind=Machine{more}"));
        let read = |json: &str| Ok(RecordedEvent::read(&serde_json::from_str(json)?));
        let mut events = self.list_with(&own, read).await.map_err(|error| error.cannot("list events"))?;
        events.sort_by_key(|event| event.at);
        Ok(events)
    }
}
