//! Follows a cluster's Machines, and reports each change in what this provider would do.

mod events;
mod notice;
mod readiness;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use ibmcloud_provider::Time;
use ibmcloud_provider::boot::Diagnosis;
use ibmcloud_provider::cloud::{ErrorKind, IbmCloud};
use ibmcloud_provider::lifecycle::{Host as _, WorkQueue, without_traces};
use ibmcloud_provider::machine::{Machine, Settings};
use serde::Serialize;

use self::events::Events;
use self::readiness::Readiness;
use self::watcher::Watcher;
use super::inspector::{Inspector, VpcLocation};
use super::samples::Samples;
use super::source::ClusterSource;
use crate::cluster::Cluster;
use crate::health::Trouble;
use crate::metrics::{BindAddress, Metrics};
use crate::output::{self, spooled};

const WORKERS: usize = 16;

/// What to watch, and how.
pub(crate) struct Watch {
    pub source: ClusterSource,
    pub samples: Samples,
    pub settings: Settings,
    pub poll_interval: Option<Duration>,
    pub metrics_address: BindAddress,
    pub health_address: BindAddress,
    /// Where events are recorded. Without this, nothing here can write to the cluster.
    pub events_to: Option<Cluster>,
}

/// One line. With `-o json` this is public: a field may only be added.
#[derive(Serialize)]
pub(crate) struct Line<'a> {
    pub time: Time,
    pub namespace: &'a str,
    pub name: &'a str,
    #[serde(rename = "type")]
    pub kind: LineKind,
    pub verdict: Option<String>,
    /// Set on a verdict line, if something is wrong apart from the boot.
    pub health: Option<Trouble>,
    pub message: &'a str,
    /// Set on a console line, if something was heard.
    #[serde(skip)]
    pub diagnosis: Option<&'a Diagnosis>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LineKind {
    Verdict,
    Console,
    Warning,
    Gone,
}

impl Watch {
    /// Runs until it is dropped, and gives each line to `emit`, which must not block. An error means that it cannot start.
    pub(crate) async fn run(self, emit: &dyn Fn(Line<'_>)) -> anyhow::Result<()> {
        let Self { source, samples, settings, poll_interval, metrics_address, health_address, events_to } = self;
        let clock = source.clock.clone();
        let queue = Arc::new(WorkQueue::new(clock.clone()));
        let (metrics, gauges) = Metrics::for_watch(clock.clone());
        let mut options = ClusterSource::options(settings);
        options.poll_interval = poll_interval.unwrap_or(options.poll_interval);
        let mut host = source.host(queue.clone());
        host.samples = Some(samples.clone());
        let inspector = Inspector::new(host, metrics.count_calls(IbmCloud::new(clock.clone())?), options, clock);
        let events = events_to.map(|cluster| Events::new(cluster, inspector.clock.clone()));

        let readiness = Readiness::new(gauges);
        let probes = readiness.serve(&health_address).await?;
        let _metrics = metrics.serve(&metrics_address).await?;
        let machines = loop {
            match start(&inspector, events.as_ref(), &source.namespace, &samples).await {
                Ok(machines) => break machines,
                // A restart would not bring a right or a key, and a pod that runs can say what it lacks.
                Err(error) if probes.is_some() => readiness.set_obstacle(Some(without_traces(&format!("{error:#}")))),
                Err(error) => return Err(error),
            }
            inspector.clock.sleep(inspector.engine.options().poll_interval).await;
        };
        samples.prune().context("cannot keep console samples; --samples names another directory")?;
        spooled::note(format_args!(
            "watching {} in {}, and {}; console samples go to {}",
            output::counted(machines.len(), "Machine"),
            source.namespace,
            if events.is_some() { "writing nothing but events" } else { "changing nothing" },
            samples.dir().display()
        ));
        readiness.begin(&machines);
        drop(machines);

        let watcher = Watcher::new(inspector, source.leader().await, samples, metrics, readiness, events, emit);
        tokio::select! {
            () = queue.run(WORKERS, |key| watcher.pass(key)) => {}
            never = watcher.refresh_and_prune(&source) => match never {},
            never = watcher.check_watches() => match never {},
        }
        Ok(())
    }
}

/// Checks that there is enough to go on, and takes up where an earlier run's events left off. Returns the Machines.
async fn start(
    inspector: &Inspector,
    events: Option<&Events>,
    namespace: &str,
    samples: &Samples,
) -> anyhow::Result<Vec<Arc<Machine>>> {
    inspector.host.objects.check().await.context("cannot use the cluster")?;
    let machines = inspector.host.machines().await?;
    if let Some(events) = events {
        for (vsi, watched) in events.resume(namespace, &machines).await? {
            // A sample is written at each change, and an event may have had to wait.
            if samples.record_of(&vsi).is_none() {
                inspector.host.remember(&watched);
            }
        }
    }
    check_access(inspector, &machines).await?;
    Ok(machines)
}

/// Refuses to start without any working key, and warns of what else cannot be read.
async fn check_access(inspector: &Inspector, machines: &[Arc<Machine>]) -> anyhow::Result<()> {
    let mut failures = Vec::new();
    let locations: HashMap<VpcLocation, &Machine> =
        machines.iter().map(|machine| (VpcLocation::of(machine), &**machine)).collect();
    for (location, machine) in &locations {
        let account = match inspector.cloud(location).await {
            Ok(cloud) => cloud.account().await.err().filter(|error| error.kind == ErrorKind::Denied),
            Err(error) => Some(error),
        };
        if account.is_none() {
            if let Some(Err(error)) = inspector.host.user_data(machine).await {
                spooled::warning(format_args!("without the user data, no replacement can be foretold: {error}"));
            }
            if inspector.guest_evidence(machine, None).await.is_ok_and(|seen| seen.requests_forbidden) {
                spooled::warning("this user may not list CSRs, so it cannot tell that a machine waits for approval");
            }
            return Ok(());
        }
        failures.extend(account);
    }
    failures.first().map_or(Ok(()), |error| bail!("cannot ask IBM Cloud about the VSIs: {error}"))
}
