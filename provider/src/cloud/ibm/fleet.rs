//! The instances of one VPC, read by one shared listing or one by one, whichever takes fewer calls.

use std::time::Duration;

use parking_lot::Mutex;

use super::inventory::{Inventory, Recall};
use super::service::{Action, Call};
use super::session::Session;
use super::shared::{Moment, Need, Shared};
use super::transport::Break;
use super::wire::{Page, WireInstance};
use crate::cloud::{CloudError, ErrorKind, Instance};

pub(super) struct Fleet {
    vpc_id: String,
    pub(super) inventory: Mutex<Inventory>,
    /// When the last whole listing ended.
    listing: Shared<Moment>,
    /// The one call that tells how long a listing would be, before there has been any.
    sizing: Shared<()>,
}

impl Fleet {
    pub(super) fn new(vpc_id: &str) -> Self {
        Self {
            vpc_id: vpc_id.into(),
            inventory: Mutex::default(),
            listing: Shared::default(),
            sizing: Shared::default(),
        }
    }

    pub(super) async fn by_id(&self, vpc: &Session, id: &str, need: Need) -> Result<Option<Instance>, CloudError> {
        let (recall, _) = self.consult(vpc, id, need, |inventory| inventory.by_id(id, need)).await?;
        match recall {
            Recall::Known(instance) => Ok(Some(instance)),
            _ => self.read(vpc, id, need).await,
        }
    }

    pub(super) async fn by_name(&self, vpc: &Session, name: &str, need: Need) -> Result<Option<Instance>, CloudError> {
        let (recall, is_listed) = self.consult(vpc, name, need, |inventory| inventory.by_name(name, need)).await?;
        let recall = match recall {
            Recall::Known(instance) => return Ok(Some(instance)),
            Recall::Unknown if is_listed && !self.inventory.lock().is_contested(name, need) => return Ok(None),
            _ => self.search(vpc, name, need).await?,
        };
        match recall {
            Recall::Known(instance) => Ok(Some(instance)),
            // We know of one that the search does not show, or shows wrongly. Only its id can settle that.
            Recall::ReadById(id) | Recall::Stale(id) => {
                Ok(self.read(vpc, &id, need).await?.filter(|instance| instance.name == name))
            }
            Recall::Unknown => Ok(None),
        }
    }

    pub(super) async fn all(&self, vpc: &Session, need: Need) -> Result<Vec<Instance>, CloudError> {
        let listed = self.listing.get(vpc.service.clock(), need, || self.list(vpc, need)).await?;
        let disputed = self.inventory.lock().disputed();
        for id in disputed {
            self.read(vpc, &id, need).await?;
        }
        Ok(self.inventory.lock().since(listed))
    }

    /// What is known, after a new listing if one is needed and pays; and whether a listing is recent enough.
    async fn consult(
        &self,
        vpc: &Session,
        key: &str,
        need: Need,
        recall: impl Fn(&Inventory) -> Recall,
    ) -> Result<(Recall, bool), CloudError> {
        if need.is_urgent() || self.vpc_id.is_empty() {
            return Ok((Recall::Unknown, false));
        }
        self.inventory.lock().ask(key, need);
        if let known @ (Recall::Known(_) | Recall::ReadById(_)) = recall(&self.inventory.lock()) {
            return Ok((known, false));
        }
        let is_listed = self.list_if_it_pays(vpc, need).await?;
        Ok((recall(&self.inventory.lock()), is_listed))
    }

    async fn list_if_it_pays(&self, vpc: &Session, need: Need) -> Result<bool, CloudError> {
        let clock = vpc.service.clock();
        if let Some(listed) = self.listing.known(need) {
            return listed.map(|_| true);
        }
        let pays = || self.inventory.lock().is_worth_listing(need);
        let is_sized = self.inventory.lock().pages.is_some();
        if !is_sized && pays() {
            self.sizing.get(clock, need, || self.size(vpc)).await?;
        }
        if !pays() {
            return Ok(false);
        }
        self.listing.get(clock, need, || self.list(vpc, need)).await.map(|_| true)
    }

    fn listing_call(&self) -> Call<'static> {
        Call::new(Action::List, "list_instances", &["instances"]).with("vpc.id", &self.vpc_id)
    }

    /// One item is enough to learn the total, which spares a few machines a listing of a crowded VPC.
    async fn size(&self, vpc: &Session) -> Result<(), CloudError> {
        let page = vpc.call(&self.listing_call().with("limit", "1"), Page::<WireInstance>::read).await?;
        self.inventory.lock().expect_total(page.total.unwrap_or_default());
        Ok(())
    }

    async fn list(&self, vpc: &Session, need: Need) -> Result<Moment, CloudError> {
        let clock = vpc.service.clock();
        let began = Moment::now(clock);
        let (pages, _) = self.take_in(vpc, self.listing_call().meeting(need)).await?;
        let mut inventory = self.inventory.lock();
        let ended = Moment::now(clock);
        inventory.pages = Some(pages);
        inventory.listing_ended(began, ended);
        Ok(ended)
    }

    async fn search(&self, vpc: &Session, name: &str, need: Need) -> Result<Recall, CloudError> {
        let call = self.listing_call().with("name", name).meeting(need);
        let since_now = Need::new(vpc.service.clock(), Duration::ZERO);
        let (_, unreadable) = self.take_in(vpc, call.clone()).await?;
        match self.inventory.lock().by_name(name, since_now) {
            Recall::Unknown if unreadable > 0 => Err(vpc.service.silence(&call, &Break::Unreadable)),
            recall => Ok(recall),
        }
    }

    /// Reads every page of `call` into the inventory. Returns the numbers of pages and of unreadable items.
    async fn take_in(&self, vpc: &Session, call: Call<'_>) -> Result<(usize, usize), CloudError> {
        let clock = vpc.service.clock();
        let (mut pages, mut count, mut unreadable) = (vpc.pages(call), 0, 0);
        loop {
            let began = Moment::now(clock);
            let Some(page) = pages.next::<WireInstance>().await? else { return Ok((count, unreadable)) };
            let (mut inventory, now) = (self.inventory.lock(), Moment::now(clock));
            for WireInstance(instance) in page.items.into_iter().filter(|item| item.0.vpc_id == self.vpc_id) {
                inventory.listed(instance, began, now);
            }
            count += 1;
            unreadable += page.unreadable;
        }
    }

    /// A 404 is never answered from memory, because the caller counts how often it repeats.
    async fn read(&self, vpc: &Session, id: &str, need: Need) -> Result<Option<Instance>, CloudError> {
        let clock = vpc.service.clock();
        let call = Call::new(Action::Read, "get_instance", &["instances", id]).meeting(need);
        let began = Moment::now(clock);
        let asked_for = |body: &[u8]| serde_json::from_slice(body).ok().filter(|WireInstance(read)| read.id == id);
        let result = vpc.call(&call, asked_for).await;
        let (mut inventory, now) = (self.inventory.lock(), Moment::now(clock));
        match result {
            Ok(WireInstance(instance)) if instance.vpc_id != self.vpc_id => Ok(Some(instance)),
            Ok(WireInstance(instance)) => {
                inventory.read(instance, began, now);
                Ok(inventory.latest(id))
            }
            Err(error) if error.kind == ErrorKind::Missing => {
                inventory.not_found(id, now);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
