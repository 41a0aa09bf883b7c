//! Evidence of the guests for the read-only commands, and the parts of it that the loop shares.

use std::sync::Arc;

use anyhow::{Context as _, bail};
use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError, WorkQueue};
use ibmcloud_provider::machine::names::label;
use ibmcloud_provider::machine::{Machine, Phase};

use super::check::BootCheck;
use super::prober::{Guest, Prober};
use crate::cluster::{Cluster, Nodes};
use crate::standalone::fleet::Fleet;
use crate::standalone::preflight::{Permits, cluster_mismatch};

/// How many Machines that have joined are probed to tell a stuck guest from a broken network.
const PEERS: usize = 3;
pub(crate) const NODES_NEED_A_CLUSTER: &str = "--boot-check nodes needs --kubeconfig";

/// The boot check and the Nodes, for a command that reads them once.
pub(crate) struct Guests {
    boot_check: BootCheck,
    prober: Option<Prober>,
    nodes: Option<Nodes>,
}

impl Guests {
    pub(crate) fn new(
        boot_check: &BootCheck,
        cluster: Option<&Cluster>,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Self> {
        let unused_queue = Arc::new(WorkQueue::new(clock.clone()));
        Ok(Self {
            boot_check: boot_check.clone(),
            prober: Prober::new(boot_check, unused_queue).context("cannot set up the boot check")?,
            nodes: cluster.map(|cluster| Nodes::start(cluster, clock, |_| {})),
        })
    }

    /// Fails where the loop would refuse to start with this cluster.
    pub(crate) async fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.boot_check != BootCheck::Nodes || self.nodes.is_some(), NODES_NEED_A_CLUSTER);
        check_nodes(self.nodes.as_ref(), &self.boot_check).await
    }

    /// Why the loop would refuse to run `fleet` with this cluster, or with none.
    pub(crate) fn cluster_mismatch(&self, fleet: &Fleet, permits: Permits) -> Option<String> {
        cluster_mismatch(fleet, self.nodes.as_ref(), permits.accept_endpoints)
    }

    /// What can be seen of a guest. A probe is always waited for, as there is no later pass to pick up its result.
    pub(crate) async fn guest_evidence(
        &self,
        fleet: &Fleet,
        query: &GuestQuery<'_>,
    ) -> Result<GuestEvidence, HostError> {
        let mut evidence = match &self.nodes {
            Some(nodes) => nodes.guest_evidence(query).await?,
            None => GuestEvidence::default(),
        };
        let prober = self.prober.as_ref().filter(|_| !query.machine.is_deleting());
        if let (Some(prober), Some(address), Some(instance)) = (prober, query.address, query.instance_ids.first()) {
            let peers = if query.fresh { peers(fleet, query.machine) } else { Vec::new() };
            evidence.probe = Some(prober.fresh(Guest::new(query.machine, instance, address), &peers).await?);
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

pub(crate) async fn check_nodes(nodes: Option<&Nodes>, boot_check: &BootCheck) -> anyhow::Result<()> {
    let Some(nodes) = nodes else { return Ok(()) };
    nodes.check().await.context("cannot use the cluster")?;
    if *boot_check == BootCheck::Nodes && nodes.requests_forbidden() {
        bail!(
            "--boot-check nodes needs to list and watch CertificateSigningRequests, and the kubeconfig's user may not. \
             Without them, a machine that waits for its certificate to be approved would be replaced as stuck."
        );
    }
    Ok(())
}
