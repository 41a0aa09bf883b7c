//! What is known of one VPC's instances, from listings and from our own calls. It makes no request.

use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;
use std::time::Duration;

use super::session::PAGE_SIZE;
use super::shared::{Freshness, Moment, within};
use crate::Monotonic;
use crate::cloud::{Instance, InstanceStatus};

/// How long a listing that omits a new instance, or shows an older state, is taken to be lagging.
const LAG: Duration = Duration::from_secs(60);
/// An entry that no reply has confirmed for this long is dropped. No `max_age` is longer.
pub(super) const RETENTION: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Inventory {
    entries: HashMap<String, Entry>,
    /// Name and id. A name can have several ids, while an old holder is being deleted.
    names: BTreeSet<(String, String)>,
    /// When we deleted instances that had no entry. A lagging listing must not show them as they were before.
    deleted_unseen: HashMap<String, Monotonic>,
    /// Names that a create may have taken or found taken, and when. An older listing does not show them to be free.
    maybe_taken: HashMap<String, Monotonic>,
    /// When each id or name was last asked for, and with what `max_age`.
    readers: HashMap<u64, (Monotonic, Duration)>,
    /// How many calls a listing takes, once one has been begun.
    pub(super) pages: Option<usize>,
    swept: Monotonic,
}

struct Entry {
    instance: Instance,
    presence: Presence,
    /// When the request that told us this began.
    requested: Moment,
    /// When it was last found to be still true.
    confirmed: Moment,
    /// Since when it is known to be deleting, and when it was last read by id since.
    deleting: Option<(Monotonic, Monotonic)>,
    invalidated: bool,
    /// When we last stopped, started or resized it.
    acted: Option<Monotonic>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    /// We created it, and no listing has shown it yet.
    Unlisted,
    There,
    /// It answered 404, and only a read by id can bring it back.
    Gone,
    /// It answered 404, but a later listing shows it alive.
    Disputed,
}

/// What to do about an id or a name.
pub(super) enum Cached {
    Known(Box<Instance>),
    /// Listings cannot tell.
    ReadById(String),
    /// It was there, but longer ago than the caller accepts.
    Stale(String),
    Unknown,
}

impl Entry {
    fn new(instance: Instance, presence: Presence, requested: Moment, confirmed: Moment) -> Self {
        let deleting = (instance.status == InstanceStatus::Deleting).then_some((confirmed.time, confirmed.time));
        Self { instance, presence, requested, confirmed, deleting, invalidated: false, acted: None }
    }

    fn exists(&self) -> bool {
        matches!(self.presence, Presence::Unlisted | Presence::There)
    }

    /// A deleted instance can stay in listings for half an hour, so it is read by id too, at doubling intervals.
    fn is_due_a_read(&self, now: Monotonic) -> bool {
        self.deleting.is_some_and(|(since, read)| now >= read + read.since(since).max(LAG))
    }

    fn cached(&self, freshness: Freshness) -> Cached {
        if !self.exists() || self.invalidated || self.is_due_a_read(freshness.asked.time) {
            Cached::ReadById(self.instance.id.clone())
        } else if freshness.accepts(self.confirmed) {
            Cached::Known(self.instance.clone().into())
        } else {
            Cached::Stale(self.instance.id.clone())
        }
    }
}

/// Whether `listed` looks like an earlier state of `known`.
fn is_behind(listed: &Instance, known: &Instance) -> bool {
    use InstanceStatus::{Deleting, Failed, Pending, Running, Starting};
    match (&listed.status, &known.status) {
        (listed_status, known_status) if listed_status == known_status => {
            listed.address.is_none() && known.address.is_some() && *known_status != Deleting
        }
        (_, Deleting) | (Pending, _) | (Starting, Running | Failed) => true,
        _ => false,
    }
}

impl Inventory {
    pub(super) fn by_id(&self, id: &str, freshness: Freshness) -> Cached {
        self.entries.get(id).map_or(Cached::Unknown, |entry| entry.cached(freshness))
    }

    /// Of instances with one name, the one that is not being deleted holds the name.
    pub(super) fn by_name(&self, name: &str, freshness: Freshness) -> Cached {
        let ids = self.names.range((name.to_owned(), String::new())..).take_while(|(other, _)| other == name);
        ids.filter_map(|(_, id)| self.entries.get(id))
            .filter(|entry| entry.instance.name == name && entry.presence != Presence::Gone)
            .max_by_key(|entry| (entry.exists(), entry.deleting.is_none(), entry.instance.created_at))
            .map_or(Cached::Unknown, |entry| entry.cached(freshness))
    }

    /// The instance as last known, unless that is a 404.
    pub(super) fn latest(&self, id: &str) -> Option<Instance> {
        self.entries.get(id).filter(|entry| entry.exists()).map(|entry| entry.instance.clone())
    }

    /// All that the listing which ended at `listed` showed, or that has been seen since.
    pub(super) fn since(&self, listed: Moment) -> Vec<Instance> {
        let current = self.entries.values().filter(|entry| entry.exists() && entry.confirmed >= listed);
        let mut instances: Vec<_> = current.map(|entry| entry.instance.clone()).collect();
        instances.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
        instances
    }

    pub(super) fn disputed(&self) -> Vec<String> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.presence == Presence::Disputed)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Counts a reader of this id or name, for [`Self::is_worth_listing`].
    pub(super) fn note_reader(&mut self, key: &str, freshness: Freshness) {
        let now = freshness.asked.time;
        self.readers.insert(self.readers.hasher().hash_one(key), (now, freshness.max_age));
        if !within(self.swept, now, RETENTION) {
            self.swept = now;
            self.readers.retain(|_, (asked, _)| within(*asked, now, RETENTION));
            self.maybe_taken.retain(|_, tried| within(*tried, now, RETENTION));
            self.deleted_unseen.retain(|_, deleted| within(*deleted, now, LAG));
            self.entries.retain(|_, entry| within(entry.confirmed.time, now, RETENTION));
            self.names.retain(|(name, id)| self.entries.get(id).is_some_and(|entry| entry.instance.name == *name));
        }
    }

    /// Whether more callers are polling at least this often than a listing has pages.
    pub(super) fn is_worth_listing(&self, freshness: Freshness) -> bool {
        let period = freshness.max_age * 2 + Duration::from_secs(5);
        let is_polling = |(asked, max_age): &&(Monotonic, Duration)| {
            *max_age <= freshness.max_age && within(*asked, freshness.asked.time, period)
        };
        self.readers.values().filter(is_polling).nth(self.pages.unwrap_or(1)).is_some()
    }

    pub(super) fn expect_total(&mut self, total: usize) {
        self.pages = Some(total.div_ceil(PAGE_SIZE).max(1));
    }

    pub(super) fn created(&mut self, instance: Instance, now: Moment) {
        // While a slow 201 was on its way, a listing may have shown more.
        if !self.entries.contains_key(&instance.id) {
            self.put(Entry::new(instance, Presence::Unlisted, now, now));
        }
    }

    pub(super) fn mark_maybe_taken(&mut self, name: &str, now: Monotonic) {
        self.maybe_taken.insert(name.to_owned(), now);
    }

    pub(super) fn may_be_taken(&self, name: &str, freshness: Freshness) -> bool {
        self.maybe_taken.get(name).is_some_and(|tried| within(*tried, freshness.asked.time, freshness.max_age))
    }

    pub(super) fn deleted(&mut self, id: &str, now: Moment) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.instance.status = InstanceStatus::Deleting;
            entry.deleting.get_or_insert((now.time, now.time));
            (entry.requested, entry.confirmed) = (now, now);
        } else {
            self.deleted_unseen.insert(id.to_owned(), now.time);
        }
    }

    /// Forces a read by id, after a failed delete has shown that the cached state may be wrong.
    pub(super) fn invalidate(&mut self, id: &str) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.invalidated = true;
        }
    }

    /// After an action the statuses come in any order, so for a while only a read by id can change this one.
    pub(super) fn acted(&mut self, id: &str, now: Moment) {
        if let Some(entry) = self.entries.get_mut(id) {
            (entry.invalidated, entry.acted, entry.requested) = (true, Some(now.time), now);
        }
    }

    /// Stores a read by id, which overrides everything but a request that began later.
    pub(super) fn read(&mut self, instance: Instance, began: Moment, now: Moment) {
        let mut new = Entry::new(instance, Presence::There, began, now);
        if let Some(old) = self.entries.get_mut(&new.instance.id) {
            old.deleting = old.deleting.map(|(since, _)| (since, now.time));
            let is_further = old.exists() && old.acted.is_none() && is_behind(&old.instance, &new.instance);
            if old.requested > began && !is_further {
                return;
            }
            new.acted = old.acted.filter(|acted| within(*acted, now.time, LAG));
            new.deleting = new.deleting.and(old.deleting.or(new.deleting));
            if old.presence == Presence::Unlisted {
                new.presence = Presence::Unlisted;
            }
        }
        self.put(new);
    }

    pub(super) fn not_found(&mut self, id: &str, now: Moment) {
        let instance = self.entries.remove(id).map(|entry| entry.instance);
        let instance = instance.unwrap_or_else(|| Instance { id: id.to_owned(), ..Instance::default() });
        self.put(Entry::new(instance, Presence::Gone, now, now));
    }

    /// Stores one item of a listing whose request began at `began`.
    pub(super) fn listed(&mut self, mut instance: Instance, began: Moment, now: Moment) {
        if self.deleted_unseen.remove(&instance.id).is_some_and(|deleted| within(deleted, now.time, LAG)) {
            instance.status = InstanceStatus::Deleting;
        }
        let mut new = Entry::new(instance, Presence::There, began, now);
        if let Some(old) = self.entries.get_mut(&new.instance.id) {
            old.confirmed = now;
            if !old.exists() {
                new.presence =
                    if began > old.requested && new.deleting.is_none() { Presence::Disputed } else { old.presence };
                new.requested = old.requested;
                return self.put(new);
            }
            old.presence = Presence::There;
            if old.acted.is_some_and(|acted| within(acted, now.time, LAG)) {
                old.invalidated |= old.instance != new.instance;
                return;
            }
            // This is lag only if it had failed before; otherwise it is the deletion that failed.
            old.invalidated |= old.deleting.is_some() && new.instance.status == InstanceStatus::Failed;
            if old.requested > began
                || (is_behind(&new.instance, &old.instance) && within(old.requested.time, now.time, LAG))
            {
                return;
            }
            new.deleting = new.deleting.and(old.deleting.or(new.deleting));
        }
        self.put(new);
    }

    /// Ends a whole listing. What it has not confirmed will be read by id.
    pub(super) fn listing_ended(&mut self, began: Moment, now: Moment) {
        for entry in self.entries.values_mut() {
            let is_awaited = entry.presence == Presence::Unlisted
                && entry.deleting.is_none()
                && within(entry.requested.time, now.time, LAG);
            if entry.confirmed > began || is_awaited {
                entry.confirmed = now;
            }
        }
    }

    fn put(&mut self, entry: Entry) {
        self.names.insert((entry.instance.name.clone(), entry.instance.id.clone()));
        self.entries.insert(entry.instance.id.clone(), entry);
    }
}
