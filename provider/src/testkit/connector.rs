//! The real client, wrapped so that the kit can tell when a console sample is under way.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use mock_ibmcloud::MockCloud;

use super::clock::{EngineClock, ManualClock, SAMPLING, Worker};
use crate::Time;
use crate::cloud::{Access, Cloud, CloudError, Connector, IbmCloud, Instance, NewInstance, Profile};
use crate::lifecycle::{Engine, Options};
use crate::machine::ProviderSpec;

/// An engine with empty caches, whose retries have the same delays on every run.
pub(super) fn engine(clock: &Arc<ManualClock>, mock: &MockCloud, options: Options) -> Result<Engine, CloudError> {
    let engine_clock = Arc::new(EngineClock(clock.clone()));
    let ibm = IbmCloud::new(engine_clock.clone())?.jitter_seed(1);
    let connector = TrackingConnector { ibm, clock: clock.clone(), mock: mock.clone() };
    Ok(Engine::new(Arc::new(connector), engine_clock, options))
}

struct TrackingConnector {
    ibm: IbmCloud,
    clock: Arc<ManualClock>,
    mock: MockCloud,
}

impl Connector for TrackingConnector {
    fn connect(&self, access: &Access) -> Result<Arc<dyn Cloud>, CloudError> {
        let (client, worker) = (self.ibm.connect(access)?, Arc::new(Worker::new(self.clock.clone())));
        Ok(Arc::new(TrackedCloud { client, worker, mock: self.mock.clone() }))
    }
}

/// A sample's task holds its client from before its first poll until its result is stored, so the client is what is tracked.
struct TrackedCloud {
    client: Arc<dyn Cloud>,
    worker: Arc<Worker>,
    mock: MockCloud,
}

#[async_trait]
impl Cloud for TrackedCloud {
    async fn console(&self, id: &str, listen: Duration) -> Result<Vec<u8>, CloudError> {
        // Only the test can release a held reply, so the kit must not wait for one.
        let held = async {
            self.mock.console_held(id).await;
            let _waiting = self.worker.wait_for(Time::MAX_UTC);
            std::future::pending().await
        };
        tokio::select! {
            sample = SAMPLING.scope(self.worker.clone(), self.client.console(id, listen)) => sample,
            never = held => never,
        }
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.client.account().await
    }

    fn skew(&self) -> TimeDelta {
        self.client.skew()
    }

    async fn find_vpc(&self, spec: &ProviderSpec) -> Result<String, CloudError> {
        self.client.find_vpc(spec).await
    }

    async fn read_vpc(&self, vpc_id: &str) -> Result<(), CloudError> {
        self.client.read_vpc(vpc_id).await
    }

    async fn obstacles(&self, spec: &ProviderSpec, max_age: Duration) -> Vec<CloudError> {
        self.client.obstacles(spec, max_age).await
    }

    async fn profile(&self, name: &str) -> Result<Profile, CloudError> {
        self.client.profile(name).await
    }

    async fn instance(&self, vpc_id: &str, id: &str, max_age: Duration) -> Result<Option<Instance>, CloudError> {
        self.client.instance(vpc_id, id, max_age).await
    }

    async fn instance_named(
        &self,
        vpc_id: &str,
        name: &str,
        max_age: Duration,
    ) -> Result<Option<Instance>, CloudError> {
        self.client.instance_named(vpc_id, name, max_age).await
    }

    async fn instances(&self, vpc_id: &str, max_age: Duration) -> Result<Vec<Instance>, CloudError> {
        self.client.instances(vpc_id, max_age).await
    }

    async fn create(&self, new: NewInstance<'_>) -> Result<Instance, CloudError> {
        self.client.create(new).await
    }

    async fn delete(&self, vpc_id: &str, id: &str) -> Result<(), CloudError> {
        self.client.delete(vpc_id, id).await
    }

    async fn tags(&self, crn: &str) -> Result<BTreeSet<String>, CloudError> {
        self.client.tags(crn).await
    }

    async fn retag(&self, crn: &str, attach: &BTreeSet<String>, detach: &BTreeSet<String>) -> Result<(), CloudError> {
        self.client.retag(crn, attach, detach).await
    }
}
