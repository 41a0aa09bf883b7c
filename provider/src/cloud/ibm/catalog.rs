//! The resources that specs name, each list fetched once for all who need it.

use std::sync::Arc;
use std::time::Duration;

use super::service::{Action, Call};
use super::session::Session;
use super::shared::{Need, Shared, Slots};
use super::wire::{Page, Resource, WireProfile};
use crate::cloud::{CloudError, ErrorKind};

/// How long something that was found is believed.
pub(super) const HIT: Duration = Duration::from_secs(300);
/// How long something that was missing or unusable is believed to be so.
pub(super) const MISS: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Query {
    ResourceGroups,
    Vpcs,
    Subnets { vpc_id: String },
    SecurityGroups { vpc_id: String },
    PrivateImages,
    ImagesNamed { name: String, visibility: &'static str },
    Image { id: String },
    Keys,
    DedicatedHosts,
    PlacementGroups,
    Profiles,
}

pub(super) struct Catalog {
    vpc: Arc<Session>,
    resource_manager: Session,
    lists: Slots<Query, Shared<Arc<[Resource]>>>,
    profiles: Slots<String, Shared<Option<Arc<WireProfile>>>>,
}

impl Catalog {
    pub(super) fn new(vpc: Arc<Session>, resource_manager: Session) -> Self {
        Self { vpc, resource_manager, lists: Slots::default(), profiles: Slots::default() }
    }

    pub(super) fn forget(&self) {
        self.lists.clear();
        self.profiles.clear();
    }

    pub(super) async fn list(&self, query: Query, need: Need) -> Result<Arc<[Resource]>, CloudError> {
        let shared = self.lists.get(query.clone(), need.asked.time, Shared::default);
        shared.get(self.vpc.service.clock(), need, || async { Ok(self.fetch(&query, need).await?.into()) }).await
    }

    /// `None` if IBM Cloud itself answers 404.
    pub(super) async fn profile(&self, name: &str, need: Need) -> Result<Option<Arc<WireProfile>>, CloudError> {
        let call = Call::new(Action::Read, "get_profile", &["instance", "profiles", name]).meeting(need);
        let asked_for =
            |body: &[u8]| serde_json::from_slice(body).ok().filter(|read: &WireProfile| !read.name.is_empty());
        let fetch = || async { optional(self.vpc.call(&call, asked_for).await.map(Arc::new)) };
        let shared = self.profiles.get(name.to_owned(), need.asked.time, Shared::default);
        shared.get(self.vpc.service.clock(), need, fetch).await
    }

    async fn fetch(&self, query: &Query, need: Need) -> Result<Vec<Resource>, CloudError> {
        let list = |route, path| Call::new(Action::List, route, &[path]).meeting(need);
        let call = match query {
            Query::ResourceGroups => {
                let account = self.resource_manager.account().await?;
                let call = list("list_resource_groups", "resource_groups").with("account_id", account);
                return Ok(self.resource_manager.call(&call, Page::read).await?.items);
            }
            Query::Image { id } => {
                let call = Call::new(Action::Read, "get_image", &["images", id]).meeting(need);
                return Ok(optional(self.vpc.json(&call).await)?.into_iter().collect());
            }
            Query::Vpcs => list("list_vpcs", "vpcs"),
            Query::Subnets { vpc_id } => list("list_subnets", "subnets").with("vpc.id", vpc_id),
            Query::SecurityGroups { vpc_id } => list("list_security_groups", "security_groups").with("vpc.id", vpc_id),
            Query::PrivateImages => list("list_images", "images").with("visibility", "private"),
            Query::ImagesNamed { name, visibility } => {
                list("list_images", "images").with("name", name).with("visibility", *visibility)
            }
            Query::Keys => list("list_keys", "keys"),
            Query::DedicatedHosts => list("list_dedicated_hosts", "dedicated_hosts"),
            Query::PlacementGroups => list("list_placement_groups", "placement_groups"),
            Query::Profiles => Call::new(Action::List, "list_profiles", &["instance", "profiles"]).meeting(need),
        };
        self.vpc.pages(call).all().await
    }
}

fn optional<T>(result: Result<T, CloudError>) -> Result<Option<T>, CloudError> {
    match result {
        Err(error) if error.kind == ErrorKind::Missing => Ok(None),
        other => other.map(Some),
    }
}
