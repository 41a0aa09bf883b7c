//! What `explain`, `watch`, `plan` and `orphans` share. See `docs/inspecting.md`.
//!
//! Those commands are given only the types of this module. Each wraps something that could write, keeps it private,
//! and passes on nothing but reads.

mod cloud;
pub(super) mod go;
mod host;
mod look;
mod reader;
mod samples;
mod target;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt as _, stream};
use ibmcloud_provider::cloud::{Cloud, CloudError, Connector};
use ibmcloud_provider::lifecycle::{Engine, GuestEvidence, GuestQuery, Host as _, HostError, Options};
use ibmcloud_provider::machine::{Machine, ProviderId, ProviderSpec, Verdict};
use ibmcloud_provider::{Clock, SystemClock, Time};

pub(super) use cloud::ReadOnlyConnector;
pub(super) use host::ReadOnlyHost;
pub(super) use look::Look;
pub(super) use reader::{ClusterReader, Leader, Source, left_alone};
pub(super) use samples::{SampleDir, Samples};
pub(super) use target::Target;

const LOOKS_AT_ONCE: usize = 16;

/// Runs the engine's own decisions over Machines, and acts on none of them.
pub(super) struct Inspector {
    pub host: ReadOnlyHost,
    pub engine: Engine,
    connector: Arc<dyn Connector>,
}

/// Where a Machine's VSI is, or would be created.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    namespace: String,
    /// Only the fields that lead to the VPC, so that Machines which share it have equal places.
    spec: ProviderSpec,
    vpc_id: Option<String>,
}

impl Place {
    pub(super) fn in_spec(namespace: &str, written: ProviderSpec) -> Self {
        let mut spec = ProviderSpec::default();
        (spec.region, spec.vpc, spec.credentials_secret) = (written.region, written.vpc, written.credentials_secret);
        (spec.resource_group, spec.network_resource_group) = (written.resource_group, written.network_resource_group);
        Self { namespace: namespace.into(), spec, vpc_id: None }
    }

    pub(super) fn of(machine: &Machine) -> Self {
        let mut place = Self::in_spec(&machine.metadata.namespace, machine.spec.provider().spec);
        if let Some(vsi) = machine.record().ok().and_then(|record| record.vsi) {
            (place.spec.region, place.vpc_id) = (vsi.region().into(), Some(vsi.vpc_id().into()));
        }
        place
    }

    /// The VPC as the spec names it.
    pub(super) fn vpc(&self) -> &str {
        &self.spec.vpc
    }
}

/// The id of the VSI that a Machine shows as its own.
pub(super) fn vsi_id(machine: &Machine) -> Option<String> {
    let shown = machine.status.provider_status.instance_id.as_deref();
    let shown = shown.or(ProviderId::instance_in(machine.spec.provider_id.as_deref())).map(String::from);
    shown.or_else(|| Some(machine.record().ok()?.vsi?.id))
}

/// A time as the engine's messages show it.
pub(super) fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

impl Inspector {
    pub(super) fn new(host: ReadOnlyHost, connector: ReadOnlyConnector, mut options: Options) -> Self {
        options.sample_consoles = false;
        let connector = Arc::new(connector);
        Self { host, engine: Engine::new(connector.clone(), Arc::new(SystemClock), options), connector }
    }

    /// An engine that also samples consoles, which no other here does: a console takes one listener at a time.
    pub(super) fn sampling_engine(&self) -> Engine {
        let mut options = self.engine.options().clone();
        options.sample_consoles = true;
        Engine::new(self.connector.clone(), Arc::new(SystemClock), options)
    }

    /// An engine that decides as it would `lead` from now, if nothing changed meanwhile.
    pub(super) fn future_engine(&self, lead: Duration) -> Engine {
        Engine::new(self.connector.clone(), Arc::new(Ahead(lead)), self.engine.options().clone())
    }

    pub(super) async fn look(&self, machine: &Machine) -> Look {
        Look::take(&self.engine, &self.host, machine).await
    }

    /// A look at each Machine, in the order of their names.
    pub(super) async fn look_at_all(&self, machines: impl IntoIterator<Item = Arc<Machine>>) -> Vec<Look> {
        // A join releases its cohort, and the Go provider has recorded none. So those are looked at first.
        let has_joined = |m: &Arc<Machine>| m.status.node_ref.is_some() || m.verdict() == Some(Verdict::Joined);
        let (joined, others): (Vec<_>, Vec<_>) = machines.into_iter().partition(has_joined);
        let mut looks = Vec::new();
        for group in [joined, others] {
            let taken = stream::iter(&group).map(|machine| self.look(machine)).buffered(LOOKS_AT_ONCE);
            taken.inspect(|look| self.host.remember(&look.after)).map(|look| looks.push(look)).count().await;
        }
        looks.sort_by_cached_key(|look| look.after.key());
        looks
    }

    pub(super) async fn cloud(&self, place: &Place) -> Result<Arc<dyn Cloud>, CloudError> {
        self.engine.cloud(&self.host, &place.namespace, &place.spec).await
    }

    /// The client for `place`, and the id of its VPC.
    pub(super) async fn visit(&self, place: &Place) -> Result<(Arc<dyn Cloud>, String), CloudError> {
        let cloud = self.cloud(place).await?;
        let vpc_id = match &place.vpc_id {
            Some(id) => id.clone(),
            None => cloud.find_vpc(&place.spec).await?,
        };
        Ok((cloud, vpc_id))
    }

    /// The Nodes, CSRs and probe of the guest in VSI `id`.
    pub(super) async fn guest_evidence(&self, machine: &Machine, id: Option<&str>) -> Result<GuestEvidence, HostError> {
        let address = machine.status.internal_ip().and_then(|ip| ip.parse().ok());
        self.host.guest_evidence(&GuestQuery::new(machine, id.as_slice(), address, false)).await
    }
}

struct Ahead(Duration);

#[async_trait]
impl Clock for Ahead {
    fn now(&self) -> Time {
        let lead = chrono::TimeDelta::from_std(self.0).ok();
        lead.and_then(|lead| SystemClock.now().checked_add_signed(lead)).unwrap_or(Time::MAX_UTC)
    }

    async fn sleep_until(&self, time: Time) {
        tokio::time::sleep((time - self.now()).to_std().unwrap_or_default()).await;
    }
}
