//! Where the loop sees Nodes and certificate requests.

use async_trait::async_trait;
use ibmcloud_provider::lifecycle::{GuestEvidence, GuestQuery, HostError};

use crate::cluster::Nodes;

#[async_trait]
pub(crate) trait NodeSource: Send + Sync {
    /// What can be seen of a guest. An error means that the source does not answer.
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError>;
}

#[async_trait]
impl NodeSource for Nodes {
    async fn guest_evidence(&self, query: &GuestQuery<'_>) -> Result<GuestEvidence, HostError> {
        Nodes::guest_evidence(self, query).await
    }
}
