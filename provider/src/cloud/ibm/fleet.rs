//! The instances of one VPC, read by one shared listing or one by one, whichever takes fewer calls.

use std::time::Duration;

use parking_lot::Mutex;

use super::call::{Action, Call};
use super::inventory::{Cached, Inventory};
use super::session::Session;
use super::shared::{Freshness, Moment, SingleFlight};
use super::transport::TransportError;
use super::wire::{Page, WireInstance};
use crate::cloud::{CloudError, ErrorKind, Instance};

#[derive(Default)]
pub(super) struct Fleet {
    vpc_id: String,
    pub(super) inventory: Mutex<Inventory>,
    /// When the last whole listing ended.
    listing: SingleFlight<Moment>,
    /// The one call that tells how long a listing would be, before there has been any.
    sizing: SingleFlight<()>,
}

impl Fleet {
    pub(super) fn new(vpc_id: &str) -> Self {
        Self { vpc_id: vpc_id.into(), ..Self::default() }
    }

    pub(super) async fn by_id(
        &self,
        vpc: &Session,
        id: &str,
        freshness: Freshness,
    ) -> Result<Option<Instance>, CloudError> {
        let (cached, _) = self.look_up(vpc, id, freshness, |inventory| inventory.by_id(id, freshness)).await?;
        match cached {
            Cached::Known(instance) => Ok(Some(*instance)),
            _ => self.read(vpc, id, freshness).await,
        }
    }

    pub(super) async fn by_name(
        &self,
        vpc: &Session,
        name: &str,
        freshness: Freshness,
    ) -> Result<Option<Instance>, CloudError> {
        let (cached, is_listed) =
            self.look_up(vpc, name, freshness, |inventory| inventory.by_name(name, freshness)).await?;
        let cached = match cached {
            Cached::Known(instance) => return Ok(Some(*instance)),
            Cached::Unknown if is_listed && !self.inventory.lock().may_be_taken(name, freshness) => return Ok(None),
            _ => self.search(vpc, name, freshness).await?,
        };
        match cached {
            Cached::Known(instance) => Ok(Some(*instance)),
            // We know of one that the search does not show, or shows wrongly. Only its id can settle that.
            Cached::ReadById(id) | Cached::Stale(id) => {
                Ok(self.read(vpc, &id, freshness).await?.filter(|instance| instance.name == name))
            }
            Cached::Unknown => Ok(None),
        }
    }

    pub(super) async fn all(&self, vpc: &Session, freshness: Freshness) -> Result<Vec<Instance>, CloudError> {
        let listed = self.listing.get(vpc.service.clock(), freshness, || self.list(vpc, freshness)).await?;
        let disputed = self.inventory.lock().disputed();
        for id in disputed {
            self.read(vpc, &id, freshness).await?;
        }
        Ok(self.inventory.lock().since(listed))
    }

    /// The cached entry, after a new listing if that saves calls; and whether a listing is recent enough.
    async fn look_up(
        &self,
        vpc: &Session,
        key: &str,
        freshness: Freshness,
        cached: impl Fn(&Inventory) -> Cached,
    ) -> Result<(Cached, bool), CloudError> {
        if freshness.is_urgent() || self.vpc_id.is_empty() {
            return Ok((Cached::Unknown, false));
        }
        self.inventory.lock().note_reader(key, freshness);
        if let known @ (Cached::Known(_) | Cached::ReadById(_)) = cached(&self.inventory.lock()) {
            return Ok((known, false));
        }
        let is_listed = self.list_if_cheaper(vpc, freshness).await?;
        Ok((cached(&self.inventory.lock()), is_listed))
    }

    async fn list_if_cheaper(&self, vpc: &Session, freshness: Freshness) -> Result<bool, CloudError> {
        let clock = vpc.service.clock();
        if let Some(listed) = self.listing.known(freshness) {
            return listed.map(|_| true);
        }
        let is_cheaper = || self.inventory.lock().is_worth_listing(freshness);
        let is_sized = self.inventory.lock().pages.is_some();
        if !is_sized && is_cheaper() {
            self.sizing.get(clock, freshness, || self.size(vpc)).await?;
        }
        if !is_cheaper() {
            return Ok(false);
        }
        self.listing.get(clock, freshness, || self.list(vpc, freshness)).await.map(|_| true)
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

    async fn list(&self, vpc: &Session, freshness: Freshness) -> Result<Moment, CloudError> {
        let clock = vpc.service.clock();
        let began = Moment::now(clock);
        let (pages, _) = self.load_pages(vpc, self.listing_call().with_freshness(freshness)).await?;
        let mut inventory = self.inventory.lock();
        let ended = Moment::now(clock);
        inventory.pages = Some(pages);
        inventory.listing_ended(began, ended);
        Ok(ended)
    }

    async fn search(&self, vpc: &Session, name: &str, freshness: Freshness) -> Result<Cached, CloudError> {
        let call = self.listing_call().with("name", name).with_freshness(freshness);
        let since_now = Freshness::new(vpc.service.clock(), Duration::ZERO);
        let (_, unreadable) = self.load_pages(vpc, call.clone()).await?;
        match self.inventory.lock().by_name(name, since_now) {
            Cached::Unknown if unreadable > 0 => Err(vpc.service.transport_error(&call, &TransportError::Unreadable)),
            cached => Ok(cached),
        }
    }

    /// Reads every page of `call` into the inventory. Returns the numbers of pages and of unreadable items.
    async fn load_pages(&self, vpc: &Session, call: Call<'_>) -> Result<(usize, usize), CloudError> {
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
    async fn read(&self, vpc: &Session, id: &str, freshness: Freshness) -> Result<Option<Instance>, CloudError> {
        let clock = vpc.service.clock();
        let call = Call::new(Action::Read, "get_instance", &["instances", id]).with_freshness(freshness);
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
