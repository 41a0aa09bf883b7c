//! What the loop and the read-only commands can see of the guests.

use std::sync::Arc;

use anyhow::{Context as _, ensure};
use async_trait::async_trait;
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError, WorkQueue};
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, Phase};

use super::check::BootCheck;
use super::prober::{Guest, Prober};
use crate::cluster::Nodes;
use crate::standalone::fleet::Fleet;
use crate::standalone::preflight::{Permits, cluster_mismatch};

/// How many Machines that have joined are probed to tell a stuck guest from a broken network.
const PEERS: usize = 3;

/// Where Nodes and certificate requests are seen.
#[async_trait]
pub(crate) trait NodeSource: Send + Sync {
    /// An error means that the source does not answer.
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError>;
}

#[async_trait]
impl NodeSource for Nodes {
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        Nodes::guest_evidence(self, query).await
    }
}

/// The boot check and the Nodes.
pub(crate) struct Guests {
    pub boot_check: BootCheck,
    pub prober: Option<Prober>,
    pub nodes: Option<Arc<Nodes>>,
    /// `nodes`, unless something stands in for the cluster.
    pub node_source: Option<Arc<dyn NodeSource>>,
}

impl Guests {
    /// `queue` is woken when a probe that nobody waits for has ended.
    pub(crate) fn new(boot_check: &BootCheck, nodes: Option<Nodes>, queue: Arc<WorkQueue>) -> anyhow::Result<Self> {
        let (prober, nodes) =
            (Prober::new(boot_check, queue).context("cannot set up the boot check")?, nodes.map(Arc::new));
        Ok(Self { boot_check: boot_check.clone(), prober, node_source: nodes.clone().map(|nodes| nodes as _), nodes })
    }

    /// Why the loop may not run `fleet` with this cluster, or with none.
    pub(crate) fn cluster_mismatch(&self, fleet: &Fleet, permits: Permits) -> Option<String> {
        cluster_mismatch(fleet, self.nodes.as_deref(), permits.accept_endpoints)
    }

    /// Fails if the boot check cannot work with this cluster.
    pub(crate) async fn check(&self) -> anyhow::Result<()> {
        let needs_nodes = self.boot_check == BootCheck::Nodes;
        ensure!(!needs_nodes || self.node_source.is_some(), "--boot-check nodes needs --kubeconfig");
        let Some(nodes) = &self.nodes else { return Ok(()) };
        nodes.check().await.context("cannot use the cluster")?;
        ensure!(
            !needs_nodes || !nodes.requests_forbidden(),
            "--boot-check nodes needs to list and watch CertificateSigningRequests, and the kubeconfig's user may not. \
             Without them, a machine that waits for its certificate to be approved would be replaced as stuck."
        );
        Ok(())
    }

    /// What can be seen of a guest. With `peers` a probe is waited for, and without them a recent one will do.
    pub(crate) async fn guest_evidence(
        &self,
        query: &GuestQuery<'_>,
        peers: Option<Vec<Guest>>,
    ) -> Result<GuestEvidence, HostError> {
        let mut evidence = match &self.node_source {
            Some(node_source) => node_source.guest_evidence(query).await?,
            None => GuestEvidence::default(),
        };
        let Some(prober) = &self.prober else { return Ok(evidence) };
        if query.machine.is_deleting() {
            prober.forget(&query.machine.key());
        } else if let (Some(address), Some(instance)) = (query.address, query.instance_ids.first()) {
            let guest = Guest::new(query.machine, instance, address);
            evidence.probe = Some(match peers {
                Some(peers) => prober.fresh(guest, &peers).await?,
                None => prober.recent(guest).await?,
            });
        }
        Ok(evidence)
    }
}

/// Running Machines that have joined, from `machine`'s zone if it has any: a zone can be cut off by itself.
pub(crate) fn peers(fleet: &Fleet, machine: &Machine) -> Vec<Guest> {
    let joined = |in_zone: bool| {
        let zone = machine.metadata.label(label::ZONE);
        let candidates = fleet.machines.values().filter(|other| {
            other.status.phase == Some(Phase::Running)
                && !other.is_deleting()
                && other.status.provider_status.instance_state.as_deref() == Some("running")
                && (!in_zone || other.metadata.label(label::ZONE) == zone)
        });
        let guest = |other: &Arc<Machine>| Some(Guest::new(other, "", other.status.internal_ip()?.parse().ok()?));
        candidates.filter_map(guest).take(PEERS).collect::<Vec<_>>()
    };
    Some(joined(true)).filter(|near| !near.is_empty()).unwrap_or_else(|| joined(false))
}
