//! Sends events, at once or in the background.

use std::sync::Arc;

use futures::{StreamExt as _, stream};
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::Metadata;
use ibmcloud_provider::machine::names::{API_VERSION, annotation};
use ibmcloud_provider::text::printable;
use ibmcloud_provider::{Clock, stamp};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::api::{ApiError, Cluster};
use super::events::{RecordedEvent, events_in};

/// Enough for a burst from a thousand Machines. Beyond it events are dropped: the status has the same facts.
const QUEUE: usize = 2048;
const AT_ONCE: usize = 4;

enum Job {
    Send(Box<Pending>),
    Flush(oneshot::Sender<()>),
}

struct Pending {
    kind: &'static str,
    namespace: String,
    /// Ends the event's name. Listings are by name, so it keeps the events of one second in order.
    serial: i64,
    event: RecordedEvent,
}

impl Pending {
    async fn send(&self, cluster: &Cluster) -> Result<(), ApiError> {
        let Self { kind, namespace, serial, event } = self;
        let (name, uid) = (&event.subject, &event.uid);
        let prefix: String = name.chars().take(230).collect();
        let at = stamp(event.at);
        let mut object = json!({
            "metadata": {"name": format!("{}.{serial:x}", prefix.trim_end_matches(['.', '-']))},
            "involvedObject": {"apiVersion": API_VERSION, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": event.source},
            "reportingComponent": event.source,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        if let Some(record) = &event.record {
            object["metadata"]["annotations"] = json!({annotation::RECORD: record});
        }
        cluster.create(&events_in(namespace), &object).await
    }

    async fn send_or_log(&self, cluster: &Cluster) {
        if let Err(error) = self.send(cluster).await {
            tracing::warn!(name = self.event.subject, reason = self.event.reason, %error, "cannot record an event");
        }
    }
}

impl Cluster {
    /// Records `event` on its Machine in `namespace`, for a caller that tries again if this fails.
    pub(crate) async fn record_event(&self, namespace: &str, event: RecordedEvent) -> Result<(), HostError> {
        let serial = event.at.timestamp_nanos_opt().unwrap_or_default();
        let pending = Pending { kind: "Machine", namespace: namespace.into(), serial, event };
        pending.send(self).await.map_err(|error| error.cannot("record an event"))
    }
}

/// Sends events in the background, until it is dropped.
pub(super) struct Recorder {
    clock: Arc<dyn Clock>,
    queue: mpsc::Sender<Job>,
    serial: parking_lot::Mutex<i64>,
    _sender: JoinSet<()>,
}

impl Recorder {
    pub(super) fn start(cluster: Cluster, clock: Arc<dyn Clock>) -> Self {
        let (queue, mut jobs) = mpsc::channel(QUEUE);
        let mut sender = JoinSet::new();
        let work = move |job| {
            let cluster = cluster.clone();
            async move {
                match job {
                    Job::Send(pending) => pending.send_or_log(&cluster).await,
                    Job::Flush(done) => return Some(done),
                }
                None
            }
        };
        // `buffered` yields in order, so a flush is answered only after all that came before it.
        let flushes = stream::poll_fn(move |context| jobs.poll_recv(context)).map(work).buffered(AT_ONCE);
        sender.spawn(flushes.for_each(|done| async { drop(done) }));
        Self { clock, queue, serial: parking_lot::Mutex::default(), _sender: sender }
    }

    pub(super) fn record(
        &self,
        (kind, object): (&'static str, &Metadata),
        source: &str,
        warning: bool,
        reason: &str,
        message: &str,
    ) {
        let at = self.clock.now();
        let serial = {
            let mut last = self.serial.lock();
            *last = last.saturating_add(1).max(at.timestamp_nanos_opt().unwrap_or_default());
            *last
        };
        let event = RecordedEvent {
            subject: object.name.clone(),
            uid: object.uid.clone(),
            at,
            source: source.into(),
            warning,
            reason: reason.into(),
            message: printable(message, 1024),
            record: None,
        };
        let pending = Pending { kind, namespace: object.namespace.clone(), serial, event };
        if self.queue.try_send(Job::Send(Box::new(pending))).is_err() {
            tracing::warn!(name = object.name, reason, "dropping an event: too many are waiting to be sent");
        }
    }

    pub(super) async fn flush(&self) {
        let (done, dropped) = oneshot::channel();
        drop(self.queue.send(Job::Flush(done)).await);
        drop(dropped.await);
    }
}
