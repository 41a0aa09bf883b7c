//! Prometheus metrics, the same for the controller, the standalone loop and `vsictl watch`.
//!
//! A host runs its passes through [`Metrics::reconcile`], or shows Machines to [`Metrics::observe`] if it only looks.
//! Either way it calls [`Metrics::forget`] for a Machine that is gone.

mod fleet;
mod server;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::lifecycle::{Engine, Event, Host, Outcome, Reasons};
use ibmcloud_provider::machine::{Machine, MachineKey, Phase, Record, Verdict};
use ibmcloud_provider::{Clock, Time};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use fleet::{FAILURES, Fleet, Progress};
pub(crate) use server::{BindAddress, Server};

/// The Go provider's.
const PHASE_BUCKETS: [f64; 13] = [5., 10., 20., 30., 60., 90., 120., 180., 240., 300., 360., 480., 600.];
const JOIN_BUCKETS: [f64; 12] = [30., 60., 120., 180., 240., 300., 420., 600., 900., 1200., 1800., 3600.];

type Labels<const N: usize> = [(&'static str, String); N];

/// Every metric of one process.
pub(crate) struct Metrics {
    clock: Arc<dyn Clock>,
    registry: Registry,
    fleet: Arc<Fleet>,
    hosts_own: Arc<HostsOwn>,
    phase_transitions: Family<Labels<1>, Histogram>,
    cloud_calls: Family<Labels<2>, Counter>,
    replacements: Family<Labels<1>, Counter>,
    time_to_join: Histogram,
}

/// A host starts after the metrics are served, so its series come later.
#[derive(Debug, Default)]
struct HostsOwn(OnceLock<Box<dyn Collector>>);

impl Collector for HostsOwn {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        self.0.get().map_or(Ok(()), |series| series.encode(encoder))
    }
}

/// How much `vsictl watch` can see.
#[derive(Default)]
pub(crate) struct WatchGauges {
    pub ready: Gauge,
    pub unread_vsis: Gauge,
}

impl Metrics {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self::with(clock, Fleet::default()))
    }

    /// For the standalone loop. Its Machines' series name its state, which an alert needs for the command that it gives.
    pub(crate) fn for_state(clock: Arc<dyn Clock>, dir: &Path) -> std::io::Result<Arc<Self>> {
        let state_dir = Some(std::path::absolute(dir)?.display().to_string());
        Ok(Arc::new(Self::with(clock, Fleet { state_dir, ..Fleet::default() })))
    }

    pub(crate) fn for_watch(clock: Arc<dyn Clock>) -> (Arc<Self>, WatchGauges) {
        let (mut metrics, gauges) = (Self::with(clock, Fleet::default()), WatchGauges::default());
        let ours = metrics.registry.sub_registry_with_prefix("ibmcloud_provider_watch");
        ours.register("ready", "1 while the watcher can read the cluster and IBM Cloud", gauges.ready.clone());
        ours.register("unread_vsis", "Machines whose VSI the watcher has not read", gauges.unread_vsis.clone());
        (Arc::new(metrics), gauges)
    }

    fn with(clock: Arc<dyn Clock>, fleet: Fleet) -> Self {
        let mut metrics = Self {
            clock,
            registry: Registry::default(),
            hosts_own: Arc::default(),
            fleet: Arc::new(fleet),
            phase_transitions: Family::new_with_constructor(|| Histogram::new(PHASE_BUCKETS)),
            cloud_calls: Family::default(),
            replacements: Family::default(),
            time_to_join: Histogram::new(JOIN_BUCKETS),
        };
        let registry = &mut metrics.registry;
        registry.register_collector(Box::new(metrics.fleet.clone()));
        registry.register_collector(Box::new(metrics.hosts_own.clone()));
        let help = "Time from a Machine's creation to each phase but Deleting";
        registry.register("mapi_machine_phase_transition_seconds", help, metrics.phase_transitions.clone());
        let ours = registry.sub_registry_with_prefix("ibmcloud_provider");
        ours.register("cloud_calls", "Requests to IBM Cloud", metrics.cloud_calls.clone());
        ours.register("replacements", "Replacements that have reached each stage", metrics.replacements.clone());
        ours.register("time_to_join_seconds", "Time from a VSI's start to its join", metrics.time_to_join.clone());
        // A series that starts at 1 shows no increase, and replacements are rare.
        for stage in ["started", "joined", "exhausted"] {
            metrics.replacements_at(stage);
        }
        metrics
    }

    /// Adds the series that only this host has.
    pub(crate) fn add_hosts_own(&self, series: impl Collector) {
        self.hosts_own.0.get_or_init(|| Box::new(series));
    }

    /// Empty in a cluster.
    pub(crate) fn state_dir(&self) -> &str {
        self.fleet.state_dir.as_deref().unwrap_or_default()
    }

    /// Serves `/metrics` until the server is dropped.
    pub(crate) async fn serve(self: &Arc<Self>, address: &BindAddress) -> anyhow::Result<Option<Server>> {
        let metrics = self.clone();
        let scrape = async move || ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], metrics.render());
        Server::start("metrics", address, Router::new().route("/metrics", get(scrape))).await
    }

    /// `cloud`, with each of its requests counted.
    pub(crate) fn count_calls(&self, cloud: IbmCloud) -> IbmCloud {
        let calls = self.cloud_calls.clone();
        cloud.on_call(move |route, outcome| {
            _ = calls.get_or_create(&[("route", route.into()), ("outcome", outcome.into())]).inc()
        })
    }

    /// [`Engine::reconcile_observed`], with all that it does counted.
    pub(crate) async fn reconcile(
        &self,
        engine: &Engine,
        host: &dyn Host,
        machine: &Machine,
        reasons: &mut Reasons,
    ) -> Outcome {
        let boot_deadline = boot_deadline(engine, host, machine).await;
        self.show(machine, boot_deadline);
        let count = |before: &Machine, after: &Machine, events: &[Event]| {
            self.count_change(before, after);
            self.show(after, boot_deadline);
            events.iter().for_each(|event| self.count_event(after, &event.reason));
        };
        engine.reconcile_observed(host, machine, &count, reasons).await
    }

    /// Brings a Machine's gauges up to date from [`Engine::preview`]'s copy, and counts what has happened to it since the
    /// last look.
    pub(crate) async fn observe(&self, engine: &Engine, host: &dyn Host, stored: &Machine, previewed: &Machine) {
        self.show(previewed, boot_deadline(engine, host, previewed).await);
        self.count_progress(stored, previewed);
    }

    fn count_progress(&self, stored: &Machine, previewed: &Machine) {
        let mut fleet = self.fleet.series.lock();
        let Some(series) = fleet.get_mut(&stored.key()) else { return };
        let Some(before) = series.progress.take().filter(|before| before.uid == stored.metadata.uid) else {
            // What happened before the first look may be long ago, and an earlier run may have counted it.
            series.progress = Some(Progress::at_first_sight(stored, previewed));
            return;
        };
        let now = series.progress.insert(before.advanced(stored, previewed));
        let joins = now.joined && !before.joined;
        let stages = [
            ("started", now.replaced && !before.replaced),
            ("exhausted", now.exhausted && !before.exhausted),
            ("joined", now.replaced && joins),
        ];
        stages.into_iter().filter(|(_, reached)| *reached).for_each(|(stage, _)| _ = self.replacements_at(stage).inc());
        if joins && let Ok(record) = previewed.record() {
            self.count_join(&record);
        }
    }

    fn count_join(&self, record: &Record) {
        if let Some(vsi) = record.vsi.as_ref().filter(|vsi| !vsi.adopted) {
            let joined_at = record.joined_at.unwrap_or(self.clock.now());
            self.time_to_join.observe(seconds(record.boot_began(vsi.created_at), joined_at));
        }
    }

    /// Removes the series of a Machine that is gone.
    pub(crate) fn forget(&self, key: &MachineKey) {
        self.fleet.series.lock().remove(key);
    }

    fn show(&self, machine: &Machine, boot_deadline: Option<Duration>) {
        if machine.is_released() {
            self.forget(&machine.key());
        } else {
            self.fleet.series.lock().entry(machine.key()).or_default().show(machine, boot_deadline);
        }
    }

    fn count_event(&self, machine: &Machine, reason: &str) {
        if let Some(series) = self.fleet.series.lock().get_mut(&machine.key()) {
            series.count_event(reason);
        }
    }

    /// Only a write that succeeded is counted, so neither a stale copy nor a restart counts anything twice.
    fn count_change(&self, before: &Machine, after: &Machine) {
        let now = self.clock.now();
        let phase = after.status.phase.filter(|phase| before.status.phase != Some(*phase) && *phase != Phase::Deleting);
        if let (Some(phase), Some(created)) = (phase, after.metadata.creation_timestamp) {
            self.phase_transitions.get_or_create(&[("phase", phase.to_string())]).observe(seconds(created, now));
        }

        let (Ok(old), Ok(new)) = (before.record(), after.record()) else { return };
        if old.replacement.is_none() && new.replacement.is_some() {
            self.replacements_at("started").inc();
        }
        // The first verdict on a Machine taken over from the Go provider tells of something that happened long ago.
        let watched = before.verdict().is_some() || before.status.phase != Some(Phase::Running);
        match after.verdict().filter(|verdict| watched && before.verdict() != Some(*verdict)) {
            Some(Verdict::Joined) => {
                if new.replacement.is_some() {
                    self.replacements_at("joined").inc();
                }
                self.count_join(&new);
            }
            Some(Verdict::ReplacementExhausted) => {
                self.replacements_at("exhausted").inc();
            }
            _ => {}
        }
    }

    fn replacements_at(&self, stage: &str) -> Counter {
        self.replacements.get_or_create_owned(&[("stage", stage.into())])
    }

    fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        prometheus_text::encode(&mut text, &self.registry).ok();
        // The library ends every counter's name in `_total`, and dashboards know these without.
        FAILURES.iter().fold(text, |text, (name, _)| text.replace(&format!("{name}_total"), name))
    }
}

/// `None` while the set cannot be read: the default might be shorter, and page someone.
async fn boot_deadline(engine: &Engine, host: &dyn Host, machine: &Machine) -> Option<Duration> {
    let of_set = match machine.set_name() {
        Some(set) => host.set_annotations(&machine.metadata.namespace, set).await.ok()?,
        None => Default::default(),
    };
    Some(engine.options().settings.overridden_by(&[&of_set, &machine.metadata.annotations]).0.boot_deadline)
}

fn seconds(from: Time, to: Time) -> f64 {
    (to - from).as_seconds_f64().max(0.)
}
