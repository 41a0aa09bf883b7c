//! Time, as something that can be swapped for a faster or a simulated one.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

/// A moment in UTC.
pub type Time = DateTime<Utc>;

/// The source of every deadline and every wait. Only network timeouts run on real time.
#[async_trait]
pub trait Clock: Send + Sync {
    /// The present moment.
    fn now(&self) -> Time;

    /// Returns once [`now`](Self::now) has reached `time`.
    async fn sleep_until(&self, time: Time);

    /// Returns once `duration` has passed on this clock.
    async fn sleep(&self, duration: Duration) {
        self.sleep_until(later(self.now(), duration)).await;
    }
}

/// The wall clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Time {
        Utc::now()
    }

    async fn sleep_until(&self, time: Time) {
        tokio::time::sleep(between(self.now(), time)).await;
    }

    // A wait for a duration must not stretch when the wall clock is set back.
    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// A clock that follows tokio's at a multiple of its speed: fast for a rehearsal, and simulated when tokio's time is paused.
#[derive(Debug, Clone)]
pub struct ScaledClock {
    origin: Time,
    started: tokio::time::Instant,
    speed: u32,
}

impl ScaledClock {
    /// A clock that reads `origin` now, and runs `speed` times as fast as tokio's.
    pub fn new(origin: Time, speed: u32) -> Self {
        Self { origin, started: tokio::time::Instant::now(), speed: speed.max(1) }
    }
}

#[async_trait]
impl Clock for ScaledClock {
    fn now(&self) -> Time {
        later(self.origin, self.started.elapsed().saturating_mul(self.speed))
    }

    async fn sleep_until(&self, time: Time) {
        while self.now() < time {
            // Rounded up, or the last nanoseconds would be waited for in a busy loop.
            tokio::time::sleep(between(self.now(), time) / self.speed + Duration::from_nanos(1)).await;
        }
    }
}

/// `time` plus `duration`. It saturates, because both can come from outside.
pub(crate) fn later(time: Time, duration: Duration) -> Time {
    TimeDelta::from_std(duration).ok().and_then(|delta| time.checked_add_signed(delta)).unwrap_or(Time::MAX_UTC)
}

/// How long after `from` is `to`; zero if it is not after.
pub(crate) fn between(from: Time, to: Time) -> Duration {
    (to - from).to_std().unwrap_or_default()
}

/// A time as messages show it.
pub(crate) fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
