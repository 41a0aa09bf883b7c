//! Runs passes: several at a time, never two for one Machine, each when it is due, urgent ones first.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::StreamExt as _;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Outcome;
use crate::machine::MachineKey;
use crate::{Clock, Time};

/// Which of two due passes goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// A deletion or a deadline, which must not wait behind a scale-up.
    Urgent,
    /// Everything else.
    Normal,
}

type Due = (Time, Priority);

/// The Machines that need a pass, now or later.
pub struct WorkQueue {
    clock: Arc<dyn Clock>,
    schedule: Mutex<Schedule>,
    changed: Notify,
}

#[derive(Default)]
struct Schedule {
    due: HashMap<MachineKey, Due>,
    urgent: BTreeSet<(Time, MachineKey)>,
    normal: BTreeSet<(Time, MachineKey)>,
    /// The passes under way, each with the wake-up that came meanwhile.
    running: HashMap<MachineKey, Option<Due>>,
}

/// Two requests for one Machine make one: at the earlier time, with that request's priority, or the higher of two that are both due.
fn merge(old: Option<Due>, new: Due, now: Time) -> Due {
    match old {
        Some(old) if old.0 <= now && new.0 <= now => (old.0.min(new.0), old.1.min(new.1)),
        Some(old) => old.min(new),
        None => new,
    }
}

impl Schedule {
    fn lane(&mut self, priority: Priority) -> &mut BTreeSet<(Time, MachineKey)> {
        match priority {
            Priority::Urgent => &mut self.urgent,
            Priority::Normal => &mut self.normal,
        }
    }

    fn add(&mut self, key: MachineKey, due: Due, now: Time) {
        if let Some(pending) = self.running.get_mut(&key) {
            *pending = Some(merge(*pending, due, now));
            return;
        }
        let old = self.due.get(&key).copied();
        if let Some((time, priority)) = old {
            self.lane(priority).remove(&(time, key.clone()));
        }
        let (time, priority) = merge(old, due, now);
        self.lane(priority).insert((time, key.clone()));
        self.due.insert(key, (time, priority));
    }

    /// Takes the next due pass from `lanes`, or says when there will be one.
    fn start(&mut self, lanes: &[Priority], now: Time) -> Result<MachineKey, Option<Time>> {
        for lane in lanes {
            let lane = self.lane(*lane);
            if lane.first().is_some_and(|(time, _)| *time <= now)
                && let Some((_, key)) = lane.pop_first()
            {
                self.due.remove(&key);
                self.running.insert(key.clone(), None);
                return Ok(key);
            }
        }
        Err(lanes.iter().filter_map(|lane| Some(self.lane(*lane).first()?.0)).min())
    }

    fn finish(&mut self, key: MachineKey, outcome: &Outcome, now: Time) {
        let woken = self.running.remove(&key).flatten();
        for due in woken.into_iter().chain(outcome.again.map(|time| (time, outcome.priority))) {
            self.add(key.clone(), due, now);
        }
    }
}

impl WorkQueue {
    /// An empty queue on `clock`.
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, schedule: Mutex::default(), changed: Notify::new() }
    }

    /// Asks for a pass as soon as possible. A host does not ask on account of a pass's own write.
    pub fn wake(&self, key: MachineKey, priority: Priority) {
        let now = self.clock.now();
        self.schedule.lock().add(key, (now, priority), now);
        self.changed.notify_one();
    }

    /// Runs `pass` for each Machine that is due, `workers` at a time, until the future is dropped.
    ///
    /// Dropping it abandons the passes under way, which is as safe as a crash, and ends the queue's use.
    pub async fn run<F: Future<Output = Outcome>>(&self, workers: usize, pass: impl Fn(MachineKey) -> F) {
        let workers = workers.max(1);
        // Creates can hold their workers for long while the cloud limits our rate, so some are kept for urgent passes.
        let shared = workers - workers / 4;
        let mut passes = FuturesUnordered::new();
        loop {
            let lanes: &[Priority] = match passes.len() {
                busy if busy < shared => &[Priority::Urgent, Priority::Normal],
                busy if busy < workers => &[Priority::Urgent],
                _ => &[],
            };
            let next = self.schedule.lock().start(lanes, self.clock.now());
            match next {
                Ok(key) => {
                    let outcome = pass(key.clone());
                    passes.push(async move { (key, outcome.await) });
                }
                Err(time) => tokio::select! {
                    biased;
                    Some((key, outcome)) = passes.next() => {
                        self.schedule.lock().finish(key, &outcome, self.clock.now());
                        // Passes that are answered from caches never wait, and would starve the host's other work.
                        tokio::task::coop::consume_budget().await;
                    }
                    () = self.changed.notified() => {}
                    () = self.clock.sleep_until(time.unwrap_or_default()), if time.is_some() => {}
                },
            }
        }
    }
}
