//! Tells when a serial console is being read. That happens outside any pass, and the clock must wait for it too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use ibmcloud_provider::cloud::{Access, Cloud, CloudError, Connector, IbmCloud, Instance, NewInstance, Profile};
use ibmcloud_provider::machine::ProviderSpec;
use tokio::sync::RwLock;

type Answer<T> = Result<T, CloudError>;

/// A connector or a client that passes every call on unchanged.
pub(super) struct ConsoleMonitor<T> {
    inner: T,
    /// Each reader holds it for reading, and nobody waits to write.
    readers: Arc<RwLock<()>>,
}

impl ConsoleMonitor<IbmCloud> {
    pub(super) fn new(inner: IbmCloud) -> Self {
        Self { inner, readers: Arc::default() }
    }

    pub(super) fn is_reading_a_console(&self) -> bool {
        self.readers.try_write().is_err()
    }
}

impl Connector for ConsoleMonitor<IbmCloud> {
    fn connect(&self, access: &Access) -> Answer<Arc<dyn Cloud>> {
        Ok(Arc::new(ConsoleMonitor { inner: self.inner.connect(access)?, readers: self.readers.clone() }))
    }
}

#[async_trait]
impl Cloud for ConsoleMonitor<Arc<dyn Cloud>> {
    async fn console(&self, id: &str, listen: Duration) -> Answer<Vec<u8>> {
        let _reading = self.readers.read().await;
        self.inner.console(id, listen).await
    }

    async fn account(&self) -> Answer<String> {
        self.inner.account().await
    }

    fn skew(&self) -> TimeDelta {
        self.inner.skew()
    }

    async fn find_vpc(&self, spec: &ProviderSpec) -> Answer<String> {
        self.inner.find_vpc(spec).await
    }

    async fn read_vpc(&self, vpc_id: &str) -> Answer<()> {
        self.inner.read_vpc(vpc_id).await
    }

    async fn obstacles(&self, spec: &ProviderSpec, max_age: Duration) -> Vec<CloudError> {
        self.inner.obstacles(spec, max_age).await
    }

    async fn profile(&self, name: &str) -> Answer<Profile> {
        self.inner.profile(name).await
    }

    async fn instance(&self, vpc_id: &str, id: &str, max_age: Duration) -> Answer<Option<Instance>> {
        self.inner.instance(vpc_id, id, max_age).await
    }

    async fn instance_named(&self, vpc_id: &str, name: &str, max_age: Duration) -> Answer<Option<Instance>> {
        self.inner.instance_named(vpc_id, name, max_age).await
    }

    async fn instances(&self, vpc_id: &str, max_age: Duration) -> Answer<Vec<Instance>> {
        self.inner.instances(vpc_id, max_age).await
    }

    async fn create(&self, new: NewInstance<'_>) -> Answer<Instance> {
        self.inner.create(new).await
    }

    async fn delete(&self, vpc_id: &str, id: &str) -> Answer<()> {
        self.inner.delete(vpc_id, id).await
    }

    async fn tags(&self, crn: &str) -> Answer<BTreeSet<String>> {
        self.inner.tags(crn).await
    }

    async fn retag(&self, crn: &str, attach: &BTreeSet<String>, detach: &BTreeSet<String>) -> Answer<()> {
        self.inner.retag(crn, attach, detach).await
    }
}
