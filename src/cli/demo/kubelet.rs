//! Stands in for a cluster: a kubelet on each mock guest, and the approver of their certificates.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{CertificateRequest, GuestEvidence, GuestQuery, HostError, Node};
use mock_ibmcloud::MockCloud;
use parking_lot::Mutex;

use super::cast::Cast;
use super::incident::{DOMAIN, Part};
use crate::standalone::Lookout;

pub(super) struct Kubelets {
    cloud: MockCloud,
    cast: Arc<Mutex<Cast>>,
    /// When each VSI's Node registered.
    registered: Mutex<HashMap<String, Time>>,
}

impl Kubelets {
    pub(super) fn new(cloud: MockCloud, cast: Arc<Mutex<Cast>>) -> Self {
        Self { cloud, cast, registered: Mutex::default() }
    }
}

#[async_trait]
impl Lookout for Kubelets {
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let mut guest_evidence = GuestEvidence::default();
        let vsi = query.instance_ids.first().and_then(|id| self.cloud.instance(id).ok()).filter(|vsi| vsi.ready);
        let Some((ignited_at, vsi)) = vsi.and_then(|vsi| Some((vsi.ignited_at?, vsi))) else {
            return Ok(guest_evidence);
        };
        let is_misnamed = self.cast.lock().player(query.machine).is_some_and(|player| player.part == Part::Misnamed);
        let host = if is_misnamed { format!("{}.{DOMAIN}", vsi.name) } else { vsi.name };

        let mut request = CertificateRequest::default();
        (request.node, request.created_at) = (host.clone(), ignited_at);
        guest_evidence.requests.push(request);

        // OpenShift's approver signs only for a name that the Machine publishes.
        let addresses = &query.machine.status.addresses;
        if addresses.iter().any(|address| address.kind == "InternalDNS" && address.address == host) {
            let mut node = Node::default();
            node.created_at = *self.registered.lock().entry(vsi.id.clone()).or_insert_with(|| self.cloud.now());
            (node.name, node.uid) = (host, vsi.id);
            guest_evidence.nodes.push(node);
        }
        Ok(guest_evidence)
    }
}
