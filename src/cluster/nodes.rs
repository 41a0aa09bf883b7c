//! A cluster's signs of boot, and the drain and deletion of its Nodes.

use std::sync::Arc;

use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::{CertificateRequest, Drain, GuestEvidence, GuestQuery, HostError, Node};
use tokio::task::JoinSet;

use super::Cluster;
use super::cache::{Cached as _, Change};
use super::drain::Drainer;
use super::fresh::Fresh;
use super::guests::{self, KnownNode};
use super::watch::Mirror;

const REQUESTS_FORBIDDEN: &str = "CSRs may not be read, as is normal with the stock role; \
    boots are judged without them until access is granted";

/// A cluster's Nodes and bootstrap CSRs, watched until this is dropped.
pub struct Nodes {
    cluster: Cluster,
    nodes: Arc<Mirror<KnownNode>>,
    requests: Arc<Mirror<CertificateRequest>>,
    fresh_nodes: Fresh<KnownNode>,
    fresh_requests: Fresh<CertificateRequest>,
    drainer: Drainer,
    _watches: JoinSet<()>,
}

impl Nodes {
    /// Starts watching. When a Node or a CSR appears or changes, or a Node goes, `on_change` gets the aliases that may
    /// identify its guest: the name in lower case up to its first dot, and a Node's instance id and addresses.
    pub fn start(
        cluster: &Cluster,
        clock: Arc<dyn Clock>,
        on_change: impl Fn(&[String]) + Send + Sync + 'static,
    ) -> Self {
        let nodes = Mirror::new(guests::all_nodes(), None);
        let requests = Mirror::new(guests::client_requests(), Some(REQUESTS_FORBIDDEN));
        let on_change = Arc::new(on_change);
        let mut watches = JoinSet::new();
        watches.spawn(nodes.clone().run(cluster.clone(), clock.clone(), {
            let on_change = on_change.clone();
            move |change: Change<KnownNode>| match change {
                (Some(old), Some(new)) if old.differs_only_in_readiness(&new) => {}
                (old, new) => new.or(old).into_iter().for_each(|node| on_change(&node.aliases())),
            }
        }));
        // Every CSR expires, which is no news.
        let on_request =
            move |(_, new): Change<CertificateRequest>| new.into_iter().for_each(|it| on_change(&it.aliases()));
        watches.spawn(requests.clone().run(cluster.clone(), clock.clone(), on_request));
        let drainer = Drainer::new(cluster.clone(), clock);
        let (fresh_nodes, fresh_requests) = (Fresh::new(nodes.clone()), Fresh::new(requests.clone()));
        Self { cluster: cluster.clone(), nodes, requests, fresh_nodes, fresh_requests, drainer, _watches: watches }
    }

    pub(crate) fn server(&self) -> &str {
        &self.cluster.server
    }

    /// Waits, however long it takes, until Nodes have been read and CSRs have been read or refused.
    pub async fn synced(&self) {
        tokio::join!(self.nodes.synced(), self.requests.synced());
    }

    /// Waits for the first attempt to read, and says why either watch does not work.
    pub(crate) async fn check(&self) -> Result<(), HostError> {
        tokio::try_join!(biased; self.nodes.check(), self.requests.check()).map(drop)
    }

    /// Whether the last attempt to read CSRs was refused.
    pub fn requests_forbidden(&self) -> bool {
        self.requests.is_forbidden()
    }

    pub async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        if query.fresh {
            return self.fresh_guest_evidence(query).await;
        }
        self.check().await?;
        let requests = (!self.requests_forbidden()).then(|| self.requests.cache());
        Ok(guests::guest_evidence(query, &self.nodes.cache(), requests.as_deref()))
    }

    /// Takes the drain of a Node one step further, without waiting for pods to go.
    pub async fn drain(&self, node: &str) -> Result<Drain, HostError> {
        self.drainer.step(node).await
    }

    /// Deletes a Node, unless another has taken its name.
    pub async fn delete_node(&self, node: &Node) -> Result<(), HostError> {
        let deleted = self.cluster.delete(&guests::all_nodes(), &node.name, &node.uid).await;
        deleted.map_err(|error| error.cannot(format_args!("delete Node {}", node.name)))
    }

    async fn fresh_guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let (nodes, requests) =
            tokio::try_join!(self.fresh_nodes.view(&self.cluster), self.fresh_requests.view(&self.cluster))?;
        // The caches are locked in the same order as for any other query.
        let seen = requests.with(|requests| nodes.with(|nodes| Some(guests::guest_evidence(query, nodes?, requests))));
        seen.ok_or_else(|| HostError::Unavailable("Nodes may not be read".into()))
    }
}
