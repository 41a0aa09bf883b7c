//! A wall clock that is set while the provider runs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use ibmcloud_provider::cloud::IbmCloud;
use ibmcloud_provider::lifecycle::{Engine, Outcome, Priority, WorkQueue};
use ibmcloud_provider::testkit::ScaledClock;
use ibmcloud_provider::{Clock, Monotonic, Time};
use mock_ibmcloud::{Guest, GuestRule};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::world::{World, key, minutes, seconds};

const HOUR: TimeDelta = TimeDelta::hours(1);

/// Another clock, with a wall time that can be set.
struct SettableClock {
    inner: Arc<dyn Clock>,
    ahead: Mutex<TimeDelta>,
}

impl SettableClock {
    fn on(inner: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self { inner, ahead: Mutex::default() })
    }

    fn step(&self, by: TimeDelta) {
        *self.ahead.lock() += by;
    }
}

#[async_trait]
impl Clock for SettableClock {
    fn now(&self) -> Time {
        self.inner.now() + *self.ahead.lock()
    }

    fn monotonic(&self) -> Monotonic {
        self.inner.monotonic()
    }

    async fn sleep_until(&self, time: Time) {
        self.sleep((time - self.now()).to_std().unwrap_or_default()).await;
    }

    async fn sleep(&self, duration: Duration) {
        self.inner.sleep(duration).await;
    }
}

/// When each pass began, in 95 seconds. A pass asks for the next in 30 seconds, and then takes 10.
async fn starts(step: TimeDelta, at: u64) -> Vec<i64> {
    let clock = SettableClock::on(Arc::new(ScaledClock::new(Time::UNIX_EPOCH, 1)));
    let (queue, starts) = (WorkQueue::new(clock.clone()), Mutex::new(Vec::new()));
    queue.wake(key("a"), Priority::Normal);
    let passes = queue.run(1, async |_| {
        starts.lock().push(clock.inner.now().timestamp());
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

#[tokio::test]
async fn a_step_forward_frees_no_reserved_slot_of_a_cohort() {
    let (mut world, names) = (World::new(), ["a", "b", "c", "d"]);
    let clock = SettableClock::on(world.clock());
    let engine =
        Engine::new(Arc::new(IbmCloud::new(clock.clone()).unwrap()), clock.clone(), world.engine().options().clone());
    world.cloud.add_guest_rule(GuestRule::new(Guest::Stuck));
    names.iter().for_each(|name| world.add(name));
    world.advance(minutes(1)).await;
    world.skip(minutes(15));
    // A preview stores nothing, so only its reservation keeps the slot.
    let would_replace = async |name| engine.preview(&world.host, &world.machine(name)).await.action().is_some();
    for name in &names[..3] {
        assert!(would_replace(name).await);
    }

    clock.step(TimeDelta::minutes(6));
    world.skip(seconds(10));

    assert!(!would_replace("d").await);
}
