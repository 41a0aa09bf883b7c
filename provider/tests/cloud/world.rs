//! A client and a mock cloud, on a clock that moves only when a test says so.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta};
use futures::{StreamExt, stream};
use ibmcloud_provider::cloud::{Access, Cloud, CloudError, Connector, Endpoints, IbmCloud, Instance, NewInstance};
use ibmcloud_provider::machine::ProviderSpec;
use ibmcloud_provider::{Clock, Monotonic, Time};
use mock_ibmcloud::{ExistingInstance, Kind, MockCloud, Network};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

pub const FRESH: Duration = Duration::ZERO;

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub struct HandClock {
    /// The true time, which the mock has.
    time: watch::Sender<Time>,
    /// How far the client's wall clock is ahead of it.
    ahead: Mutex<TimeDelta>,
}

impl HandClock {
    pub fn step(&self, by: TimeDelta) {
        *self.ahead.lock() += by;
    }
}

#[async_trait]
impl Clock for HandClock {
    fn now(&self) -> Time {
        *self.time.borrow() + *self.ahead.lock()
    }

    fn monotonic(&self) -> Monotonic {
        (*self.time.borrow() - Time::UNIX_EPOCH).to_std().unwrap().into()
    }

    async fn sleep_until(&self, time: Time) {
        self.time.subscribe().wait_for(|now| *now + *self.ahead.lock() >= time).await.unwrap();
    }

    async fn sleep(&self, duration: Duration) {
        let end = *self.time.borrow() + duration;
        self.time.subscribe().wait_for(|now| *now >= end).await.unwrap();
    }
}

pub struct World {
    pub mock: MockCloud,
    pub clock: Arc<HandClock>,
    pub ibm: IbmCloud,
    pub access: Access,
    pub vpc: String,
}

impl World {
    pub fn new() -> Self {
        let time = watch::Sender::new(DateTime::from_timestamp(1_800_000_000, 0).unwrap());
        let clock = Arc::new(HandClock { time, ahead: Mutex::default() });
        let source = clock.clone();
        let mock_clock = mock_ibmcloud::Clock::external(Arc::new(move || *source.time.borrow()));
        let mock = MockCloud::builder().clock(mock_clock).start().unwrap();
        mock.stock(Network::new("rg", "vpc").subnet("workers", "us-south-1").security_group("nodes").image("rhcos"))
            .unwrap();
        let urls = mock.endpoints();
        let endpoints = Endpoints::from_iter([
            ("IAM", &urls.iam),
            ("VPC", &urls.vpc),
            ("ResourceManager", &urls.resource_manager),
            ("GlobalTagging", &urls.global_tagging),
        ]);
        Self {
            access: Access::new(mock.api_key(), "us-south", endpoints),
            vpc: mock.resource(Kind::Vpc, "vpc").unwrap().id,
            ibm: IbmCloud::new(clock.clone()).unwrap().jitter_seed(1),
            mock,
            clock,
        }
    }

    pub fn with(self, option: impl FnOnce(IbmCloud) -> IbmCloud) -> Self {
        Self { ibm: option(self.ibm), ..self }
    }

    /// Tokens still come from the mock.
    pub fn vpc_at(mut self, url: &str) -> Self {
        self.access.endpoints.vpc = Some(url.into());
        self
    }

    pub fn cloud(&self) -> Arc<dyn Cloud> {
        self.ibm.connect(&self.access).unwrap()
    }

    pub fn id(&self, kind: Kind, name: &str) -> String {
        self.mock.resource(kind, name).unwrap().id
    }

    pub fn advance(&self, by: Duration) {
        self.clock.time.send_modify(|now| *now += by);
    }

    /// Lets time pass until `work`, which waits on the clock, is done.
    pub async fn patiently<T>(&self, work: impl Future<Output = T>) -> T {
        let tick = async {
            loop {
                tokio::time::sleep(Duration::from_millis(1)).await;
                self.advance(Duration::from_millis(10));
            }
        };
        tokio::select! { biased; done = work => done, never = tick => never }
    }

    pub async fn create(&self, name: &str) -> Result<Instance, CloudError> {
        self.create_from(name, &spec(json!({}))).await
    }

    pub async fn create_from(&self, name: &str, spec: &ProviderSpec) -> Result<Instance, CloudError> {
        self.cloud().create(NewInstance::new(name, &self.vpc, spec, Some(&"{\"ignition\":{}}".into()))).await
    }

    pub async fn instance(&self, id: &str, max_age: Duration) -> Result<Option<Instance>, CloudError> {
        self.cloud().instance(&self.vpc, id, max_age).await
    }

    pub async fn named(&self, name: &str, max_age: Duration) -> Result<Option<Instance>, CloudError> {
        self.cloud().instance_named(&self.vpc, name, max_age).await
    }

    /// The status of each, or `gone`.
    pub async fn poll(&self, ids: &[String], max_age: Duration) -> Vec<String> {
        let status = |id| async move {
            self.instance(id, max_age).await.unwrap().map_or("gone".into(), |instance| instance.status.to_string())
        };
        passes(ids.iter().map(String::as_str).map(status)).await
    }

    /// The ids of `count` running VSIs that the client did not create.
    pub fn existing(&self, count: usize) -> Vec<String> {
        (0..count).map(|i| self.mock.add_instance(ExistingInstance::new(&format!("old-{i}"))).unwrap().id).collect()
    }

    pub fn calls(&self) -> usize {
        self.mock.counts().total
    }
}

/// Runs them 32 at a time, as the engine runs its passes.
pub async fn passes<T>(work: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    stream::iter(work).buffered(32).collect().await
}

/// A spec that the mock can build, with `changes` to its top-level fields.
pub fn spec(changes: Value) -> ProviderSpec {
    let mut value = json!({
        "region": "us-south", "zone": "us-south-1", "vpc": "vpc", "resourceGroup": "rg", "image": "rhcos",
        "profile": "bx2-4x16", "primaryNetworkInterface": {"subnet": "workers", "securityGroups": ["nodes"]},
    });
    value.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let reading = ProviderSpec::read(&value);
    assert!(reading.problems.is_empty() && reading.warnings.is_empty(), "{reading:?}");
    reading.spec
}

#[track_caller]
pub fn assert_says(error: &CloudError, text: &str) {
    assert!(error.to_string().contains(text), "{text:?} is not in: {error}");
}
