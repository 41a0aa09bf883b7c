//! Keeps each MachineSet's annotations up to date: its capacity, and the warning about a MachineHealthCheck.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::{CloudError, ErrorKind, Profile};
use ibmcloud_provider::lifecycle::{Engine, HostError};
use ibmcloud_provider::machine::names::API_VERSION;
use ibmcloud_provider::machine::{MachineKey, MachineSet, RawProviderSpec};
use tokio::sync::Notify;
use tracing::{info, warn};

use super::capacity;
use super::health_check::{self, HealthCheck};
use crate::cluster::{Cluster, ClusterHost, Collection};

/// How often a failure is retried, and MachineHealthChecks are read.
const PERIOD: Duration = Duration::from_secs(30);
/// A set's status changes with each of its Machines, so changes are batched.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// The Go provider's name for this part.
const SOURCE: &str = "machineset-controller";
/// Remembers across restarts that the event was sent. Under the settings' prefix it would count as a misspelt setting.
const WARNING: &str = "warning.ibmcloud-provider/health-check";

pub(super) struct Sets<'a> {
    pub cluster: &'a Cluster,
    pub host: &'a ClusterHost,
    pub engine: &'a Engine,
    pub clock: &'a dyn Clock,
    pub namespace: Option<&'a str>,
}

/// What the cloud last said of a set's profile.
struct Lookup {
    of: RawProviderSpec,
    result: Result<Profile, CloudError>,
}

impl Sets<'_> {
    pub(super) async fn run(&self, changed: &Notify) -> Infallible {
        let mut lookups = HashMap::new();
        let (mut checks, mut unreadable) = (None, false);
        let mut due = self.clock.monotonic();
        loop {
            let (now, mut sets) = (self.clock.monotonic(), self.host.machine_sets());
            let tick = now >= due;
            if tick {
                due = now + PERIOD;
                let collection = Collection::new(API_VERSION, "machinehealthchecks", self.namespace);
                let listed = self.cluster.list::<HealthCheck>(&collection).await;
                if let (Err(error), false) = (&listed, unreadable) {
                    warn!(%error, "cannot read MachineHealthChecks, so none is compared with the boot deadline");
                }
                unreadable = listed.is_err();
                checks = listed.ok().or(checks);
            }
            sets.retain(|set| set.metadata.deletion_timestamp.is_none());
            let updates = sets.iter().map(|set| {
                let last: Option<Lookup> = lookups.remove(&set.metadata.key());
                self.sync_set(set, last, tick, checks.as_deref())
            });
            lookups = join_all(updates).await.into_iter().collect();
            tokio::select! {
                () = self.clock.sleep(due.since(self.clock.monotonic())) => {}
                () = changed.notified() => tokio::time::sleep(DEBOUNCE).await,
            }
        }
    }

    async fn sync_set(
        &self,
        set: &MachineSet,
        last: Option<Lookup>,
        retry: bool,
        checks: Option<&[HealthCheck]>,
    ) -> (MachineKey, Lookup) {
        let lookup = match last.filter(|last| last.of == set.spec.template.spec.provider_spec) {
            Some(last) if last.result.is_ok() || !retry => last,
            last => self.look_up(set, last.and_then(|last| last.result.err())).await,
        };
        let mut annotations = set.metadata.annotations.clone();
        if let Ok(profile) = &lookup.result {
            capacity::describe(&mut annotations, profile);
        }
        let mut new_warning = None;
        if let Some(checks) = checks {
            let old = annotations.remove(WARNING);
            let new = health_check::warning(set, checks, &self.engine.options().settings);
            annotations.extend(new.clone().map(|text| (WARNING.into(), text)));
            new_warning = new.filter(|text| Some(text) != old.as_ref());
        }
        let key = set.metadata.key();
        if annotations != set.metadata.annotations {
            match self.host.annotate_set(set, &annotations).await {
                Ok(()) => {
                    info!(set = %key, "updated the MachineSet's annotations");
                    new_warning.inspect(|text| self.warn(set, "HealthCheckActsFirst", text));
                }
                // The change that came first brings us back here.
                Err(HostError::Conflict) => {}
                Err(error) => warn!(set = %key, %error, "cannot annotate the MachineSet"),
            }
        }
        (key, lookup)
    }

    /// A failure is reported unless it is of the same kind as `reported`.
    async fn look_up(&self, set: &MachineSet, reported: Option<CloudError>) -> Lookup {
        let result = self.profile(set).await;
        if let Err(error) = &result
            && reported.is_none_or(|old| (old.kind, &old.code) != (error.kind, &error.code))
        {
            self.warn(set, "FailedUpdate", &format!("Failed to set autoscaling from zero annotations: {error}"));
        }
        Lookup { of: set.spec.template.spec.provider_spec.clone(), result }
    }

    async fn profile(&self, set: &MachineSet) -> Result<Profile, CloudError> {
        let spec = set.spec.template.spec.provider().spec;
        if spec.profile.is_empty() {
            return Err(CloudError::new(ErrorKind::FixSpec, "the template's providerSpec names no profile"));
        }
        self.engine.cloud(self.host, &set.metadata.namespace, &spec).await?.profile(&spec.profile).await
    }

    fn warn(&self, set: &MachineSet, reason: &str, message: &str) {
        warn!(set = %set.metadata.key(), reason, "{message}");
        self.host.record_set_event(set, SOURCE, reason, message);
    }
}
