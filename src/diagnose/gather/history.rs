//! The newest of what happened to each Machine, in bounded memory however much is added.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher as _};

use ibmcloud_provider::Time;

use crate::cluster::RecordedEvent;

const PER_MACHINE: usize = 50;
const MAX_BYTES: usize = 8 << 20;
/// What an entry takes beside its texts, with its share of the map.
const ENTRY_BYTES: usize = 800;

/// An event and its repeats.
pub(super) struct Entry {
    /// The first of them.
    pub event: RecordedEvent,
    pub last: Time,
    pub count: u64,
    likeness: u64,
    /// Keeps those of one time in the order in which they came.
    serial: u64,
}

impl Entry {
    fn age(&self) -> (Time, u64) {
        (self.last, self.serial)
    }

    fn bytes(&self) -> usize {
        let RecordedEvent { subject, uid, source, reason, message, record, .. } = &self.event;
        let texts = [subject, subject, source, reason, message].into_iter().chain(uid).chain(record);
        ENTRY_BYTES + texts.map(String::len).sum::<usize>()
    }
}

#[derive(Default)]
pub(super) struct History {
    /// By Machine, and by the number of the root: two roots may hold the same log, or be of two clusters.
    entries: BTreeMap<(String, usize), Vec<Entry>>,
    bytes: usize,
    added: u64,
    /// Whether older entries had to go.
    pub is_trimmed: bool,
}

impl History {
    /// Events of one Machine with the same `likeness` are repeats.
    pub(super) fn add(&mut self, root: usize, event: RecordedEvent, likeness: impl Hash) {
        let mut hasher = DefaultHasher::new();
        likeness.hash(&mut hasher);
        let likeness = hasher.finish();
        let entries = self.entries.entry((event.subject.clone(), root)).or_default();
        self.added += 1;
        if let Some(entry) = entries.iter_mut().find(|entry| entry.likeness == likeness) {
            (entry.count, entry.last) = (entry.count + 1, entry.last.max(event.at));
            entry.event.at = entry.event.at.min(event.at);
            return;
        }
        let entry = Entry { last: event.at, event, count: 1, likeness, serial: self.added };
        self.bytes += entry.bytes();
        entries.push(entry);
        if entries.len() > PER_MACHINE
            && let Some((oldest, _)) = entries.iter().enumerate().min_by_key(|(_, entry)| entry.age())
        {
            self.bytes -= entries.swap_remove(oldest).bytes();
            self.is_trimmed = true;
        }
        while self.bytes > MAX_BYTES {
            self.drop_older_half();
        }
    }

    fn drop_older_half(&mut self) {
        let mut ages: Vec<_> = self.entries.values().flatten().map(Entry::age).collect();
        ages.sort_unstable();
        let middle = ages.get(ages.len() / 2).copied();
        self.entries.retain(|_, entries| {
            entries.retain(|entry| Some(entry.age()) > middle);
            entries.shrink_to_fit();
            !entries.is_empty()
        });
        self.bytes = self.entries.values().flatten().map(Entry::bytes).sum();
        self.is_trimmed = true;
    }

    /// Each Machine's entries from these roots. Of an entry that several have, the copy that goes furthest counts.
    pub(super) fn of_roots(self, roots: &[usize]) -> BTreeMap<String, Vec<Entry>> {
        let mut merged = BTreeMap::<String, Vec<Entry>>::new();
        for ((machine, _), entries) in self.entries.into_iter().filter(|((_, root), _)| roots.contains(root)) {
            merged.entry(machine).or_default().extend(entries);
        }
        for entries in merged.values_mut() {
            entries.sort_by_key(|entry| (entry.likeness, std::cmp::Reverse(entry.last)));
            entries.dedup_by_key(|entry| entry.likeness);
            entries.sort_by_key(|entry| (entry.event.at, entry.serial));
        }
        merged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(machine: &str, second: i64) -> RecordedEvent {
        RecordedEvent { subject: machine.into(), at: Time::from_timestamp(second, 0).unwrap(), ..Default::default() }
    }

    #[test]
    fn a_noisy_machine_loses_its_own_oldest_entries_only() {
        let mut history = History::default();
        history.add(0, event("quiet", 0), 0);
        (1..=1000).rev().for_each(|second| history.add(0, event("noisy", second), second));
        assert!(history.is_trimmed);
        let kept = history.of_roots(&[0]);
        assert_eq!((kept["quiet"].len(), kept["noisy"].len(), kept["noisy"][0].last.timestamp()), (1, 50, 951));
    }

    #[test]
    fn with_too_many_machines_the_newest_stay() {
        let mut history = History::default();
        (0..25_000).for_each(|second| history.add(0, event(&second.to_string(), second), 0));
        let kept = history.of_roots(&[0]);
        assert!(kept.len() <= MAX_BYTES / ENTRY_BYTES && kept.contains_key("24999") && !kept.contains_key("0"));
    }
}
