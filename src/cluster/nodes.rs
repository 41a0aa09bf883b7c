//! A cluster's signs of boot, and the drain and deletion of its Nodes.

use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::{CertificateRequest, Drain, GuestEvidence, GuestQuery, HostError, Node};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::Cluster;
use super::cache::{Cache, Cached as _, Change};
use super::drain::Drainer;
use super::guests::{self, KnownNode};
use super::watch::Mirror;

const REQUESTS_FORBIDDEN: &str = "CSRs may not be read, as is normal with the stock role; \
    boots are judged without them until access is granted";
/// The shortest pause between two listings for fresh queries. Those that arrive meanwhile share the next one.
const MIN_PAUSE: Duration = Duration::from_millis(250);

/// A cluster's Nodes and bootstrap CSRs, watched until this is dropped.
pub struct Nodes {
    cluster: Cluster,
    nodes: Arc<Mirror<KnownNode>>,
    requests: Arc<Mirror<CertificateRequest>>,
    latest: Mutex<Option<Listing>>,
    drainer: Drainer,
    _watches: JoinSet<()>,
}

struct Listing {
    began: Instant,
    pause_ends: Instant,
    found: Result<(Cache<KnownNode>, Option<Cache<CertificateRequest>>), HostError>,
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
        Self { cluster: cluster.clone(), nodes, requests, latest: Mutex::default(), drainer, _watches: watches }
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

    /// Answers from a listing that began after the question was asked. All who wait share it.
    async fn fresh_guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        let listing = match latest.take() {
            Some(listing) if listing.began > asked => listing,
            older => self.list(older.map_or(asked, |listing| listing.pause_ends)).await,
        };
        let (nodes, requests) = latest.insert(listing).found.as_ref().map_err(Clone::clone)?;
        Ok(guests::guest_evidence(query, nodes, requests.as_ref()))
    }

    async fn list(&self, not_before: Instant) -> Listing {
        sleep_until(not_before).await;
        let began = Instant::now();
        let found = tokio::try_join!(self.nodes.snapshot(&self.cluster), self.requests.snapshot(&self.cluster));
        // Pausing for as long as the listing took keeps a large cluster's API server at most half busy with us.
        let pause = if found.is_ok() { began.elapsed().max(MIN_PAUSE) } else { MIN_PAUSE };
        let found = found.map(|(nodes, requests)| (nodes.unwrap_or_default(), requests));
        Listing { began, pause_ends: Instant::now() + pause, found }
    }
}
