//! Shares out the consoles that may be open at once.

use std::collections::HashMap;

use super::Link;
use super::listener::Listener;
use crate::machine::MachineKey;

/// With the probes, this stays below the usual limit of 1,024 open files.
const SEATS: usize = 512;

/// Whether `newcomer` may be opened, if need be in place of another.
pub(super) fn make_room(listeners: &mut HashMap<MachineKey, Listener>, newcomer: &Listener) -> bool {
    let seated: Vec<_> = listeners.iter().filter(|(_, listener)| listener.has_seat()).collect();
    if seated.len() < SEATS {
        return true;
    }
    let mut sizes = HashMap::new();
    seated.iter().for_each(|(_, listener)| *sizes.entry(&listener.cohort).or_insert(0) += 1);
    let size = |listener: &Listener| sizes.get(&listener.cohort).copied().unwrap_or(0);
    // One that has named a lasting cause gives way to one that was never heard, and a large cohort to a small one.
    let gives_way = |other: &Listener| {
        size(other) > size(newcomer) + 1 || (other.showed_fault && !newcomer.had_seat && size(other) > 1)
    };
    let leaver = seated.iter().filter(|(_, other)| gives_way(other));
    let leaver = leaver.max_by_key(|(key, other)| (other.showed_fault, size(other), *key));
    let Some(leaver) = leaver.map(|(key, _)| (*key).clone()) else { return false };
    listeners.entry(leaver).and_modify(|listener| listener.hang_up(Link::NoSeat));
    true
}
