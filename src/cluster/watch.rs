//! Keeps a cache in step with the API server, and knows whether it is.
//!
//! kube's watcher does not say when a broken watch works again, and fails a whole listing for one bad object.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{AsyncBufReadExt as _, TryStreamExt as _};
use ibmcloud_provider::Clock;
use ibmcloud_provider::lifecycle::HostError;
use ibmcloud_provider::machine::MachineKey as Key;
use kube::api::WatchParams;
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::{ApiError, CALL_LIMIT, Cluster, Collection, within};
use super::cache::{Cache, Cached, Change, Identity};

/// The API server ends a watch after this. One that lasts longer has silently lost its connection.
const WATCH_SECONDS: u32 = 120;
/// How long the cache is given to reach a version. A watch that works takes milliseconds.
const CATCH_UP: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone)]
enum Health {
    Reading,
    Live,
    Broken(ApiError),
}

/// A cache of one collection.
pub(super) struct Mirror<T> {
    collection: Collection,
    cache: Mutex<Cache<T>>,
    health: watch::Sender<Health>,
    /// The version of the last event or listing.
    reached: watch::Sender<Option<u128>>,
    /// The version at which each object was read, including those that do not concern us.
    versions: Mutex<HashMap<Key, u128>>,
    /// What a refusal means, where it is normal.
    if_forbidden: Option<&'static str>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T: Cached> Mirror<T> {
    pub(super) fn new(collection: Collection, if_forbidden: Option<&'static str>) -> Arc<Self> {
        Arc::new(Self {
            collection,
            cache: Mutex::default(),
            health: watch::Sender::new(Health::Reading),
            reached: watch::Sender::new(None),
            versions: Mutex::default(),
            if_forbidden,
        })
    }

    /// The cache, however stale.
    pub(super) fn cache(&self) -> MutexGuard<'_, Cache<T>> {
        self.cache.lock()
    }

    /// Whether the last attempt to read was refused, where that is normal.
    pub(super) fn is_forbidden(&self) -> bool {
        matches!(&*self.health.borrow(), Health::Broken(error) if self.tolerates(error))
    }

    /// Waits until the cache is in step, or is forbidden where that is normal.
    pub(super) async fn synced(&self) {
        let usable = |health: &Health| match health {
            Health::Broken(error) => self.tolerates(error),
            other => matches!(other, Health::Live),
        };
        drop(self.health.subscribe().wait_for(usable).await);
    }

    /// Fails unless [`synced`](Self::synced) would return. It waits a while for a listing that is under way.
    pub(super) async fn check(&self) -> Result<(), HostError> {
        let mut health = self.health.subscribe();
        drop(timeout(CALL_LIMIT, health.wait_for(|health| !matches!(health, Health::Reading))).await);
        let plural = self.collection.plural;
        match &*health.borrow() {
            Health::Reading => Err(HostError::Unavailable(format!("{plural} have not been read yet"))),
            Health::Broken(error) if !self.tolerates(error) => Err(error.cannot(format_args!("watch {plural}"))),
            _ => Ok(()),
        }
    }

    /// Reads the collection as it is now into a cache of its own. `None` if it is forbidden, where that is normal.
    pub(super) async fn snapshot(&self, cluster: &Cluster) -> Result<Option<Cache<T>>, HostError> {
        let mut cache = Cache::default();
        let keep = |json: &str| {
            if let Some(value) = T::read(json)? {
                cache.observe(&Identity::of(json)?, value);
            }
            Ok(())
        };
        match cluster.scan(&self.collection, keep).await {
            Ok(_) => Ok(Some(cache)),
            Err(error) if self.tolerates(&error) => Ok(None),
            Err(error) => Err(error.cannot(format_args!("list {}", self.collection.plural))),
        }
    }

    /// Whether the cache can be shown to have every object that there is now, as it is now or later.
    ///
    /// It waits for the version of the newest object. That of the listing is etcd's own, which a quiet watch is told
    /// only in a bookmark, and with some releases of etcd not for 10 minutes.
    pub(super) async fn catches_up(&self, cluster: &Cluster) -> bool {
        let Some(before) = *self.reached.borrow() else { return false };
        let mut listed = Vec::new();
        let note = |json: &str| Identity::of(json).map(|identity| listed.push(identity));
        let version = cluster.scan(&self.collection.clone().metadata_only(), note).await;
        // A version goes back when etcd is restored.
        let version = version.ok().and_then(|version| version.parse::<u128>().ok());
        let Some(version) = version.filter(|version| *version >= before) else { return false };

        let (mut reached, newest) = (self.reached.subscribe(), listed.iter().filter_map(Identity::version).max());
        drop(timeout(CATCH_UP, reached.wait_for(|reached| reached.is_none() || *reached >= newest)).await);
        // Each is checked, as a watch that outlived a restore of etcd has skipped some versions.
        let versions = self.versions.lock();
        listed.iter().all(|object| {
            versions.get(&object.key()).is_some_and(|read| Some(*read) == object.version() || *read > version)
        })
    }

    /// Lists and watches for ever, and reports each change once the cache has it.
    pub(super) async fn run(self: Arc<Self>, cluster: Cluster, clock: Arc<dyn Clock>, report: impl Fn(Change<T>)) {
        let (mut version, mut pause) = (None, FIRST_PAUSE);
        loop {
            let began = Instant::now();
            let Err(error) = self.follow(&cluster, &mut version, &report).await else {
                pause = FIRST_PAUSE;
                // A proxy that ends each watch at once must not make this a busy loop.
                sleep_until(began + FIRST_PAUSE).await;
                continue;
            };
            // Every failure leads to a listing. After a restore of etcd our version is in the future, and a watch
            // from it would stay silent instead of failing.
            let was_watching = version.take().is_some();
            self.reached.send_replace(None);
            if was_watching && error.code() == Some(410) {
                self.health.send_replace(Health::Reading);
                sleep(FIRST_PAUSE).await;
            } else if self.tolerates(&error) {
                self.set_health(Health::Broken(error));
                clock.sleep(LONGEST_PAUSE).await;
            } else {
                self.set_health(Health::Broken(error));
                pause = if began.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
                sleep(pause.mul_f64(1.0 + fastrand::f64() / 4.0)).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }

    /// One watch, after a listing if there is no `version` to go on from.
    async fn follow(
        &self,
        cluster: &Cluster,
        version: &mut Option<String>,
        report: &impl Fn(Change<T>),
    ) -> Result<(), ApiError> {
        let version = match version {
            Some(version) => version,
            None => version.insert(self.list(cluster, report).await?),
        };
        let mut params = WatchParams::default().timeout(WATCH_SECONDS);
        params.field_selector.clone_from(&self.collection.selection.field_selector);
        let request = self.collection.requests.watch(&params, version)?;
        let body = within(CALL_LIMIT, async { Ok(cluster.client.request_stream(request).await?) }).await?;
        self.set_health(Health::Live);

        let mut lines = std::pin::pin!(body.lines());
        within(Duration::from_secs(WATCH_SECONDS.into()) + CALL_LIMIT, async {
            while let Some(line) = lines.try_next().await.map_err(|error| ApiError::unanswered(&error))? {
                let event: WatchEvent = serde_json::from_str(&line)?;
                let json = event.object.get();
                if event.kind == "ERROR" {
                    return Err(ApiError::Refused(serde_json::from_str(json)?));
                }
                let identity = Identity::of(json)?;
                match event.kind {
                    "BOOKMARK" => {}
                    "DELETED" => self.apply(&identity, None, report),
                    _ => self.apply(&identity, self.read(&identity, json), report),
                }
                self.reached.send_replace(identity.version());
                *version = identity.resource_version;
            }
            Ok(())
        })
        .await
    }

    async fn list(&self, cluster: &Cluster, report: &impl Fn(Change<T>)) -> Result<String, ApiError> {
        self.cache().begin_listing();
        self.versions.lock().clear();
        let take = |json: &str| Identity::of(json).map(|id| self.apply(&id, self.read(&id, json), report));
        let version = cluster.scan(&self.collection, take).await?;
        let gone = self.cache().end_listing();
        gone.into_iter().for_each(|old| report((Some(old), None)));
        self.reached.send_replace(version.parse().ok());
        Ok(version)
    }

    /// `None` if it cannot be read. `Some(None)` does not concern us.
    fn read(&self, identity: &Identity, json: &str) -> Option<Option<T>> {
        let (kind, name) = (self.collection.plural, &identity.name);
        T::read(json).inspect_err(|error| tracing::error!(kind, name, %error, "ignoring an unreadable object")).ok()
    }

    fn apply(&self, identity: &Identity, read: Option<Option<T>>, report: &impl Fn(Change<T>)) {
        let version = identity.version().filter(|_| read.is_some());
        let change = match read.flatten() {
            Some(value) => self.cache().observe(identity, value),
            None => self.cache().remove(&identity.key()).map(|old| (Some(old), None)),
        };
        match version {
            Some(version) => self.versions.lock().insert(identity.key(), version),
            None => self.versions.lock().remove(&identity.key()),
        };
        change.into_iter().for_each(report);
    }

    fn tolerates(&self, error: &ApiError) -> bool {
        self.if_forbidden.is_some() && error.code() == Some(403)
    }

    /// Logs each change of health once.
    fn set_health(&self, new: Health) {
        let kind = self.collection.plural;
        match (self.health.send_replace(new.clone()), new) {
            (Health::Broken(old), Health::Broken(new)) if old.code() == new.code() => {}
            (_, Health::Broken(error)) => match self.if_forbidden.filter(|_| self.tolerates(&error)) {
                Some(meaning) => tracing::info!("{meaning}"),
                None => tracing::warn!(kind, %error, "cannot watch; trying again"),
            },
            (Health::Broken(_), _) => tracing::info!(kind, "the watch works now"),
            _ => {}
        }
    }
}
