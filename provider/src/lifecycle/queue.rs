//! Runs passes: several at a time, never two for one Machine, each when it is due, urgent ones first.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt as _;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::{Reading, between, sleep_to};
use crate::machine::{MachineKey, format_duration};
use crate::{Clock, Monotonic, Time};

/// A smaller step of the wall clock is not worth a line in the log.
const NOTABLE_STEP: Duration = Duration::from_secs(5);

/// Which of two due passes goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Priority {
    /// A deletion or a deadline, which must not wait behind a scale-up.
    Urgent,
    /// Everything else.
    Normal,
}

/// How a pass ended. The default asks for no further pass.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// When the Machine needs its next pass, if nothing wakes it sooner.
    pub again: Option<Time>,
    /// That pass's priority.
    pub priority: Priority,
}

impl Default for Outcome {
    fn default() -> Self {
        Self { again: None, priority: Priority::Normal }
    }
}

type Due = (Monotonic, Priority);

/// The Machines that need a pass, now or later. It waits in monotonic time, and logs a step of the wall clock.
pub struct WorkQueue {
    clock: Arc<dyn Clock>,
    schedule: Mutex<Schedule>,
    changed: Notify,
}

#[derive(Default)]
struct Schedule {
    due: HashMap<MachineKey, Due>,
    urgent: BTreeSet<(Monotonic, MachineKey)>,
    normal: BTreeSet<(Monotonic, MachineKey)>,
    /// The passes under way, each with the wake-up that came meanwhile.
    running: HashMap<MachineKey, Option<Due>>,
}

/// Two requests for one Machine make one: at the earlier time, with that request's priority, or the higher of two that are both due.
fn merge(old: Option<Due>, new: Due, now: Monotonic) -> Due {
    match old {
        Some(old) if old.0 <= now && new.0 <= now => (old.0.min(new.0), old.1.min(new.1)),
        Some(old) => old.min(new),
        None => new,
    }
}

/// When a pass that asked for `again` is due. If the wall clock was set during the pass, `again` may be by the old time
/// or by the new. The sooner is taken, as a pass that comes early only asks again.
fn due_at(again: Time, began: Reading, ended: Reading) -> Monotonic {
    ended.monotonic + between(ended.wall.max(began.wall_at(ended.monotonic)), again)
}

/// Which way and how far the wall clock jumped between two readings.
fn jump(before: Reading, now: Reading) -> Option<(&'static str, Duration)> {
    let expected = before.wall_at(now.monotonic);
    let (back, forward) = (between(now.wall, expected), between(expected, now.wall));
    let (way, by) = if back > forward { ("back", back) } else { ("forward", forward) };
    (by >= NOTABLE_STEP).then(|| (way, Duration::from_secs(by.as_secs_f64().round() as u64)))
}

impl Schedule {
    fn lane(&mut self, priority: Priority) -> &mut BTreeSet<(Monotonic, MachineKey)> {
        match priority {
            Priority::Urgent => &mut self.urgent,
            Priority::Normal => &mut self.normal,
        }
    }

    fn add(&mut self, key: MachineKey, due: Due, now: Monotonic) {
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
    fn start(&mut self, lanes: &[Priority], now: Monotonic) -> Result<MachineKey, Option<Monotonic>> {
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

    fn finish(&mut self, key: MachineKey, again: Option<Due>, now: Monotonic) {
        let woken = self.running.remove(&key).flatten();
        for due in woken.into_iter().chain(again) {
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
        let now = self.clock.monotonic();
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
        let mut now = Reading::of(&*self.clock);
        loop {
            let before = std::mem::replace(&mut now, Reading::of(&*self.clock));
            if let Some((way, by)) = jump(before, now) {
                // An error, because it moves every deadline, and some hosts show no warnings.
                let by = format_duration(by);
                tracing::error!("the wall clock jumped {way} by {by}; passes go on, and deadlines follow the new time");
            }
            let lanes: &[Priority] = match passes.len() {
                busy if busy < shared => &[Priority::Urgent, Priority::Normal],
                busy if busy < workers => &[Priority::Urgent],
                _ => &[],
            };
            let next = self.schedule.lock().start(lanes, now.monotonic);
            match next {
                Ok(key) => {
                    let outcome = pass(key.clone());
                    passes.push(async move { (key, now, outcome.await) });
                }
                Err(time) => tokio::select! {
                    biased;
                    Some((key, began, outcome)) = passes.next() => {
                        let ended = Reading::of(&*self.clock);
                        let again = outcome.again.map(|again| (due_at(again, began, ended), outcome.priority));
                        self.schedule.lock().finish(key, again, ended.monotonic);
                        // Passes that are answered from caches never wait, and would starve the host's other work.
                        tokio::task::coop::consume_budget().await;
                    }
                    () = self.changed.notified() => {}
                    () = sleep_to(&*self.clock, time.unwrap_or_default()), if time.is_some() => {}
                },
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_is_what_monotonic_time_does_not_account_for() {
        let at = |monotonic, wall| Reading {
            monotonic: Duration::from_secs(monotonic).into(),
            wall: Time::UNIX_EPOCH + Duration::from_secs(wall),
        };
        let hour = Duration::from_secs(3600);
        assert_eq!(jump(at(0, 5000), at(30, 1430)), Some(("back", hour)));
        assert_eq!(jump(at(0, 5000), at(30, 8630)), Some(("forward", hour)));
        assert_eq!(jump(at(0, 5000), at(3600, 8601)), None);
    }
}
