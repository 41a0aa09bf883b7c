//! Previews the engine's decisions without acting on them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt as _, stream};
use ibmcloud_provider::cloud::{Cloud, CloudError, Connector, IbmCloud};
use ibmcloud_provider::lifecycle::{Doubt, Engine, GuestEvidence, GuestQuery, Host as _, HostError, Options, Reason};
use ibmcloud_provider::machine::names::condition;
use ibmcloud_provider::machine::{Machine, ProviderId, ProviderSpec};
use ibmcloud_provider::probe::NetworkProbe;
use ibmcloud_provider::{Clock, Time, between, later};

use super::assessment::Assessment;
use super::host::ReadOnlyHost;

const PREVIEWS_AT_ONCE: usize = 16;
const SHORT_DOUBT: Duration = Duration::from_secs(30);

/// An engine whose host and cloud can only read.
pub(crate) struct Inspector {
    pub host: ReadOnlyHost,
    pub engine: Engine,
    pub clock: Arc<dyn Clock>,
    /// It asks no cloud and probes no guest.
    pub is_offline: bool,
    connector: Arc<dyn Connector>,
}

/// Where a Machine's VSI is, or would be created.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct VpcLocation {
    namespace: String,
    /// Only the fields that lead to the VPC, so that Machines which share it have equal locations.
    spec: ProviderSpec,
    vpc_id: Option<String>,
}

impl VpcLocation {
    pub(crate) fn in_spec(namespace: &str, written: ProviderSpec) -> Self {
        let mut spec = ProviderSpec::default();
        (spec.region, spec.vpc, spec.credentials_secret) = (written.region, written.vpc, written.credentials_secret);
        (spec.resource_group, spec.network_resource_group) = (written.resource_group, written.network_resource_group);
        Self { namespace: namespace.into(), spec, vpc_id: None }
    }

    pub(crate) fn of(machine: &Machine) -> Self {
        let mut location = Self::in_spec(&machine.metadata.namespace, machine.spec.provider().spec);
        if let Some(vsi) = machine.record().ok().and_then(|record| record.vsi) {
            (location.spec.region, location.vpc_id) = (vsi.region().into(), Some(vsi.vpc_id().into()));
        }
        location
    }

    /// The VPC as the spec names it.
    pub(crate) fn vpc(&self) -> &str {
        &self.spec.vpc
    }
}

/// The id of the VSI that a Machine shows as its own.
pub(crate) fn vsi_id(machine: &Machine) -> Option<String> {
    let shown = machine.status.provider_status.instance_id.as_deref();
    let shown = shown.or(ProviderId::instance_in(machine.spec.provider_id.as_deref())).map(String::from);
    shown.or_else(|| Some(machine.record().ok()?.vsi?.id))
}

fn probing_engine(connector: Arc<dyn Connector>, clock: Arc<dyn Clock>, options: Options) -> Engine {
    Engine::new(connector, clock, options).with_probe(Arc::new(NetworkProbe))
}

impl Inspector {
    pub(crate) fn new(host: ReadOnlyHost, cloud: IbmCloud, mut options: Options, clock: Arc<dyn Clock>) -> Self {
        options.sample_consoles = false;
        let connector = Arc::new(cloud.read_only());
        Self {
            host,
            engine: probing_engine(connector.clone(), clock.clone(), options),
            clock,
            is_offline: false,
            connector,
        }
    }

    /// The same for objects of the past, of which neither the cloud nor a guest can tell now.
    pub(crate) fn offline(self) -> Self {
        let engine = Engine::new(self.connector.clone(), self.clock.clone(), self.engine.options().clone());
        Self { engine, is_offline: true, ..self }
    }

    /// An engine that also listens to consoles, which no other here does: a console takes one listener at a time.
    pub(crate) fn sampling_engine(&self) -> Engine {
        let mut options = self.engine.options().clone();
        options.sample_consoles = true;
        probing_engine(self.connector.clone(), self.clock.clone(), options)
    }

    /// An engine that decides as it would `lead` from now, if nothing changed meanwhile.
    pub(crate) fn future_engine(&self, lead: Duration) -> Engine {
        probing_engine(self.connector.clone(), Arc::new(Ahead(self.clock.clone(), lead)), self.engine.options().clone())
    }

    pub(crate) async fn assess(&self, machine: &Machine) -> Assessment {
        self.assess_with(machine, !self.is_offline).await
    }

    /// Without the cloud, it goes by what the Machine's status says of its VSI.
    pub(crate) async fn assess_with(&self, machine: &Machine, with_cloud: bool) -> Assessment {
        match with_cloud {
            true => Assessment::of(&self.engine, &self.host, machine).await,
            false => Assessment::offline(&self.engine, &self.host, machine).await,
        }
    }

    /// A pass looks twice, some seconds apart, before a VSI counts as gone. The Go provider's status keeps no first look,
    /// so here the second follows at once.
    pub(crate) async fn confirm_loss(&self, first: Assessment) -> Assessment {
        let Some(Reason::Unchecked(Doubt::NotFound { until, .. })) = first.reasons.get(condition::INSTANCE_EXISTS)
        else {
            return first;
        };
        // A longer doubt is about a new VSI, which not every replica may know yet.
        match between(self.clock.now(), *until) {
            lead if lead > SHORT_DOUBT => first,
            lead => {
                Assessment::of(&self.future_engine(lead + Duration::from_secs(1)), &self.host, &first.machine).await
            }
        }
    }

    /// Assesses each Machine, in the order of their names.
    pub(crate) async fn assess_all(&self, machines: impl IntoIterator<Item = Arc<Machine>>) -> Vec<Assessment> {
        self.assess_all_with(machines, |_| !self.is_offline).await
    }

    pub(crate) async fn assess_all_with(
        &self,
        machines: impl IntoIterator<Item = Arc<Machine>>,
        with_cloud: impl Fn(&Machine) -> bool,
    ) -> Vec<Assessment> {
        // A join releases its cohort, and the Go provider has recorded none. So joined Machines go first.
        let (joined, others): (Vec<_>, Vec<_>) = machines.into_iter().partition(|machine| machine.has_joined());
        let mut assessments = Vec::new();
        for group in [joined, others] {
            let taken = stream::iter(&group)
                .map(|machine| self.assess_with(machine, with_cloud(machine)))
                .buffered(PREVIEWS_AT_ONCE);
            assessments.extend(taken.inspect(|taken| self.host.remember(&taken.machine)).collect::<Vec<_>>().await);
        }
        assessments.sort_by_cached_key(|assessment| assessment.machine.key());
        assessments
    }

    pub(crate) async fn cloud(&self, location: &VpcLocation) -> Result<Arc<dyn Cloud>, CloudError> {
        self.engine.cloud(&self.host, &location.namespace, &location.spec).await
    }

    /// The client for `location`, and the id of its VPC.
    pub(crate) async fn vpc_client(&self, location: &VpcLocation) -> Result<(Arc<dyn Cloud>, String), CloudError> {
        let cloud = self.cloud(location).await?;
        let vpc_id = match &location.vpc_id {
            Some(id) => id.clone(),
            None => cloud.find_vpc(&location.spec).await?,
        };
        Ok((cloud, vpc_id))
    }

    /// The Nodes, CSRs and probe of the guest in VSI `id`.
    pub(crate) async fn guest_evidence(&self, machine: &Machine, id: Option<&str>) -> Result<GuestEvidence, HostError> {
        let address = machine.status.internal_ip().and_then(|ip| ip.parse().ok());
        self.host.guest_evidence(&GuestQuery::new(machine, id.as_slice(), address, false)).await
    }
}

/// A clock that is ahead of another.
struct Ahead(Arc<dyn Clock>, Duration);

#[async_trait]
impl Clock for Ahead {
    fn now(&self) -> Time {
        later(self.0.now(), self.1)
    }

    async fn sleep_until(&self, time: Time) {
        self.0.sleep(between(self.now(), time)).await;
    }
}
