//! IBM Cloud, without the calls that change a VSI.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use ibmcloud_provider::Clock;
use ibmcloud_provider::cloud::{
    Access, Cloud, CloudError, Connector, ErrorKind, IbmCloud, Instance, NewInstance, Profile,
};
use ibmcloud_provider::machine::ProviderSpec;

use crate::metrics::Metrics;

/// Hands out clients that refuse to create, delete or tag.
pub(crate) struct ReadOnlyConnector(IbmCloud);

impl ReadOnlyConnector {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        Ok(Self(IbmCloud::new(clock)?))
    }

    pub(crate) fn counted_by(self, metrics: Arc<Metrics>) -> Self {
        Self(self.0.on_call(move |route, outcome| metrics.cloud_call(route, outcome)))
    }
}

impl Connector for ReadOnlyConnector {
    fn connect(&self, access: &Access) -> Result<Arc<dyn Cloud>, CloudError> {
        Ok(Arc::new(ReadOnlyCloud(self.0.connect(access)?)))
    }
}

struct ReadOnlyCloud(Arc<dyn Cloud>);

fn refuse<T>() -> Result<T, CloudError> {
    Err(CloudError::new(ErrorKind::Denied, "this command changes no VSI"))
}

#[async_trait]
impl Cloud for ReadOnlyCloud {
    async fn create(&self, _: NewInstance<'_>) -> Result<Instance, CloudError> {
        refuse()
    }

    async fn delete(&self, _: &str, _: &str) -> Result<(), CloudError> {
        refuse()
    }

    async fn retag(&self, _: &str, _: &BTreeSet<String>, _: &BTreeSet<String>) -> Result<(), CloudError> {
        refuse()
    }

    async fn account(&self) -> Result<String, CloudError> {
        self.0.account().await
    }

    fn skew(&self) -> TimeDelta {
        self.0.skew()
    }

    async fn find_vpc(&self, spec: &ProviderSpec) -> Result<String, CloudError> {
        self.0.find_vpc(spec).await
    }

    async fn read_vpc(&self, vpc_id: &str) -> Result<(), CloudError> {
        self.0.read_vpc(vpc_id).await
    }

    async fn obstacles(&self, spec: &ProviderSpec, max_age: Duration) -> Vec<CloudError> {
        self.0.obstacles(spec, max_age).await
    }

    async fn profile(&self, name: &str) -> Result<Profile, CloudError> {
        self.0.profile(name).await
    }

    async fn instance(&self, vpc_id: &str, id: &str, max_age: Duration) -> Result<Option<Instance>, CloudError> {
        self.0.instance(vpc_id, id, max_age).await
    }

    async fn instance_named(&self, vpc: &str, name: &str, max_age: Duration) -> Result<Option<Instance>, CloudError> {
        self.0.instance_named(vpc, name, max_age).await
    }

    async fn instances(&self, vpc_id: &str, max_age: Duration) -> Result<Vec<Instance>, CloudError> {
        self.0.instances(vpc_id, max_age).await
    }

    async fn tags(&self, crn: &str) -> Result<BTreeSet<String>, CloudError> {
        self.0.tags(crn).await
    }

    async fn console(&self, id: &str, listen: Duration) -> Result<Vec<u8>, CloudError> {
        self.0.console(id, listen).await
    }
}

#[cfg(test)]
mod tests {
    use ibmcloud_provider::SystemClock;
    use mock_ibmcloud::MockCloud;

    use super::*;

    #[tokio::test]
    async fn a_change_is_refused_before_any_request() {
        let mock = MockCloud::start().unwrap();
        let urls = mock.endpoints();
        let endpoints = [
            ("IAM", &urls.iam),
            ("VPC", &urls.vpc),
            ("ResourceManager", &urls.resource_manager),
            ("GlobalTagging", &urls.global_tagging),
        ];
        let access = Access::new(mock.api_key(), "us-south", endpoints.into_iter().collect());
        let cloud = ReadOnlyConnector::new(Arc::new(SystemClock)).unwrap().connect(&access).unwrap();
        let tags = BTreeSet::from(["a:b".to_owned()]);

        assert_eq!(cloud.create(NewInstance::new("a", "vpc", &ProviderSpec::default(), None)).await, refuse());
        assert_eq!(cloud.delete("vpc", "id").await, refuse());
        assert_eq!(cloud.retag("crn", &tags, &tags).await, refuse());
        assert_eq!(mock.calls(), []);
    }
}
