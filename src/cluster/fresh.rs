//! Reads a collection as it is after a question was asked.
//!
//! Its mirror answers, once a listing of the metadata has shown it to be up to date. Otherwise it is listed whole.

use std::sync::Arc;
use std::time::Duration;

use ibmcloud_provider::lifecycle::HostError;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Cluster;
use super::cache::{Cache, Cached};
use super::watch::Mirror;

/// The shortest pause between two reads. Questions that arrive meanwhile share the next one.
const MIN_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Fresh<T> {
    mirror: Arc<Mirror<T>>,
    latest: Mutex<Option<Read<T>>>,
}

struct Read<T> {
    began: Instant,
    pause_ends: Instant,
    found: Result<Arc<View<T>>, HostError>,
}

/// The collection, no older than the question. It may still have an object that has just gone.
pub(super) enum View<T> {
    Mirrored(Arc<Mirror<T>>),
    Listed(Cache<T>),
    Forbidden,
}

impl<T: Cached> View<T> {
    /// `read` gets `None` if the collection is forbidden, where that is normal.
    pub(super) fn with<R>(&self, read: impl FnOnce(Option<&Cache<T>>) -> R) -> R {
        match self {
            Self::Mirrored(mirror) => read(Some(&mirror.cache())),
            Self::Listed(cache) => read(Some(cache)),
            Self::Forbidden => read(None),
        }
    }
}

impl<T: Cached> Fresh<T> {
    pub(super) fn new(mirror: Arc<Mirror<T>>) -> Self {
        Self { mirror, latest: Mutex::default() }
    }

    /// Answers from a read that began after the question was asked. All who wait share it.
    pub(super) async fn view(&self, cluster: &Cluster) -> Result<Arc<View<T>>, HostError> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if let Some(last) = &*latest {
            if last.began > asked {
                return last.found.clone();
            }
            sleep_until(last.pause_ends).await;
        }
        let began = Instant::now();
        let found = self.read(cluster).await.map(Arc::new);
        // Pausing for as long as the read took keeps a large cluster's API server at most half busy with us.
        let pause = if found.is_ok() { began.elapsed().max(MIN_PAUSE) } else { MIN_PAUSE };
        latest.insert(Read { began, pause_ends: Instant::now() + pause, found }).found.clone()
    }

    async fn read(&self, cluster: &Cluster) -> Result<View<T>, HostError> {
        if self.mirror.catches_up(cluster).await {
            return Ok(View::Mirrored(self.mirror.clone()));
        }
        Ok(self.mirror.snapshot(cluster).await?.map_or(View::Forbidden, View::Listed))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::convert::Infallible;

    use axum::Router;
    use axum::body::Body;
    use axum::extract::Query;
    use axum::routing::get;
    use futures::stream;
    use ibmcloud_provider::SystemClock;
    use serde_json::{Value, json};
    use tokio::sync::watch;
    use tokio::time::sleep;

    use super::super::guests::{KnownNode, all_nodes};
    use super::*;

    /// An API server whose watches say only what the test has them say.
    #[derive(Default)]
    struct Server {
        version: String,
        nodes: Vec<Value>,
        events: Vec<Value>,
        listings: usize,
    }

    fn node(name: &str, version: &str) -> Value {
        json!({"metadata": {"name": name, "resourceVersion": version}})
    }

    fn answer(server: &watch::Sender<Server>, query: &HashMap<String, String>) -> Body {
        if query.contains_key("watch") {
            return Body::from_stream(stream::unfold(server.clone(), async |server| {
                drop(server.subscribe().wait_for(|server| !server.events.is_empty()).await);
                let mut line = String::new();
                server.send_modify(|server| line = format!("{}\n", server.events.remove(0)));
                Some((Ok::<_, Infallible>(line), server))
            }));
        }
        server.send_modify(|server| server.listings += 1);
        let Server { version, nodes, .. } = &*server.borrow();
        json!({"metadata": {"resourceVersion": version}, "items": nodes}).to_string().into()
    }

    struct Rig {
        server: watch::Sender<Server>,
        cluster: Cluster,
        fresh: Fresh<KnownNode>,
    }

    impl Rig {
        /// A cluster that was mirrored at version 10, and has since gained a Node at `version`.
        async fn behind(version: &str) -> Self {
            let nodes = vec![node("early", "1")];
            let server = watch::Sender::new(Server { version: "10".into(), nodes, ..Server::default() });
            let shared = server.clone();
            let nodes = get(move |Query(query)| std::future::ready(answer(&shared, &query)));
            let client = kube::Client::new(Router::new().route("/api/v1/nodes", nodes), "default");
            let (cluster, mirror) = (Cluster { client, server: String::new() }, Mirror::new(all_nodes(), None));
            tokio::spawn(mirror.clone().run(cluster.clone(), Arc::new(SystemClock), |_| {}));
            mirror.synced().await;
            server.send_modify(|server| {
                server.nodes.push(node("late", version));
                (server.version, server.listings) = (version.into(), 0);
            });
            Self { server, cluster, fresh: Fresh::new(mirror) }
        }

        async fn send(&self, kind: &str, object: Value) {
            sleep(Duration::from_millis(500)).await;
            self.server.send_modify(|server| server.events.push(json!({"type": kind, "object": object})));
        }

        /// Whether the answer has the new Node, and how many listings it took. The first is of the metadata.
        async fn ask(&self) -> (bool, usize) {
            let view = self.fresh.view(&self.cluster).await.unwrap();
            (view.with(|nodes| nodes.unwrap().find("late").count() == 1), self.server.borrow().listings)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_answer_waits_for_a_watch_that_lags() {
        let rig = Rig::behind("20").await;
        let events = async {
            rig.send("BOOKMARK", node("", "15")).await;
            rig.send("ADDED", node("late", "20")).await;
        };
        assert_eq!(tokio::join!(rig.ask(), events).0, (true, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_watch_that_stays_behind_gives_way_to_a_listing() {
        assert_eq!(Rig::behind("20").await.ask().await, (true, 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_that_has_gone_back_or_is_no_number_proves_nothing() {
        for version in ["5", "abc"] {
            assert_eq!(Rig::behind(version).await.ask().await, (true, 2), "{version}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_a_restore_of_etcd_hid_from_the_watch_is_found() {
        let rig = Rig::behind("7").await;
        rig.server.send_modify(|server| server.version = "20".into());
        assert_eq!(rig.ask().await, (true, 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_mirror_that_skipped_an_unreadable_node_is_not_believed() {
        let rig = Rig::behind("20").await;
        let mut unreadable = node("late", "20");
        unreadable["spec"] = json!(7);
        assert_eq!(tokio::join!(rig.ask(), rig.send("ADDED", unreadable)).0, (true, 2));
    }
}
