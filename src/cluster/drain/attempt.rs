//! Which pods a drain is about: those that it has listed. One that tolerates the cordon can come back for ever.

use std::collections::HashSet;
use std::time::Duration;

use ibmcloud_provider::Monotonic;

use super::pod::Pod;

/// OpenShift's pauses between failed attempts. Evicting each new pod at once can kill a control plane's installer pods
/// before they finish, and the budget then waits for ever for what they would have installed.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1000);
/// A drain that goes on takes a step every few seconds.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 60);

/// When the pods on the Node are next added to those that must go.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Listing {
    #[default]
    First,
    /// While an eviction is refused, and not before this time.
    WhileRefused(Monotonic),
    /// The refused pods have gone, and others may have come in the last pause.
    Last,
}

/// One Node's drain so far.
#[derive(Debug, Clone, Default)]
pub(super) struct Attempt {
    /// The uids of the listed pods that were still in the way after the last step.
    pods: HashSet<String>,
    listing: Listing,
    pause: Duration,
    last_step: Monotonic,
    is_refused: bool,
    was_refused: bool,
    /// It is made only once, or a pod that returns under a budget would never let the drain end.
    made_last_listing: bool,
}

impl Attempt {
    /// Those of the Node's pods that this step is about.
    pub(super) fn select<'p>(&mut self, on_node: &'p [Pod], now: Monotonic) -> Vec<&'p Pod> {
        let lists = match self.listing {
            Listing::First | Listing::Last => true,
            Listing::WhileRefused(from) => self.is_refused && from <= now,
        };
        if lists {
            self.made_last_listing |= self.listing == Listing::Last;
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.listing = Listing::WhileRefused(now + self.pause);
        }
        on_node.iter().filter(|pod| lists || self.pods.contains(&pod.metadata.uid)).collect()
    }

    /// Notes the pods that a step has left in the way, and whether the eviction of any was refused.
    pub(super) fn note<'p>(&mut self, left: impl Iterator<Item = &'p Pod>, refused: bool, now: Monotonic) {
        self.pods = left.map(|pod| pod.metadata.uid.clone()).collect();
        (self.is_refused, self.was_refused, self.last_step) = (refused, self.was_refused || refused, now);
        if self.pods.is_empty() && self.was_refused && !self.made_last_listing {
            self.listing = Listing::Last;
        }
    }

    pub(super) fn wants_last_listing(&self) -> bool {
        self.listing == Listing::Last
    }

    pub(super) fn is_abandoned(&self, now: Monotonic) -> bool {
        now.since(self.last_step) > ABANDONED_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One step at `second`, in which `guarded` is refused and the others begin to stop. Returns the pods that it was about.
    fn step(attempt: &mut Attempt, second: u64, on_node: &[&str]) -> Vec<String> {
        let pod = |uid| serde_json::from_value(serde_json::json!({"metadata": {"uid": uid}})).unwrap();
        let (pods, now): (Vec<Pod>, _) = (on_node.iter().map(pod).collect(), Duration::from_secs(second).into());
        let listed = attempt.select(&pods, now);
        attempt.note(listed.iter().copied(), listed.iter().any(|pod| pod.metadata.uid.starts_with("guarded")), now);
        listed.iter().map(|pod| pod.metadata.uid.clone()).collect()
    }

    #[test]
    fn a_pod_that_comes_while_others_stop_is_never_listed() {
        let mut attempt = Attempt::default();
        assert_eq!(step(&mut attempt, 0, &["slow"]), ["slow"]);
        assert_eq!(step(&mut attempt, 600, &["slow", "new"]), ["slow"]);
        assert_eq!(step(&mut attempt, 602, &["new"]), [""; 0]);
        assert!(!attempt.wants_last_listing());
    }

    #[test]
    fn while_an_eviction_is_refused_new_pods_are_listed_after_pauses_that_double() {
        let mut attempt = Attempt::default();
        let lists_new_pod = |second: &u64| {
            let listed = step(&mut attempt, *second, &["guarded", &format!("new-{second}")]);
            assert_eq!(listed[0], "guarded");
            listed.len() == 2
        };
        let times: Vec<u64> = (0..3300).step_by(5).filter(lists_new_pod).collect();
        assert_eq!(times, [0, 5, 15, 35, 75, 155, 315, 635, 1275, 2275, 3275]);
    }

    #[test]
    fn after_a_refusal_the_node_is_listed_one_last_time() {
        let mut attempt = Attempt::default();
        step(&mut attempt, 0, &["guarded-1"]);
        assert_eq!(step(&mut attempt, 1, &["guarded-2"]), [""; 0]);
        assert!(attempt.wants_last_listing());
        assert_eq!(step(&mut attempt, 1, &["guarded-2"]), ["guarded-2"]);
        assert_eq!(step(&mut attempt, 2, &["guarded-3"]), [""; 0]);
        assert!(!attempt.wants_last_listing());
    }
}
