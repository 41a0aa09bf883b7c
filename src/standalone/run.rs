//! The loop: its parts put together, and the ways in which it ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::bail;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::{Connector, Endpoints, ErrorKind};
use ibmcloud_provider::lifecycle::{Engine, Joining, Options, Priority, WorkQueue};
use ibmcloud_provider::machine::Machine;
use ibmcloud_provider::probe::NetworkProbe;
use parking_lot::Mutex;
use secrecy::{ExposeSecret as _, SecretString};
use tokio::time::{Instant, sleep};

use super::boot::{BootCheck, Guests, NodeSource};
use super::fleet::{Fleet, StoredWatch, Subject, set_of};
use super::host::{Activity, Passes, Report, Reporter, StandaloneHost};
use super::manifest_sync::delete_delay::DEFAULT_DELETE_DELAY;
use super::manifest_sync::{ManifestSync, SyncConfig};
use super::preflight::Permits;
use super::progress::{is_settled, status_line};
use super::series::Series;
use super::state::{State, Store};
use crate::cluster::{Cluster, Nodes};
use crate::manifests::{Kind, Sources};
use crate::metrics::Metrics;

/// How often the files and the fleet are compared, in real time.
const ROUND: Duration = Duration::from_millis(400);
/// How long a run that has to end waits for a cloud that has not answered since it began.
const CLOUD_TIMEOUT: Duration = Duration::from_secs(60);

/// A standalone loop, ready to run. [`Loop::new`] takes what it cannot do without, and the rest are fields to set.
pub(crate) struct Loop {
    clock: Arc<dyn Clock>,
    connector: Arc<dyn Connector>,
    sources: Sources,
    state: State,
    reporter: Reporter,
    /// The engine's options. `joining` follows from `boot_check`.
    pub options: Options,
    pub boot_check: BootCheck,
    /// What the state is to remember for runs that name no boot check, once this one has started.
    pub remember: Option<StoredWatch>,
    pub permits: Permits,
    /// How long an edit waits, in real time, if it would delete a Machine that has joined.
    pub delete_delay: Duration,
    /// The key for Machines whose credentials Secret is not among the manifests.
    pub api_key: Option<SecretString>,
    /// Endpoints to use whatever the manifests say.
    pub endpoints: Option<Endpoints>,
    /// The cluster that the guests join, and are drained from.
    pub cluster: Option<Cluster>,
    /// Where Nodes and certificate requests are seen, if not in `cluster`.
    pub node_source: Option<Arc<dyn NodeSource>>,
    pub metrics: Option<Arc<Metrics>>,
    pub activity: Arc<Activity>,
}

/// For how long a loop runs, unless it is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Forever,
    /// Until every Machine has joined and is healthy, and surplus ones are gone, for at most this long on the loop's clock.
    Settled(Duration),
}

#[derive(Debug)]
pub(crate) struct Ending {
    pub cause: Cause,
    pub fleet: Fleet,
    /// What kept the fleet from being settled, a line each.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Settled,
    /// Waiting cannot help.
    NeedsPerson,
    TimedOut,
    Stopped,
}

impl Loop {
    /// A loop with no boot check and the default settings. `state` comes from [`State::claim`].
    pub(crate) fn new(
        clock: Arc<dyn Clock>,
        connector: Arc<dyn Connector>,
        sources: Sources,
        state: State,
        reporter: Reporter,
    ) -> Self {
        Self {
            clock,
            connector,
            sources,
            state,
            reporter,
            options: Options::new(Joining::Unwatched),
            boot_check: BootCheck::None,
            remember: None,
            permits: Permits::default(),
            delete_delay: DEFAULT_DELETE_DELAY,
            api_key: None,
            endpoints: None,
            cluster: None,
            node_source: None,
            metrics: None,
            activity: Arc::default(),
        }
    }

    /// Runs until `goal` is reached or `stop` completes. An error means that it refused to start.
    ///
    /// Dropping the future is as safe as a crash, and releases the state.
    pub(crate) async fn run(self, goal: Goal, stop: impl Future<Output = ()>) -> anyhow::Result<Ending> {
        let Self { clock, connector, sources, reporter, mut options, boot_check, permits, endpoints, .. } = self;
        options.joining = boot_check.joining();
        let mut state = self.state;
        if state.fleet()?.fingerprint_key.expose_secret().is_empty() {
            state.edit(clock.now(), |edit| edit.make_fingerprint_key())?;
        }
        let (store, mut events) = Store::start(state, clock.clone())?;
        let (store, queue) = (Arc::new(store), Arc::new(WorkQueue::new(clock.clone())));
        options.fingerprint_key = store.fleet().fingerprint_key.clone();
        if let Some(metrics) = &self.metrics {
            metrics.add_hosts_own(Series { store: Arc::downgrade(&store), state_dir: metrics.state_dir().into() });
        }
        let nodes = self.cluster.map(|cluster| watch_nodes(&cluster, clock.clone(), &store, queue.clone()));
        let mut guests = Guests::new(&boot_check, nodes, queue.clone())?;
        guests.node_source = self.node_source.or(guests.node_source);
        let host = StandaloneHost { guests, store, manifests: Mutex::default(), api_key: self.api_key, reporter };
        let settings = options.settings.clone();
        let engine = Engine::new(connector.clone(), clock.clone(), options).with_probe(Arc::new(NetworkProbe));
        let passes = Passes::new(&host, engine, queue, self.metrics);
        let rounds = Rounds {
            host: &host,
            passes: &passes,
            activity: &self.activity,
            clock: &*clock,
            goal,
            changed: true.into(),
            obstacles: Mutex::default(),
        };

        let delete_delay = self.delete_delay;
        let config =
            SyncConfig { sources, endpoints, permits, delete_delay, settings, connector, clock: clock.clone() };
        let listen = async {
            while let Some(event) = events.recv().await {
                passes.on_event(event);
                rounds.changed.store(true, Ordering::Relaxed);
            }
        };
        let deadline = async {
            match goal {
                Goal::Settled(timeout) => clock.sleep(timeout).await,
                Goal::Forever => std::future::pending().await,
            }
        };
        let cause = tokio::select! {
            biased;
            () = stop => Cause::Stopped,
            () = deadline => Cause::TimedOut,
            () = listen => bail!("the state's writer has stopped"),
            cause = rounds.run(config, self.remember) => cause?,
            () = expire_history(&host.store, &*clock) => Cause::Stopped,
        };
        while let Ok(event) = events.try_recv() {
            passes.on_event(event);
        }
        let fleet = host.store.fleet().clone();
        let unsettled = fleet.machines.values().filter(|machine| !is_settled(machine));
        let mut problems = rounds.obstacles.into_inner();
        problems.extend(unsettled.map(|it| format!("{}: {}", Subject::machine(it.key()), status_line(it))));
        Ok(Ending { cause, fleet, problems })
    }
}

struct Rounds<'a> {
    host: &'a StandaloneHost,
    passes: &'a Passes<'a>,
    activity: &'a Activity,
    clock: &'a dyn Clock,
    goal: Goal,
    /// The fleet has changed since the last round.
    changed: AtomicBool,
    obstacles: Mutex<Vec<String>>,
}

impl Rounds<'_> {
    async fn run(&self, config: SyncConfig, remember: Option<StoredWatch>) -> anyhow::Result<Cause> {
        *self.obstacles.lock() = vec!["the checks at the start have not finished".into()];
        if let Some(mismatch) = self.host.guests.cluster_mismatch(&self.host.store.fleet(), config.permits) {
            bail!(mismatch);
        }
        self.host.guests.check().await?;
        let mut sync = ManifestSync::start(config, self.host).await?;
        for machine in self.host.store.fleet().machines.values() {
            (self.host.reporter)(Report::Stored { before: None, after: machine });
        }
        // Before any pass, which must not replace a VSI that the manifests have put on hold meanwhile.
        sync.converge(self.passes).await;
        if !sync.obstacles.conflicts.is_empty() {
            bail!(sync.obstacles.conflicts.join("\n"));
        }
        let server = self.host.guests.nodes.as_ref().map(|nodes| nodes.server().to_owned());
        if self.host.store.fleet().cluster != server {
            self.host.store.change(move |edit, _| edit.bind_cluster(server.as_deref())).await?;
        }
        if let Some(watch) = remember.filter(|watch| self.host.store.fleet().boot_watch.as_ref() != Some(watch)) {
            self.host.store.change(move |edit, _| edit.remember_watch(&watch)).await?;
        }
        tokio::select! {
            biased;
            cause = self.repeat(sync) => Ok(cause),
            () = self.passes.run(self.activity) => Ok(Cause::Stopped),
        }
    }

    async fn repeat(&self, mut sync: ManifestSync<'_>) -> Cause {
        let mut failing_since = Some(Instant::now());
        loop {
            *self.obstacles.lock() = sync.obstacles.messages().into_iter().chain(sync.delayed_edit()).collect();
            failing_since = failing_since.filter(|_| !sync.obstacles.failed_checks.is_empty());
            if let Some(cause) = self.ending(&sync, failing_since) {
                return cause;
            }
            sync.warn();
            if !sync.awaits_edit() {
                self.activity.end_round();
            }
            sleep(ROUND).await;
            if sync.follow_files().await {
                // A Secret that they wait for may have come.
                self.passes.wake_all(|machine| !is_settled(machine));
            }
            if self.changed.swap(false, Ordering::Relaxed) || !sync.is_done() {
                sync.converge(self.passes).await;
            }
        }
    }

    /// `failing_since` is the start, if the cloud has failed our questions ever since.
    fn ending(&self, sync: &ManifestSync, failing_since: Option<Instant>) -> Option<Cause> {
        if self.goal == Goal::Forever {
            return None;
        }
        let will_last = |kind, since: Instant| match kind {
            ErrorKind::Denied | ErrorKind::NeedsPerson | ErrorKind::FixSpec => true,
            ErrorKind::Missing => false,
            _ => since.elapsed() >= CLOUD_TIMEOUT,
        };
        let failed_checks = &sync.obstacles.failed_checks;
        if !sync.obstacles.conflicts.is_empty()
            || failing_since.is_some_and(|since| failed_checks.iter().any(|check| will_last(check.error.kind, since)))
        {
            return Some(Cause::NeedsPerson);
        }
        let fleet = self.host.store.fleet();
        let halt_of = |machine: &Machine| fleet.rollouts.get(&set_of(machine)?)?.halt.as_ref();
        let is_given_up = |machine: &Machine| {
            self.passes.has_given_up_on(machine, self.clock.now())
                || (halt_of(machine).is_some() && !machine.is_deleting())
        };
        let at_rest = failed_checks.is_empty()
            && self.passes.are_up_to_date()
            && fleet.machines.values().all(|machine| is_settled(machine) || is_given_up(machine))
            && fleet.rollouts.values().all(|rollout| !rollout.is_open() || rollout.halt.is_some())
            && sync.is_in_sync_with(&fleet);
        let are_settled = || {
            fleet.machines.values().all(|machine| is_settled(machine))
                && !fleet.rollouts.values().any(|it| it.is_open())
        };
        at_rest.then(|| if are_settled() { Cause::Settled } else { Cause::NeedsPerson })
    }
}

fn watch_nodes(cluster: &Cluster, clock: Arc<dyn Clock>, store: &Arc<Store>, queue: Arc<WorkQueue>) -> Nodes {
    let store = Arc::downgrade(store);
    Nodes::start(cluster, clock, move |names| {
        let Some(store) = store.upgrade() else { return };
        for key in names.iter().flat_map(|name| store.fleet().named(Kind::Machine, name)) {
            queue.wake(key, Priority::Normal);
        }
    })
}

/// Never returns.
async fn expire_history(store: &Store, clock: &dyn Clock) {
    loop {
        // The store reports its own failures.
        let _ = store.record(|edit| edit.expire_history()).await;
        clock.sleep(Duration::from_secs(3600)).await;
    }
}
