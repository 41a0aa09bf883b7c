//! Stands in for a cluster: a kubelet on each mock guest, and the approver of their certificates.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use ibmcloud_provider::Time;
use ibmcloud_provider::lifecycle::{CertificateRequest, GuestEvidence, GuestQuery, HostError, Node};
use mock_ibmcloud::MockCloud;
use parking_lot::Mutex;

use super::incident::{Behaviour, DOMAIN};
use super::tracker::Tracker;
use crate::standalone::NodeSource;

pub(super) struct Kubelets {
    cloud: MockCloud,
    tracker: Arc<Mutex<Tracker>>,
    /// When each VSI's Node registered.
    registered: Mutex<HashMap<String, Time>>,
}

impl Kubelets {
    pub(super) fn new(cloud: MockCloud, tracker: Arc<Mutex<Tracker>>) -> Self {
        Self { cloud, tracker, registered: Mutex::default() }
    }
}

#[async_trait]
impl NodeSource for Kubelets {
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let mut evidence = GuestEvidence::default();
        let vsi = query.instance_ids.first().and_then(|id| self.cloud.instance(id).ok()).filter(|vsi| vsi.ready);
        let Some((ignited_at, vsi)) = vsi.and_then(|vsi| Some((vsi.ignited_at?, vsi))) else {
            return Ok(evidence);
        };
        let is_misnamed =
            self.tracker.lock().get(query.machine).is_some_and(|tracked| tracked.behaviour == Behaviour::Misnamed);
        let host = if is_misnamed { format!("{}.{DOMAIN}", vsi.name) } else { vsi.name };

        let mut request = CertificateRequest::default();
        (request.node, request.created_at) = (host.clone(), ignited_at);
        evidence.requests.push(request);

        // OpenShift's approver signs only for a name that the Machine publishes.
        let addresses = &query.machine.status.addresses;
        if addresses.iter().any(|address| address.kind == "InternalDNS" && address.address == host) {
            let mut node = Node::default();
            node.created_at = *self.registered.lock().entry(vsi.id.clone()).or_insert_with(|| self.cloud.now());
            (node.name, node.uid) = (host, vsi.id);
            evidence.nodes.push(node);
        }
        Ok(evidence)
    }
}
