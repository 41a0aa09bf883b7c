//! What we hold of one collection, by name and by alias, however replies and watch events interleave.

use std::collections::HashMap;
use std::sync::Arc;

use ibmcloud_provider::machine::MachineKey as Key;
use serde::Deserialize;

/// What is kept of one kind of object.
pub(crate) trait Cached: PartialEq + Send + Sync + Sized + 'static {
    /// Reads the API server's JSON. `None` is an object that does not concern us.
    fn read(json: &str) -> serde_json::Result<Option<Self>>;

    /// The words under which [`Cache::find`] finds it.
    fn aliases(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The part of an object that can be read whatever the rest holds.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
}

/// An object of which only the metadata is read.
#[derive(Deserialize)]
pub(super) struct Head<M> {
    pub metadata: M,
}

impl Identity {
    pub(super) fn of(json: &str) -> serde_json::Result<Self> {
        Ok(serde_json::from_str::<Head<Self>>(json)?.metadata)
    }

    pub(super) fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Where versions are not numbers nothing is ordered, and the watch alone fills the cache.
    pub(super) fn version(&self) -> Option<u128> {
        self.resource_version.parse().ok()
    }
}

/// An object before and after. Either is `None` where it was not there.
pub(super) type Change<T> = (Option<Arc<T>>, Option<Arc<T>>);

struct Entry<T> {
    value: Arc<T>,
    version: Option<u128>,
    /// It came in the reply to a write, so the watch may still bring older versions.
    ahead_of_watch: bool,
    listed: bool,
}

pub(super) struct Cache<T> {
    entries: HashMap<Key, Entry<T>>,
    by_alias: HashMap<String, Vec<Key>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: HashMap::new(), by_alias: HashMap::new() }
    }
}

impl<T: Cached> Cache<T> {
    pub(super) fn get(&self, key: &Key) -> Option<&Arc<T>> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.entries.values().map(|entry| &entry.value)
    }

    pub(super) fn find(&self, alias: &str) -> impl Iterator<Item = &Arc<T>> {
        self.by_alias.get(alias).into_iter().flatten().filter_map(|key| self.get(key))
    }

    /// Takes an object from a listing or a watch. Returns the change, if it is one.
    pub(super) fn observe(&mut self, identity: &Identity, value: T) -> Option<Change<T>> {
        let (key, version) = (identity.key(), identity.version());
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.listed = true;
            if entry.ahead_of_watch && version <= entry.version {
                return None;
            }
            if *entry.value == value {
                entry.version = version;
                return None;
            }
        }
        let value = Arc::new(value);
        let old = self.insert(key, Entry { value: value.clone(), version, ahead_of_watch: false, listed: true });
        Some((old, Some(value)))
    }

    /// Takes the reply to a write, unless the watch has already brought something newer, or the object's end.
    pub(super) fn written(&mut self, identity: &Identity, value: Arc<T>) {
        let (key, version) = (identity.key(), identity.version());
        if let Some(entry) = self.entries.get(&key).filter(|entry| version.is_some() && version >= entry.version) {
            self.insert(key, Entry { value, version, ahead_of_watch: true, listed: entry.listed });
        }
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Arc<T>> {
        let old = self.entries.remove(key)?.value;
        for alias in old.aliases() {
            if let Some(keys) = self.by_alias.get_mut(&alias) {
                keys.retain(|other| other != key);
                if keys.is_empty() {
                    self.by_alias.remove(&alias);
                }
            }
        }
        Some(old)
    }

    /// A listing replaces the entries in place, so that nothing is held twice. It outranks every earlier reply,
    /// even with lower versions, as after a restore of etcd.
    pub(super) fn begin_listing(&mut self) {
        for entry in self.entries.values_mut() {
            (entry.listed, entry.ahead_of_watch) = (false, false);
        }
    }

    /// Removes and returns what the listing did not have.
    pub(super) fn end_listing(&mut self) -> Vec<Arc<T>> {
        let gone: Vec<_> = self.entries.iter().filter(|(_, entry)| !entry.listed).map(|(key, _)| key.clone()).collect();
        gone.iter().filter_map(|key| self.remove(key)).collect()
    }

    fn insert(&mut self, key: Key, entry: Entry<T>) -> Option<Arc<T>> {
        let old = self.remove(&key);
        for alias in entry.value.aliases() {
            self.by_alias.entry(alias).or_insert_with(|| Vec::with_capacity(1)).push(key.clone());
        }
        self.entries.insert(key, entry);
        old
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Cached for &'static str {
        fn read(_: &str) -> serde_json::Result<Option<Self>> {
            Ok(None)
        }

        fn aliases(&self) -> Vec<String> {
            vec![self.to_string()]
        }
    }

    fn at(version: u32) -> Identity {
        Identity { name: "a".into(), namespace: String::new(), resource_version: version.to_string() }
    }

    fn holding(version: u32, value: &'static str) -> Cache<&'static str> {
        let mut cache = Cache::default();
        cache.observe(&at(version), value);
        cache
    }

    fn values(cache: &Cache<&'static str>) -> Vec<&'static str> {
        cache.all().map(|value| **value).collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        let mut cache = holding(8, "read");
        cache.written(&at(9), Arc::new("first"));
        cache.written(&at(10), Arc::new("second"));

        assert!(cache.observe(&at(9), "first").is_none());
        assert!(cache.observe(&at(10), "second").is_none());
        assert_eq!(values(&cache), ["second"]);
        assert!(cache.observe(&at(11), "theirs").is_some());
        assert_eq!((cache.find("second").count(), cache.find("theirs").count()), (0, 1));
    }

    #[test]
    fn a_late_reply_neither_undoes_a_change_nor_revives_an_object() {
        let mut cache = holding(10, "theirs");
        cache.written(&at(9), Arc::new("ours"));
        assert_eq!(values(&cache), ["theirs"]);

        cache.remove(&at(11).key());
        cache.written(&at(10), Arc::new("ours"));
        assert!(values(&cache).is_empty());
    }

    #[test]
    fn a_listing_drops_what_it_lacks_even_if_a_reply_came_meanwhile() {
        let mut cache = holding(1, "read");
        cache.begin_listing();
        cache.written(&at(2), Arc::new("released"));
        assert_eq!(cache.end_listing().len(), 1);
    }

    #[test]
    fn a_listing_after_a_restore_of_etcd_is_believed() {
        let mut cache = holding(90, "read");
        cache.written(&at(91), Arc::new("ours"));
        cache.begin_listing();
        cache.observe(&at(5), "restored");
        cache.end_listing();
        assert_eq!(values(&cache), ["restored"]);
    }
}
