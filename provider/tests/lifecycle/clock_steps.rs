//! A wall clock that is set while the provider runs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use ibmcloud_provider::lifecycle::{Outcome, Priority, WorkQueue};
use ibmcloud_provider::{Clock, Monotonic, Time};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::world::{key, seconds};

const HOUR: TimeDelta = TimeDelta::hours(1);

/// Tokio's paused clock, whose wall time can be set.
struct SettableClock {
    started: Instant,
    origin: Mutex<Time>,
}

impl SettableClock {
    fn new() -> Arc<Self> {
        Arc::new(Self { started: Instant::now(), origin: Mutex::new("2030-01-01T00:00:00Z".parse().unwrap()) })
    }

    fn step(&self, by: TimeDelta) {
        *self.origin.lock() += by;
    }
}

#[async_trait]
impl Clock for SettableClock {
    fn now(&self) -> Time {
        *self.origin.lock() + self.started.elapsed()
    }

    fn monotonic(&self) -> Monotonic {
        self.started.elapsed().into()
    }

    async fn sleep_until(&self, time: Time) {
        sleep((time - self.now()).to_std().unwrap_or_default()).await;
    }

    async fn sleep(&self, duration: Duration) {
        sleep(duration).await;
    }
}

/// When each pass began, in 95 seconds. A pass asks for the next in 30 seconds, and then takes 10.
async fn starts(step: TimeDelta, at: u64) -> Vec<u64> {
    let clock = SettableClock::new();
    let (queue, starts) = (WorkQueue::new(clock.clone()), Mutex::new(Vec::new()));
    queue.wake(key("a"), Priority::Normal);
    let passes = queue.run(1, async |_| {
        starts.lock().push(clock.started.elapsed().as_secs());
        let mut outcome = Outcome::default();
        outcome.again = Some(clock.now() + seconds(30));
        sleep(seconds(10)).await;
        outcome
    });
    let set = async {
        sleep(seconds(at)).await;
        clock.step(step);
    };
    timeout(seconds(95), async { tokio::join!(passes, set) }).await.unwrap_err();
    starts.into_inner()
}

#[tokio::test(start_paused = true)]
async fn a_step_between_passes_moves_none() {
    assert_eq!(starts(-HOUR, 20).await, [0, 30, 60, 90]);
    assert_eq!(starts(HOUR, 20).await, [0, 30, 60, 90]);
}

#[tokio::test(start_paused = true)]
async fn a_step_during_a_pass_never_delays_the_next() {
    assert_eq!(starts(-HOUR, 5).await, [0, 30, 60, 90]);
    assert_eq!(starts(HOUR, 5).await, [0, 10, 40, 70]);
}
