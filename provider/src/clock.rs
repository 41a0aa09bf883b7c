//! Time, as something that can be swapped for a faster or a simulated one.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

/// A moment in UTC.
pub type Time = DateTime<Utc>;

/// A point in a clock's monotonic time, which nobody can set. It means nothing to another clock or process.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Monotonic(Duration);

impl Monotonic {
    /// How long after `earlier` this is; zero if it is not after.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// The point that lies so long after the clock's origin.
impl From<Duration> for Monotonic {
    fn from(since_origin: Duration) -> Self {
        Self(since_origin)
    }
}

/// It saturates, because a duration can come from outside.
impl Add<Duration> for Monotonic {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// The source of every deadline and every wait. Only network timeouts run on real time.
///
/// What is stored or shown is a [`Time`]. Waits are measured in [`Monotonic`] time. A clock whose `now` can be set
/// back overrides both [`monotonic`](Self::monotonic) and [`sleep`](Self::sleep).
#[async_trait]
pub trait Clock: Send + Sync {
    /// The present moment.
    fn now(&self) -> Time;

    /// The present in monotonic time. By default it follows [`now`](Self::now).
    fn monotonic(&self) -> Monotonic {
        between(Time::MIN_UTC, self.now()).into()
    }

    /// Returns once [`now`](Self::now) has reached `time`.
    async fn sleep_until(&self, time: Time);

    /// Returns once `duration` has passed in monotonic time.
    async fn sleep(&self, duration: Duration) {
        self.sleep_until(later(self.now(), duration)).await;
    }
}

/// The computer's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Time {
        Utc::now()
    }

    fn monotonic(&self) -> Monotonic {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        tokio::time::Instant::from_std(*ORIGIN).elapsed().into()
    }

    async fn sleep_until(&self, time: Time) {
        tokio::time::sleep(between(self.now(), time)).await;
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

/// Both of a clock's times, read together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reading {
    pub monotonic: Monotonic,
    pub wall: Time,
}

impl Reading {
    pub(crate) fn of(clock: &dyn Clock) -> Self {
        Self { monotonic: clock.monotonic(), wall: clock.now() }
    }

    /// What the wall clock would show at `now`, had nobody set it since this reading.
    pub(crate) fn wall_at(self, now: Monotonic) -> Time {
        later(self.wall, now.since(self.monotonic))
    }
}

/// Returns once the monotonic time has reached `end`.
pub(crate) async fn sleep_to(clock: &dyn Clock, end: Monotonic) {
    clock.sleep(end.since(clock.monotonic())).await;
}

/// `time` plus `duration`. It saturates, because both can come from outside.
pub fn later(time: Time, duration: Duration) -> Time {
    TimeDelta::from_std(duration).ok().and_then(|delta| time.checked_add_signed(delta)).unwrap_or(Time::MAX_UTC)
}

/// How long after `from` is `to`; zero if it is not after.
pub fn between(from: Time, to: Time) -> Duration {
    (to - from).to_std().unwrap_or_default()
}

/// A time as messages show it.
pub fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
