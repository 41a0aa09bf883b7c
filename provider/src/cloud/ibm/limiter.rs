//! Limits the concurrency and the rate of calls to one endpoint. Every credential shares it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::rate_limit::RateLimit;
use super::shared::{Moment, within};
use crate::clock::sleep_to;
use crate::{Clock, Monotonic};

const MAX_IN_FLIGHT: usize = 32;
/// Slow creates must leave room for a delete.
const KEPT_FOR_URGENT: usize = 8;
/// A burst begins with few calls in flight, because all of them are refused if it meets a rate limit.
const FIRST_WINDOW: usize = 3;
const CALLS_PER_WIDENING: usize = 8;
/// Slow calls must not hold the others behind that narrow window for longer than this.
const WINDOW_WAIT: Duration = Duration::from_secs(2);
const BURST_OVER: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// Deletes, tokens, and the fresh reads on which a delete rests.
    Urgent,
    /// Listings and look-ups come one after another, and many Machines wait for each. Behind the creates of a scale-up
    /// under a rate limit, every one of them would take seconds.
    Read,
    Normal,
}

pub(super) struct Limiter {
    clock: Arc<dyn Clock>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: BTreeMap<Ticket, Arc<Notify>>,
    in_flight: usize,
    /// How many calls of this burst had to queue, and when the last did.
    queued: (usize, Monotonic),
    rate_limit: RateLimit,
}

type Ticket = (Priority, Moment);

enum Signal {
    Go,
    WaitUntil(Monotonic),
    GiveUp,
}

impl Limiter {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, state: Mutex::default() }
    }

    /// Whether a pause has more than `duration` left to run.
    pub(super) fn is_closed_for(&self, duration: Duration) -> bool {
        let now = self.clock.monotonic();
        self.state.lock().rate_limit.next(now).is_some_and(|next| next > now + duration)
    }

    /// Waits for a permit. `None` as soon as it is clear that none will come within `max_wait`.
    pub(super) async fn acquire(&self, priority: Priority, max_wait: Duration) -> Option<Permit<'_>> {
        let (ticket, woken) = ((priority, Moment::now(&*self.clock)), Arc::new(Notify::new()));
        let deadline = ticket.1.time + max_wait;
        self.state.lock().queue.insert(ticket, woken.clone());
        let _place = QueueEntry { limiter: self, ticket };
        let mut waited = false;
        loop {
            let now = self.clock.monotonic();
            let signal = self.state.lock().signal(ticket, now, deadline, waited);
            match signal {
                Signal::Go => return Some(Permit { limiter: self, sent: now }),
                Signal::GiveUp => return None,
                Signal::WaitUntil(time) => tokio::select! {
                    biased;
                    () = woken.notified() => {}
                    () = sleep_to(&*self.clock, time) => {}
                },
            }
            waited = true;
        }
    }
}

impl State {
    fn signal(&mut self, ticket: Ticket, now: Monotonic, deadline: Monotonic, waited: bool) -> Signal {
        let (priority, arrived) = ticket;
        let paced = self.rate_limit.next(now);
        if (waited && now >= deadline) || paced.is_some_and(|next| next > deadline) {
            return Signal::GiveUp;
        }
        let room = if priority == Priority::Urgent { MAX_IN_FLIGHT } else { MAX_IN_FLIGHT - KEPT_FOR_URGENT };
        if self.queue.keys().next() != Some(&ticket) || self.in_flight >= room {
            return Signal::WaitUntil(deadline);
        }
        let queued = if within(self.queued.1, now, BURST_OVER) { self.queued.0 } else { 0 };
        let window_is_full = self.in_flight >= FIRST_WINDOW + queued / CALLS_PER_WIDENING;
        let start = paced.or(window_is_full.then(|| arrived.time + WINDOW_WAIT));
        if let Some(start) = start.filter(|start| *start > now) {
            return Signal::WaitUntil(start.min(deadline));
        }
        if waited && paced.is_none() {
            self.queued = (queued.saturating_add(1), now);
        }
        self.in_flight += 1;
        self.rate_limit.started(now);
        Signal::Go
    }

    fn wake_first(&self) {
        if let Some(first) = self.queue.values().next() {
            first.notify_one();
        }
    }
}

/// Leaves the queue when dropped, so that a cancelled call blocks nobody.
struct QueueEntry<'a> {
    limiter: &'a Limiter,
    ticket: Ticket,
}

impl Drop for QueueEntry<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        state.queue.remove(&self.ticket);
        state.wake_first();
    }
}

/// Allows one call in flight.
pub(super) struct Permit<'a> {
    limiter: &'a Limiter,
    sent: Monotonic,
}

impl Permit<'_> {
    pub(super) fn accepted(self, now: Monotonic) {
        self.limiter.state.lock().rate_limit.accepted(now);
    }

    pub(super) fn refused(self, now: Monotonic, retry_after: Option<Duration>) {
        self.limiter.state.lock().rate_limit.refused(self.sent, now, retry_after);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        state.in_flight = state.in_flight.saturating_sub(1);
        state.wake_first();
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use futures::{StreamExt, stream};

    use super::*;
    use crate::Time;
    use crate::testkit::ScaledClock;

    const LATENCY: Duration = Duration::from_millis(100);
    const PATIENCE: Duration = Duration::from_secs(30);

    /// An endpoint that takes `limit` calls a second, in bursts of as many.
    struct Endpoint {
        limiter: Limiter,
        limit: u32,
        busy_until: Mutex<Monotonic>,
        refused: Mutex<usize>,
    }

    impl Endpoint {
        fn new(limit: u32) -> Self {
            let limiter = Limiter::new(Arc::new(ScaledClock::new(Time::UNIX_EPOCH, 1)));
            Self { limiter, limit, busy_until: Mutex::default(), refused: Mutex::default() }
        }

        async fn call(&self, priority: Priority) -> bool {
            let Some(permit) = self.limiter.acquire(priority, PATIENCE).await else { return false };
            self.limiter.clock.sleep(LATENCY).await;
            let (now, mut busy_until) = (self.limiter.clock.monotonic(), self.busy_until.lock());
            let after = now.max(*busy_until) + Duration::from_secs(1) / self.limit;
            if after.since(now) > Duration::from_secs(1) {
                *self.refused.lock() += 1;
                permit.refused(now, None);
                return false;
            }
            *busy_until = after;
            permit.accepted(now);
            true
        }

        /// The calls accepted per second, when 32 workers get `calls` of them through.
        async fn rate(&self, calls: usize) -> f64 {
            let began = self.limiter.clock.monotonic();
            let insist = |_| async { while !self.call(Priority::Normal).await {} };
            stream::iter(0..calls).for_each_concurrent(32, insist).await;
            calls as f64 / self.limiter.clock.monotonic().since(began).as_secs_f64()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_fleet_converges_near_the_limit_with_few_refusals() {
        for (limit, calls) in [(10, 120), (10, 1500), (50, 1500), (2, 500)] {
            let endpoint = Endpoint::new(limit);
            let (rate, refused) = (endpoint.rate(calls).await, *endpoint.refused.lock());
            println!("{rate:.1} a second of {limit}, {refused} of {calls} refused");
            assert!(rate > 0.8 * f64::from(limit) && refused * 20 < calls, "{rate} of {limit}, {refused} of {calls}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_limit_a_burst_soon_runs_at_full_width() {
        assert!(Endpoint::new(100_000).rate(100).await > 50.0);
        assert!(Endpoint::new(100_000).rate(1000).await > 150.0);
    }

    #[tokio::test(start_paused = true)]
    async fn an_urgent_call_overtakes_the_queue() {
        let (endpoint, order) = (&Endpoint::new(10), &Mutex::new(Vec::new()));
        endpoint
            .limiter
            .acquire(Priority::Normal, PATIENCE)
            .await
            .unwrap()
            .refused(endpoint.limiter.clock.monotonic(), None);
        let priorities = [Priority::Normal; 20].into_iter().chain([Priority::Urgent]);
        join_all(priorities.map(|priority| async move {
            endpoint.call(priority).await;
            order.lock().push(priority);
        }))
        .await;
        assert_eq!(order.lock().first(), Some(&Priority::Urgent));
    }

    #[tokio::test(start_paused = true)]
    async fn calls_that_hang_are_bounded_and_leave_room_for_a_delete() {
        let limiter = Endpoint::new(10).limiter;
        let hanging = join_all((0..100).map(|_| limiter.acquire(Priority::Normal, PATIENCE))).await;
        assert_eq!(hanging.iter().flatten().count(), MAX_IN_FLIGHT - KEPT_FOR_URGENT);
        let urgent = join_all((0..100).map(|_| limiter.acquire(Priority::Urgent, Duration::from_secs(5)))).await;
        assert_eq!(urgent.iter().flatten().count(), KEPT_FOR_URGENT);
    }
}
