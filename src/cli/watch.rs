//! `vsictl watch`.

use std::collections::HashMap;
use std::convert::Infallible;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use chrono::{SubsecRound as _, TimeDelta, Utc};
use ibmcloud_provider::cloud::ErrorKind;
use ibmcloud_provider::lifecycle::{Engine, Host as _, Outcome, WorkQueue};
use ibmcloud_provider::machine::{Machine, MachineKey, Verdict};
use ibmcloud_provider::{SystemClock, Time};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

use super::args::{Cluster, Format, Namespace, Output, SettingFlags};
use super::inspect::go::{self, Forecast};
use super::inspect::{
    ClusterReader, Inspector, Leader, Look, Place, ReadOnlyConnector, SampleDir, Samples, left_alone, vsi_id,
};
use super::reconcile::positive_duration;
use super::{output, spooled};
use crate::metrics::{BindAddress, Metrics};
use crate::spool;

const EXAMPLES: &str = "\
Examples:
  vsictl watch --kubeconfig ~/.kube/config

  # As a user who may not read Secrets, with metrics for the alerts
  IBMCLOUD_API_KEY=... vsictl watch --context prod --metrics-bind-address :8081

  # Only the warnings that the Go provider is about to delete a VSI that this provider would keep
  vsictl watch --context prod -o json | jq 'select(.type == \"warning\")'";

const WORKERS: usize = 16;
/// How long before the Go provider's deadline a warning comes. Any earlier, and every healthy boot would get one.
const NOTICE: Duration = Duration::from_mins(5);

/// Follow a cluster beside the Go provider, and say what this provider would do; it changes nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_group("Cluster", |group| group.required(true)))]
pub(super) struct Args {
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    samples: SampleDir,
    /// How often a running VSI is read until it joins; afterwards, a quarter as often [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    poll_interval: Option<Duration>,
    /// Serve Prometheus metrics at HOST:PORT or :PORT
    #[arg(long, value_name = "ADDRESS")]
    metrics_bind_address: Option<BindAddress>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: SettingFlags,
}

/// One line. With `-o json` this is public: a field may only be added.
#[derive(Serialize)]
struct Line<'a> {
    time: Time,
    namespace: &'a str,
    name: &'a str,
    /// `verdict`, `console`, `warning` or `gone`.
    #[serde(rename = "type")]
    kind: &'a str,
    verdict: Option<String>,
    message: &'a str,
}

/// What has been said of one Machine's present VSI.
#[derive(Clone, Default)]
struct Told {
    vsi: Option<String>,
    /// The verdict, and what would be done.
    standing: Option<(Option<Verdict>, String)>,
    console: bool,
    foreseen: bool,
    warned: bool,
}

struct Watcher {
    inspector: Inspector,
    /// For the Go provider's Machines. Our own controller samples its consoles itself.
    sampling: Engine,
    /// Decides as at the Go provider's deadline, once that is near.
    future: Engine,
    samples: Samples,
    metrics: Arc<Metrics>,
    format: Format,
    leader: Mutex<Option<Leader>>,
    told: Mutex<HashMap<MachineKey, Told>>,
    unread: Arc<Notify>,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let stop = spooled::interruption()?;
        tokio::select! {
            () = stop => Ok(ExitCode::SUCCESS),
            ended = self.watch() => ended.map(|()| ExitCode::SUCCESS),
        }
    }

    async fn watch(&self) -> anyhow::Result<()> {
        let reader = ClusterReader::connect(&self.cluster, &self.namespace)?.context("no cluster was named")?;
        let samples = self.samples.samples().context("HOME is not set, so name a directory with --samples")?;
        let clock = Arc::new(SystemClock);
        let (queue, metrics) = (Arc::new(WorkQueue::new(clock.clone())), Metrics::new(clock));
        let mut options = ClusterReader::options(self.settings.settings()?);
        options.poll_interval = self.poll_interval.unwrap_or(options.poll_interval);
        let mut host = reader.host(queue.clone());
        host.samples = Some(samples.clone());
        let inspector = Inspector::new(host, ReadOnlyConnector::new()?.counted_by(metrics.clone()), options);

        inspector.host.check().await.context("cannot use the cluster")?;
        let machines = inspector.host.machines().await?;
        check_access(&inspector, &machines).await?;
        samples.prune().context("cannot keep console samples; --samples names another directory")?;
        let _server = match &self.metrics_bind_address {
            Some(address) => metrics.serve(address).await?,
            None => None,
        };
        spooled::note(format_args!(
            "watching {} in {}, and changing nothing; console samples go to {}",
            output::counted(machines.len(), "Machine"),
            reader.namespace,
            samples.dir().display()
        ));
        drop(machines);

        let watcher = Watcher {
            sampling: inspector.sampling_engine(),
            future: inspector.future_engine(NOTICE),
            inspector,
            samples,
            metrics,
            format: self.output.format,
            leader: reader.leader().await.into(),
            told: Mutex::default(),
            unread: Arc::default(),
        };
        tokio::select! {
            () = queue.run(WORKERS, |key| watcher.pass(key)) => {}
            () = watcher.unread.notified() => {}
            never = watcher.keep_house(&reader) => match never {},
        }
        Ok(())
    }
}

/// Refuses to start without any working key, and says what else is out of sight.
async fn check_access(inspector: &Inspector, machines: &[Arc<Machine>]) -> anyhow::Result<()> {
    let mut failures = Vec::new();
    let places: HashMap<Place, &Machine> = machines.iter().map(|machine| (Place::of(machine), &**machine)).collect();
    for (place, machine) in &places {
        let account = match inspector.cloud(place).await {
            Ok(cloud) => cloud.account().await.err().filter(|error| error.kind == ErrorKind::Denied),
            Err(error) => Some(error),
        };
        if account.is_none() {
            if let Some(Err(error)) = inspector.host.user_data(machine).await {
                spooled::warning(format_args!("without the user data, no replacement can be foretold: {error}"));
            }
            if inspector.guest_evidence(machine, None).await.is_ok_and(|seen| seen.requests_forbidden) {
                spooled::warning("this user may not list CSRs, so a machine that waits for approval looks stuck");
            }
            return Ok(());
        }
        failures.extend(account);
    }
    failures.first().map_or(Ok(()), |error| bail!("cannot ask IBM Cloud about the VSIs: {error}"))
}

impl Watcher {
    async fn keep_house(&self, reader: &ClusterReader) -> Infallible {
        loop {
            for _ in 0..60 {
                tokio::time::sleep(Duration::from_mins(1)).await;
                if let Some(leader) = reader.leader().await {
                    *self.leader.lock() = Some(leader);
                }
            }
            self.samples.prune().unwrap_or_else(|error| spooled::warning(format_args!("{error:#}")));
        }
    }

    async fn pass(&self, key: MachineKey) -> Outcome {
        let Inspector { host, engine, .. } = &self.inspector;
        let Some(stored) = host.machine(&key) else {
            host.forget(&key);
            self.metrics.forget(&key);
            if self.told.lock().remove(&key).is_some() {
                self.print(&key, "gone", None, "The Machine is deleted.");
            }
            return Outcome::default();
        };
        let stored = match stored.whole() {
            Ok(stored) => stored,
            Err(unreadable) => return self.tell_unreadable(&key, left_alone(&unreadable)),
        };
        let is_gos = go::is_in_charge(&stored, self.leader.lock().as_ref());
        let look = if is_gos {
            let look = Look::take(&self.sampling, host, &host.recall(stored.clone())).await;
            host.remember(&look.after);
            self.samples.annotate(&look.after).unwrap_or_else(|error| spooled::warning(format_args!("{error:#}")));
            look
        } else {
            host.forget(&key);
            self.inspector.look(&stored).await
        };
        self.metrics.observe(engine, host, &look.after).await;
        let forecast = if is_gos { Some(Forecast::of(host, &stored, look.instance.as_ref()).await) } else { None };
        self.tell(&stored, &look, forecast).await;

        let mut outcome = look.outcome;
        if look.intention.is_some() {
            // Nothing comes of an intention here, and weighing one takes fresh reads.
            let poll = TimeDelta::from_std(engine.options().poll_interval).ok();
            outcome.again = poll.and_then(|poll| Utc::now().checked_add_signed(poll));
        }
        outcome
    }

    fn tell_unreadable(&self, key: &MachineKey, why: String) -> Outcome {
        self.metrics.forget(key);
        let standing = Some((None, why.clone()));
        if std::mem::replace(&mut self.told.lock().entry(key.clone()).or_default().standing, standing.clone())
            != standing
        {
            self.print(key, "verdict", None, &why);
        }
        Outcome::default()
    }

    async fn tell(&self, stored: &Machine, look: &Look, forecast: Option<Forecast>) {
        let (key, verdict, vsi) = (stored.key(), look.after.verdict(), vsi_id(&look.after));
        let earlier = self.told.lock().get(&key).cloned();
        // A fleet that had joined before we came is no news.
        let is_news = earlier.is_some() || verdict != Some(Verdict::Joined) || look.intention.is_some();
        let mut told = earlier.filter(|told| told.vsi == vsi).unwrap_or(Told { vsi, ..Told::default() });

        let standing = Some((verdict, look.would()));
        if std::mem::replace(&mut told.standing, standing.clone()) != standing && is_news {
            let mut message = look.finding();
            if look.intention.is_some() {
                message += &format!(" This provider would {}.", look.would());
            }
            message
                .extend(forecast.filter(|_| verdict != Some(Verdict::Joined)).map(|forecast| format!(" {forecast}")));
            self.print(&key, "verdict", verdict, &message);
        }
        if let Some(note) = look.after.record().ok().and_then(|record| record.console).filter(|_| forecast.is_some())
            && !std::mem::replace(&mut told.console, true)
        {
            self.print(&key, "console", verdict, &note.summary);
        }
        let is_near = |time: Time| (time - Utc::now()).to_std().ok().is_none_or(|left| left <= NOTICE);
        if let Some(forecast) = forecast.filter(|forecast| forecast.time().is_some_and(is_near) && !told.warned)
            && let Some(reason) = self.reason_to_keep(stored, look, &mut told).await
        {
            told.warned = true;
            self.print(&key, "warning", verdict, &format!("{forecast} This provider would keep it: {reason}"));
        }
        self.told.lock().insert(key, told);
    }

    /// Why this provider would keep the VSI at the Go provider's deadline.
    async fn reason_to_keep(&self, stored: &Machine, look: &Look, told: &mut Told) -> Option<String> {
        if look.after.verdict() != Some(Verdict::Booting) {
            return look.keeps_vsi().then(|| look.finding());
        }
        // Once is enough: a sign of boot that comes later changes the verdict.
        if std::mem::replace(&mut told.foreseen, true) {
            return None;
        }
        let host = &self.inspector.host;
        let then = Look::take(&self.future, host, &host.recall(stored.clone().into())).await;
        let verdict = then.after.verdict().filter(|_| then.keeps_vsi())?;
        Some(format!("if nothing changes, its verdict by then is {verdict}."))
    }

    fn print(&self, key: &MachineKey, kind: &str, verdict: Option<Verdict>, message: &str) {
        let (time, verdict) = (Utc::now().trunc_subsecs(0), verdict.map(|verdict| verdict.to_string()));
        let (namespace, name) = (&*key.namespace, &*key.name);
        let line = match self.format {
            Format::Json => serde_json::to_string(&Line { time, namespace, name, kind, verdict, message }).ok(),
            Format::Text => {
                let label = match kind {
                    "verdict" => verdict.as_deref().unwrap_or("no verdict"),
                    "warning" => "WARNING",
                    other => other,
                };
                Some(output::clean(format_args!("{time:?} machine/{name} {label}: {message}")))
            }
        };
        let unread = self.unread.clone();
        spool::OUT.send(move || {
            if output::line(line.unwrap_or_default()).is_err() || output::reader_left() {
                unread.notify_one();
            }
        });
    }
}
