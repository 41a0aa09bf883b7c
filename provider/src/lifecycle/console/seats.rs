//! Shares out the consoles that may be open at once.

use std::collections::{BTreeMap, HashMap};

use super::Link;
use super::listener::Listener;
use crate::machine::MachineKey;

/// With the probes, this stays below the usual limit of 1,024 open files.
const SEATS: usize = 512;

pub(super) fn one_is_free(listeners: &HashMap<MachineKey, Listener>) -> bool {
    listeners.values().filter(|listener| listener.has_seat()).count() < SEATS
}

/// Whether `newcomer` may be opened, if need be in place of another.
pub(super) fn make_room(listeners: &mut HashMap<MachineKey, Listener>, newcomer: &Listener) -> bool {
    if one_is_free(listeners) {
        return true;
    }
    let seated: Vec<_> = listeners.iter().filter(|(_, listener)| listener.has_seat()).collect();
    let mut sizes = BTreeMap::new();
    seated.iter().for_each(|(_, listener)| *sizes.entry(listener.cohort).or_insert(0) += 1);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::boot::ConsoleLog;
    use crate::clock::Reading;
    use crate::lifecycle::Cohort;
    use crate::machine::{Machine, ProviderSpec};

    type Listeners = HashMap<MachineKey, Listener>;

    /// Asks for a seat for each of `count` new Machines in `zone`.
    fn arrive(listeners: &mut Listeners, zone: &str, count: usize) {
        let cohort = Cohort::of(&Machine::default(), &ProviderSpec { zone: zone.into(), ..Default::default() }, None);
        for _ in 0..count {
            let now = Reading { monotonic: Default::default(), wall: Default::default() };
            let mut new = Listener::new("id".into(), &cohort, ConsoleLog::new(None, Default::default()), now);
            if make_room(listeners, &new) {
                drop(new.begin(true));
            }
            listeners.insert(MachineKey { namespace: zone.into(), name: listeners.len().to_string() }, new);
        }
    }

    fn seated(listeners: &Listeners, zone: &str) -> usize {
        listeners.iter().filter(|(key, listener)| listener.has_seat() && key.namespace == zone).count()
    }

    #[test]
    fn a_cohort_that_comes_late_gets_its_share() {
        let mut listeners = Listeners::new();
        [("large", 600), ("small", 2), ("other", 300)]
            .iter()
            .for_each(|(zone, count)| arrive(&mut listeners, zone, *count));

        assert_eq!(["large", "small", "other"].map(|zone| seated(&listeners, zone)), [255, 2, 255]);
    }

    #[test]
    fn one_that_has_shown_its_fault_gives_way_to_one_that_was_never_heard() {
        let mut listeners = Listeners::new();
        arrive(&mut listeners, "zone", SEATS);
        listeners.values_mut().take(3).for_each(|listener| listener.showed_fault = true);
        arrive(&mut listeners, "zone", 5);

        assert_eq!(seated(&listeners, "zone"), SEATS);
        assert!(listeners.values().all(|listener| !(listener.showed_fault && listener.has_seat())));
    }
}
