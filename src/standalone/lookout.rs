//! Where the loop sees Nodes and certificate requests.

use async_trait::async_trait;
use ibmcloud_provider::lifecycle::{GuestQuery, HostError, Sightings};

use crate::cluster::Nodes;

/// A source of Nodes and certificate requests.
#[async_trait]
pub trait Lookout: Send + Sync {
    /// What can be seen of a guest. An error means that the source does not answer.
    async fn sightings(&self, query: &GuestQuery<'_>) -> Result<Sightings, HostError>;
}

#[async_trait]
impl Lookout for Nodes {
    async fn sightings(&self, query: &GuestQuery<'_>) -> Result<Sightings, HostError> {
        Nodes::sightings(self, query).await
    }
}
